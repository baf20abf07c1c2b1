//! Registering, and what an update changes.

use serde_json::json;

use crate::world::{Endpoint, World};

#[tokio::test]
async fn a_provider_lands_pending_and_is_routable_once_activated() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let mut body = endpoint.offering("acme", "translate", "0.002");
    body["payout_address"] = json!(world.payee().await);

    let answer = node.post("register", None, body).await.ok();
    assert_eq!((&answer["provider_id"], &answer["status"]), (&json!("acme"), &json!("pending")));
    assert!(answer["owner_secret"].as_str().unwrap().starts_with("prvown_"));
    assert!(node.network.directory.serving_tool("translate").is_none());

    assert_eq!(node.set_status("acme", "active").await.ok()["status"], "active");
    assert_eq!(node.network.directory.serving_tool("translate").unwrap().len(), 1);
}
