//! A devnet, a funded buyer, and a store that outlives the processes on it.

mod buyer;
mod fixture;
mod nginx;
mod process;
mod proxy;
mod relay;

use std::{
    sync::atomic::{AtomicI64, Ordering},
    time::Duration,
};

use serde_json::json;
use stellar_agent_chain::{Authorization, Keypair, Transfer, sign_payment};
use stellar_agent_database::Location;
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::{
    AccountId, Address, Amount, JobStatus,
    x402::{self, ExactTerms, PaymentPayload},
};
use stellar_agent_provider_kit::{Books, Sale};
use tempfile::TempDir;
use tokio::process::Command;

pub use self::{
    buyer::{Answer, Call, Product, get},
    fixture::Fixture,
    nginx::Nginx,
    process::Seller,
    proxy::{Proxy, Settle},
    relay::Relay,
};

/// Reports that are done at once.
pub const QUICK: Duration = Duration::from_millis(100);
/// Reports that outlast any test, so that a job stays running until its process dies.
pub const STUCK: Duration = Duration::from_secs(600);

const FUNDS: Amount = Amount::from_units(10_000_000);
const LEDGER: Duration = Duration::from_millis(100);
/// Longer than a test, so that no payment lapses unless the test closes the ledgers.
const PAYMENT_LEDGERS: u32 = 1000;
/// Only a broken test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

pub struct World {
    pub devnet: Devnet,
    pub proxy: Proxy,
    pub store: Location,
    payer: Keypair,
    pay_to: AccountId,
    nonces: AtomicI64,
    _folder: TempDir,
}

pub struct Payment {
    pub header: String,
    pub transaction: String,
    payload: PaymentPayload,
    expiration_ledger: u32,
}

impl World {
    pub async fn new() -> Self {
        let devnet = Devnet::builder().ledger_interval(LEDGER).channels(8).start().await.unwrap();
        let (payer, pay_to) = (Keypair::random(), Keypair::random().account());
        devnet.fund(payer.account(), FUNDS).await.unwrap();
        devnet.fund(pay_to, Amount::ZERO).await.unwrap();
        let folder = tempfile::tempdir().unwrap();
        let store = Location::for_test(&folder.path().join("jobs.sqlite")).await.unwrap();
        let proxy = Proxy::start(devnet.url()).await;
        Self { devnet, proxy, store, payer, pay_to, nonces: 1.into(), _folder: folder }
    }

