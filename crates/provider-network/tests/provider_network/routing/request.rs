//! What a provider is sent, where it may be, and what becomes of its answer.

use std::{
    io,
    net::{IpAddr, TcpListener},
    sync::{Arc, OnceLock},
};

use serde_json::json;
use stellar_agent_protocol::Digest;

use super::{Market, tool};
use crate::world::{Reply, World};

#[tokio::test]
async fn the_request_holds_the_contracts_fields_and_nothing_else() {
    let market = Market::new(json!({ "tool_name": "echo", "task_ref": "lane" }), json!({})).await;
    let seller =
        market.enrol("acme", json!({ "tool_names": ["echo"], "auth_token": "s3cret" })).await;
    market.call().await;
    market.call().await;

    let [mut first, second] = seller.endpoint.seen().try_into().unwrap();
    let mut headers: Vec<_> = first.headers.keys().map(|name| name.as_str()).collect();
    headers.sort_unstable();
    assert_eq!(headers, ["authorization", "content-length", "content-type", "host", "user-agent"]);
    assert_eq!(first.headers["authorization"], "Bearer s3cret");
    assert_ne!(first.body["quote"]["quote_id"].take(), second.body["quote"]["quote_id"]);
    assert!(first.body["authorization_context"]["age_seconds"].take().is_u64());
    let (payer, network) = (market.world.payer.account(), "stellar:testnet");
    let expected = json!({
        "command": "echo",
        "task_ref": "lane",
        "tasks": [{ "task_ref": "lane" }],
        "body": { "tool_name": "echo", "arguments": { "n": 1 } },
        "account_id": payer,
        "quote": {
            "quote_id": null,
            "amount_minor": 1,
            "unit": "USD_CENTS",
            "amount_atomic": "100000",
            "decimals": 7,
            "asset": "USDC",
            "network": network,
        },
        "authorization_context": {
            "ok": true,
            "verification_mode": "x402",
            "wallet_id": payer,
            "age_seconds": null,
            "payment_payload":
                { "scheme": "exact", "network": network, "asset": "USDC", "amount": "100000" },
        },
    });
    assert_eq!(first.body, expected);
}

#[tokio::test]
async fn the_output_reaches_the_buyer_and_its_hash_the_books() {
    let market = Market::new(tool(), json!({})).await;
    let seller = market.echoing("acme").await;
    for (body, canonical) in [
        (r#"{"output_payload": {"b": 1, "a": 2}}"#, r#"{"a":2,"b":1}"#),
        (r#"{"output": "text"}"#, r#"{"output":"text"}"#),
    ] {
        seller.endpoint.always(Reply::Body(body));
        let job = market.call().await;
        let delivery = market.delivery(&job).await;
        assert_eq!(json!(job)["output"].to_string(), canonical);
        assert_eq!(delivery.output_sha256, Digest::of(canonical));
        assert_eq!(delivery.request_sha256, Digest::of(r#"{"n":1}"#));
    }
    assert!(!seller.endpoint.seen()[0].headers.contains_key("authorization"));
}

#[tokio::test]
async fn a_name_that_turns_private_after_registration_is_not_connected_to() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("https://turncoat.example:{}/", listener.local_addr().unwrap().port());
    let address = Arc::<OnceLock<IpAddr>>::default();
    let known = address.clone();
    let names =
        move |_: &str| known.get().map(|&it| vec![it]).ok_or(io::ErrorKind::NotFound.into());
    let world = World::new().await;
    let node = world
        .start_with(|options| {
            options.dev = false;
            options.public_url = "https://network.example".into();
            options.resolver = Some(Arc::new(names));
        })
        .await;
    let body = json!({ "endpoint_url": url, "tool_names": ["echo"] });
    let member = node.register(body.clone()).await;

    address.set([127, 0, 0, 1].into()).unwrap();
    let refused = node.post("register", None, body).await;
    assert!(refused.refused(400, "invalid_endpoint_url").contains("publicly routable"));
    let tested = node.operate(&format!("providers/{}/self-test", member.id), json!({})).await.ok();
    assert_eq!(tested["self_test"]["error"], "The endpoint is not at a public address.");
    assert_eq!(listener.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
}
