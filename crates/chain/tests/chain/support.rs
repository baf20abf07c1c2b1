use std::time::Duration;

use stellar_agent_chain::rpc::SendStatus;
use stellar_agent_chain::{
    Authorization, Keypair, LedgerClock, PaymentFate, Rpc, SignedPayment, SignedTransaction,
    TransactionBuilder, Transfer, find_payment, sign_payment, xdr,
};
use stellar_agent_devnet::{Devnet, DevnetBuilder};
use stellar_agent_protocol::{Amount, Digest, Network, Timestamp};

pub const NETWORK: Network = Network::Testnet;
pub const PRICE: Amount = Amount::from_units(100_000);
pub const FUNDS: Amount = Amount::from_units(1_000_000_000);
/// Ledgers that a test's payment lives.
pub const LIFE: u32 = 10;

/// A devnet with a funded payer and a payee.
pub struct World {
    pub devnet: Devnet,
    pub rpc: Rpc,
    pub payer: Keypair,
    pub payee: Keypair,
}

impl World {
    pub async fn by_hand() -> Self {
        Self::start(Devnet::builder().manual_ledgers()).await
    }

    pub async fn ticking() -> Self {
        Self::start(Devnet::builder().ledger_interval(Duration::from_millis(50))).await
    }

    pub async fn start(builder: DevnetBuilder) -> Self {
        let devnet = builder.channels(0).start().await.unwrap();
        let rpc = Rpc::connect(devnet.rpc_url(), NETWORK).await.unwrap();
        let (payer, payee) = (Keypair::random(), Keypair::random());
        devnet.fund(payer.account(), FUNDS).await.unwrap();
        devnet.fund(payee.account(), Amount::ZERO).await.unwrap();
        Self { devnet, rpc, payer, payee }
    }

    pub async fn clock(&self) -> LedgerClock {
        LedgerClock::start(self.rpc.clone()).await.unwrap()
    }

    pub fn transfer(&self) -> Transfer {
        let (from, to) = (self.payer.account().into(), self.payee.account().into());
        Transfer { asset: NETWORK.usdc(), from, to, amount: PRICE }
    }

    pub fn authorization(&self, nonce: i64) -> Authorization {
        let expiration_ledger = self.devnet.latest_ledger() + LIFE;
        Authorization { transfer: self.transfer(), nonce, expiration_ledger }
    }

    pub async fn sign(&self, authorization: &Authorization) -> SignedPayment {
        sign_payment(NETWORK, &self.payer, authorization).await.unwrap()
    }

    /// The next transaction of `source`, good for ten minutes.
    pub async fn builder(&self, source: &Keypair) -> TransactionBuilder {
        let account = self.rpc.account(source.account()).await.unwrap().unwrap();
        let valid_until = Timestamp::now() + Duration::from_secs(600);
        TransactionBuilder::new(source.account(), account.next_sequence(), valid_until)
    }

    pub async fn stranger(&self) -> Keypair {
        let key = Keypair::random();
        self.devnet.create_account(key.account()).await.unwrap();
        key
    }

    /// A contract call in a transaction of somebody new.
    pub async fn carry(&self, call: xdr::Operation) -> SignedTransaction {
        let source = self.stranger().await;
        let builder = self.builder(&source).await.operation(call).simulate(&self.rpc).await;
        builder.unwrap().sign(NETWORK, &[&source]).await.unwrap()
    }

    pub async fn queue(&self, transaction: &SignedTransaction) -> Digest {
        let sent = self.rpc.send_transaction(transaction.envelope()).await.unwrap();
        assert_eq!((sent.status, sent.hash), (SendStatus::Pending, transaction.hash()));
        sent.hash
    }

    /// Signs a payment and queues it for the next ledger.
    pub async fn queue_payment(&self, authorization: &Authorization) -> Digest {
        self.queue(&self.carry(self.sign(authorization).await.operation()).await).await
    }

    pub async fn land(&self, authorization: &Authorization) -> Digest {
        let hash = self.queue_payment(authorization).await;
        self.devnet.close_ledger();
        hash
    }

    pub fn close_through(&self, ledger: u32) {
        self.devnet.close_ledgers(ledger - self.devnet.latest_ledger());
    }

    /// The fate of a payment that was unspent when it was made.
    pub async fn fate(&self, payment: &Authorization, hint: Option<Digest>) -> PaymentFate {
        find_payment(&self.rpc, payment, payment.expiration_ledger - LIFE, hint).await.unwrap()
    }
}

pub fn invocation(operation: &mut xdr::Operation) -> &mut xdr::InvokeHostFunctionOp {
    let xdr::OperationBody::InvokeHostFunction(invocation) = &mut operation.body else {
        panic!("not a contract call")
    };
    invocation
}

#[track_caller]
pub fn assert_paid_by(fate: PaymentFate, transaction: Digest) {
    let is_paid = matches!(fate, PaymentFate::Paid(paid) if paid.transaction == transaction);
    assert!(is_paid, "{fate:?}, not paid by {transaction}");
}
