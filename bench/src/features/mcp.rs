//! An MCP host, over stdio and over HTTP.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use stellar_agent_transport::http::Request;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use super::{
    probe::{Timed, time},
    world::World,
};

/// Over HTTP it has no sessions, so a call is one request.
const HTTP_REVISION: &str = "2026-07-28";
/// Starts a message in a stream of events.
const DATA: &[u8] = b"data:";

/// With a bridge on its stdio.
pub struct Host {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    requests: u32,
    _bridge: Child,
}

impl Host {
    pub async fn connect(bridge: &mut Command) -> Result<Self> {
        let mut bridge = bridge.stdin(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (input, output) = bridge.stdin.take().zip(bridge.stdout.take()).context("no pipes")?;
        let mut host = Self { input, output: BufReader::new(output), requests: 0, _bridge: bridge };
        let hello = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": { "name": "benchmark", "version": "1" },
        });
        host.ask("initialize", hello).await?;
        let ready = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
        host.input.write_all(format!("{ready}\n").as_bytes()).await?;
        Ok(host)
    }

    /// The result is the whole response.
    pub async fn ask(&mut self, method: &str, params: Value) -> Result<Timed> {
        self.requests += 1;
        let id = self.requests;
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        let request = format!("{request}\n");
        let response = time(async || {
            self.input.write_all(request.as_bytes()).await?;
            loop {
                let mut line = String::new();
                ensure!(self.output.read_line(&mut line).await? > 0, "the bridge has ended");
                if !line.contains(r#""method":"notifications/"#) {
                    return Ok(line.into());
                }
            }
        });
        let response: Timed = response.await?;
        let message = response.json()?;
        let is_good = message["result"].is_object() && message["result"]["isError"] != true;
        ensure!(message["id"] == id && is_good, "{method}: {:.1000}", message.to_string());
        Ok(response)
    }
}

/// The result is the whole response, which may be an error.
pub async fn post(w: &World<'_>, url: &str, method: &str, mut params: Value) -> Result<Timed> {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = HTTP_REVISION.into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    let mut request = Request::post(url)
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", HTTP_REVISION)
        .header("mcp-method", method);
    if let Some(tool) = params["name"].as_str() {
        request = request.header("mcp-name", tool);
    }
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let events = w.send(request, message.to_string().into()).await?;
    Ok(events.map(|body| {
        let mut lines = body.split(|&byte| byte == b'\n');
        let last = lines.rfind(|line| line.starts_with(DATA));
        last.map_or_else(|| body.clone(), |line| body.slice_ref(&line[DATA.len()..]))
    }))
}
