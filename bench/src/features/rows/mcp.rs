//! The bridge's tools, and a network's.

use anyhow::Result;
use serde_json::{Value, json};

use super::job_in_wallet;
use crate::features::{
    Table,
    inputs::*,
    mcp::post,
    probe::{Checked, Timed, time},
    world::{EARNER, World},
};

/// Where a result has the output, or the challenge.
const CONTENT: &str = "/result/structuredContent";

#[rustfmt::skip]
pub async fn stdio(t: &mut Table<'_>) {
    t.interface = "MCP, stdio";
    t.row("Start, and list the tools", SERVICES, async |w| {
        let list = async || w.start_bridge("wallet").await?.ask("tools/list", json!({})).await;
        time(list).await?.map(|it| it.result).names(&w.services)
    }).await;
    t.row("`tools/list`", SERVICES, async |w| {
        w.mcp("tools/list", json!({})).await?.names(&w.services)
    }).await;
    t.row("A paid tool call †", RECORDS, async |w| {
        w.tool("echo", &w.input).await?.has(CONTENT, &w.input)
    }).await;
    t.row("`call_service` †", RECORDS, async |w| {
        let mut call = json!({ "manifest_url": w.provider.manifest_url(), "service": "echo" });
        // An agent first asks for the price and the schema.
        w.tool("call_service", &call).await?;
        call["input"] = w.input.clone();
        w.tool("call_service", &call).await?.mentions("colour", w.count(RECORDS))
    }).await;
    t.row("`collect_job`", RECORDS, async |w| {
        let job = json!({ "job_id": job_in_wallet(w).await? });
        w.tool("collect_job", &job).await?.mentions("colour", w.count(RECORDS))
    }).await;
    for (feature, tool, text, times) in [
        ("`list_jobs`", "list_jobs", "succeeded", 10), ("`show_budget`", "show_budget", "100000", 1),
    ] {
        t.row(feature, JOBS, async |w| {
            let mut host = w.start_bridge("history").await?;
            host.ask("tools/call", json!({ "name": tool })).await?.mentions(text, times)
        }).await;
    }
    t.row("`find_services`", PROVIDERS, async |w| {
        let search = json!({ "query": "sorting", "limit": 10 });
        w.tool("find_services", &search).await?.mentions("0.005 USDC to", 10)
    }).await;
}

#[rustfmt::skip]
pub async fn http(t: &mut Table<'_>) {
    t.interface = "MCP, HTTP";
    t.row("`tools/list`", SERVICES, async |w| {
        post(w, &w.bridge, "tools/list", json!({})).await?.names(&w.services)
    }).await;
    t.row("A paid tool call †", RECORDS, async |w| {
        call(w, &w.bridge, "echo", json!({})).await?.has(CONTENT, &w.input)
    }).await;
    t.row("A passthrough's challenge", RECORDS, async |w| {
        let challenge = call(w, &w.passthrough, "echo", json!({})).await?;
        challenge.has(&format!("{CONTENT}/accepts/0/amount"), "100000")
    }).await;
    t.row("A passthrough's paid call †", RECORDS, async |w| pay(w, &w.passthrough, "echo").await).await;
    let network = |w: &World| format!("{}/mcp", w.network);
    t.row("A network's `tools/list`", PROVIDERS, async |w| {
        post(w, &network(w), "tools/list", json!({})).await?.mentions("inputSchema", w.count(PROVIDERS))
    }).await;
    t.row("A network's paid call †", RECORDS, async |w| pay(w, &network(w), EARNER).await).await;
}

async fn call(w: &World<'_>, url: &str, tool: &str, meta: Value) -> Result<Timed> {
    post(w, url, "tools/call", json!({ "name": tool, "arguments": w.input, "_meta": meta })).await
}

/// Times only the call that carries the payment.
async fn pay(w: &World<'_>, url: &str, tool: &str) -> Result<Checked> {
    let challenge =
        call(w, url, tool, json!({})).await?.json()?["result"]["structuredContent"].take();
    let payment = w.payer.pay(&serde_json::from_value(challenge)?).await?;
    call(w, url, tool, json!({ "x402/payment": payment })).await?.has(CONTENT, &w.input)
}
