//! A devnet, a funded buyer, and sellers that share one store.

mod buyer;
mod facilitator;
mod services;

use std::time::Duration;

use axum::Router;
use stellar_agent_chain::{
    Authorization, Keypair, PaymentSigner, SignerError, Transfer, async_trait, sign_payment, xdr,
};
use stellar_agent_devnet::{Devnet, DevnetBuilder};
use stellar_agent_protocol::{
    AccountId, Address, Amount, Network,
    x402::{self, ExactTerms, PaymentPayload},
};
use stellar_agent_provider_kit::{
    Listing, Provider, Service, Settings,
    database::{Location, params},
};
use stellar_agent_transport::Server;
use tempfile::TempDir;
use tokio_util::task::AbortOnDropHandle;

pub use self::{
    buyer::{Answer, Call, send},
    facilitator::{Proxy, Settle, Verify},
    services::{Gate, echo, on_success, slots},
};

pub const PRICE: Amount = Amount::from_units(100_000);
const LEDGER: Duration = Duration::from_millis(100);
/// A minute, so that no payment lapses unless a test closes the ledgers.
const PAYMENT_LEDGERS: u32 = 600;

pub struct World {
    pub devnet: Devnet,
    pub facilitator: Proxy,
    pub payer: Keypair,
    pub pay_to: AccountId,
    pub store: Location,
    pub folder: TempDir,
}

/// A provider on a port of its own. Dropping it is a crash.
pub struct Seller {
    pub url: String,
    pub provider: Provider,
    _server: AbortOnDropHandle<()>,
}

#[derive(Clone)]
pub struct Payment {
    pub authorization: Authorization,
    pub transaction: String,
    pub accepted: ExactTerms,
}

impl Payment {
    pub fn header(&self) -> String {
        x402::encode_header(&self.payload())
    }

    pub fn payload(&self) -> PaymentPayload {
        PaymentPayload::new(self.accepted.into(), &self.transaction)
    }
}

impl World {
    pub async fn new() -> Self {
        Self::on(Devnet::builder().ledger_interval(LEDGER)).await
    }

    pub async fn on(devnet: DevnetBuilder) -> Self {
        let devnet = devnet.channels(64).start().await.unwrap();
        let (payer, pay_to) = (Keypair::random(), Keypair::random().account());
        devnet.fund(payer.account(), PRICE.checked_mul(1000).unwrap()).await.unwrap();
        devnet.fund(pay_to, Amount::ZERO).await.unwrap();
        let folder = tempfile::tempdir().unwrap();
        let store = Location::for_test(&folder.path().join("jobs.sqlite")).await.unwrap();
        let facilitator = Proxy::start(devnet.facilitator_url()).await;
        Self { devnet, facilitator, payer, pay_to, store, folder }
    }

    pub fn settings(&self) -> Settings {
        Settings::new(Network::Testnet)
            .rpc_url(self.devnet.rpc_url())
            .facilitator_url(&self.facilitator.url)
            .database(self.store.clone())
    }

    pub fn listing(&self, url: &str, services: impl IntoIterator<Item = Service>) -> Listing {
        services.into_iter().fold(Listing::new("Test", url, self.pay_to), Listing::service)
    }

    pub async fn sell(&self, service: Service) -> Seller {
        self.sell_with(self.settings(), service).await
    }

    pub async fn sell_with(&self, settings: Settings, service: Service) -> Seller {
        self.sell_all(settings, [service]).await
    }

    pub async fn sell_all(
        &self,
        settings: Settings,
        services: impl IntoIterator<Item = Service>,
    ) -> Seller {
        Seller::start(settings, |url| self.listing(url, services), Provider::site).await
    }

    /// A payment from the buyer's account, signed with somebody else's key.
    pub async fn forged_payment(&self, forger: &Keypair) -> Payment {
        struct Impostor(Address, Keypair);
        #[async_trait]
        impl PaymentSigner for Impostor {
            fn address(&self) -> Address {
                self.0
            }
            async fn sign_authorization(
                &self,
                payload: &xdr::HashIdPreimage,
            ) -> Result<xdr::ScVal, SignerError> {
                self.1.sign_authorization(payload).await
            }
        }
        self.payment_by(&Impostor(self.payer.account().into(), forger.clone()), |_| {}).await
    }

    pub async fn payment(&self) -> Payment {
        self.payment_by(&self.payer, |_| {}).await
    }

    pub async fn payment_by(
        &self,
        signer: &impl PaymentSigner,
        alter: impl FnOnce(&mut Authorization),
    ) -> Payment {
        let network = self.devnet.network();
        let (asset, pay_to) = (network.usdc(), self.pay_to.into());
        let mut authorization = Authorization {
            transfer: Transfer { asset, from: signer.address(), to: pay_to, amount: PRICE },
            nonce: fastrand::i64(..),
            expiration_ledger: self.devnet.latest_ledger() + PAYMENT_LEDGERS,
        };
        alter(&mut authorization);
        let signed = sign_payment(network, signer, &authorization).await.unwrap();
        let accepted =
            ExactTerms { network, asset, pay_to, amount: PRICE, max_timeout_seconds: 60 };
        Payment { authorization, transaction: signed.to_base64(), accepted }
    }

    /// Closes ledgers until the payment has expired.
    pub fn outlive(&self, payment: &Payment) {
        let past = payment.authorization.expiration_ledger + 1;
        self.devnet.close_ledgers(past.saturating_sub(self.devnet.latest_ledger()));
    }

    /// Moves every job in the store back past the default retention.
    pub async fn age_by_a_day(&self, seller: &Seller) {
        let sql =
            "UPDATE jobs SET updated_at = updated_at - 86401000, erase_at = erase_at - 86401000";
        let database = seller.provider.engine().database();
        database.write(|tx| tx.execute(sql, params![])).await.unwrap();
    }

    /// How many times the seller was paid, by the ledger and by its balance.
    pub fn times_paid(&self) -> usize {
        let transfers = self.devnet.transfers().len();
        assert_eq!(
            self.devnet.usdc_balance(self.pay_to),
            PRICE.checked_mul(transfers as u64).unwrap()
        );
        transfers
    }

    /// Asks once a ledger until there is an answer.
    pub async fn eventually<T>(&self, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
        let answer = async {
            loop {
                let ledger = self.devnet.latest_ledger();
                if let Some(answer) = ask().await {
                    return answer;
                }
                self.devnet.wait_for_ledger(ledger + 1).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(90), answer).await.expect("it never happened")
    }

    /// Follows a job until it has `status`.
    pub async fn reaches(&self, status: &str, call: &Call, seller: impl AsRef<str>) -> Answer {
        self.eventually(async || {
            let answer = call.result(&seller).await;
            assert!(answer.status != 200 || answer.body["status"] == status, "{answer:?}");
            (answer.body["status"] == status).then_some(answer)
        })
        .await
    }
}

impl Seller {
    pub async fn start(
        settings: Settings,
        listing: impl FnOnce(&str) -> Listing,
        app: impl FnOnce(&Provider) -> Router,
    ) -> Self {
        let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
        let url = server.url();
        let provider = Provider::start(settings, listing(&url)).await.unwrap();
        let serving = server.serve(app(&provider), std::future::pending());
        Self { url, provider, _server: AbortOnDropHandle::new(tokio::spawn(serving)) }
    }
}

impl AsRef<str> for Seller {
    fn as_ref(&self) -> &str {
        &self.url
    }
}
