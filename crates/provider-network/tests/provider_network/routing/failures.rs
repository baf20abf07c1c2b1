//! The line between a call that was not processed and one that may have been.

use axum::{Router, http::StatusCode, routing::post};
use serde_json::json;
use stellar_agent_provider_network::routing::MAX_ANSWER_BYTES;
use stellar_agent_transport::Server;
use tokio::net::TcpSocket;

use super::{Market, assert_failed, tool};
use crate::{
    ledger::{assert_sound, first_offer},
    world::{CreditCall, CreditKey, Reply},
};

#[tokio::test]
async fn a_call_that_was_not_processed_fails_over_under_the_same_quote_id() {
    for status in [408, 429, 503] {
        let market = Market::new(tool(), json!({})).await;
        let (first, second) = (market.echoing("first").await, market.echoing("second").await);
        first.endpoint.always(Reply::Status(status));
        assert_eq!(market.deliverer().await, "second");
        assert_eq!(first.endpoint.seen()[0].body["quote"], second.endpoint.seen()[0].body["quote"]);
        assert_eq!((market.counts(&first), market.counts(&second)), ((0, 1), (1, 0)));
    }
}

#[tokio::test]
async fn a_refused_connection_and_an_unknown_name_fail_over() {
    let market = Market::new(tool(), json!({})).await;
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let refusing = format!("http://{}/execute", closed.local_addr().unwrap());
    let at = |url: &str| json!({ "tool_names": ["echo"], "endpoint_url": url });
    let refusing = market.enrol("refusing", at(&refusing)).await;
    let nameless = market.enrol("nameless", at("https://nameless.example/execute")).await;
    let _working = market.echoing("working").await;
    assert_eq!(market.deliverer().await, "working");
    assert_eq!((market.counts(&refusing), market.counts(&nameless)), ((0, 1), (0, 1)));
}

#[tokio::test]
async fn a_call_that_may_have_been_processed_goes_nowhere_else() {
    let market = Market::new(tool(), json!({ "routing": { "unhealthy_threshold": 100 } })).await;
    let endpoint = crate::world::Endpoint::start().await;
    let mut offer = endpoint.offering("first", "echo", "0.01");
    offer["timeout_ms"] = 2000.into();
    let member = market.world.enrol(&market.node, offer).await;
    let (first, second) = (super::Seller { endpoint, member }, market.echoing("second").await);

    let cases = [
        (Reply::Status(500), "answered 500"),
        (Reply::Status(502), "answered 502"),
        (Reply::Status(504), "answered 504"),
        (Reply::Status(400), "answered 400"),
        (Reply::Status(204), "without JSON"),
        (Reply::Body("done"), "without JSON"),
        (Reply::Body(r#"{"result":{"output":null}}"#), "without JSON"),
        (Reply::Output("x".repeat(MAX_ANSWER_BYTES).into()), "size limit"),
        (Reply::Cut, "broke off"),
        (Reply::Hang, "in time"),
    ];
    for (done, (reply, words)) in cases.into_iter().enumerate() {
        first.endpoint.always(reply);
        assert_failed(&market.buy(&market.node, Some(&first)).await, words);
        assert_eq!((first.calls(), second.calls()), (done + 1, 0));
    }
    assert_eq!(market.counts(&first), (0, 10));
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let market = Market::new(tool(), json!({})).await;
    let elsewhere = crate::world::Endpoint::start().await;
    let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
    let declared = json!({ "tool_names": ["echo"], "endpoint_url": server.url() });
    let redirect = (StatusCode::TEMPORARY_REDIRECT, [("location", elsewhere.url.clone())]);
    tokio::spawn(server.serve(Router::new().route("/", post(redirect)), std::future::pending()));
    market.enrol("moved", declared).await;
    assert_failed(&market.call().await, "answered 307");
    assert!(elsewhere.seen().is_empty());
}

#[tokio::test]
async fn a_busy_provider_is_ridden_out_and_the_call_counts_once() {
    let market = Market::new(tool(), json!({})).await;
    let only = market.echoing("only").await;
    only.endpoint.next([Reply::RetryAfter(1), Reply::Status(503)]);
    assert_eq!(market.deliverer().await, "only");
    assert_eq!((only.calls(), market.counts(&only)), (3, (1, 0)));

    only.endpoint.always(Reply::Status(503));
    assert_failed(&market.call().await, "No provider took the call");
    assert_eq!((only.calls(), market.counts(&only)), (6, (1, 1)));

    only.endpoint.always(Reply::RetryAfter(u32::MAX));
    assert_failed(&market.call().await, "answered 429");
    assert_eq!(only.calls(), 7, "a wait that is longer than the budget is not begun");
}

#[tokio::test]
async fn three_providers_are_tried_at_most() {
    let market = Market::new(tool(), json!({})).await;
    let mut sellers = Vec::new();
    for id in ["a", "b", "c", "d"] {
        let seller = market.echoing(id).await;
        seller.endpoint.always(Reply::RetryAfter(3600));
        sellers.push(seller);
    }
    assert_failed(&market.call().await, "No provider took the call");
    assert_eq!(sellers.iter().map(|it| it.calls()).collect::<Vec<_>>(), [1, 1, 1, 0]);
}

#[tokio::test]
async fn the_budget_ends_a_call_before_the_providers_own_timeout() {
    let market = Market::new(tool(), json!({ "routing": { "execution_budget_ms": 1000 } })).await;
    let slow = market.enrol("slow", json!({ "tool_names": ["echo"], "timeout_ms": 30_000 })).await;
    slow.endpoint.always(Reply::Hang);
    assert_failed(&market.call().await, "The provider did not answer in time");
    assert_eq!(market.counts(&slow), (0, 1));
}

#[tokio::test]
async fn a_credit_call_fails_over_and_is_debited_once_for_the_stand_in() {
    let market = Market::new(tool(), json!({})).await;
    let Market { world, node } = &market;
    let offer = json!({ "tool_name": "echo", "title": "Echo", "price_usd": "0.002" });
    let maker = market.enrol("maker", json!({ "tool_names": ["echo"], "offers": [offer] })).await;
    let (stand_in, key) = (market.echoing("stand-in").await, CreditKey::random());
    key.top_up(world, node).await;
    maker.endpoint.always(Reply::Status(503));

    let job = CreditCall::new(&first_offer(node).await, json!({})).send(node, &key).await.body;
    assert_eq!(job["deliveryReceipt"]["delivery"]["provider_id"], "stand-in", "{job}");
    assert_eq!(key.balance(node).await.ok()["credits"], 998);
    // 70% of the $0.002 that was collected, though the catalog's price is a cent.
    for (seller, accrued) in [(&maker, "0"), (&stand_in, "14000")] {
        let path = format!("providers/{}/earnings", seller.member.id);
        let earnings = node.get(&path, Some(&seller.member.secret)).await.ok();
        assert_eq!(earnings["payout_state"]["accrued_atomic"], accrued);
    }
    assert_sound(world, node).await;
}
