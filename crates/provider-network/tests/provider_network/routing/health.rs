//! Health and reputation, on one replica and across several.

use std::sync::Arc;

use serde_json::json;
use stellar_agent_provider_network::routing::HealthState;
use tokio::sync::Semaphore;

use super::{Market, assert_failed, terms, tool};
use crate::{
    ledger::first_offer,
    world::{CreditCall, CreditKey, Reply},
};

#[tokio::test]
async fn three_failures_exclude_a_provider_on_every_replica_and_after_a_restart() {
    let market = Market::new(tool(), json!({})).await;
    let flaky = market.echoing("flaky").await;
    let other = market.world.start_with(terms(tool(), json!({}))).await;
    assert_eq!(market.deliverer().await, "flaky");
    market.node.network.routing.sync().await;
    flaky.endpoint.always(Reply::Status(500));
    for node in [&market.node, &other, &market.node] {
        assert_failed(&market.buy(node, None).await, "answered 500");
    }
    other.stop().await;
    market.node.network.routing.sync().await;

    let restarted = market.world.start_with(terms(tool(), json!({}))).await;
    for node in [&market.node, &restarted] {
        let view = node.get("providers", None).await.ok()["providers"][0].take();
        let (health, reputation) = (&view["health"], &view["reputation"]);
        assert_eq!(
            (&health["healthy"], &health["consecutive_failures"]),
            (&json!(false), &json!(3))
        );
        assert_eq!((&reputation["success"], &reputation["failure"]), (&json!(1), &json!(3)));
        let (success, failure) = (0.95_f64.powi(3), 1.0 + 0.95 + 0.95 * 0.95);
        let expected = (success + 2.0) / (success + failure + 2.0);
        assert!((reputation["routing_score"].as_f64().unwrap() - expected).abs() < 1e-6);
        let capability = &node.network.shop.items()[0].capability;
        assert!(node.network.routing.unavailable_for(capability, None).is_some());
    }
    let _stand_in = market.echoing("stand-in").await;
    assert_eq!((market.deliverer().await, flaky.calls()), ("stand-in".into(), 4));
}

#[tokio::test]
async fn a_half_open_provider_gets_one_call_from_all_replicas_and_a_success_restores_it() {
    let config = json!({ "routing": { "unhealthy_threshold": 1, "unhealthy_cooldown_ms": 0 } });
    let market = Market::new(tool(), config.clone()).await;
    let declared = json!({ "tool_names": ["echo"], "timeout_ms": 30_000 });
    let flaky = market.enrol("flaky", declared).await;
    let other = market.world.start_with(terms(tool(), config)).await;
    flaky.endpoint.next([Reply::Status(500), Reply::Status(503)]);
    assert_failed(&market.call().await, "answered 500");
    assert_failed(&market.call().await, "answered 503");
    assert_eq!((flaky.calls(), market.standing(&flaky).health.state), (2, HealthState::HalfOpen));

    let gate = Arc::new(Semaphore::new(0));
    flaky.endpoint.next([Reply::Gated(gate.clone())]);
    let meanwhile = async {
        flaky.endpoint.wait_for_calls(3).await;
        other.network.routing.sync().await;
        for node in [&market.node, &other] {
            assert_failed(&market.buy(node, None).await, "No provider is available");
        }
        gate.add_permits(1);
    };
    assert_eq!(tokio::join!(market.deliverer(), meanwhile).0, "flaky");
    assert_eq!((flaky.calls(), market.standing(&flaky).health.state), (3, HealthState::Healthy));
    market.node.network.routing.sync().await;
    other.network.routing.sync().await;
    assert!(market.buy(&other, None).await.output.is_some());
}

