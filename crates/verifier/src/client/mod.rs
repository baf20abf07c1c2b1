//! The client that every check calls a provider through.
//!
//! It keeps to the manifest's origin, and holds each answer to C6's rules as it arrives. Only the
//! findings are kept, so a run's memory does not grow with what a provider sends.

mod call;
mod exchange;
mod secrets;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stellar_agent_protocol::header;
use stellar_agent_transport::{HttpClient, off_runtime};
use url::{Origin, Url};

pub(crate) use call::{BROWSER_ORIGIN, Call, Endpoint, JobKey};
pub(crate) use exchange::{Cause, Exchange, NoAnswer, own_fault};
pub(crate) use secrets::{Secrets, holds_secret_key};

use crate::checks::hygiene::Record;

/// How long a busy provider is waited for (Q8).
const PATIENCE: Duration = Duration::from_secs(60);
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const MAX_JITTER_MS: u64 = 250;
/// A larger answer is searched off the async threads.
const QUICK_BYTES: usize = 16 * 1024;

/// Clones share one record.
#[derive(Clone)]
pub(crate) struct Client {
    http: HttpClient,
    origin: Option<Origin>,
    secrets: Arc<Secrets>,
    record: Arc<Mutex<Record>>,
}

impl Client {
    pub(crate) fn new(http: HttpClient, manifest_url: &str) -> Self {
        let origin = Url::parse(manifest_url).ok().map(|url| url.origin());
        Self { http, origin, secrets: Arc::default(), record: Arc::default() }
    }

    /// Sends `call` once.
    pub(crate) async fn send(&self, call: &Call) -> Result<Exchange, NoAnswer> {
        let url = Url::parse(&call.url).ok().filter(|url| Some(url.origin()) == self.origin);
        let request = url.and_then(|url| call.request(url.as_str()).ok());
        let request = request.ok_or_else(|| NoAnswer::new(call, Cause::Unsendable))?;
        for (name, value) in &call.headers {
            match *name {
                header::JOB_TOKEN => self.secrets.add_token(value),
                header::PAYMENT_SIGNATURE => self.secrets.add_payment(value),
                _ => {}
            }
        }

        let response = self.http.send(request, call.limits).await;
        let response = response.map_err(|error| NoAnswer::new(call, Cause::Http(error)))?;
        let (head, body) = response.into_parts();
        let status = head.status.as_u16();
        let exchange = Exchange { call: call.clone(), status, headers: head.headers, body };

        let header_bytes: usize = exchange.headers.values().map(|value| value.len()).sum();
        let is_quick = header_bytes + exchange.body.len() <= QUICK_BYTES;
        let client = self.clone();
        let inspect = move || {
            Record::inspect(&client.record, &exchange, &client.secrets);
            exchange
        };
        Ok(if is_quick { inspect() } else { off_runtime(inspect).await })
    }

    /// Sends `call`, and again after each 429 or 503, for a bounded time (Q8).
    pub(crate) async fn send_patiently(&self, call: &Call) -> Result<Exchange, NoAnswer> {
        let started = Instant::now();
        loop {
            let exchange = self.send(call).await?;
            if !exchange.is_busy() {
                return Ok(exchange);
            }
            let wait = exchange.retry_after().unwrap_or_default().max(SHORTEST_WAIT);
            if started.elapsed() + wait > PATIENCE {
                return Err(NoAnswer::new(call, Cause::StayedBusy));
            }
            tokio::time::sleep(wait + Duration::from_millis(fastrand::u64(..MAX_JITTER_MS))).await;
        }
    }

    /// The guarded client underneath, for the registration file, which may be on any origin.
    pub(crate) fn http(&self) -> &HttpClient {
        &self.http
    }

    pub(crate) fn secrets(&self) -> Arc<Secrets> {
        Arc::clone(&self.secrets)
    }

    /// What the exchanges so far have shown.
    pub(crate) fn take_record(&self) -> Record {
        std::mem::take(&mut self.record.lock())
    }
}
