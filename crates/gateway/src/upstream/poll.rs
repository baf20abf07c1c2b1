//! Following a job that the upstream runs in its own time.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode};
use serde_json::{Value, json};
use stellar_agent_protocol::json::{self, Document};
use stellar_agent_provider_kit::{Job, ServiceError};

use super::{
    Relay,
    answer::unmarked,
    call::{is_outage, retry_after, success},
    request::get,
    route::Route,
};
use crate::raw_json;

/// The name that stands for the upstream's job id in a route.
pub(super) const ID: &str = "id";
const CHECK_DEADLINE: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
/// A new job may take a moment to reach the replica that is asked about it.
const MAX_NOT_FOUND: u32 = 3;

pub(super) struct Poll {
    pub id: String,
    pub check: Route,
    pub result: Option<Route>,
    pub headers: HeaderMap,
    pub state: String,
    pub succeeded: Vec<Value>,
    pub failed: Vec<Value>,
    pub output: Option<String>,
    pub interval: Duration,
}

impl Poll {
    pub fn id_in(&self, answer: &[u8]) -> Result<String, ServiceError> {
        let id = match parse(answer)?.pointer_mut(&self.id).map(Value::take) {
            Some(Value::String(id)) => Some(id),
            Some(Value::Number(_) | Value::Bool(_)) => text_at(answer, &self.id).map(str::to_owned),
            _ => None,
        };
        Ok(id.ok_or_else(|| missing("id", &self.id))?)
    }

    /// Runs until the upstream's job ends. The engine stops it at the deadline.
    pub async fn follow(&self, relay: &Relay, id: &str, job: &Job) -> Result<Bytes, ServiceError> {
        let check = self.request(&self.check, id)?;
        let (mut is_saved, mut not_found) = (false, 0);
        loop {
            is_saved = is_saved || save(id, job).await?;
            let exchange = relay.caller.send(check.clone(), CHECK_DEADLINE).await;
            let wait = retry_after(&exchange).min(LONGEST_RETRY_AFTER).max(self.interval);
            if exchange.as_ref().is_ok_and(|answer| answer.status() == StatusCode::NOT_FOUND) {
                not_found += 1;
                if not_found > MAX_NOT_FOUND {
                    return Err("the upstream does not know its job; see poll.check".into());
                }
            } else if !is_outage(&exchange) {
                let text = success(exchange, job)?.into_body();
                let answer = parse(&text)?;
                let state = answer.pointer(&self.state);
                let state = state.ok_or_else(|| missing("state", &self.state))?;
                if self.failed.contains(state) {
                    return Err(format!("the upstream's job ended as {state}").into());
                }
                if self.succeeded.contains(state) {
                    return self.collect(relay, id, text, job).await;
                }
            }
            tokio::time::sleep(wait).await;
        }
    }

    async fn collect(
        &self,
        relay: &Relay,
        id: &str,
        last: Bytes,
        job: &Job,
    ) -> Result<Bytes, ServiceError> {
        if let Some(route) = &self.result {
            let answer = relay.caller.call(self.request(route, id)?, true, job).await?;
            return relay.reader.output(answer, job).await;
        }
        let pointer = self.output.as_deref().unwrap_or_default();
        let output = text_at(&last, pointer).ok_or_else(|| missing("output", pointer))?;
        relay.reader.output_of_json(last.slice_ref(output.as_bytes()))
    }

    fn request(&self, route: &Route, id: &str) -> Result<Request<Bytes>, ServiceError> {
        let fields = Document::parse(json!({ ID: id }).to_string().as_bytes())?;
        let uri = route.fill(fields.root());
        let uri = uri.map_err(|error| format!("the upstream's job id {}", error.message))?;
        Ok(get(uri, self.headers.clone()))
    }
}

/// False if the store is away. The work goes on, and the next round tries again.
async fn save(id: &str, job: &Job) -> Result<bool, ServiceError> {
    match job.save_checkpoint(id).await {
        Ok(true) => Ok(true),
        Ok(false) => Err("another process has taken the job over".into()),
        Err(error) => {
            tracing::warn!(job = %job.id(), %error, "cannot save the upstream's job id");
            Ok(false)
        }
    }
}

fn parse(answer: &[u8]) -> Result<Value, ServiceError> {
    json::parse(answer).map_err(|_| "the upstream's answer about its job is not JSON".into())
}

/// The value at a JSON Pointer as it was written, which keeps every digit of its numbers.
fn text_at<'a>(json: &'a [u8], pointer: &str) -> Option<&'a str> {
    raw_json::text_at(str::from_utf8(unmarked(json)).ok()?, pointer).ok()
}

fn missing(key: &str, pointer: &str) -> String {
    format!("the upstream's answer has no {key} at {pointer}; correct poll.{key}")
}
