//! Registering, and what an update changes.

use serde_json::{Value, json};

use crate::world::{Endpoint, OPERATOR_TOKEN, REGISTRATION_TOKEN, World, send};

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

#[tokio::test]
async fn what_is_left_out_gets_its_default() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let body = json!({ "endpoint_url": endpoint.url, "task_refs": ["a.b", "a.b"] });
    let first = node.post("register", None, body.clone()).await.ok();
    let second = node.post("register", None, body).await.ok();
    assert_ne!(first["provider_id"], second["provider_id"]);
    for (key, expected) in [
        ("task_refs", json!(["a.b"])),
        ("revenue_share_bps", json!(7000)),
        ("timeout_ms", json!(10_000)),
        ("payout_network", json!("stellar:testnet")),
        ("payout_asset", json!("USDC")),
    ] {
        assert_eq!(first["provider"][key], expected, "{key}");
    }
}

#[tokio::test]
async fn each_mistake_is_refused_by_name_and_nothing_is_stored() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let offer = |key: &str, value: Value| {
        let mut offer = json!({ "tool_name": "t", "title": "T", "price_usd": "1" });
        offer[key] = value;
        json!([offer])
    };
    let twins = json!([offer("title", json!("A"))[0], offer("title", json!("B"))[0]]);
    let issuer = world.devnet.network().usdc_issuer();
    for (key, value, code, said) in [
        ("provider_id", json!("../x"), "invalid_provider_id", "letters"),
        ("provider_id", json!("x".repeat(65)), "invalid_provider_id", "64"),
        ("label", json!("\u{1b}[2J"), "invalid_label", "control"),
        ("endpoint_url", json!(null), "invalid_endpoint_url", "https"),
        ("tool_names", json!([]), "capability_required", "task_refs"),
        ("tool_names", json!(["t", "two words"]), "invalid_tool_names", "letters"),
        ("task_refs", json!(vec!["a"; 201]), "invalid_task_refs", "200"),
        ("integration_ids", json!("one"), "invalid_request", "integration_ids"),
        ("revenue_share_bps", json!(8001), "invalid_revenue_share_bps", "8000"),
        ("revenue_share_bps", json!(-1), "invalid_request", "revenue_share_bps"),
        ("revenue_share_bps", json!(0.7), "invalid_request", "revenue_share_bps"),
        ("revenue_share", json!(1), "invalid_request", "unknown field"),
        ("timeout_ms", json!(0), "invalid_timeout_ms", "1 or more"),
        ("auth_token", json!("a\r\nb: c"), "invalid_auth_token", "ASCII"),
        ("ens_name", json!("Acme.eth"), "invalid_ens_name", "a-z"),
        ("ens_name", json!("acme.com"), "invalid_ens_name", ".eth"),
        ("payout_network", json!("eip155:8453"), "unsupported_payout_network", "eip155:8453"),
        ("payout_network", json!("stellar:pubnet"), "unsupported_payout_network", "pubnet"),
        ("payout_asset", json!("XLM"), "unsupported_payout_asset", "XLM"),
        ("payout_address", json!("0xabc"), "invalid_payout_address", "G…"),
        ("payout_address", json!(issuer), "invalid_payout_address", "lost"),
        ("offers", offer("price_usd", json!("0")), "invalid_offers", "0.001"),
        ("offers", offer("price_usd", json!("0.0015")), "invalid_offers", "steps"),
        ("offers", offer("price_usd", json!("100.001")), "invalid_offers", "100"),
        ("offers", offer("price_usd", json!("$1")), "invalid_request", "offers[0].price_usd"),
        ("offers", offer("title", json!(" ")), "invalid_offers", "title"),
        ("offers", offer("title", json!("é".repeat(81))), "invalid_offers", "80"),
        ("offers", offer("description", json!("d".repeat(301))), "invalid_offers", "300"),
        ("offers", offer("task_ref", json!("a")), "invalid_offers", "either"),
        ("offers", offer("tool_name", json!("other")), "invalid_offers", "add other"),
        ("offers", offer("input_schema", json!({ "type": 1 })), "invalid_offers", "input_schema"),
        ("offers", twins, "invalid_offers", "same capability"),
        ("offers", json!(vec![&offer("title", json!("T"))[0]; 51]), "invalid_offers", "50"),
    ] {
        let mut body = endpoint.offering("acme", "t", "1");
        body[key] = value;
        let answer = node.post("register", Some(REGISTRATION_TOKEN), body).await;
        assert!(answer.refused(400, code).contains(said), "{}", answer.body);
    }
    let post = |body: Vec<u8>| send(node.request("POST", "register", None), body);
    post(b"[]".into()).await.refused(400, "invalid_request");
    post(br#"{"label": "a", "label": "b"}"#.into()).await.refused(400, "invalid_request");
    post(vec![b' '; 513 * 1024]).await.refused(413, "body_too_large");
    assert_eq!(node.get("providers", Some(OPERATOR_TOKEN)).await.ok()["count"], 0);
}

