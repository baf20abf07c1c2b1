//! A wallet's client: its policy, budget, owner and approvals.

mod approvals;
mod budget;
mod journal;
mod level;
mod policy;

use serde_json::json;
use stellar_agent_database::{Database, Migrations};
use stellar_agent_payment_client::{
    Config, Connection, Job, PayError, PaymentClient, Policy, Quote, Refusal, Wallet,
};
use stellar_agent_protocol::Amount;

use crate::world::{PRICE, World};

const PASSPHRASE: &str = "correct horse";

fn prices(count: u64) -> Amount {
    PRICE.checked_mul(count).unwrap()
}

fn daily(count: u64) -> Policy {
    Policy { max_per_day: prices(count), ..Policy::default() }
}

/// A wallet in the world's folder, and a client of it.
struct Buyer<'a> {
    world: &'a World,
    wallet: Wallet,
    client: PaymentClient,
}

impl<'a> Buyer<'a> {
    async fn new(world: &'a World, policy: Policy) -> Self {
        let wallet = Wallet::open(world.journal_path().parent().unwrap()).await.unwrap();
        let buyer = Self::set_up(world, wallet).await;
        buyer.wallet.set_policy(policy, None).await.unwrap();
        buyer
    }

    /// Points `wallet` at the world's chain.
    async fn set_up(world: &'a World, wallet: Wallet) -> Self {
        let (network, rpc_url) = (world.devnet.network(), Some(world.devnet.rpc_url()));
        wallet.set_config(Config { network, rpc_url, ..Config::default() }, None).await.unwrap();
        Self::connect(world, wallet, None).await
    }

    async fn connect(world: &'a World, wallet: Wallet, rpc: Option<String>) -> Self {
        let client = wallet.client(Connection { rpc, dev: true }).await.unwrap();
        Self { world, wallet, client: client.with_signer(world.signer.clone()) }
    }

    /// The same wallet through connections of its own, as another process has.
    async fn again(&self) -> Self {
        Self::connect(self.world, Wallet::open(self.wallet.home()).await.unwrap(), None).await
    }

    async fn quote(&self, text: &str) -> Quote {
        self.client.quote(&self.world.url, "upfront", json!({"text": text})).await.unwrap()
    }

    async fn buy(&self) -> Job {
        self.client.pay(self.quote("").await.approve()).await.unwrap()
    }

    /// Why a person's yes is not signed for. `assess` must say the same.
    async fn refusal(&self) -> Refusal {
        let quote = self.quote("").await;
        let foreseen = self.client.assess(&quote).await.unwrap_err();
        let refusal = refused(self.client.sign(quote.approve()).await);
        assert_eq!(foreseen.to_string(), refusal.to_string());
        refusal
    }

    async fn spent_and_held(&self) -> (Amount, Amount) {
        let budget = self.client.budget().await.unwrap();
        (budget.spent, budget.held)
    }
}

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T, PayError>) -> Refusal {
    match outcome {
        Err(PayError::Refused(refusal)) => refusal,
        other => panic!("{other:?}"),
    }
}

/// The journal's file, without the journal.
async fn file(world: &World) -> Database {
    let nothing = Migrations { component: "test", sqlite: &[], postgres: &[] };
    Database::open(&world.journal_path().as_path().into(), &nothing).await.unwrap()
}

async fn alter(world: &World, sql: &'static str) {
    file(world).await.write(move |tx| tx.script(sql)).await.unwrap();
}
