//! A network's whole round: three providers, every kind of failure, a sweep and an audit.
#![cfg(all(unix, feature = "cli"))]

use std::sync::Arc;

use axum::{Json, Router, response::Redirect, routing::post};
use parking_lot::Mutex;
use serde_json::{Value, json};
use stellar_agent_protocol::Address;
use stellar_agent_provider_network::receipts::{self, KEYS_PATH, KeySet};
use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, TcpSocket},
};

use crate::world::{CreditCall, CreditKey, Endpoint, Member, Node, Reply, World};

/// Buys everything twice: with an x402 payment, and with credits.
struct Buyer<'a> {
    world: &'a World,
    node: &'a Node,
    key: CreditKey,
}

impl Buyer<'_> {
    async fn buy(&self, provider: &Member, tool: &str) -> [Value; 2] {
        let catalog = self.node.get("/v1/catalog", None).await.ok();
        let mut offers = catalog["provider_offers"].as_array().unwrap().iter();
        let offer = offers.find(|it| it["provider_id"] == provider.id && it["tool_name"] == tool);
        let (offer, input) = (offer.unwrap(), json!({ "text": "hello" }));
        let [manifest, service] = ["manifest_url", "service"].map(|it| offer[it].as_str().unwrap());
        let paid = self.world.buy(manifest, service, input.clone()).await.view().unwrap();
        [json!(paid), CreditCall::new(offer, input).send(self.node, &self.key).await.body]
    }

    async fn gets(&self, provider: &Member, tool: &str, from: &Member) {
        let keys: KeySet =
            serde_json::from_value(self.node.get(KEYS_PATH, None).await.ok()).unwrap();
        for job in self.buy(provider, tool).await {
            assert_eq!(job["output"], json!({ "text": "hello" }), "{job}");
            assert_eq!(receipts::verify(&job, &keys).unwrap().delivery.provider_id, from.id);
        }
    }

    async fn gets_nothing(&self, provider: &Member, because: &str) {
        for job in self.buy(provider, "translate").await {
            assert_eq!((&job["status"], job.get("deliveryReceipt")), (&json!("failed"), None));
            assert!(job["error"]["detail"].as_str().unwrap().contains(because), "{job}");
        }
    }
}

fn application(id: &str, url: &str, share_bps: u16, prices: &[(&str, &str)]) -> Value {
    let offer = |(tool, price): &_| json!({ "tool_name": tool, "title": tool, "price_usd": price });
    json!({
        "provider_id": id,
        "endpoint_url": url,
        "tool_names": prices.iter().map(|(tool, _)| tool).collect::<Vec<_>>(),
        "offers": prices.iter().map(offer).collect::<Vec<_>>(),
        "revenue_share_bps": share_bps,
        "timeout_ms": 3000,
    })
}

/// Closing a socket with a request half read resets it.
async fn reset_twice(listener: &TcpListener) {
    for _ in 0..2 {
        listener.accept().await.unwrap().0.read_u8().await.unwrap();
    }
}

/// Redirects the first two calls to `elsewhere`, and echoes the rest.
fn redirecting_twice(elsewhere: &str) -> Router {
    let redirects = Arc::new(Mutex::new(vec![elsewhere.to_owned(); 2]));
    let execute = async move |Json(call): Json<Value>| match redirects.lock().pop() {
        Some(url) => Err(Redirect::temporary(&url)),
        None => Ok(Json(json!({ "output_payload": call["body"]["arguments"] }))),
    };
    Router::new().route("/execute", post(execute))
}

