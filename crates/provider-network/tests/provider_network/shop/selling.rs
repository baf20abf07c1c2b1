use std::{sync::Arc, time::Duration};

use http::Request;
use serde_json::{Value, json};
use stellar_agent_protocol::x402::{PaymentRequired, decode_header};
use tokio::sync::Semaphore;

use super::{entry, offer_at, offers, text};
use crate::world::{Answer, Endpoint, Node, Reply, World, send, usd};

async fn unpaid(row: &Value, input: Value) -> Answer {
    let (base, _) = text(row, "manifest_url").split_once("/.well-known").unwrap();
    let request = Request::post(format!("{base}/services/{}/jobs", text(row, "service")));
    send(request.header("content-type", "application/json"), input.to_string()).await
}

async fn asked_price(row: &Value) -> String {
    let answer = unpaid(row, json!({})).await;
    let challenge: PaymentRequired = decode_header(&answer.headers["payment-required"]).unwrap();
    challenge.accepts[0].exact().unwrap().amount.usdc().to_string()
}

async fn buy(world: &World, row: &Value, input: Value) -> Option<Value> {
    let job = world.buy(text(row, "manifest_url"), text(row, "service"), input).await;
    job.output().map(|output| output.get().parse().unwrap())
}

/// Nothing announces another replica's change over HTTP, so this asks until it shows.
async fn offers_once(node: &Node, is_ready: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let mut asks = tokio::time::interval(Duration::from_millis(50));
    for _ in 0..1200 {
        asks.tick().await;
        let offers = offers(node).await;
        if is_ready(&offers) {
            return offers;
        }
    }
    panic!("the replica never caught up");
}

#[tokio::test]
async fn a_cheap_offer_is_sold_at_the_minimum_and_charged_only_on_success() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let mut body = endpoint.offering("acme", "Weather.lookup", "0.002");
    body["offers"][0]["title"] = "Today's\r\nweather".into();
    world.enrol(&node, body).await;

    let row = &offers(&node).await[0];
    let keys = ["provider_id", "tool_name", "service", "title", "price_usd", "x402_price_usd"];
    assert_eq!(
        keys.map(|key| text(row, key)),
        ["acme", "Weather.lookup", "weather-lookup", "Today's weather", "0.002", "0.005"]
    );
    assert_eq!(row["price_credits"], 2);

    endpoint.next([Reply::Status(500)]);
    let input = json!({ "city": "Oslo" });
    assert_eq!(buy(&world, row, input.clone()).await, None);
    assert_eq!(buy(&world, row, input.clone()).await, Some(input.clone()));
    let sent = &endpoint.seen()[1].body["body"];
    assert_eq!(sent, &json!({ "tool_name": "Weather.lookup", "arguments": input }));
    assert_eq!(world.devnet.usdc_balance(world.pay_to), usd("0.005"));
}

#[tokio::test]
async fn an_offer_is_on_sale_only_while_its_provider_is_active_on_every_replica() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let (node, replica) = (world.start().await, world.start().await);
    let mut body = endpoint.offering("acme", "echo", "0.01");
    body["payout_address"] = world.payee().await.to_string().into();
    let member = node.register(body.clone()).await;
    assert!(offers(&node).await.is_empty());

    node.set_status("acme", "active").await.ok();
    let row = offers(&node).await.remove(0);
    assert_eq!(asked_price(&row).await, "0.01");
    node.update(&member, offer_at("echo", "0.25")).await.ok();
    assert_eq!(asked_price(&row).await, "0.25");
    let is_dearer = |rows: &[Value]| rows.iter().any(|row| row["price_usd"] == "0.25");
    let there = offers_once(&replica, is_dearer).await.remove(0);
    assert_eq!(asked_price(&there).await, "0.25");

    node.set_status("acme", "suspended").await.ok();
    assert_eq!(unpaid(&row, json!({})).await.status, 404);
    offers_once(&replica, <[Value]>::is_empty).await;
    assert_eq!(unpaid(&there, json!({})).await.status, 404);

    node.operate("providers/acme/remove", json!({})).await.ok();
    world.enrol(&node, body).await;
    assert_eq!(unpaid(&row, json!({})).await.status, 404, "the id has another owner");
    node.stop().await;
    assert_eq!(asked_price(&offers(&world.start().await).await[0]).await, "0.01");
}