#[tokio::test]
async fn values_at_the_limits_are_accepted() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let tools: Vec<_> = (0..50).map(|number| format!("t{number}")).collect();
    let offer = |(tool, price)| json!({ "tool_name": tool, "title": "é".repeat(80), "description": "d".repeat(300), "price_usd": price });
    let prices = [json!("0.001"), json!("100.00"), json!(0.002)].into_iter().cycle();
    let offers: Vec<_> = tools.iter().zip(prices).map(offer).collect();
    let body = json!({
        "endpoint_url": endpoint.url, "tool_names": tools, "offers": offers,
        "revenue_share_bps": 8000, "timeout_ms": 30_001,
    });
    let saved = format!("\u{feff}{body:#}").replace('\n', "\r\n");
    let provider = &send(node.request("POST", "register", None), saved).await.ok()["provider"];
    assert_eq!(
        [0, 1, 2].map(|at| provider["offers"][at]["price_usd"].clone()),
        ["0.001", "100", "0.002"]
    );
    assert_eq!(provider["timeout_ms"], 30_000);
}

#[tokio::test]
async fn only_a_change_to_where_calls_or_money_go_needs_a_new_activation() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let acme = world.enrol(&node, endpoint.offering("acme", "t", "1")).await;
    for (changes, status) in [
        (json!({ "endpoint_url": format!("{}?v=2", endpoint.url) }), "pending"),
        (json!({ "payout_address": world.payee().await }), "pending"),
        (json!({ "revenue_share_bps": 7999 }), "pending"),
        (json!({ "task_refs": ["a"] }), "pending"),
        (json!({ "integration_ids": ["i"] }), "pending"),
        (json!({ "tool_names": ["t", "u"] }), "pending"),
        (json!({ "tool_names": ["u", "t"] }), "active"),
        (json!({ "label": "Acme", "auth_token": "new", "timeout_ms": 5 }), "active"),
        (json!({ "ens_name": "acme.eth" }), "active"),
        (json!({ "offers": [{ "task_ref": "a", "title": "A", "price_usd": "2" }] }), "active"),
    ] {
        let answer = node.update(&acme, changes.clone()).await.ok();
        assert_eq!(
            (&answer["status"], answer.get("owner_secret")),
            (&json!(status), None),
            "{changes}"
        );
        assert_eq!(node.network.directory.serving_tool("t").is_some(), status == "active");
        node.set_status("acme", "active").await.ok();
    }

    node.set_status("acme", "suspended").await.ok();
    assert_eq!(
        node.update(&acme, json!({ "task_refs": ["a", "b"] })).await.ok()["status"],
        "suspended"
    );
}

#[tokio::test]
async fn an_update_keeps_what_it_leaves_out_and_clears_what_it_empties() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let acme = node.register(endpoint.offering("acme", "t", "1")).await;
    node.update(&acme, json!({ "ens_name": "acme.eth", "auth_token": "x" })).await.ok();
    let facts = |answer: Value| {
        let it = &answer["provider"];
        json!([it["offers"].as_array().unwrap().len(), it["ens_name"], it["has_auth_token"]])
    };
    assert_eq!(facts(node.update(&acme, json!({})).await.ok()), json!([1, "acme.eth", true]));
    node.update(&acme, json!({ "tool_names": ["u"] })).await.refused(400, "invalid_offers");
    let emptied = json!({ "offers": [], "ens_name": null, "auth_token": null });
    assert_eq!(facts(node.update(&acme, emptied).await.ok()), json!([0, null, false]));
}
