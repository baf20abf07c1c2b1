use std::sync::atomic::{AtomicBool, Ordering};

use axum::{body::Body, http::StatusCode};
use futures_util::stream;

use super::*;

fn cut_off() -> Response {
    Body::from_stream(stream::iter([Ok("{"), Err(std::io::Error::other("cut"))])).into_response()
}

#[tokio::test]
async fn a_request_that_may_have_run_is_repeated_only_if_idempotent() {
    let faults: [fn() -> Response; 2] =
        [cut_off, || StatusCode::SERVICE_UNAVAILABLE.into_response()];
    for fault in faults {
        let api = Api::start(move |seen, at| if at < 2 { fault() } else { ok(seen, at) });
        let once = service("once", json!({ "url": api.url }));
        let again = service("again", json!({ "url": api.url, "idempotent": true }));
        let market = Market::start([once, again]).await.unwrap();

        failure(&market, "once", json!({})).await;
        assert_eq!(api.seen().len(), 1);
        market.call("again", json!({})).await.unwrap();
        let seen = api.seen();
        assert_eq!(seen.len(), 3);
        assert_eq!(seen[1].headers["idempotency-key"], seen[2].headers["idempotency-key"]);
    }
}

#[tokio::test]
async fn repeats_are_bounded_and_error_answers_do_not_close_the_service() {
    let api = Api::start(|_, _| StatusCode::BAD_GATEWAY);
    let market = sell(json!({ "url": api.url, "idempotent": true })).await;
    failure(&market, "api", json!({})).await;
    assert_eq!(api.seen().len(), 3);
    assert_eq!(ask(market.provider.manifest_url(), &json!({})).await.status(), 402);
}

#[tokio::test]
async fn a_refused_connection_closes_the_service_and_is_retried() {
    let port = closed_port();
    let market = sell(json!({ "url": port.1 })).await;
    let restart = async {
        until_answered(&market, market.provider.manifest_url(), 503).await;
        Api::start_on(port, ok)
    };
    let (output, api) = tokio::join!(market.call("api", json!({})), restart);
    assert_eq!(output.unwrap(), json!({ "ok": true }));
    assert_eq!(api.seen().len(), 1);
}

#[tokio::test]
async fn an_answer_that_never_ends_times_out() {
    let api = Api::start(|_, _| Body::from_stream(stream::pending::<std::io::Result<Bytes>>()));
    let service = service("api", json!({ "url": api.url })).timeout(Duration::from_millis(500));
    let market = Market::start([service]).await.unwrap();
    assert_eq!(failure(&market, "api", json!({})).await["error"]["code"], "timeout");
}

#[tokio::test]
async fn buyers_get_503_before_paying_while_the_health_url_fails() {
    static IS_WELL: AtomicBool = AtomicBool::new(false);
    let monitor = Api::start(|_, _| match IS_WELL.load(Ordering::Relaxed) {
        true => StatusCode::OK,
        false => StatusCode::INTERNAL_SERVER_ERROR,
    });
    let api = Api::start(ok);
    let headers = json!({ "Authorization": "env:BEARER" });
    let upstream =
        upstream(json!({ "url": api.url, "headers": headers, "healthUrl": monitor.url }));
    let _watch = upstream.watch().await;
    let market = Market::start([upstream.service("api", "Calls an API.", "0.01")]).await.unwrap();
    let url = market.provider.manifest_url();

    let refusal = ask(url, &json!({})).await;
    assert_eq!(refusal.status(), 503);
    assert!(refusal.headers().contains_key("retry-after"));
    assert!(!refusal.headers().contains_key("payment-required"));
    assert!(!monitor.seen()[0].headers.contains_key("authorization"), "it is another origin");

    IS_WELL.store(true, Ordering::Relaxed);
    until_answered(&market, url, 402).await;
    IS_WELL.store(false, Ordering::Relaxed);
    until_answered(&market, url, 503).await;
}

#[tokio::test]
async fn an_https_upstream_that_cannot_shake_hands_is_down() {
    let api = Api::start(ok);
    let upstream = upstream(json!({ "url": api.url.replace("http:", "https:") }));
    let _watch = upstream.watch().await;
    let market = Market::start([upstream.service("api", "Calls an API.", "0.01")]).await.unwrap();
    assert_eq!(ask(market.provider.manifest_url(), &json!({})).await.status(), 503);
}

#[tokio::test]
async fn a_retry_after_is_obeyed_unless_it_outlasts_the_job() {
    let api = Api::start(|seen, at| match at {
        0 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "86400")]).into_response(),
        1 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response(),
        _ => ok(seen, at),
    });
    let market = sell(json!({ "url": api.url, "idempotent": true })).await;
    assert_ne!(failure(&market, "api", json!({})).await["error"]["code"], "timeout");
    assert_eq!(api.seen().len(), 1);
    market.call("api", json!({})).await.unwrap();
    assert_eq!(api.seen().len(), 3);
}
