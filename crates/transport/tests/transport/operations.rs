use stellar_agent_transport::{HttpClient, Metrics, health_router, health_router_with};

use crate::support::{ANY_PORT, fetch, serve};

#[tokio::test]
async fn health_reports_the_check() {
    let failing = health_router_with(|| async { Err("no RPC".to_owned()) });
    for (router, status, expected) in [
        (health_router(), 200, serde_json::json!({ "status": "ok" })),
        (failing, 503, serde_json::json!({ "status": "unavailable", "reason": "no RPC" })),
    ] {
        let url = format!("http://{}/healthz", serve(router).await);
        let response = fetch(&HttpClient::trusted(), &url).await.unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(serde_json::from_slice::<serde_json::Value>(response.body()).unwrap(), expected);
    }
}

#[tokio::test]
async fn metrics_are_served_on_their_own_address() {
    let address = Metrics::install().unwrap().listen(ANY_PORT).await.unwrap();
    metrics::counter!("jobs_total").increment(3);
    metrics::histogram!("settle_seconds").record(4.0);
    let url = format!("http://{address}/metrics");
    let response = fetch(&HttpClient::trusted(), &url).await.unwrap();
    let text = str::from_utf8(response.body()).unwrap();
    assert!(text.contains("jobs_total 3\n"), "{text}");
    assert!(text.contains("settle_seconds_bucket{le=\"5\"} 1\n"), "{text}");
}

#[cfg(unix)]
#[tokio::test]
async fn sigterm_is_caught_before_the_first_poll() {
    let signal = stellar_agent_transport::shutdown_signal();
    let kill = format!("kill -TERM {}", std::process::id());
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    signal.await;
}
