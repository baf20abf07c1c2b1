//! `earnings`, `reconcile` and `refund`, on the books of a provider that really sold.
//! With `TEST_DATABASE_URL` the store is PostgreSQL.

mod earnings;
mod gateway;
mod reconcile;
mod refund;

use std::future::pending;
use std::ops::Deref;

use serde_json::{Map, Value, json};
use stellar_agent_chain::{
    Keypair, LedgerClock, Outcome, TransactionBuilder, submit, valid_until, xdr,
};
use stellar_agent_payment_client::{Job, Journal, PaymentClient};
use stellar_agent_protocol::{Amount, Digest};
use stellar_agent_provider_kit::database::{Database, Location, Migrations};
use stellar_agent_provider_kit::{Listing, Provider, Service, ServiceError, Settings};
use stellar_agent_transport::Server;
use tokio_util::task::AbortOnDropHandle;

use crate::world::{Kit, World};

/// Sells `works` for 0.01 and `fails` for 0.25, both `upfront`. Its owner starts with 1 USDC.
struct Shop {
    world: World,
    owner: Keypair,
    provider: Provider,
    store: Location,
    _server: AbortOnDropHandle<()>,
}

struct Buyer {
    key: Keypair,
    client: PaymentClient,
}

impl Shop {
    async fn open() -> Self {
        let world = World::start().await;
        let owner = world.account("1").await;
        let store = Location::for_test(&world.path("jobs.sqlite")).await.unwrap();
        let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
        let settings = Settings::new(world.devnet.network())
            .rpc_url(world.devnet.rpc_url())
            .facilitator_url(world.devnet.facilitator_url())
            .database(store.clone());
        type Object = Map<String, Value>;
        let fail = async |_: Object, _| Err::<Object, _>(ServiceError::public("It broke."));
        let listing = Listing::new("Shop", server.url(), owner.account())
            .service(Service::new("works", "Echoes.", "0.01", async |input: Object, _| Ok(input)))
            .service(Service::new("fails", "Fails.", "0.25", fail));
        let provider = Provider::start(settings, listing).await.unwrap();
        let server = AbortOnDropHandle::new(tokio::spawn(server.serve(provider.site(), pending())));
        Self { world, owner, provider, store, _server: server }
    }

    /// One who holds exactly this much.
    async fn buyer(&self, holding: &str) -> Buyer {
        let key = self.account(holding).await;
        let journal = Journal::open(self.path(&format!("{}.sqlite", key.account()))).await.unwrap();
        let client = PaymentClient::new(self.rpc(), journal).with_signer(key.clone()).development();
        Buyer { key, client }
    }

    async fn sell(&self, buyer: &Buyer, service: &str) -> Job {
        let quote = buyer.client.quote(self.provider.manifest_url(), service, json!({})).await;
        buyer.client.pay(quote.unwrap().approve()).await.unwrap()
    }

    fn run(&self, command: &str) -> Kit {
        let manifest = self.provider.manifest_url().to_string();
        let kit = self.kit(&[command, "--dev", "--manifest", &manifest, "--store", "env:STORE"]);
        match &self.store {
            Location::Url(url) => kit.env("STORE", url),
            _ => kit.env("STORE", "jobs.sqlite"),
        }
    }

    fn refund(&self) -> Kit {
        self.run("refund")
            .and(&["--source", "env:KEY", "--json"])
            .env("KEY", &*self.owner.expose_secret())
    }

    fn holds(&self, key: &Keypair) -> Amount {
        self.devnet.usdc_balance(key.account())
    }

    /// Lands a transaction of one operation.
    async fn transact(&self, key: &Keypair, operation: xdr::Operation) -> Digest {
        let clock = LedgerClock::start(self.rpc()).await.unwrap();
        let sequence = self.rpc().account(key.account()).await.unwrap().unwrap().next_sequence();
        let until = valid_until(clock.latest().closed_at);
        let unsigned = TransactionBuilder::new(key.account(), sequence, until).operation(operation);
        let signed = unsigned.sign(self.devnet.network(), &[key]).await.unwrap();
        assert!(matches!(submit(&clock, &signed).await, Outcome::Landed { .. }));
        signed.hash()
    }

    /// Injects a fault into the books.
    async fn alter(&self, sql: &'static str) {
        let none = Migrations { component: "faults", sqlite: &[], postgres: &[] };
        let database = Database::open(&self.store, &none).await.unwrap();
        database.write(move |tx| tx.script(sql)).await.unwrap();
    }
}

impl Deref for Shop {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}
