use std::time::Duration;

use serde_json::json;
use stellar_agent_mcp_bridge::Passthrough;
use stellar_agent_mcp_bridge::http::{self, Access};
use stellar_agent_transport::http::{Method, Request};
use stellar_agent_transport::{Bytes, HttpClient, ServerLimits};
use tokio::sync::mpsc;

use super::market::{LIMITS, TOKEN, empty_catalog, loopback, request, serve};

async fn router(access: Access) -> axum::Router {
    http::router(Passthrough::new(empty_catalog().await), access)
}

async fn status(request: Request<Bytes>) -> u16 {
    HttpClient::trusted().send(request, LIMITS).await.unwrap().status().as_u16()
}

async fn listing_status(url: &str, headers: &[(&'static str, &str)]) -> u16 {
    let mut request = request(url, "tools/list", json!({}));
    for (name, value) in headers {
        request.headers_mut().insert(*name, value.parse().unwrap());
    }
    status(request).await
}

#[tokio::test]
async fn everything_but_the_health_check_needs_the_token() {
    let url = serve(router(Access::bearer(TOKEN.parse().unwrap())).await).await;
    for (credentials, expected) in [
        (format!("Bearer {TOKEN}"), 200),
        (format!("bearer  {TOKEN}"), 200),
        (format!("Bearer {TOKEN}0"), 401),
        (format!("Basic {TOKEN}"), 401),
        (TOKEN.to_owned(), 401),
        ("Bearer ".to_owned(), 401),
    ] {
        let status = listing_status(&url, &[("authorization", &credentials)]).await;
        assert_eq!(status, expected, "{credentials}");
    }
    let bare = |method, url: &str| Request::builder().method(method).uri(url).body(Bytes::new());
    for method in [Method::POST, Method::GET, Method::DELETE] {
        assert_eq!(status(bare(method, &url).unwrap()).await, 401);
    }
    assert_eq!(status(bare(Method::GET, &url.replace("/mcp", "/healthz")).unwrap()).await, 200);
}

#[tokio::test]
async fn host_and_origin_are_checked_with_a_token_or_without() {
    for access in [Access::anyone(), Access::bearer(TOKEN.parse().unwrap())] {
        let access = access.allow_host("mcp.test").unwrap().allow_origin("https://app.test");
        let url = serve(router(access.unwrap()).await).await;
        for (name, value, expected) in [
            ("host", "localhost:1", 200),
            ("host", "mcp.test", 200),
            ("host", "rebound.test", 403),
            ("origin", "http://localhost:6274", 200),
            ("origin", "https://app.test", 200),
            ("origin", "https://app.test:8443", 403),
            ("origin", "http://localhost.rebound.test", 403),
            ("origin", "null", 403),
        ] {
            let headers = [("authorization", &*format!("Bearer {TOKEN}")), (name, value)];
            assert_eq!(listing_status(&url, &headers).await, expected, "{name}: {value}");
        }
    }
}

#[tokio::test]
async fn a_listening_client_does_not_hold_up_a_stop() {
    let (listening, mut stop) = mpsc::channel(1);
    let signal = axum::middleware::map_response(move |response: axum::response::Response| {
        listening.try_send(()).unwrap();
        std::future::ready(response)
    });
    let limits = ServerLimits { shutdown_grace: Duration::from_secs(3600), ..Default::default() };
    let server = loopback().await.with_limits(limits);
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    let listen = request(&(server.url() + http::PATH), "subscriptions/listen", filter);
    let router = router(Access::anyone()).await.layer(signal);
    let serving = http::serve(server, router, async { stop.recv().await.unwrap() });
    assert_eq!(tokio::join!(serving, status(listen)).1, 200);
}
