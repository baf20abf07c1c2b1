//! Who may register, decide and look, and how secrets are kept.

use futures_util::future::join_all;
use serde_json::json;
use stellar_agent_database::params;

use crate::world::{Endpoint, Member, Node, OPERATOR_TOKEN, REGISTRATION_TOKEN, World, send};

#[tokio::test]
async fn closed_registration_takes_a_token_and_an_update_takes_the_owner_secret() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start_with(|it| it.config.registration.open = false).await;
    let mut body = endpoint.offering("acme", "t", "1");
    for token in [None, Some("wrong")] {
        node.post("register", token, body.clone())
            .await
            .refused(401, "registration_token_required");
    }
    let acme = node.register(body.clone()).await;
    for token in [None, Some(REGISTRATION_TOKEN), Some(OPERATOR_TOKEN)] {
        node.post("register", token, body.clone()).await.refused(401, "owner_secret_required");
    }
    body["owner_secret"] = acme.secret.into();
    node.post("register", None, body).await.ok();
}

#[tokio::test]
async fn open_registration_is_rate_limited() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start_with(|it| it.config.registration.rate_limit = 2).await;
    for id in ["a", "b"] {
        node.post("register", None, endpoint.offering(id, "t", "1")).await.ok();
    }
    let answer = node.post("register", None, endpoint.offering("c", "t", "1")).await;
    answer.refused(429, "rate_limited");
    assert!(answer.headers.contains_key("retry-after"));
    node.register(endpoint.offering("c", "t", "1")).await;
}

#[tokio::test]
async fn racing_replicas_keep_to_the_pending_cap_and_give_an_id_one_owner() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let start = || world.start_with(|it| it.config.registration.max_pending = 3);
    let nodes = [start().await, start().await];
    let race = async |token, id: fn(usize) -> String| {
        let post =
            |n: usize| nodes[n % 2].post("register", token, endpoint.offering(&id(n), "t", "1"));
        let answers = join_all((0..10).map(post)).await;
        answers.into_iter().partition::<Vec<_>, _>(|answer| answer.status == 200)
    };

    let (won, lost) = race(None, |n| format!("p{n}")).await;
    assert_eq!(won.len(), 3);
    lost.iter().for_each(|answer| _ = answer.refused(429, "pending_cap_reached"));

    let (won, lost) = race(Some(REGISTRATION_TOKEN), |_| "one".into()).await;
    assert_eq!(won.len(), 1);
    lost.iter().for_each(|answer| _ = answer.refused(401, "owner_secret_required"));
}

#[tokio::test]
async fn the_operators_ids_are_reserved() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let terms = json!({
        "registration": { "operator_provider_ids": ["house"] },
        "pinned_targets": [{ "id": "pin", "endpoint_url": endpoint.url, "tool_names": ["p"] }],
    });
    let node = world.start_with(|it| it.config = serde_json::from_value(terms).unwrap()).await;
    for id in ["house", "House", "pin", "builtin.mcp"] {
        let body = endpoint.offering(id, "t", "1");
        node.post("register", Some(REGISTRATION_TOKEN), body)
            .await
            .refused(403, "provider_id_reserved");
    }
    node.operate("register", endpoint.offering("house", "t", "1")).await.ok();
    assert!(node.network.directory.get("house").unwrap().operator_owned);
}

#[tokio::test]
async fn a_rotated_secret_stops_working_on_every_replica_at_once() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let nodes = [world.start().await, world.start().await];
    let acme = nodes[0].register(endpoint.offering("acme", "t", "1")).await;
    let other = nodes[0].register(endpoint.offering("other", "t", "1")).await;
    let path = "providers/acme/rotate-secret";
    for token in [None, Some(OPERATOR_TOKEN), Some(&other.secret)] {
        nodes[0].post(path, token, json!({})).await.refused(401, "owner_secret_required");
    }

    let rotations = nodes.iter().map(|node| node.post(path, Some(&acme.secret), json!({})));
    let mut answers = join_all(rotations).await;
    answers.sort_by_key(|answer| answer.status);
    answers[1].refused(401, "owner_secret_required");
    assert_eq!(answers[0].headers["cache-control"], "no-store");
    let secret = answers[0].body["owner_secret"].as_str().unwrap().to_owned();
    let renewed = Member { secret, ..acme.clone() };
    for node in &nodes {
        node.update(&acme, json!({})).await.refused(401, "owner_secret_required");
        node.update(&renewed, json!({})).await.ok();
    }
    let request = nodes[1].request("POST", path, None);
    send(request.header("x-provider-owner-secret", renewed.secret), "").await.ok();
}