#[tokio::test]
async fn an_offers_schemas_guard_its_input_and_its_output() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let needing =
        |key: &str| json!({ "type": "object", "required": [key], "examples": [{ key: 1 }] });
    let mut body = endpoint.offering("acme", "count", "0.01");
    body["offers"][0]["input_schema"] = needing("text");
    body["offers"][0]["output_schema"] = needing("words");
    let member = world.enrol(&node, body.clone()).await;

    let row = &offers(&node).await[0];
    let manifest = send(Request::get(text(row, "manifest_url")), "").await.body;
    let example = json!([{ "input": { "text": 1 }, "output": { "words": 1 } }]);
    assert_eq!(manifest["services"][0]["examples"], example);
    assert_eq!(unpaid(row, json!({})).await.body["code"], "invalid_input");
    assert_eq!(buy(&world, row, json!({ "text": "a b" })).await, None);
    endpoint.always(Reply::Output(json!({ "words": 2 })));
    assert_eq!(buy(&world, row, json!({ "text": "a b" })).await, Some(json!({ "words": 2 })));
    assert_eq!(world.devnet.usdc_balance(world.pay_to), usd("0.01"));

    body["offers"][0]["input_schema"] = json!({ "type": "string" });
    let refusal = node.update(&member, body).await;
    assert!(refusal.refused(400, "invalid_offers").contains("input_schema"));
}

#[tokio::test]
async fn a_catalog_entry_asks_for_no_payment_until_somebody_serves_it() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let catalog = ["tool_name", "task_ref", "integration_id"]
        .map(|selector| entry(json!({ selector: "a/b", "price_usd": "0.0105" })));
    let node = world.start_with(|options| options.config.catalog = catalog.into()).await;
    let catalog = node.get("/v1/catalog", None).await.ok();
    let rows = catalog["entries"].as_array().unwrap();
    for row in rows {
        assert_eq!(row["price_credits"], 11);
        assert_eq!(unpaid(row, json!({})).await.status, 503);
    }

    let names = ["a/b"];
    let body = json!({
        "endpoint_url": endpoint.url, "tool_names": names, "task_refs": names, "integration_ids": names,
    });
    world.enrol(&node, body).await;
    for row in rows {
        assert_eq!(buy(&world, row, json!({ "n": 1 })).await, Some(json!({ "n": 1 })));
    }
    assert_eq!(world.devnet.usdc_balance(world.pay_to), usd("0.0315"));
}

#[tokio::test]
async fn a_catalog_entry_that_cannot_be_sold_stops_the_start_and_is_named() {
    let world = World::new().await;
    let long = entry(json!({ "tool_name": "echo", "price_usd": "1", "title": "t".repeat(121) }));
    let started = Node::start(&world, |options| options.config.catalog = vec![long]).await;
    let error = started.err().unwrap().to_string();
    assert!(error.contains("catalog[0]") && error.contains("title"), "{error}");
}

#[tokio::test]
async fn a_call_that_was_sold_is_delivered_after_its_offer_is_withdrawn() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let member = world.enrol(&node, endpoint.offering("acme", "echo", "0.01")).await;
    let (row, gate) = (offers(&node).await.remove(0), Arc::new(Semaphore::new(0)));
    endpoint.always(Reply::Gated(gate.clone()));

    let withdraw = async {
        endpoint.wait_for_calls(1).await;
        node.update(&member, json!({ "offers": [] })).await.ok();
        assert_eq!(unpaid(&row, json!({})).await.status, 404);
        gate.add_permits(1);
    };
    let (output, ()) = tokio::join!(buy(&world, &row, json!({ "n": 1 })), withdraw);
    assert_eq!(output, Some(json!({ "n": 1 })));
    assert_eq!(world.devnet.usdc_balance(world.pay_to), usd("0.01"));
}
