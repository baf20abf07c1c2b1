//! Errors on the wire: RFC 9457 problem details with a `code` (§6).

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::SerializeDisplay;

use crate::printable;
use crate::wire::{inline_schema, integer, null_as_default};
use crate::{FailureCode, pointer};

/// The media type of every error but a 402.
pub const CONTENT_TYPE: &str = "application/problem+json";

/// What went wrong. Clients act on this alone (E1).
#[derive(Debug, Clone, PartialEq, Eq, Hash, SerializeDisplay, Deserialize)]
#[serde(from = "String")]
pub enum ProblemCode {
    /// Bad JSON, content type or job headers.
    InvalidRequest,
    /// The input does not match the input schema.
    InvalidInput,
    /// The manifest lists no such service.
    ServiceNotFound,
    /// An unknown or expired job, or a missing or wrong token (J10).
    JobNotFound,
    /// Another request with this job id is still being handled (J7).
    RequestInProgress,
    /// The input is larger than `maxInputBytes`.
    PayloadTooLarge,
    /// The job id belongs to another input or token (J6).
    IdempotencyKeyReused,
    /// This caller is sending too much (Q1).
    RateLimited,
    /// The service is full, or something it needs is down (Q1).
    Unavailable,
    /// The `error` of a failed job.
    JobFailed(FailureCode),
    /// A code that the standard does not define, as the peer wrote it.
    Other(String),
}

impl ProblemCode {
    /// The codes that the standard defines for HTTP errors.
    pub const HTTP: [Self; 9] = [
        Self::InvalidRequest,
        Self::InvalidInput,
        Self::ServiceNotFound,
        Self::JobNotFound,
        Self::RequestInProgress,
        Self::PayloadTooLarge,
        Self::IdempotencyKeyReused,
        Self::RateLimited,
        Self::Unavailable,
    ];

    /// The code as it is written on the wire.
    pub fn as_str(&self) -> &str {
        match self {
            Self::InvalidRequest => "invalid_request",
            Self::InvalidInput => "invalid_input",
            Self::ServiceNotFound => "service_not_found",
            Self::JobNotFound => "job_not_found",
            Self::RequestInProgress => "request_in_progress",
            Self::PayloadTooLarge => "payload_too_large",
            Self::IdempotencyKeyReused => "idempotency_key_reused",
            Self::RateLimited => "rate_limited",
            Self::Unavailable => "unavailable",
            Self::JobFailed(failure) => failure.as_str(),
            Self::Other(code) => code,
        }
    }

    /// The HTTP status that goes with the code. A failed job is itself answered with 200; this
    /// is the `status` inside its `error`.
    pub const fn status(&self) -> u16 {
        self.status_and_title().0
    }

    /// Whether the answer carries `Retry-After`, and the same request may succeed later.
    pub const fn is_retryable(&self) -> bool {
        matches!(self, Self::RequestInProgress | Self::RateLimited | Self::Unavailable)
    }

    const fn status_and_title(&self) -> (u16, &'static str) {
        match self {
            Self::InvalidRequest => (400, "The request is malformed"),
            Self::InvalidInput => (400, "The input is not valid for this service"),
            Self::ServiceNotFound => (404, "No such service"),
            Self::JobNotFound => (404, "No such job"),
            Self::RequestInProgress => (409, "A request for this job is in progress"),
            Self::PayloadTooLarge => (413, "The input is too large"),
            Self::IdempotencyKeyReused => (422, "The job id belongs to another request"),
            Self::RateLimited => (429, "Too many requests"),
            Self::Unavailable => (503, "The service is unavailable"),
            Self::JobFailed(FailureCode::ServiceFailed) => (500, "The service failed"),
            Self::JobFailed(FailureCode::OutputInvalid) => (500, "The service's output is invalid"),
            Self::JobFailed(FailureCode::Timeout) => (504, "The job ran out of time"),
            Self::JobFailed(FailureCode::PaymentFailed) => (402, "The payment did not settle"),
            Self::Other(_) => (500, "The request failed"),
        }
    }
}

impl From<String> for ProblemCode {
    fn from(code: String) -> Self {
        let mut known = Self::HTTP.into_iter().chain(FailureCode::ALL.map(Self::JobFailed));
        known.find(|known| known.as_str() == code).unwrap_or(Self::Other(code))
    }
}

impl fmt::Display for ProblemCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

inline_schema!(ProblemCode, {
    "type": "string",
    "examples": ProblemCode::HTTP
        .into_iter()
        .chain(FailureCode::ALL.map(ProblemCode::JobFailed))
        .collect::<Vec<_>>(),
});

/// An error answer, or the `error` of a failed job. It never repeats a request's headers,
/// payment or token (E2).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// A URI that names the kind of problem.
    #[serde(rename = "type", default = "about_blank")]
    pub type_uri: String,
    /// A short summary, for people.
    #[serde(default)]
    pub title: String,
    /// The HTTP status.
    #[serde(deserialize_with = "integer")]
    #[schemars(range(min = 400, max = 599))]
    pub status: u16,
    /// What went wrong. Clients act on this alone (E1).
    pub code: ProblemCode,
    /// More about this occurrence, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// What is wrong with the input.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<InputError>,
}

fn about_blank() -> String {
    "about:blank".to_owned()
}

impl Problem {
    /// The problem for `code`, with its status and title.
    pub fn new(code: ProblemCode) -> Self {
        let (status, title) = code.status_and_title();
        Self {
            type_uri: format!("urn:stellar-agent-services:problem:{code}"),
            title: title.to_owned(),
            status,
            code,
            detail: None,
            errors: Vec::new(),
        }
    }

    /// The `error` of a job that failed.
    pub fn job_failure(failure: FailureCode) -> Self {
        Self::new(ProblemCode::JobFailed(failure))
    }

    /// Adds an explanation for people.
    #[must_use]
    pub fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    /// Adds what is wrong with the input.
    #[must_use]
    pub fn with_errors(self, errors: Vec<InputError>) -> Self {
        Self { errors, ..self }
    }

    /// The failure code, if this is the `error` of a failed job.
    pub fn failure(&self) -> Option<FailureCode> {
        match self.code {
            ProblemCode::JobFailed(failure) => Some(failure),
            _ => None,
        }
    }
}

/// One thing that is wrong with an input.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct InputError {
    /// A JSON Pointer to the value at fault; empty for the whole input.
    pub pointer: String,
    /// What is wrong with it.
    pub message: String,
}

impl InputError {
    /// The fault `message` at `pointer`.
    pub fn new(pointer: impl Into<String>, message: impl Into<String>) -> Self {
        Self { pointer: pointer.into(), message: message.into() }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The message may be a peer's.
        write!(f, "{}{}", pointer::prefix(&self.pointer), printable(&self.message))
    }
}