#[tokio::test]
async fn operator_routes_need_the_token_and_do_not_exist_without_one() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let (node, bare) = (world.start().await, world.start_with(|it| it.operator_token = None).await);
    let acme = node.register(endpoint.offering("acme", "t", "1")).await;
    for path in ["providers/acme/status", "providers/acme/remove"] {
        let body = || json!({ "status": "suspended" });
        for token in [None, Some(REGISTRATION_TOKEN), Some(&acme.secret)] {
            node.post(path, token, body()).await.refused(401, "operator_token_required");
        }
        bare.operate(path, body()).await.refused(404, "operator_routes_disabled");
    }
}

#[tokio::test]
async fn strangers_see_active_providers_only() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    for id in ["a", "b", "c"] {
        let mut body = endpoint.offering(id, "t", "1");
        body["endpoint_url"] = format!("{}?key=private", endpoint.url).into();
        world.enrol(&node, body).await;
    }
    node.set_status("b", "suspended").await.ok();
    let pending = node.register(endpoint.offering("d", "t", "1")).await;
    let list = async |query: &str, token| {
        let page = node.get(&format!("providers{query}"), token).await.ok();
        let ids = page["providers"].as_array().unwrap().iter().map(|it| &it["provider_id"]);
        json!([ids.collect::<Vec<_>>(), page["next_after"]])
    };
    assert_eq!(list("", None).await, json!([["a", "c"], null]));
    assert_eq!(list("?limit=1", None).await, json!([["a"], "a"]));
    assert_eq!(list("?limit=1&after=a", None).await, json!([["c"], null]));
    assert_eq!(list("", Some(OPERATOR_TOKEN)).await, json!([["a", "b", "c", "d"], null]));
    assert_eq!(list("?status=pending", Some(OPERATOR_TOKEN)).await, json!([["d"], null]));
    node.get("providers?status=pending", None).await.refused(401, "operator_token_required");

    assert_eq!(node.get("providers/a", None).await.ok()["provider"]["endpoint_url"], endpoint.url);
    for id in ["b", "d", "nobody", "%00"] {
        node.get(&format!("providers/{id}"), None).await.refused(404, "provider_not_found");
    }
    node.get("providers/d", Some(&pending.secret)).await.ok();
    node.get("providers/b", Some(OPERATOR_TOKEN)).await.ok();
}

#[tokio::test]
async fn secrets_are_neither_shown_nor_stored_and_outlast_a_restart() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let mut body = endpoint.offering("acme", "t", "1");
    body["auth_token"] = "upstream-bearer".into();
    let acme = world.enrol(&node, body).await;

    let shown = node.get("providers", Some(OPERATOR_TOKEN)).await.ok().to_string();
    let sql = "SELECT record FROM network_providers";
    let stored = node.network.database.read(|tx| tx.one(sql, params![], |row| row.get(0)));
    let logged = format!("{:?}", node.network.directory.get("acme"));
    for text in [shown, stored.await.unwrap().unwrap(), logged] {
        assert!(text.contains("acme"));
        for secret in ["upstream-bearer", &hex::encode("upstream-bearer"), &acme.secret] {
            assert!(!text.contains(secret), "{text}");
        }
    }
    node.stop().await;

    for secret in ["short", "another secret, long enough to be one"] {
        let refusal = Node::start(&world, |it| it.secret = secret.into()).await.err().unwrap();
        assert!(refusal.to_string().contains("NETWORK_SECRET"), "{refusal}");
    }
    let restored = world.start().await.network.directory.get("acme").unwrap();
    assert_eq!(restored.auth_token.as_ref().unwrap().expose(), "upstream-bearer");
}

#[tokio::test]
async fn a_wrong_path_or_method_is_refused_in_json() {
    let world = World::new().await;
    let node = world.start().await;
    node.get("nowhere", None).await.refused(404, "not_found");
    for (method, path, allowed) in [
        ("GET", "register", "POST"),
        ("POST", "contract", "GET,HEAD"),
        ("PUT", "/v1/catalog", "GET,HEAD"),
    ] {
        let answer = send(node.request(method, path, None), "").await;
        answer.refused(405, "method_not_allowed");
        assert_eq!(answer.headers["allow"], allowed);
    }
}
