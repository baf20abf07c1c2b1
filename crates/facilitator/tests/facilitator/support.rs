use std::sync::atomic::{AtomicI64, Ordering};

use stellar_agent_chain::xdr::{self, WriteXdr};
use stellar_agent_chain::{Authorization, Keypair, Rpc, SignedPayment, Transfer, sign_payment};
use stellar_agent_devnet::{Devnet, DevnetBuilder};
use stellar_agent_facilitator::{Facilitator, Settings, StartError, Status};
use stellar_agent_protocol::x402::{
    ExactTerms, FacilitatorRequest, PaymentPayload, PaymentRequirements, SettleResponse, reason,
};
use stellar_agent_protocol::{Amount, Network};
use tokio::task::JoinHandle;

pub const NETWORK: Network = Network::Testnet;
pub const PRICE: Amount = Amount::from_units(100_000);
pub const BUYERS_FUNDS: Amount = Amount::from_units(10_000_000);
pub const MAX_TIMEOUT_SECONDS: u32 = 300;

pub struct World {
    pub devnet: Devnet,
    pub rpc: Rpc,
    pub facilitator: Facilitator,
    pub fee_payer: Keypair,
    pub channels: Vec<Keypair>,
    pub buyer: Keypair,
    pub seller: Keypair,
}

impl World {
    pub async fn new(channels: usize) -> Self {
        Self::with_settings(channels, Settings::default()).await
    }

    pub async fn with_settings(channels: usize, settings: Settings) -> Self {
        Self::on(Devnet::builder().manual_ledgers(), channels, settings).await
    }

    pub async fn on(devnet: DevnetBuilder, channels: usize, settings: Settings) -> Self {
        let devnet = devnet.channels(0).start().await.unwrap();
        let (buyer, seller) = (Keypair::random(), Keypair::random());
        devnet.fund(buyer.account(), BUYERS_FUNDS).await.unwrap();
        devnet.fund(seller.account(), Amount::ZERO).await.unwrap();
        let channels: Vec<_> = (0..channels).map(|_| Keypair::random()).collect();
        let fee_payer = Keypair::random();
        for key in channels.iter().chain([&fee_payer]) {
            devnet.create_account(key.account()).await.unwrap();
        }
        let rpc = Rpc::new(devnet.rpc_url(), NETWORK).unwrap();
        let facilitator =
            Facilitator::start(rpc.clone(), fee_payer.clone(), channels.clone(), settings)
                .await
                .unwrap();
        Self { devnet, rpc, facilitator, fee_payer, channels, buyer, seller }
    }

    /// Another facilitator with the same accounts.
    pub async fn start_another(&self, settings: Settings) -> Result<Facilitator, StartError> {
        Facilitator::start(
            self.rpc.clone(),
            self.fee_payer.clone(),
            self.channels.clone(),
            settings,
        )
        .await
    }

    /// Stops the facilitator with no chance to finish anything, and starts one with `settings`.
    pub async fn crash_and_restart(&mut self, settings: Settings) {
        // The stand-in makes the first let go of its store.
        self.facilitator = self.start_another(Settings::default()).await.unwrap();
        self.facilitator = self.start_another(settings).await.unwrap();
    }

    /// The stroops that the fee payer has spent.
    pub fn fees_paid(&self) -> u64 {
        let xlm = |key: &Keypair| self.devnet.xlm_balance(key.account()).unwrap();
        (xlm(&self.channels[0]) - xlm(&self.fee_payer)).try_into().unwrap()
    }

    pub async fn wait_until(&self, holds: impl Fn(Status) -> bool) {
        while !holds(self.facilitator.status()) {
            tokio::task::yield_now().await;
        }
    }

    pub fn transfer(&self) -> Transfer {
        let (from, to) = (self.buyer.account().into(), self.seller.account().into());
        Transfer { asset: NETWORK.usdc(), from, to, amount: PRICE }
    }

    pub fn authorize(&self, transfer: Transfer) -> Authorization {
        static NEXT_NONCE: AtomicI64 = AtomicI64::new(0);
        let nonce = NEXT_NONCE.fetch_add(1, Ordering::Relaxed);
        let expiration_ledger = self.devnet.latest_ledger() + 50;
        Authorization { transfer, nonce, expiration_ledger }
    }

    pub async fn sign(&self, authorization: Authorization) -> SignedPayment {
        sign_payment(NETWORK, &self.buyer, &authorization).await.unwrap()
    }

    /// A fresh, good payment.
    pub async fn payment(&self) -> SignedPayment {
        self.sign(self.authorize(self.transfer())).await
    }

    pub fn start_settling(&self, payment: &SignedPayment) -> JoinHandle<SettleResponse> {
        let (facilitator, request) = (self.facilitator.clone(), request(payment));
        tokio::spawn(async move { facilitator.settle(&request).await.unwrap() })
    }

    /// Closes a ledger whenever a transaction is queued, until the answer comes.
    pub async fn finish(&self, mut settling: JoinHandle<SettleResponse>) -> SettleResponse {
        loop {
            tokio::select! {
                biased;
                response = &mut settling => return response.unwrap(),
                () = self.devnet.wait_for_pending(1) => self.devnet.close_ledger(),
            };
            tokio::task::yield_now().await;
        }
    }

