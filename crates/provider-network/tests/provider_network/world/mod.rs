//! A devnet, a funded buyer, and replicas of a network that share one store.
#![allow(missing_docs)]

mod credits;
mod endpoint;
mod node;

use std::{io, net::IpAddr, sync::Arc, time::Duration};

use serde_json::Value;
use stellar_agent_chain::{Keypair, Rpc};
use stellar_agent_database::Location;
use stellar_agent_devnet::{Devnet, DevnetBuilder};
use stellar_agent_payment_client::{Job, Journal, PaymentClient};
use stellar_agent_protocol::{AccountId, Amount};
use stellar_agent_provider_kit::Settings;
use stellar_agent_provider_network::{Config, Options};
use tempfile::TempDir;
use tokio::process::Command;

pub use self::{
    credits::{CreditCall, CreditKey},
    endpoint::{Endpoint, Reply, Seen},
    node::{Answer, Member, Node, send},
};

pub const OPERATOR_TOKEN: &str = "the-operator-token-of-the-tests";
pub const REGISTRATION_TOKEN: &str = "the-registration-token-of-the-tests";
pub const NETWORK_SECRET: &str = "the-secret-that-seals-the-store-of-the-tests";
pub const LEDGER: Duration = Duration::from_millis(100);

pub fn usd(amount: &str) -> Amount {
    Amount::parse_usdc(amount).unwrap()
}

/// The `provider-network` command, with none of this process's variables.
pub fn program() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_provider-network"));
    command.env_clear().kill_on_drop(true);
    command
}

/// Keeps the names that tests register away from the real DNS.
fn only_localhost(host: &str) -> io::Result<Vec<IpAddr>> {
    let found = (host == "localhost").then(|| vec![[127, 0, 0, 1].into()]);
    found.ok_or(io::ErrorKind::NotFound.into())
}

pub struct World {
    pub devnet: Devnet,
    /// The key of the account that buyers pay.
    pub treasury: Keypair,
    pub pay_to: AccountId,
    /// Holds 1,000 USDC.
    pub payer: Keypair,
    pub buyer: PaymentClient,
    pub store: Location,
    /// Laid out as `--data` is.
    pub folder: TempDir,
}

impl World {
    pub async fn new() -> Self {
        Self::on(Devnet::builder().ledger_interval(LEDGER)).await
    }

    pub async fn on(devnet: DevnetBuilder) -> Self {
        let devnet = devnet.start().await.unwrap();
        let (treasury, payer) = (Keypair::random(), Keypair::random());
        let pay_to = treasury.account();
        devnet.fund(payer.account(), usd("1000")).await.unwrap();
        devnet.fund(pay_to, Amount::ZERO).await.unwrap();
        let folder = tempfile::tempdir().unwrap();
        let store = Location::for_test(&folder.path().join("network.sqlite")).await.unwrap();
        let rpc = Rpc::new(devnet.rpc_url(), devnet.network()).unwrap();
        let journal = Journal::open(folder.path().join("journal.sqlite")).await.unwrap();
        let buyer = PaymentClient::new(rpc, journal).with_signer(payer.clone()).development();
        Self { devnet, treasury, pay_to, payer, buyer, store, folder }
    }

    pub fn options(&self, public_url: String) -> Options {
        let settings = Settings::new(self.devnet.network());
        Options {
            config: Config::default(),
            settings: settings.facilitator_url(self.devnet.facilitator_url()),
            rpc_url: self.devnet.rpc_url(),
            database: self.store.clone(),
            public_url,
            pay_to: self.pay_to.into(),
            secret: NETWORK_SECRET.into(),
            operator_token: Some(OPERATOR_TOKEN.into()),
            registration_token: Some(REGISTRATION_TOKEN.into()),
            source: None,
            dev: true,
            resolver: Some(Arc::new(only_localhost)),
        }
    }

    /// A command that works on this world's store and chain.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = program();
        command
            .args(arguments)
            .args(["--rpc", &self.devnet.rpc_url(), "--data"])
            .arg(self.folder.path())
            .current_dir(&self.folder)
            .env("PAY_TO", self.pay_to.to_string());
        if let Location::Url(url) = &self.store {
            command.env("DATABASE_URL", url);
        }
        command
    }

    /// Starts a replica with the default terms.
    pub async fn start(&self) -> Node {
        self.start_with(|_| {}).await
    }

    pub async fn start_with(&self, adjust: impl FnOnce(&mut Options)) -> Node {
        Node::start(self, adjust).await.unwrap()
    }

    /// A new account that can receive USDC.
    pub async fn payee(&self) -> AccountId {
        let account = Keypair::random().account();
        self.devnet.fund(account, Amount::ZERO).await.unwrap();
        account
    }

    /// Registers and activates a provider, with a new payout account unless `body` names one.
    pub async fn enrol(&self, node: &Node, mut body: Value) -> Member {
        if body.get("payout_address").is_none() {
            body["payout_address"] = self.payee().await.to_string().into();
        }
        let member = node.register(body).await;
        node.set_status(&member.id, "active").await.ok();
        member
    }

    /// Pays for one job over x402 and returns it, whether it succeeded or failed.
    pub async fn buy(&self, manifest_url: &str, service: &str, input: Value) -> Job {
        let quote = self.buyer.quote(manifest_url, service, input).await.unwrap();
        self.buyer.pay(quote.approve()).await.unwrap()
    }
}
