//! Clients that vanish without cancelling, which rmcp's own client never does.

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use axum::response::Response;
use futures_util::StreamExt;
use serde_json::{Value, json};
use stellar_agent_mcp_bridge::confirming;
use stellar_agent_mcp_bridge::http::{self, Access};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tower::ServiceExt;

use super::host::{Era, Host, assert_echoed, text};
use super::world::World;

in_both_eras!(
    a_result_for_a_broken_stream_is_not_delivered,
    a_result_for_a_host_that_quit_is_not_delivered,
);

const TOKEN: &str = "0123456789abcdefghijklmnopqrstuvwxyz";

fn version(era: Era) -> &'static str {
    match era {
        Era::Legacy => "2025-11-25",
        Era::Modern => "2026-07-28",
    }
}

fn handshake(era: Era) -> Vec<Value> {
    let client = json!({"name": "test", "version": "1"});
    let params = json!({"protocolVersion": version(era), "capabilities": {}, "clientInfo": client});
    match era {
        Era::Legacy => vec![
            json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}),
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        ],
        Era::Modern => Vec::new(),
    }
}

fn call(era: Era, id: u32) -> Value {
    let mut meta = json!({"progressToken": id});
    if era == Era::Modern {
        meta["io.modelcontextprotocol/protocolVersion"] = version(era).into();
        meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
    }
    let params = json!({"name": "gated", "arguments": {"text": "mine"}, "_meta": meta});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
}

async fn post(router: &Router, era: Era, session: Option<&str>, message: Value) -> Response {
    let mut request = Request::post(http::PATH)
        .header("host", "localhost")
        .header("authorization", format!("Bearer {TOKEN}"))
        .header("accept", "application/json, text/event-stream")
        .header("content-type", "application/json")
        .header("mcp-protocol-version", version(era));
    if era == Era::Modern {
        request = request.header("mcp-method", "tools/call").header("mcp-name", "gated");
    }
    if let Some(session) = session {
        request = request.header("mcp-session-id", session);
    }
    let request = request.body(Body::from(message.to_string())).unwrap();
    let response = router.clone().oneshot(request).await.unwrap();
    assert!(response.status().is_success(), "{response:?}");
    response
}

async fn a_result_for_a_broken_stream_is_not_delivered(era: Era) {
    let world = World::start().await;
    let shop = world.shop().await;
    let (bridge, _) = world.bridge(&[&shop]).await;
    let router = http::router(bridge, Access::bearer(TOKEN.parse().unwrap()));
    let mut session = None;
    for message in handshake(era) {
        let response = post(&router, era, session.as_deref(), message).await;
        let opened = response.headers().get("mcp-session-id");
        session = session.or(opened.map(|id| id.to_str().unwrap().to_owned()));
    }
    let send = async |id| post(&router, era, session.as_deref(), call(era, id)).await.into_body();

    let mut events = send(1).await.into_data_stream();
    while !String::from_utf8_lossy(&events.next().await.unwrap().unwrap()).contains("running") {}
    drop(events);
    shop.gate.add_permits(2);
    world.until_all_finished().await;
    // Another purchase gives the first call time to send its answer into the void.
    let other = Host::without_forms(&world.bridge(&[&shop]).await.0, era).await;
    assert_echoed(&other.say("echo", "hi").await, "hi");

    for (id, rejoins, spent) in [(2, true, "0.02"), (3, false, "0.03")] {
        let answer = to_bytes(send(id).await, usize::MAX).await.unwrap();
        let answer = String::from_utf8_lossy(&answer);
        assert!(answer.contains(r#""structuredContent":{"text":"mine"}"#), "{answer}");
        assert_eq!(answer.contains("rejoined"), rejoins, "{answer}");
        world.assert_paid(shop.pay_to, spent);
    }
}

async fn a_result_for_a_host_that_quit_is_not_delivered(era: Era) {
    let world = World::start().await;
    let shop = world.shop().await;
    let (bridge, _) = world.bridge(&[&shop]).await;
    let (near, far) = tokio::io::duplex(1 << 16);
    let (stdout, mut stdin) = tokio::io::split(near);
    for message in handshake(era).into_iter().chain([call(era, 1)]) {
        stdin.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }
    let server = rmcp::serve_server(bridge.clone(), confirming(far)).await.unwrap();

    let mut lines = BufReader::new(stdout).lines();
    while !lines.next_line().await.unwrap().unwrap().contains("running") {}
    stdin.shutdown().await.unwrap();
    shop.gate.add_permits(2);
    server.waiting().await.unwrap();

    let rejoined = Host::without_forms(&bridge, era).await.say("gated", "mine").await;
    assert_echoed(&rejoined, "mine");
    assert!(text(&rejoined).contains("rejoined"));
    world.assert_paid(shop.pay_to, "0.01");
}