    pub fn command(&self, report_delay: Duration) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_paid-service"));
        self.configure(&mut command)
            .args(["--json", "--metrics-addr", "127.0.0.1:0"])
            .env("REPORT_DELAY_SECONDS", report_delay.as_secs_f64().to_string());
        command
    }

    /// Nothing is inherited, and every default that names a public host is replaced.
    fn configure<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env_clear().envs([
            ("HOST", "127.0.0.1".to_owned()),
            ("PORT", "0".to_owned()),
            ("PAY_TO", self.pay_to.to_string()),
            ("STELLAR_RPC_URL", format!("{}/rpc", self.proxy.url)),
            ("FACILITATOR_URL", format!("{}/facilitator", self.proxy.url)),
            ("LEASE_SECONDS", "1".to_owned()),
        ]);
        match &self.store {
            Location::File(path) => command.env("JOB_DB_PATH", path),
            Location::Url(url) => command.env("DATABASE_URL", url),
            Location::Memory => panic!("processes cannot share memory"),
        }
    }

    pub async fn start(&self, report_delay: Duration) -> Seller {
        Seller::start(&mut self.command(report_delay)).await
    }

    pub async fn payment(&self, call: &Call) -> Payment {
        let (network, amount) = (self.devnet.network(), call.product.price());
        let (asset, from, pay_to) =
            (network.usdc(), self.payer.account().into(), self.pay_to.into());
        let expiration_ledger = self.devnet.latest_ledger() + PAYMENT_LEDGERS;
        let authorization = Authorization {
            transfer: Transfer { asset, from, to: pay_to, amount },
            nonce: self.nonces.fetch_add(1, Ordering::Relaxed),
            expiration_ledger,
        };
        let signed = sign_payment(network, &self.payer, &authorization).await.unwrap();
        let transaction = signed.to_base64();
        let terms = ExactTerms { network, asset, pay_to, amount, max_timeout_seconds: 60 };
        let payload = PaymentPayload::new(terms.into(), &transaction);
        Payment { header: x402::encode_header(&payload), transaction, payload, expiration_ledger }
    }

    /// Pays for a job, which must be accepted.
    pub async fn buy(&self, product: Product, origin: &str) -> Call {
        let call = Call::new(product);
        let answer = call.paid(origin, &self.payment(&call).await).await.unwrap();
        assert!(answer.job.is_some(), "{answer:?}");
        call
    }

    /// Fills both report slots of a [`STUCK`] seller, and queues `waiting` more.
    pub async fn crowd(&self, seller: &Seller, waiting: usize) -> ([Call; 2], Vec<Call>) {
        let running = [self.start_report(seller).await, self.start_report(seller).await];
        let mut queued = Vec::new();
        for _ in 0..waiting {
            queued.push(self.buy(Product::Report, &seller.url).await);
        }
        (running, queued)
    }

    pub async fn start_report(&self, seller: &Seller) -> Call {
        let call = self.buy(Product::Report, &seller.url).await;
        call.reaches(JobStatus::Running, &seller.url).await;
        call
    }

    /// Closes ledgers until the payment has expired.
    pub fn outlive(&self, payment: &Payment) {
        let past = payment.expiration_ledger + 1;
        self.devnet.close_ledgers(past.saturating_sub(self.devnet.latest_ledger()));
    }

    /// The ledger holds this sale's transfer and no other.
    #[track_caller]
    pub fn assert_charged_only(&self, sale: &Sale) {
        let transfers: Vec<_> = self.devnet.transfers().iter().map(|it| Some(it.hash)).collect();
        assert_eq!(transfers, [sale.transaction]);
        self.assert_moved(Product::named(&sale.service).price());
    }

    #[track_caller]
    pub fn assert_moved(&self, total: Amount) {
        assert_eq!(self.devnet.usdc_balance(self.pay_to), total);
        assert_eq!(self.devnet.usdc_balance(self.payer.account()), FUNDS.saturating_sub(total));
    }

    /// Has the facilitator carry out a payment, as anyone who saw it could.
    pub async fn land(&self, payment: &Payment) {
        let payload = &payment.payload;
        let offer = json!({
            "x402Version": payload.x402_version,
            "paymentPayload": payload,
            "paymentRequirements": payload.accepted,
        });
        self.proxy.land(offer.to_string().into()).await;
    }

    pub async fn sales(&self) -> Vec<Sale> {
        Books::open(self.store.clone()).await.unwrap().sales(0, 100).await.unwrap()
    }

    /// The ledger holds one transfer for each of these jobs, the one its receipt names, and no other.
    #[track_caller]
    pub fn assert_charged_for(&self, answers: &[Answer]) {
        let (payer, pay_to) = (Address::from(self.payer.account()), Address::from(self.pay_to));
        let transfers = self.devnet.transfers();
        assert_eq!(transfers.len(), answers.len(), "{transfers:?}");
        for transfer in &transfers {
            let mut receipts = answers.iter().map(|answer| answer.job().payment.unwrap());
            let receipt = receipts.find(|receipt| receipt.transaction == transfer.hash).unwrap();
            assert_eq!((transfer.from, transfer.to), (payer, pay_to));
            assert_eq!(transfer.amount, receipt.amount);
        }
        let prices = answers.iter().map(|answer| Product::named(&answer.job().service).price());
        let total = prices.fold(Amount::ZERO, |sum, price| sum.checked_add(price).unwrap());
        self.assert_moved(total);
    }
}

/// Asks once a ledger until there is an answer. Another process has no event to wait on.
pub async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let answer = async {
        loop {
            if let Some(answer) = ask().await {
                return answer;
            }
            tokio::time::sleep(LEDGER).await;
        }
    };
    let answer = tokio::time::timeout(PATIENCE, answer).await;
    answer.unwrap_or_else(|_| panic!("waited in vain for {what}"))
}
