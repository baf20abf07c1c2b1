//! C6: two probes, and the rules that every answer is held to.

mod answers;
mod cors;

use parking_lot::Mutex;
use serde_json::{Value, json};
use stellar_agent_protocol::manifest::Service;
use stellar_agent_protocol::{ProblemCode, header};

use crate::client::{Call, Client, Endpoint, Exchange, JobKey, NoAnswer, Secrets};
use crate::context::Context;
use crate::notes::{Findings, Notes, Stop};
use crate::{Finding, Rule, Severity};

/// A server may refuse a body and hang up while it is still being sent, which can lose the answer.
const TRIES_WITH_LARGE_BODY: usize = 5;

/// What the exchanges of a run have shown.
#[derive(Default)]
pub(crate) struct Record {
    exchanges: usize,
    problems: usize,
    findings: Findings,
}

impl Record {
    pub(crate) fn inspect(record: &Mutex<Self>, exchange: &Exchange, secrets: &Secrets) {
        let findings = answers::judge(exchange, secrets);
        let mut record = record.lock();
        record.exchanges += 1;
        record.problems += usize::from(answers::must_be_problem(exchange));
        findings.into_iter().for_each(|finding| record.findings.add(finding));
    }
}

pub(crate) async fn probe(cx: &Context, notes: &Notes) -> Result<(), Stop> {
    let service = cx.target().map_or(&cx.manifest.services[0], |target| target.service);
    preflight(cx, notes, service).await;
    oversized_body(cx, notes, service).await
}

/// Adds what every exchange of the run has shown.
pub(crate) fn review(client: &Client, notes: &Notes) {
    let mut record = client.take_record();
    notes.evidence("exchanges", record.exchanges);
    notes.evidence("problemAnswers", record.problems);
    record.findings.take().into_iter().for_each(|finding| notes.add(finding));
}

async fn preflight(cx: &Context, notes: &Notes, service: &Service) {
    let call = Call::new(Endpoint::Preflight, cx.manifest.create_job_url(&service.name))
        .header("access-control-request-method", "POST")
        .header("access-control-request-headers", header::CORS_ALLOWED.join(","));
    match cx.client.send(&call).await {
        Ok(answer) => notes.evidence("preflight", answer.status),
        Err(silence) => {
            if let Stop::Broken(finding) = silence.breaks(Rule::J17) {
                notes.add(Finding { severity: Severity::Warn, ..finding });
            }
        }
    }
}

async fn oversized_body(cx: &Context, notes: &Notes, service: &Service) -> Result<(), Stop> {
    let bytes = service.input_limit() + 1;
    notes.step(format!("sending {bytes} bytes to {}", service.name));
    let call = cx.create_job(service, &JobKey::random(), &Value::Null).body(json_of_size(bytes));
    // A server that stops reading drops the connection, and a later request on it would be lost.
    let call = call.header("connection", "close");
    for _ in 0..TRIES_WITH_LARGE_BODY {
        let answer = match cx.client.send_patiently(&call).await {
            Err(silence) if broke_off(&silence) => continue,
            answer => answer.map_err(|silence| silence.breaks(Rule::BodyLimit))?,
        };
        notes.evidence("bodyLimit", json!({ "bytes": bytes, "status": answer.status }));
        // A redirect fails this check under its own rule, and says nothing of the limit.
        let is_redirect = (300..400).contains(&answer.status);
        if !is_redirect && !answer.is_problem(ProblemCode::PayloadTooLarge) {
            let got = answer.summary();
            let message = format!("a body of {bytes} bytes got {got}, not 413 payload_too_large");
            notes.add(Finding::fail(Rule::BodyLimit, message).during(&answer));
        }
        return Ok(());
    }
    Err(Stop::skip(
        "the connection closed each time an oversized body was sent, so its answer could not be \
         read; the provider should read the body to its end before it closes",
    ))
}

fn broke_off(silence: &NoAnswer) -> bool {
    let error = silence.http();
    error.is_some_and(|error| !(error.never_sent() || error.is_timeout() || error.is_too_large()))
}

/// Compact JSON, so that it is too large however it is measured.
fn json_of_size(bytes: usize) -> String {
    let (open, close) = if bytes < 8 { ("\"", "\"") } else { (r#"{"_":""#, r#""}"#) };
    [open, &".".repeat(bytes.saturating_sub(open.len() + close.len())), close].concat()
}
