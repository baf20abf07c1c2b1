//! The official TypeScript client, the Inspector and the conformance suite.

use std::path::Path;
use std::process::Stdio;

use axum::extract::Request;
use serde_json::{Map, Value, json};
use stellar_agent_mcp_bridge::Bridge;
use stellar_agent_mcp_bridge::http::{self, Access};
use stellar_agent_payment_client::Connection;

use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::binary::{BINARY, Launch};
use super::market::{Market, TOKEN, call_of, empty_catalog, serve};

const PACKAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../interop/mcp");
const ERAS: [&str; 2] = ["legacy", "modern"];
const UNPAID: &Value = &Value::Null;

/// Runs a script of the package, confined to loopback, and gives its success and stdout.
async fn node(script: &str, args: &[&str], input: &str) -> (bool, String) {
    let modules = Path::new(PACKAGE).join("node_modules");
    assert!(modules.is_dir(), "run `npm ci` in interop/mcp");
    // The pinned Node is for Linux on x86-64. Elsewhere the one on the path must be new enough.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path = [modules.join(".bin")].into_iter().chain(std::env::split_paths(&path));
    let home = TempDir::new().unwrap();
    let mut child = Command::new("node")
        .current_dir(PACKAGE)
        .env_clear()
        .env("PATH", std::env::join_paths(path).unwrap())
        .env("HOME", home.path())
        // Otherwise the Inspector opens the OS keychain.
        .env("MCP_INSPECTOR_SECRET_STORE", "memory")
        .env("NODE_OPTIONS", "--import ../scripts/loopback.js")
        .arg(script)
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

/// What the official client saw when it listed the tools and carried out `plan`.
async fn client(plan: Value) -> Value {
    let (succeeded, seen) = node("client.js", &[], &plan.to_string()).await;
    assert!(succeeded, "{seen}");
    let seen: Value = serde_json::from_str(&seen).unwrap();
    assert_eq!(seen["era"], plan["era"]);
    assert_lists_echo(&seen);
    seen
}

async fn inspector(server: &Value, era: &str, args: &[&str]) -> Value {
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, json!({ "mcpServers": { "bridge": server } }).to_string()).unwrap();
    let config = config.path().to_str().unwrap();
    let common = ["--cli", "--config", config, "--server", "bridge", "--format", "json"];
    let args = [&common, &["--protocol-era", era][..], args].concat();
    // It exits with a failure for a result that is an error, as a challenge is.
    let (_, printed) = node("node_modules/.bin/mcp-inspector", &args, "").await;
    let printed: Value = serde_json::from_str(&printed).unwrap_or_else(|_| panic!("{printed}"));
    printed["result"].clone()
}

async fn inspector_calls_echo(server: &Value, era: &str, payment: &Value) -> Value {
    let meta = format!("x402/payment={payment}");
    let mut args = vec!["--method", "tools/call", "--tool-name", "echo", "--tool-arg", "text=hi"];
    args.extend(["--tool-metadata", &meta].into_iter().filter(|_| !payment.is_null()));
    inspector(server, era, &args).await
}

#[track_caller]
fn assert_lists_echo(listing: &Value) {
    let tools = listing["tools"].as_array().unwrap_or_else(|| panic!("{listing}"));
    let echo = tools.iter().find(|tool| tool["name"] == "echo").unwrap();
    assert!(echo["description"].as_str().unwrap().contains("0.01 USDC"));
    assert!(echo["outputSchema"].is_object());
}

#[track_caller]
fn assert_echoes(result: &Value) {
    assert_eq!(result["structuredContent"], json!({ "text": "hi" }), "{result}");
}

fn over_stdio(launch: &Launch) -> Value {
    let env: Map<_, _> =
        launch.env.iter().map(|(name, it)| (name.to_string(), json!(it))).collect();
    json!({ "command": BINARY, "args": launch.args, "env": env })
}

fn over_http(url: &str) -> Value {
    let headers = json!({ "Authorization": format!("Bearer {TOKEN}") });
    json!({ "type": "streamable-http", "url": url, "headers": headers })
}

#[tokio::test]
#[ignore = "needs npm ci in interop/mcp"]
async fn the_client_pays_when_its_person_agrees() {
    let market = Market::start().await;
    let launch = Launch::paying(&market, "0").await;
    let (_bridge, url) = launch.listen(Some(TOKEN)).await;
    let (calls, mut paid) = ([call_of("echo", "hi", UNPAID)], 0);
    for server in [over_stdio(&launch), over_http(&url)] {
        for (era, approve) in [("legacy", true), ("modern", true), ("modern", false)] {
            let plan = json!({ "server": server, "era": era, "approve": approve, "calls": calls });
            let seen = client(plan).await;
            assert!(seen["questions"][0].as_str().unwrap().contains("0.01 USDC"), "{seen}");
            if approve {
                assert_echoes(&seen["results"][0]);
                paid += 1;
            }
            market.assert_moved(paid);
        }
    }
}