    pub async fn settle(&self, payment: &SignedPayment) -> SettleResponse {
        self.finish(self.start_settling(payment)).await
    }

    /// Has a stranger settle `payment` in the ledger before our one delayed transaction lands.
    pub async fn settle_elsewhere_first(&self, payment: &SignedPayment) {
        let key = Keypair::random();
        self.devnet.create_account(key.account()).await.unwrap();
        let other =
            Facilitator::start(self.rpc.clone(), key.clone(), vec![key], Settings::default());
        let (other, request) = (other.await.unwrap(), request(payment));
        let (settled, _) = tokio::join!(other.settle(&request), async {
            self.devnet.wait_for_pending(2).await;
            self.devnet.close_ledgers(2)
        });
        assert!(settled.unwrap().success);
    }

    /// Waits until the facilitator has taken `payment` on, which a forgery of it gives away.
    pub async fn wait_until_claimed(&self, payment: &SignedPayment) {
        let forgery = request(&decode(&altered(payment, spoil_signature)));
        loop {
            let response = self.facilitator.settle(&forgery).await.unwrap();
            match response.error_reason.as_deref() {
                Some(reason::NONCE_REUSED) => return,
                other => assert_eq!(other, Some(reason::SIMULATION_FAILED)),
            }
        }
    }

    /// Both routes refuse `request` for this reason and cause, and send nothing.
    pub async fn assert_refused(&self, request: &FacilitatorRequest, reason: &str, cause: &str) {
        let verified = self.facilitator.verify(request).await.unwrap();
        assert!(!verified.is_valid, "expected {reason}");
        assert_eq!(verified.invalid_reason.as_deref(), Some(reason), "{verified:?}");
        assert!(verified.invalid_message.as_ref().unwrap().contains(cause), "{verified:?}");
        assert_unsettled(&self.facilitator.settle(request).await.unwrap(), reason, cause);
        assert_eq!(self.devnet.pending(), 0);
    }

    /// Exactly `count` payments of the price have moved from the buyer to the seller.
    pub fn assert_paid(&self, count: u64) {
        let total = PRICE.checked_mul(count).unwrap();
        assert_eq!(self.devnet.transfers().len() as u64, count);
        assert_eq!(self.devnet.usdc_balance(self.seller.account()), total);
        assert_eq!(
            self.devnet.usdc_balance(self.buyer.account()),
            BUYERS_FUNDS.saturating_sub(total)
        );
    }
}

#[track_caller]
pub fn assert_unsettled(response: &SettleResponse, reason: &str, cause: &str) {
    assert!(!response.success, "expected {reason}");
    assert_eq!(response.error_reason.as_deref(), Some(reason), "{response:?}");
    assert!(response.error_message.as_ref().unwrap().contains(cause), "{response:?}");
}

/// A request whose terms are the payment's own.
pub fn request(payment: &SignedPayment) -> FacilitatorRequest {
    request_for(payment.authorization().transfer, payment.as_base64())
}

pub fn request_for(asked: Transfer, transaction: &str) -> FacilitatorRequest {
    let requirements = PaymentRequirements::from(ExactTerms {
        network: NETWORK,
        asset: asked.asset,
        pay_to: asked.to,
        amount: asked.amount,
        max_timeout_seconds: MAX_TIMEOUT_SECONDS,
    });
    FacilitatorRequest::new(PaymentPayload::new(requirements.clone(), transaction), requirements)
}

pub fn decode(base64: &str) -> SignedPayment {
    SignedPayment::decode(base64).unwrap()
}

pub fn encode(tx: xdr::Transaction) -> String {
    let envelope = xdr::TransactionV1Envelope { tx, signatures: xdr::VecM::default() };
    xdr::TransactionEnvelope::Tx(envelope).to_xdr_base64(xdr::Limits::none()).unwrap()
}

pub type Call = xdr::InvokeContractArgs;
pub type Entries = Vec<xdr::SorobanAuthorizationEntry>;

/// The payment with its call or authorization changed after signing.
pub fn altered(payment: &SignedPayment, change: impl FnOnce(&mut Call, &mut Entries)) -> String {
    let mut call = payment.authorization().transfer.call();
    let mut entries = payment.operation().auths().cloned().collect();
    change(&mut call, &mut entries);
    let operation =
        stellar_agent_chain::operation::invoke_contract(call, entries.try_into().unwrap());
    let operations = vec![operation].try_into().unwrap();
    encode(xdr::Transaction { operations, ..payment.transaction().clone() })
}

pub fn credentials(entries: &mut Entries) -> &mut xdr::SorobanAddressCredentials {
    match &mut entries[0].credentials {
        xdr::SorobanCredentials::Address(credentials) => credentials,
        other => panic!("our payers sign Address credentials, not {}", other.name()),
    }
}

/// The signature covers the expiry, so it no longer matches.
fn spoil_signature(_: &mut Call, entries: &mut Entries) {
    credentials(entries).signature_expiration_ledger += 1;
}
