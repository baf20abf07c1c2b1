//! Paid calls on their way to providers.

mod failures;
mod health;
mod matching;
mod request;
mod self_test;

use serde_json::{Value, json};
use stellar_agent_protocol::JobView;
use stellar_agent_provider_network::{
    Options,
    routing::{Delivery, Standing},
};

use crate::world::{Endpoint, Member, Node, World};

/// A network, and a buyer of what it sells.
struct Market {
    world: World,
    node: Node,
}

/// A registered and active endpoint.
struct Seller {
    endpoint: Endpoint,
    member: Member,
}

impl Seller {
    fn calls(&self) -> usize {
        self.endpoint.seen().len()
    }
}

/// Terms with `entry` as the catalog's one entry, at a cent.
fn terms(mut entry: Value, mut config: Value) -> impl FnOnce(&mut Options) {
    entry["price_usd"] = "0.01".into();
    config["catalog"] = json!([entry]);
    |options| options.config = serde_json::from_value(config).unwrap()
}

fn tool() -> Value {
    json!({ "tool_name": "echo" })
}

impl Market {
    async fn new(entry: Value, config: Value) -> Self {
        let world = World::new().await;
        let node = world.start_with(terms(entry, config)).await;
        Self { world, node }
    }

    async fn enrol(&self, id: &str, mut declared: Value) -> Seller {
        let endpoint = Endpoint::start().await;
        declared["provider_id"] = id.into();
        if declared.get("endpoint_url").is_none() {
            declared["endpoint_url"] = endpoint.url.as_str().into();
        }
        Seller { member: self.world.enrol(&self.node, declared).await, endpoint }
    }

    async fn echoing(&self, id: &str) -> Seller {
        self.enrol(id, json!({ "tool_names": ["echo"] })).await
    }

    /// Buys the catalog's entry.
    async fn call(&self) -> JobView {
        self.buy(&self.node, None).await
    }

    async fn buy(&self, node: &Node, offer_of: Option<&Seller>) -> JobView {
        let item = match offer_of {
            Some(seller) => node.network.shop.offers_of(seller.member.registration).remove(0),
            None => node.network.shop.items().remove(0),
        };
        let manifest_url = item.manifest_url(&node.url);
        self.world.buy(&manifest_url, &item.service, json!({ "n": 1 })).await.view().unwrap()
    }

    async fn delivery(&self, job: &JobView) -> Delivery {
        assert!(job.output.is_some(), "{job:?}");
        let sales = self.node.network.engine.books().sales(0, 100).await.unwrap();
        let sale = sales.iter().find(|sale| sale.job_id == job.job_id).unwrap();
        Delivery::from_note(sale.note.as_ref()).unwrap()
    }

    /// Buys the catalog's entry, and says who delivered.
    async fn deliverer(&self) -> String {
        self.delivery(&self.call().await).await.provider_id
    }

    fn standing(&self, seller: &Seller) -> Standing {
        self.node.network.routing.standing(seller.member.registration)
    }

    /// Successes and failures.
    fn counts(&self, seller: &Seller) -> (u64, u64) {
        let reputation = self.standing(seller).reputation;
        (reputation.success, reputation.failure)
    }
}

#[track_caller]
fn assert_failed(job: &JobView, words: &str) {
    let view = json!(job);
    assert_eq!(view["status"], "failed", "{view}");
    assert_ne!(view["charged"], true);
    assert!(view["error"]["detail"].as_str().unwrap().contains(words), "{view}");
}