#[tokio::test]
#[ignore = "needs npm ci in interop/mcp"]
async fn the_inspector_lists_and_pays_within_auto_approve() {
    let market = Market::start().await;
    let launch = Launch::paying(&market, "0.01").await;
    let (_bridge, url) = launch.listen(Some(TOKEN)).await;
    let mut paid = 0;
    for server in [over_stdio(&launch), over_http(&url)] {
        for era in ERAS {
            assert_lists_echo(&inspector(&server, era, &["--method", "tools/list"]).await);
            assert_echoes(&inspector_calls_echo(&server, era, UNPAID).await);
            paid += 1;
            market.assert_moved(paid);
        }
    }
}

#[tokio::test]
#[ignore = "needs npm ci in interop/mcp"]
async fn the_client_brings_its_own_payment_to_a_passthrough() {
    let market = Market::start().await;
    let launch = Launch::passthrough(&market);
    let (_bridge, url) = launch.listen(None).await;
    for (paid, era) in (1..).zip(ERAS) {
        let plan = |server, call| json!({ "server": server, "era": era, "calls": [call] });
        let asked = client(plan(json!({ "url": url }), call_of("echo", "hi", UNPAID))).await;
        let payment = market.sign(&asked["results"][0]).await;
        for server in [json!({ "url": url }), over_stdio(&launch)] {
            let seen = client(plan(server, call_of("echo", "hi", &payment))).await;
            market.assert_receipted(&seen["results"][0], "hi");
        }
        market.assert_moved(paid);
    }
}

#[tokio::test]
#[ignore = "needs npm ci in interop/mcp"]
async fn the_inspector_brings_its_own_payment_to_a_passthrough() {
    let market = Market::start().await;
    let launch = Launch::passthrough(&market);
    let (_bridge, url) = launch.listen(Some(TOKEN)).await;
    let server = over_http(&url);
    for (paid, era) in (1..).zip(ERAS) {
        let payment = market.sign(&inspector_calls_echo(&server, era, UNPAID).await).await;
        market.assert_receipted(&inspector_calls_echo(&server, era, &payment).await, "hi");
        market.assert_moved(paid);
    }
}

/// Those that call none of the suite's own sample tools, prompts or resources.
const SCENARIOS: [(&str, &str); 8] = [
    ("2025-11-25", "server-initialize"),
    ("2025-11-25", "ping"),
    ("2025-11-25", "tools-list"),
    ("2025-11-25", "dns-rebinding-protection"),
    ("2026-07-28", "tools-list"),
    ("2026-07-28", "dns-rebinding-protection"),
    ("2026-07-28", "http-header-validation"),
    ("2026-07-28", "server-sse-multiple-streams"),
];
/// These check nothing of a server that keeps no sessions.
const SESSION_SCENARIOS: [(&str, &str); 2] =
    [("2025-11-25", "server-session-lifecycle"), ("2025-11-25", "server-sse-multiple-streams")];

async fn assert_conforms(url: &str, scenarios: &[(&str, &str)]) {
    let mut failures = String::new();
    for (version, scenario) in scenarios {
        let args = ["server", "--url", url, "--scenario", scenario, "--spec-version", version];
        let (passed, report) = node("node_modules/.bin/conformance", &args, "").await;
        if !passed || report.contains("Passed: 0/") {
            failures += &report;
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[tokio::test]
#[ignore = "needs npm ci in interop/mcp"]
async fn a_passthrough_conforms() {
    let market = Market::start().await;
    let launch = Launch::passthrough(&market);
    let (_bridge, url) = launch.listen(None).await;
    assert_conforms(&url, &SCENARIOS).await;
}

#[tokio::test]
#[ignore = "needs npm ci in interop/mcp"]
async fn a_paying_bridge_conforms() {
    let market = Market::start().await;
    let launch = Launch::paying(&market, "0").await;
    let (wallet, catalog) = (launch.wallet().await, empty_catalog().await);
    catalog.add([&market.url]).await.unwrap();
    let connection = Connection { rpc: Some(market.devnet.rpc_url()), dev: true };
    let client = wallet.client(connection).await.unwrap().with_signer(market.buyer.clone());
    let bridge = Bridge::new(wallet, client, catalog);
    // The suite has no way to send a token, so it is added in front of the check.
    let add_token = axum::middleware::map_request(async |mut request: Request| {
        request.headers_mut().insert("authorization", format!("Bearer {TOKEN}").parse().unwrap());
        request
    });
    let router = http::router(bridge, Access::bearer(TOKEN.parse().unwrap()));
    let url = serve(router.layer(add_token)).await;
    assert_conforms(&url, &[&SCENARIOS[..], &SESSION_SCENARIOS].concat()).await;
    market.assert_moved(0);
}
