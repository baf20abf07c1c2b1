//! A request to a provider.

use std::time::Duration;

use serde_json::Value;
use stellar_agent_protocol::{JobId, JobToken, header};
use stellar_agent_transport::http::{self, Method, Request};
use stellar_agent_transport::{Bytes, Limits};

/// An answer that needs no work comes within this time (Q1).
pub(crate) const ANSWER_TIME: Duration = Duration::from_secs(30);
/// Far more than any challenge or problem needs.
const MAX_ANSWER_BYTES: usize = 1024 * 1024;
/// For an answer that may hold a job's output.
const MAX_OUTPUT_BYTES: usize = 16 * 1024 * 1024;
/// Many servers send their CORS headers only to a request that names an origin.
pub(crate) const BROWSER_ORIGIN: &str = "https://verifier.invalid";

/// The id and token of one job (J1).
#[derive(Clone)]
pub(crate) struct JobKey {
    pub(crate) id: JobId,
    pub(crate) token: JobToken,
}

impl JobKey {
    pub(crate) fn random() -> Self {
        Self { id: JobId::random(), token: JobToken::random() }
    }
}

/// What is being called, which decides the rules that its answer is held to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Endpoint {
    Manifest,
    /// An optional document beside the manifest.
    Document,
    Preflight,
    CreateJob,
    /// check-status or get-result.
    ReadJob,
}

/// One request. It can be sent again, unchanged.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) endpoint: Endpoint,
    pub(super) url: String,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) body: Bytes,
    pub(super) limits: Limits,
}

impl Call {
    pub(crate) fn new(endpoint: Endpoint, url: impl Into<String>) -> Self {
        let limits = Limits { deadline: ANSWER_TIME, max_body: MAX_ANSWER_BYTES };
        Self { endpoint, url: url.into(), headers: Vec::new(), body: Bytes::new(), limits }
    }

    /// create-job, without a payment.
    pub(crate) fn create_job(url: impl Into<String>, key: &JobKey, input: &Value) -> Self {
        Self::new(Endpoint::CreateJob, url)
            .header("content-type", "application/json")
            .header(header::IDEMPOTENCY_KEY, key.id.to_string())
            .header(header::JOB_TOKEN, key.token.expose())
            .body(input.to_string())
    }

    /// check-status or get-result.
    pub(crate) fn read_job(url: impl Into<String>, token: Option<&JobToken>) -> Self {
        let call = Self::new(Endpoint::ReadJob, url).expecting_output();
        match token {
            Some(token) => call.header(header::JOB_TOKEN, token.expose()),
            None => call,
        }
    }

    /// Adds the value of `PAYMENT-SIGNATURE`.
    pub(crate) fn payment(self, signature: impl Into<String>) -> Self {
        self.header(header::PAYMENT_SIGNATURE, signature).expecting_output()
    }

    /// Makes room for a job's output in the answer.
    pub(crate) fn expecting_output(self) -> Self {
        self.max_answer_bytes(MAX_OUTPUT_BYTES)
    }

    pub(crate) fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(crate) fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub(crate) fn deadline(mut self, deadline: Duration) -> Self {
        self.limits.deadline = deadline;
        self
    }

    pub(crate) fn max_answer_bytes(mut self, bytes: usize) -> Self {
        self.limits.max_body = bytes;
        self
    }

    /// The name of the operation, for messages.
    pub(crate) fn name(&self) -> &'static str {
        match self.endpoint {
            Endpoint::Manifest => "the manifest URL",
            Endpoint::Document => "a discovery document",
            Endpoint::Preflight => "the preflight",
            Endpoint::CreateJob => "create-job",
            Endpoint::ReadJob if self.url.ends_with("/result") => "get-result",
            Endpoint::ReadJob => "check-status",
        }
    }

    fn method(&self) -> Method {
        match self.endpoint {
            Endpoint::Manifest | Endpoint::Document | Endpoint::ReadJob => Method::GET,
            Endpoint::Preflight => Method::OPTIONS,
            Endpoint::CreateJob => Method::POST,
        }
    }

    pub(super) fn request(&self, url: &str) -> http::Result<Request<Bytes>> {
        let start = Request::builder().method(self.method()).uri(url);
        let headers = self.headers.iter().map(|(name, value)| (*name, value.as_str()));
        headers
            .chain([("origin", BROWSER_ORIGIN)])
            .fold(start, |request, (name, value)| request.header(name, value))
            .body(self.body.clone())
    }

    /// The request on one line, without its token or payment.
    pub(super) fn describe(&self) -> String {
        let headers = self.headers.iter().map(|(name, value)| match *name {
            header::JOB_TOKEN | header::PAYMENT_SIGNATURE => format!("{name}: [redacted]"),
            _ => format!("{name}: {value}"),
        });
        super::exchange::describe(format!("{} {}", self.method(), self.url), headers, &self.body)
    }
}
