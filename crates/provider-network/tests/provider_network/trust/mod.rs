//! What a buyer can check of a provider: delivery receipts and ENS names.

mod ens_contracts;
mod ens_faults;
mod receipts;
mod verify_command;

use std::time::Duration;

use serde_json::{Value, json};
use stellar_agent_provider_network::receipts::{KEYS_PATH, KeySet};

use crate::world::{Endpoint, Member, Node, World};

/// Enrols `acme`, with one offer and this ENS name.
async fn enrol(world: &World, node: &Node, endpoint: &Endpoint, ens_name: Option<&str>) -> Member {
    let mut body = endpoint.offering("acme", "echo", "0.011");
    body["ens_name"] = json!(ens_name);
    world.enrol(node, body).await
}

async fn offer(node: &Node) -> Value {
    node.get("/v1/catalog", None).await.ok()["provider_offers"][0].take()
}

/// Buys the offer over x402, and returns the job's view.
async fn buy(world: &World, node: &Node, input: Value) -> Value {
    let manifest_url = offer(node).await["manifest_url"].take();
    json!(world.buy(manifest_url.as_str().unwrap(), "echo", input).await.view().unwrap())
}

async fn keys(node: &Node) -> KeySet {
    serde_json::from_value(node.get(KEYS_PATH, None).await.ok()).unwrap()
}

/// Asks until it gets an answer, for changes that nothing announces.
async fn eventually<T>(ask: impl AsyncFn() -> Option<T>) -> T {
    let mut asks = tokio::time::interval(Duration::from_millis(100));
    for _ in 0..600 {
        asks.tick().await;
        if let Some(answer) = ask().await {
            return answer;
        }
    }
    panic!("the change never showed");
}

fn origin(endpoint: &Endpoint) -> &str {
    endpoint.url.strip_suffix("/execute").unwrap()
}

async fn binding(node: &Node, member: &Member) -> Value {
    let path = format!("providers/{}", member.id);
    node.get(&path, Some(&member.secret)).await.ok()["provider"]["name_binding"].take()
}

/// Checks `name` afresh, by clearing it and setting it again.
async fn claim(node: &Node, member: &Member, name: &str) -> Value {
    node.update(member, json!({ "ens_name": null })).await.ok();
    node.update(member, json!({ "ens_name": name })).await.ok()["provider"]["name_binding"].take()
}

#[track_caller]
fn assert_verdict(binding: &Value, verdict: impl Into<Value>, reason: &str) {
    let found = (&binding["verdict"], &binding["reason"]);
    assert_eq!(found, (&verdict.into(), &json!(reason)), "{binding}");
}