#[tokio::test]
async fn a_new_owner_of_an_id_inherits_no_history() {
    let market = Market::new(tool(), json!({})).await;
    let old = market.echoing("acme").await;
    old.endpoint.always(Reply::Status(500));
    assert_failed(&market.call().await, "answered 500");
    market.node.operate("providers/acme/remove", json!({})).await.ok();
    let new = market.echoing("acme").await;
    assert_eq!((market.counts(&old), market.counts(&new)), ((0, 1), (0, 0)));
}

#[tokio::test]
async fn an_output_against_an_offers_schema_counts_against_its_maker_alone() {
    let market = Market::new(tool(), json!({})).await;
    let schema = json!({ "type": "object", "required": ["n"] });
    let offer = json!({ "tool_name": "echo", "title": "Echo", "price_usd": "0.01", "output_schema": schema });
    let maker = market.enrol("maker", json!({ "tool_names": ["echo"], "offers": [offer] })).await;
    let stand_in = market.echoing("stand-in").await;
    maker.endpoint.next([Reply::Echo, Reply::Output(json!({})), Reply::Status(503)]);
    stand_in.endpoint.always(Reply::Output(json!({})));
    assert!(market.buy(&market.node, Some(&maker)).await.output.is_some());
    for failures in [1, 2] {
        let job = json!(market.buy(&market.node, Some(&maker)).await);
        assert_eq!(job["error"]["code"], "output_invalid");
        assert_eq!((market.counts(&maker), market.counts(&stand_in)), ((1, failures), (0, 0)));
    }
}

#[tokio::test]
async fn bad_input_from_any_number_of_buyers_excludes_no_provider() {
    let market = Market::new(tool(), json!({})).await;
    let Market { world, node } = &market;
    let offer = json!({ "tool_name": "echo", "title": "Echo", "price_usd": "0.01" });
    let strict = market.enrol("strict", json!({ "tool_names": ["echo"], "offers": [offer] })).await;
    let offer = first_offer(node).await;
    for status in [400, 422, 413] {
        let mut key = CreditKey::random();
        key.top_up(world, node).await;
        for _ in 0..2 {
            strict.endpoint.next([Reply::Status(status)]);
            CreditCall::new(&offer, json!({})).send(node, &key).await;
            // A new key is the same buyer.
            let old = std::mem::replace(&mut key, CreditKey::random());
            node.post("/v1/credits/rotate", Some(&old.0), key.named()).await.ok();
        }
        assert_eq!(market.standing(&strict).health.state, HealthState::Healthy);
    }
    assert_eq!((strict.calls(), market.counts(&strict)), (6, (0, 3)));
    assert_eq!(market.deliverer().await, "strict");

    // Nor does it hide an outage.
    for status in [500, 400, 500, 400, 500] {
        strict.endpoint.next([Reply::Status(status)]);
        assert_failed(&market.call().await, &format!("answered {status}"));
    }
    assert_eq!(market.standing(&strict).health.state, HealthState::Unhealthy);
}

#[tokio::test]
async fn bad_input_in_a_trial_starts_no_cooldown_and_leaves_the_trial_to_the_next_call() {
    let config = json!({ "routing": { "unhealthy_threshold": 1, "unhealthy_cooldown_ms": 0 } });
    let market = Market::new(tool(), config).await;
    let flaky = market.echoing("flaky").await;
    flaky.endpoint.next([500, 400, 400].map(Reply::Status));
    assert_failed(&market.call().await, "answered 500");
    let before = market.standing(&flaky).health;
    for _ in 0..2 {
        assert_failed(&market.call().await, "answered 400");
        assert_eq!(market.standing(&flaky).health, before);
    }
    assert_eq!(market.deliverer().await, "flaky");
}

#[tokio::test]
async fn a_provider_that_refuses_every_input_falls_behind_one_that_delivers() {
    let market = Market::new(tool(), json!({})).await;
    let (broken, _sound) = (market.echoing("broken").await, market.echoing("sound").await);
    broken.endpoint.always(Reply::Status(400));
    assert_failed(&market.call().await, "answered 400");
    assert_eq!(market.deliverer().await, "sound");
}
