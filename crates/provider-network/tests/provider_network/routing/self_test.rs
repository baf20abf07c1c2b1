//! The self-test, and the reference endpoint that passes it.

use std::process::Stdio;

use http::Request;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use super::{Market, tool};
use crate::world::{Endpoint, Reply, World, send};

const SELF_TEST: &str = "providers/acme/self-test";

#[tokio::test]
async fn a_pending_provider_tests_itself_and_the_outcome_is_on_its_record() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let mut body = endpoint.offering("acme", "echo", "0.002");
    body["auth_token"] = "s3cret".into();
    let member = node.register(body).await;
    let owner = Some(&*member.secret);
    node.post(SELF_TEST, Some("wrong"), json!({})).await.refused(401, "owner_secret_required");

    let passed = node.post(SELF_TEST, owner, json!({})).await.ok();
    assert_eq!((&passed["passed"], &passed["self_test"]["status"]), (&json!(true), &json!(200)));
    let [seen] = endpoint.seen().try_into().unwrap();
    assert_eq!(seen.headers["authorization"], "Bearer s3cret");
    assert_eq!(seen.body["command"], "provider.self_test");
    assert_eq!(
        seen.body["body"],
        json!({ "self_test": true, "tool_name": "echo", "arguments": {} })
    );
    let quote = &seen.body["quote"];
    assert_eq!((&quote["amount_minor"], &quote["self_test"]), (&json!(0), &json!(true)));

    endpoint.always(Reply::Body("{}"));
    let failed = node.operate(SELF_TEST, json!({})).await.ok();
    assert_eq!(failed["passed"], false);
    assert!(failed["self_test"]["error"].as_str().unwrap().contains("result.output"));
    let record = node.get("providers/acme", owner).await.ok()["provider"].take();
    assert_eq!(record["last_self_test"], failed["self_test"]);
    assert_eq!(
        (&record["status"], &record["reputation"]["failure"]),
        (&json!("pending"), &json!(0))
    );

    for _ in 2..10 {
        node.post(SELF_TEST, owner, json!({})).await.ok();
    }
    node.post(SELF_TEST, owner, json!({})).await.refused(429, "self_test_rate_limited");
    assert_eq!(endpoint.seen().len(), 10);
}

#[tokio::test]
#[ignore = "needs Node"]
async fn the_served_reference_passes_the_self_test_sells_and_is_idempotent() {
    let market = Market::new(tool(), json!({})).await;
    let Market { world, node } = &market;
    let script = world.folder.path().join("execute.mjs");
    std::fs::write(&script, node.get("/providers/execute-reference.mjs", None).await.bytes)
        .unwrap();
    let mut command = Command::new("node");
    command.arg(script).envs([("AUTH_TOKEN", "s3cret"), ("HOST", "127.0.0.1"), ("PORT", "0")]);
    let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let url = lines.next_line().await.unwrap().unwrap();

    let body = json!({
        "provider_id": "acme",
        "endpoint_url": url,
        "auth_token": "s3cret",
        "tool_names": ["word_count"],
        "offers": [{ "tool_name": "word_count", "title": "Count words", "price_usd": "0.002" }],
    });
    let member = world.enrol(node, body).await;
    assert_eq!(node.operate(SELF_TEST, json!({})).await.ok()["passed"], true);
    let item = node.network.shop.offers_of(member.registration).remove(0);
    let job =
        world.buy(&item.manifest_url(&node.url), &item.service, json!({ "text": "a b" })).await;
    assert_eq!(json!(job.view())["output"], json!({ "words": 2 }));

    let execute = async |token: &str, quote_id: &str, text: Value| {
        let body = json!({ "tool_name": "word_count", "arguments": { "text": text } });
        let request = Request::post(&url).header("authorization", format!("Bearer {token}"));
        let job = json!({ "quote": { "quote_id": quote_id }, "body": body });
        let answer = send(request, job.to_string()).await;
        (answer.status, answer.body["result"]["output"]["words"].as_u64())
    };
    assert_eq!(execute("s3cret", "q1", "one".into()).await, (200, Some(1)));
    assert_eq!(execute("s3cret", "q1", "not run again".into()).await, (200, Some(1)));
    assert_eq!(execute("s3cret", "q2", 7.into()).await, (422, None));
    assert_eq!(execute("wrong", "q1", "one".into()).await, (401, None));
}
