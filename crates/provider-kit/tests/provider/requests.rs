//! What is answered before any payment, and in which order (§5.4).

use axum::http::Request;
use serde_json::{Value, json};
use stellar_agent_protocol::JobId;
use stellar_agent_provider_kit::Service;

use crate::world::{Call, World, echo, send};

#[tokio::test]
async fn faults_are_answered_in_the_order_of_the_standard() {
    let world = World::new().await;
    let seller = world.sell(echo().max_input_bytes(100)).await;
    let unknown = Call { service: "nothing", ..Call::keyless() };
    let oversized = json!({ "text": "x".repeat(100) }).to_string();

    let lone_id = unknown.request(&seller).header("idempotency-key", JobId::random().to_string());
    send(lone_id, "{}").await.assert_problem(400, "invalid_request");
    send(unknown.request(&seller), oversized.clone())
        .await
        .assert_problem(413, "payload_too_large");
    send(unknown.request(&seller), "{}").await.assert_problem(404, "service_not_found");
    Call::with_input(oversized).unpaid(&seller).await.assert_problem(413, "payload_too_large");

    let invalid =
        Call::with_input(json!({ "text": 5 })).paid(&seller, &world.payment().await).await;
    invalid.assert_problem(400, "invalid_input");
    assert_eq!(invalid.body["errors"][0]["pointer"], "/text");
    assert_eq!(Call::new().unpaid(&seller).await.status, 402);
    assert_eq!(world.times_paid(), 0);
}

#[tokio::test]
async fn malformed_headers_and_bodies_are_invalid_requests() {
    let world = World::new().await;
    let seller = world.sell(echo()).await;
    let url = format!("{}/services/echo/jobs", seller.url);
    let (call, keyless) = (Call::new(), Call::keyless());
    let token = call.key.as_ref().unwrap().1.expose();
    let uppercase = call.id().to_string().to_uppercase();
    for request in [
        keyless.request(&seller).header("job-token", token),
        keyless.request(&seller).header("job-token", token).header("idempotency-key", uppercase),
        call.request(&seller).header("idempotency-key", JobId::random().to_string()),
        Request::post(&url),
        Request::post(&url).header("content-type", "text/plain"),
        Request::get(&url),
    ] {
        let answer = send(request, call.input.clone()).await;
        answer.assert_problem(400, "invalid_request");
        assert!(!answer.body.to_string().contains(token));
    }

    let deep = format!(r#"{{"text":"a","deep":{}{}}}"#, "[".repeat(200_000), "]".repeat(200_000));
    for body in ["", "{", r#"{"text":"a","text":"b"}"#, r#"{"text":"\ud800"}"#, "{} {}", &deep] {
        Call::with_input(body).unpaid(&seller).await.assert_problem(400, "invalid_request");
    }

    let spelled_otherwise =
        Request::post(&url).header("CONTENT-TYPE", "Application/JSON; charset=utf-8");
    assert_eq!(send(spelled_otherwise, call.input).await.status, 402);
}

#[tokio::test]
async fn numbers_reach_the_handler_unchanged_or_are_refused_by_name() {
    #[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
    struct Numbers {
        whole: i64,
        real: f64,
    }
    let world = World::new().await;
    let service = Service::new("echo", "Returns its input.", "0.01", async |it: Numbers, _| Ok(it));
    let seller = world.sell(service).await;

    let call = Call::with_input(r#"{"whole":9007199254740991.0,"real":0.30000000000000004}"#);
    let answer = call.paid(&seller, &world.payment().await).await;
    assert_eq!(
        answer.body["output"],
        json!({ "whole": 9_007_199_254_740_991_i64, "real": 0.1 + 0.2 })
    );

    let refused = Call::with_input(r#"{"whole":9007199254740993,"real":1}"#).unpaid(&seller).await;
    refused.assert_problem(400, "invalid_input");
    assert_eq!(refused.body["errors"][0]["pointer"], "/whole");
}

#[tokio::test]
async fn an_input_that_the_schema_allows_but_the_type_does_not_is_never_charged_for() {
    #[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
    struct Small {
        sizes: Vec<u8>,
    }
    let world = World::new().await;
    let service = Service::new("echo", "Returns its input.", "0.01", async |it: Small, _| Ok(it));
    let seller = world.sell(service.input_schema(json!({ "type": "object" }))).await;

    let refused = Call::with_input(json!({ "sizes": [1, 300] })).unpaid(&seller).await;
    refused.assert_problem(400, "invalid_input");
    assert_eq!(refused.body["errors"][0]["pointer"], "/sizes/1");
}

#[tokio::test]
async fn schemas_may_be_given_as_json() {
    let world = World::new().await;
    let schema = json!({ "type": "object", "required": ["city"] });
    let service = Service::new("echo", "Returns its input.", "0.01", async |it: Value, _| Ok(it));
    let seller =
        world.sell(service.input_schema(schema.clone()).output_schema(schema.clone())).await;

    assert_eq!(seller.provider.manifest().services[0].input_schema, schema);
    Call::new().unpaid(&seller).await.assert_problem(400, "invalid_input");
    let answer =
        Call::with_input(json!({ "city": "Oslo" })).paid(&seller, &world.payment().await).await;
    assert_eq!(answer.body["output"]["city"], "Oslo");
}

#[tokio::test]
async fn a_browser_may_pay_and_read_the_payment_headers() {
    let world = World::new().await;
    let seller = world.sell(echo()).await;
    let preflight = send(Request::options(format!("{}/services/echo/jobs", seller.url)), "").await;
    assert_eq!(
        (preflight.status, preflight.header("access-control-allow-methods")),
        (204, "GET, POST")
    );
    for name in ["content-type", "idempotency-key", "job-token", "payment-signature"] {
        assert!(preflight.header("access-control-allow-headers").contains(name));
    }

    let call = Call::new();
    for answer in [call.unpaid(&seller).await, call.paid(&seller, &world.payment().await).await] {
        assert_eq!(answer.header("access-control-allow-origin"), "*");
        let exposed = answer.header("access-control-expose-headers");
        assert_eq!(exposed, "payment-required, payment-response, location, retry-after");
    }
}
