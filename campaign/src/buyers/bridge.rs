//! An agent that buys through `stellar-mcp-bridge`, as an MCP host would on stdio.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::timeout;

use super::PATIENCE;
use crate::process::{Program, wait_under};
use crate::run::Run;
use crate::schedule::Blow;
use crate::workload::Order;

/// How often one call is made, each time to a new bridge, before it is left to `collect_job`.
const MOST_CALLS: usize = 3;
const CALL_ID: u8 = 2;

/// What a bridge said of a call.
#[derive(Debug, PartialEq)]
pub enum Said {
    /// How its job ended, in the shape of a job view.
    Ending(Value),
    NothingWasPaid,
    /// No answer, or one that asks for the same call again.
    NothingFinal,
}

pub struct Bridge(pub Program);

impl Bridge {
    /// Repeats a call that was cut short, which must rejoin its job and pay nothing.
    pub async fn buy(&self, run: &Run, order: &Order<'_>, input: &Value) -> Result<Said> {
        let (ware, mut harm) = (order.ware, order.harm);
        let call =
            json!({ "manifest_url": ware.manifest_url, "service": ware.service, "input": input });
        for _ in 0..MOST_CALLS {
            let result = self.call(run, "call_service", &call, harm).await?;
            // The blow is saved for a call that may pay: the first one only learns the price.
            harm = harm.filter(|_| texts(&result).any(states_terms));
            let said = read(&result);
            if said != Said::NothingFinal || run.storm_age().is_none() {
                return Ok(said);
            }
        }
        Ok(Said::NothingFinal)
    }

    /// Only for a call that will not be repeated, since the same call then buys anew.
    pub async fn collect(&self, run: &Run, job: &str) -> Result<Option<Value>> {
        match read(&self.call(run, "collect_job", &json!({ "job_id": job }), None).await?) {
            Said::Ending(view) => Ok(Some(view)),
            Said::NothingWasPaid | Said::NothingFinal => Ok(None),
        }
    }

    /// Starts a bridge for one call. Gives the result, or null if none was written.
    async fn call(
        &self,
        run: &Run,
        tool: &str,
        arguments: &Value,
        harm: Option<(Duration, Blow)>,
    ) -> Result<Value> {
        let mut child = self.0.spawn_with(Stdio::piped())?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let conversation = converse(stdin, stdout, json!({ "name": tool, "arguments": arguments }));
        let both = async { tokio::try_join!(wait_under(&mut child, harm), conversation) };
        let (status, result) = self.0.within_deadline(both).await?;
        run.count(if status.code().is_none() { "kills of bridges" } else { "calls to bridges" });
        Ok(result)
    }
}

/// Reads to the very end, since a result that was written counts as delivered.
async fn converse(
    mut stdin: ChildStdin,
    stdout: ChildStdout,
    call: Value,
) -> std::io::Result<Value> {
    let host = json!({
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": { "name": "campaign", "version": "1" },
    });
    let messages = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": host }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": CALL_ID, "method": "tools/call", "params": call }),
    ];
    // This fails only if the bridge is dead already.
    let _ = stdin.write_all(messages.map(|it| format!("{it}\n")).concat().as_bytes()).await;
    let mut lines = BufReader::new(stdout).lines();
    let mut answer = async || {
        while let Some(line) = lines.next_line().await? {
            let mut message: Value = serde_json::from_str(&line).unwrap_or_default();
            if message["id"] == CALL_ID && message["method"].is_null() {
                return Ok(message["result"].take());
            }
        }
        Ok(Value::Null)
    };
    let in_time = timeout(PATIENCE, answer()).await;
    drop(stdin);
    match in_time {
        Ok(result) => result,
        Err(_) => answer().await,
    }
}

fn texts(result: &Value) -> impl Iterator<Item = &str> {
    result["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str())
}

fn states_terms(text: &str) -> bool {
    text.ends_with("If that is acceptable, call again.")
}

/// A model gets words and no job view, so the words are what is judged.
fn read(result: &Value) -> Said {
    let receipt = texts(result).find_map(|text| {
        let (job, cost) = text.strip_prefix("Job ")?.split_once(": ")?;
        job.parse::<uuid::Uuid>().is_ok().then_some((job, cost.trim_end_matches('.')))
    });
    let Some((job, cost)) = receipt else {
        let is_refusal = |text: &str| text.starts_with("Nothing was paid") && !states_terms(text);
        let is_refused = texts(result).any(is_refusal);
        return if is_refused { Said::NothingWasPaid } else { Said::NothingFinal };
    };
    let mut view = match &result["structuredContent"] {
        Value::Null => json!({ "jobId": job, "status": "failed" }),
        output => json!({ "jobId": job, "status": "succeeded", "output": output }),
    };
    if let Some((_, transaction)) = cost.split_once(" in transaction ") {
        (view["charged"], view["payment"]) = (true.into(), json!({ "transaction": transaction }));
    } else if cost == "Not charged" {
        view["charged"] = false.into();
    }
    Said::Ending(view)
}
