//! Sellers that stop where the example cannot be made to. Each is this test binary, run again.
//!
//! They sell under the example's names and prices, so the real `paid-service` recovers their jobs.

use std::{
    env,
    future::pending,
    sync::{Arc, mpsc},
    time::Duration,
};

use axum::{
    extract::{Request, State},
    http::StatusCode,
    middleware::{self, Next},
    response::Response,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use stellar_agent_database::{Database, params};
use stellar_agent_protocol::manifest;
use stellar_agent_provider_kit::{
    Capacity, Listing, Network, Provider, Service, ServiceError, Settings,
};
use stellar_agent_transport::Server;
use tokio::{process::Command, sync::Notify, time::timeout};

use super::{Product, QUICK, STUCK, Seller, World, get};

const VARIABLE: &str = "SELLER_FIXTURE";
/// The test that turns into a seller when [`VARIABLE`] is set.
const ENTRY: &str = "world::fixture::a_fixture_sells_what_the_example_does";
/// Time for a payment to be verified. If it is too short, no job is made and the test asks again.
const UNTIL_CLAIM: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Fixture {
    /// Each service has one slot, and no run ever ends.
    Stuck { repeatable: bool },
    /// Every run fails.
    Failing,
    /// The example, but its answers for this service are never written.
    Mute(Product),
    /// The example, but each request is hung up on while its job is being stored.
    HangsUp,
}

impl Fixture {
    pub async fn start(self, world: &World) -> Seller {
        let mut command = Command::new(env::current_exe().unwrap());
        world.configure(&mut command).env(VARIABLE, json!(self).to_string());
        Seller::start(command.args([ENTRY, "--exact", "--nocapture", "--quiet"])).await
    }

    async fn serve(self) {
        let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
        let settings = Settings::from_env(Network::Testnet).unwrap();
        // A seller that stores the payment first would wait for the lock there, and never claim.
        let settings = settings.trust_facilitator(matches!(self, Self::HangsUp));
        let provider = Provider::start(settings, self.listing(&server.url())).await.unwrap();
        let site = provider.site();
        let site = match self {
            Self::Stuck { .. } | Self::Failing => site,
            Self::Mute(product) => site.layer(middleware::from_fn_with_state(product, mute)),
            Self::HangsUp => {
                let store = provider.engine().database().clone();
                site.layer(middleware::from_fn_with_state(store, hang_up))
            }
        };
        println!("{}", json!({ "listening": server.url() }));
        server.serve(site, pending()).await;
    }

    fn listing(self, url: &str) -> Listing {
        let pay_to = env::var("PAY_TO").unwrap().parse().unwrap();
        if matches!(self, Self::Mute(_) | Self::HangsUp) {
            return paid_service::listing(url, pay_to, QUICK);
        }
        Listing::new("Example text tools", url, pay_to)
            .service(self.service(Product::Report, "0.02"))
            .service(self.service(Product::Stats, "0.01").on_success(Duration::from_secs(1)))
    }

    fn service(self, product: Product, price: &str) -> Service {
        let work = move |_: Map<String, Value>, _job| async move {
            if matches!(self, Self::Stuck { .. }) {
                pending::<()>().await;
            }
            Err::<Map<String, Value>, _>(ServiceError::public("It is out of order."))
        };
        let service = Service::new(product.name(), "Never gives a result.", price, work)
            .capacity(Capacity { concurrency: 1, ..Capacity::default() })
            .hold(Duration::ZERO)
            .timeout(STUCK);
        if matches!(self, Self::Stuck { repeatable: true }) {
            service.repeatable()
        } else {
            service
        }
    }
}

async fn mute(State(product): State<Product>, request: Request, next: Next) -> Response {
    let is_muted = request.uri().path().contains(product.name());
    let response = next.run(request).await;
    if is_muted {
        eprintln!("withholding an answer");
        pending::<()>().await;
    }
    response
}

/// Drops the request, as a closed connection does, while a lock keeps its claim from committing.
async fn hang_up(State(store): State<Database>, request: Request, next: Next) -> StatusCode {
    let (locked, (unlock, unlocked)) = (Arc::new(Notify::new()), mpsc::channel::<()>());
    let announce = locked.clone();
    let lock = store.write(move |tx| {
        let pools = tx.execute("UPDATE job_pools SET queued = queued", params![]);
        announce.notify_one();
        let _ = unlocked.recv();
        pools
    });
    let (lock, ()) = tokio::join!(lock, async {
        locked.notified().await;
        let _ = timeout(UNTIL_CLAIM, next.run(request)).await;
        drop(unlock);
    });
    lock.unwrap();
    StatusCode::GATEWAY_TIMEOUT
}

#[tokio::test]
async fn a_fixture_sells_what_the_example_does() {
    if let Ok(fixture) = env::var(VARIABLE) {
        return serde_json::from_str::<Fixture>(&fixture).unwrap().serve().await;
    }
    let on_sale = async |seller: Seller| {
        let page = get(format!("{}{}", seller.url, manifest::DEFAULT_PATH)).await;
        let manifest: manifest::Manifest = serde_json::from_slice(&page.bytes).unwrap();
        let mut services: Vec<_> =
            manifest.services.into_iter().map(|it| (it.name, it.price, it.charge)).collect();
        services.sort_by(|a, b| a.0.cmp(&b.0));
        (manifest.provider.name, services)
    };
    let world = World::new().await;
    let fixture = on_sale(Fixture::Failing.start(&world).await).await;
    assert_eq!(fixture, on_sale(world.start(QUICK).await).await);
}