/// The report of `provider-network audit`, which must pass.
async fn audit(world: &World) -> Value {
    let output = world.command(&["audit", "--dev", "--json"]).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[tokio::test]
async fn three_providers_are_paid_to_the_base_unit_through_every_kind_of_failure() {
    let world = World::new().await;
    let node = world.start_with(|options| {
        options.source = Some(world.treasury.clone().into());
        options.config.credits.packs = vec![10_000];
        // Each failure is to reach its provider, however many came before.
        options.config.routing.unhealthy_threshold = 100;
    });
    let node = node.await;
    let (at_ada, at_bo) = (Endpoint::start().await, Endpoint::start().await);
    // It refuses connections until it listens.
    let at_cy = TcpSocket::new_v4().unwrap();
    at_cy.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let cy_url = format!("http://{}/execute", at_cy.local_addr().unwrap());
    let ada = application("ada", &at_ada.url, 8000, &[("translate", "0.701")]);
    let bo = application("bo", &at_bo.url, 7500, &[("translate", "0.50")]);
    let cy = application("cy", &cy_url, 6667, &[("translate", "0.003"), ("summarize", "1.234")]);
    let ada = world.enrol(&node, ada).await;
    let bo = world.enrol(&node, bo).await;
    let cy = world.enrol(&node, cy).await;
    let buyer = Buyer { world: &world, node: &node, key: CreditKey::random() };
    assert!(buyer.key.top_up(&world, &node).await.output().is_some());

    buyer.gets(&ada, "translate", &ada).await;

    // A call that was not processed goes to the next provider.
    for status in [408, 429, 503] {
        at_ada.always(Reply::Status(status));
        buyer.gets(&ada, "translate", &bo).await;
    }
    buyer.gets(&cy, "translate", &bo).await;
    assert_eq!((at_ada.seen().len(), at_bo.seen().len()), (8, 8));

    // One that may have been processed goes nowhere else, and is not repeated.
    for (reply, because) in [
        (Reply::Status(500), "answered 500"),
        (Reply::Status(502), "answered 502"),
        (Reply::Hang, "in time"),
        (Reply::Cut, "broke off"),
        (Reply::Body(""), "without JSON"),
        (Reply::Body(r#"{"result":{"output":"#), "without JSON"),
        (Reply::Body(r#"{"result":{"output":null}}"#), "without JSON"),
    ] {
        at_ada.always(reply);
        buyer.gets_nothing(&ada, because).await;
    }
    assert_eq!((at_ada.seen().len(), at_bo.seen().len()), (22, 8));

    // When all three turn it away, each gets three tries.
    at_ada.always(Reply::Status(503));
    at_bo.next(vec![Reply::Status(429); 6]);
    buyer.gets_nothing(&ada, "No provider took the call").await;
    assert_eq!((at_ada.seen().len(), at_bo.seen().len()), (28, 14));

    let at_cy = at_cy.listen(16).unwrap();
    tokio::join!(reset_twice(&at_cy), buyer.gets_nothing(&cy, "no other was tried"));
    let served = axum::serve(at_cy, redirecting_twice(&at_bo.url));
    tokio::spawn(served.into_future());
    buyer.gets_nothing(&cy, "answered 307").await;
    buyer.gets(&cy, "translate", &cy).await;
    buyer.gets(&cy, "summarize", &cy).await;
    assert_eq!((at_ada.seen().len(), at_bo.seen().len()), (28, 14));

    // What was delivered, in base units. A share is of the lesser of its provider's own price and
    // what was collected, and one x402 payment is at least 50,000.
    //
    // offer         by   times  x402 paid   credits paid  share of each of the two
    // ada's         ada  1       7,010,000   7,010,000    5,608,000
    // ada's         bo   3       7,010,000   7,010,000    3,750,000
    // cy translate  bo   1          50,000      30,000    37,500 and 22,500
    // cy translate  cy   1          50,000      30,000    20,001
    // cy summarize  cy   1      12,340,000  12,340,000    8,227,078
    //                    total  40,480,000  40,440,000
    //
    // So ada earned 11,216,000, bo 22,560,000 and cy 16,494,158. Payouts are whole cents.
    for paid_minor in [112 + 225 + 164, 0] {
        let sweep = node.operate("payouts/sweep", json!({})).await.ok();
        assert_eq!((&sweep["paid_minor"], &sweep["skipped"]), (&json!(paid_minor), &json!([])));
    }
    let held = |holder: Address| world.devnet.usdc_balance(holder).units();
    let received = [&ada, &bo, &cy].map(|it| held(it.payout_address.parse().unwrap()));
    assert_eq!(received, [11_200_000, 22_500_000, 16_400_000]);
    // The buyer began with 1,000 USDC, and bought 10 USDC of credits.
    assert_eq!(held(world.payer.account().into()), 10_000_000_000 - 100_000_000 - 40_480_000);
    assert_eq!(held(world.pay_to.into()), 100_000_000 + 40_480_000 - 50_100_000);
    assert_eq!(buyer.key.balance(&node).await.ok()["credits"], 10_000 - 4_044);

    let report = audit(&world).await;
    let on_chain = ["payments_confirmed", "payouts_confirmed", "too_old_to_check"];
    assert_eq!(on_chain.map(|count| &report[count]), [8, 3, 0]);
    let units = |key: &str| report["solvency"][key].as_str().unwrap().parse::<i64>().unwrap();
    assert_eq!(units("owed_to_providers_atomic"), 16_000 + 60_000 + 94_158);
    assert_eq!(units("unspent_credits_atomic"), 100_000_000 - 40_440_000);
    assert_eq!(units("refunds_owed_atomic"), 0);
    assert_eq!(units("surplus_atomic"), 40_480_000 + 40_440_000 - 50_270_158);
}
