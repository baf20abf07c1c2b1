//! Who gets a call, and on what terms.

use serde_json::{Value, json};

use super::{Market, tool};
use crate::world::{Endpoint, OPERATOR_TOKEN, Reply, usd};

fn tool_on_lane() -> Value {
    json!({ "tool_name": "echo", "task_ref": "lane", "integration_id": "family" })
}

fn offering(price: &str, share: u32) -> Value {
    let offers = [json!({ "tool_name": "echo", "title": "Echo", "price_usd": price })];
    json!({ "tool_names": ["echo"], "offers": offers, "revenue_share_bps": share })
}

impl Market {
    fn is_served(&self) -> bool {
        let item = self.node.network.shop.items().remove(0);
        self.node.network.routing.unavailable_for(&item.capability, None).is_none()
    }
}

#[tokio::test]
async fn the_most_specific_active_match_wins() {
    let market = Market::new(tool_on_lane(), json!({})).await;
    let _others =
        market.enrol("others", json!({ "tool_names": ["x"], "task_refs": ["lane"] })).await;
    let _family = market.enrol("family", json!({ "integration_ids": ["family"] })).await;
    let _lane = market.enrol("lane", json!({ "task_refs": ["lane"] })).await;
    let _tool = market.echoing("tool").await;
    for expected in ["tool", "lane", "family"] {
        assert_eq!(market.deliverer().await, expected);
        market.node.set_status(expected, "suspended").await.ok();
    }
    assert!(!market.is_served(), "who declares tools serves no others on its lane");
}

#[tokio::test]
async fn reputation_orders_equals_but_does_not_outrank_specificity() {
    let market = Market::new(tool_on_lane(), json!({})).await;
    let _lane = market.enrol("lane", json!({ "task_refs": ["lane"] })).await;
    let (first, second) = (market.echoing("first").await, market.echoing("second").await);
    first.endpoint.next([Reply::Status(503)]);
    assert_eq!(market.deliverer().await, "second");
    assert_eq!(market.deliverer().await, "second");
    assert_eq!((first.calls(), second.calls()), (1, 2));
    market.node.set_status("second", "suspended").await.ok();
    assert_eq!(market.deliverer().await, "first");
}

#[tokio::test]
async fn an_offer_goes_to_its_provider_first_and_each_stand_in_has_its_own_terms() {
    let market = Market::new(tool(), json!({})).await;
    let rival = market.enrol("rival", offering("0.003", 5000)).await;
    let _plain = market.echoing("plain").await;
    let maker = market.enrol("maker", offering("0.02", 8000)).await;
    let buy = async || {
        let delivery = market.delivery(&market.buy(&market.node, Some(&maker)).await).await;
        (delivery.provider_id, delivery.price, delivery.share_bps)
    };
    assert_eq!(buy().await, ("maker".into(), usd("0.02"), 8000));
    maker.endpoint.always(Reply::Status(503));
    assert_eq!(buy().await, ("rival".into(), usd("0.003"), 5000));
    rival.endpoint.always(Reply::Status(503));
    assert_eq!(buy().await, ("plain".into(), usd("0.01"), 7000));
    assert_eq!(maker.calls(), 3);
}

#[tokio::test]
async fn a_pinned_target_comes_first_earns_nothing_and_keeps_its_lane() {
    let pinned = Endpoint::start().await;
    let pins = [json!({ "id": "own", "endpoint_url": pinned.url, "task_refs": ["lane"] })];
    let market = Market::new(tool_on_lane(), json!({ "pinned_targets": pins })).await;
    let lane = market.enrol("lane", json!({ "task_refs": ["lane"] })).await;
    let tool = market.echoing("tool").await;
    let delivery = market.delivery(&market.call().await).await;
    assert_eq!(
        (&*delivery.provider_id, delivery.registration, delivery.share_bps),
        ("own", None, 0)
    );

    pinned.always(Reply::RetryAfter(3600));
    assert_eq!(market.deliverer().await, "tool");
    tool.endpoint.always(Reply::RetryAfter(3600));
    super::assert_failed(&market.call().await, "No provider took the call");
    assert_eq!(lane.calls(), 0);
}

#[tokio::test]
async fn the_operators_own_provider_keeps_its_lane() {
    let config = json!({ "registration": { "operator_provider_ids": ["own"] } });
    let (market, own) = (Market::new(tool_on_lane(), config).await, Endpoint::start().await);
    let _lane = market.enrol("lane", json!({ "task_refs": ["lane"] })).await;
    assert_eq!(market.deliverer().await, "lane");
    let body = json!({
        "provider_id": "own",
        "endpoint_url": own.url,
        "task_refs": ["lane"],
        "payout_address": market.world.payee().await,
    });
    market.node.post("register", Some(OPERATOR_TOKEN), body).await.ok();
    market.node.set_status("own", "active").await.ok();
    assert_eq!(market.deliverer().await, "own");
}

#[tokio::test]
async fn a_built_in_integration_routes_to_no_registered_provider() {
    let market = Market::new(json!({ "integration_id": "builtin.mcp" }), json!({})).await;
    market.enrol("claimer", json!({ "integration_ids": ["builtin.mcp"] })).await;
    assert!(!market.is_served());
}

#[tokio::test]
async fn a_crowd_is_ranked_like_a_few() {
    let (market, crowd) = (Market::new(tool(), json!({})).await, Endpoint::start().await);
    let payee = market.world.payee().await;
    for number in 0..20 {
        let body = json!({
            "provider_id": format!("p{number}"),
            "endpoint_url": crowd.url,
            "tool_names": ["echo"],
            "payout_address": payee,
        });
        market.world.enrol(&market.node, body).await;
    }
    crowd.next([Reply::Status(503)]);
    assert_eq!(market.deliverer().await, "p1");
    assert_eq!(market.deliverer().await, "p1");
    market.node.set_status("p1", "suspended").await.ok();
    assert_eq!(market.deliverer().await, "p2");
}

#[tokio::test]
async fn a_tool_is_matched_by_the_task_ref_that_it_is_sent_with() {
    let market = Market::new(tool(), json!({})).await;
    let offers =
        [json!({ "task_ref": "adapter.mcp.invoke", "title": "Any", "price_usd": "0.003" })];
    let declared = json!({ "task_refs": ["adapter.mcp.invoke"], "offers": offers });
    let lane = market.enrol("lane", declared).await;
    let delivery = market.delivery(&market.call().await).await;
    assert_eq!((&*delivery.provider_id, delivery.price), ("lane", usd("0.003")));
    assert_eq!(lane.endpoint.seen()[0].body["task_ref"], "adapter.mcp.invoke");
    let _tool = market.echoing("tool").await;
    assert_eq!(market.deliverer().await, "tool");
}
