use axum::body::{Body, to_bytes};
use axum::http::Request;
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::support::{World, request};

async fn call(world: &World, request: Request<Body>) -> (u16, Value) {
    let response = world.facilitator.router().oneshot(request).await.unwrap();
    let status = response.status().as_u16();
    let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
    (status, serde_json::from_slice(&body).unwrap())
}

async fn post(world: &World, path: &str, body: &str) -> (u16, Value) {
    let request = Request::post(path).header("content-type", "application/json");
    call(world, request.body(body.to_owned().into()).unwrap()).await
}

fn is_only_an_error(body: &Value) -> bool {
    body.as_object().unwrap().keys().eq(["error"])
}

#[tokio::test]
async fn supported_names_the_kind_and_the_signers() {
    let world = World::new(1).await;
    let expected = json!({
        "kinds": [{
            "x402Version": 2,
            "scheme": "exact",
            "network": "stellar:testnet",
            "extra": { "areFeesSponsored": true },
        }],
        "extensions": [],
        "signers": { "stellar:*": [world.channels[0].account()] },
    });
    let request = Request::get("/supported").body(Body::empty()).unwrap();
    assert_eq!(call(&world, request).await, (200, expected));
}

#[tokio::test]
async fn verdicts_are_200_in_the_stock_shape() {
    let world = World::new(1).await;
    let payer = world.buyer.account();
    let body = serde_json::to_string(&request(&world.payment().await)).unwrap();
    let valid = json!({ "isValid": true, "payer": payer });
    assert_eq!(post(&world, "/verify", &body).await, (200, valid));

    let (settled, _) = tokio::join!(post(&world, "/settle", &body), async {
        world.devnet.wait_for_pending(1).await;
        world.devnet.close_ledger()
    });
    let hash = world.devnet.transfers()[0].hash;
    let expected = json!({ "success": true, "transaction": hash, "network": "stellar:testnet", "payer": payer });
    assert_eq!(settled, (200, expected));

    let expected = json!({
        "success": false,
        "transaction": "",
        "network": "stellar:testnet",
        "errorReason": "unsupported_scheme",
        "errorMessage": "only the exact scheme is supported",
    });
    let other_scheme = body.replace(r#""exact""#, r#""upto""#);
    assert_eq!(post(&world, "/settle", &other_scheme).await, (200, expected));
}

#[tokio::test]
async fn an_outage_is_a_503_and_no_verdict() {
    let world = World::new(1).await;
    let body = serde_json::to_string(&request(&world.payment().await)).unwrap();
    // Before the first contact with the node, and after it.
    for _ in 0..2 {
        world.devnet.faults().rpc_down(true);
        for path in ["/verify", "/settle"] {
            let (status, answer) = post(&world, path, &body).await;
            assert!(status == 503 && is_only_an_error(&answer), "{status} {answer}");
        }
        world.devnet.faults().rpc_down(false);
        assert_eq!(post(&world, "/verify", &body).await.1["isValid"], true);
    }
}

#[tokio::test]
async fn an_unreadable_request_is_no_verdict() {
    let world = World::new(1).await;
    let huge = " ".repeat(512 * 1024 + 1);
    for (body, expected, cause) in
        [("{", 400, "EOF"), (r#"{"x402Version":2}"#, 400, "paymentPayload"), (&huge, 413, "limit")]
    {
        let (status, answer) = post(&world, "/verify", body).await;
        assert!(status == expected && is_only_an_error(&answer), "{status} {answer}");
        assert!(answer["error"].as_str().unwrap().contains(cause), "{answer}");
    }
    let untyped = Request::post("/settle").body("{}".into()).unwrap();
    assert_eq!(call(&world, untyped).await.0, 415);
}
