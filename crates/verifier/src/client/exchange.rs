//! A provider's answer, or the lack of one.

use std::time::Duration;

use serde_json::Value;
use stellar_agent_protocol::{ProblemCode, header, json, x402};
use stellar_agent_transport::http::HeaderMap;
use stellar_agent_transport::{Bytes, Causes, HttpError};

use super::Call;
use crate::notes::Stop;
use crate::text::plain;
use crate::{Finding, Rule};

/// The headers that a report shows.
const TELLING_HEADERS: [&str; 4] = ["content-type", "cache-control", "location", "retry-after"];
/// More than a report shows, so that a secret is redacted before it is cut.
const EXCERPT_BYTES: usize = 8 * 1024;

/// A request and its answer.
#[derive(Clone)]
pub(crate) struct Exchange {
    pub(crate) call: Call,
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl Exchange {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The items of a comma-separated header, in lowercase.
    pub(crate) fn header_list(&self, name: &str) -> Vec<String> {
        let lines = self.headers.get_all(name).iter().filter_map(|line| line.to_str().ok());
        lines.flat_map(|line| line.split(',')).map(|item| item.trim().to_lowercase()).collect()
    }

    pub(crate) fn has_media_type(&self, expected: &str) -> bool {
        let media_type = self.header("content-type").and_then(|value| value.split(';').next());
        media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(expected))
    }

    /// `Retry-After`, if it is in whole seconds.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        let seconds: u32 = self.header("retry-after")?.trim().parse().ok()?;
        Some(Duration::from_secs(seconds.into()))
    }

    pub(crate) fn is_busy(&self) -> bool {
        matches!(self.status, 429 | 503)
    }

    pub(crate) fn json(&self) -> Option<Value> {
        json::parse(&self.body).ok()
    }

    /// The `code` in the body. C6 judges the rest of a problem.
    pub(crate) fn problem_code(&self) -> Option<ProblemCode> {
        Some(self.json()?.get("code")?.as_str()?.to_owned().into())
    }

    /// Whether the answer has this code, and the status that goes with it.
    pub(crate) fn is_problem(&self, code: ProblemCode) -> bool {
        self.status == code.status() && self.problem_code() == Some(code)
    }

    /// The decoded `PAYMENT-REQUIRED` header.
    pub(crate) fn challenge(&self) -> Option<Value> {
        x402::decode_header(self.headers.get(header::PAYMENT_REQUIRED)?).ok()
    }

    /// The status and any problem code, such as `400 invalid_input`, fit for a message.
    pub(crate) fn summary(&self) -> String {
        match self.problem_code() {
            Some(code) => format!("{} {}", self.status, plain(code.as_str())),
            None => self.status.to_string(),
        }
    }

    pub(crate) fn sent(&self) -> String {
        self.call.describe()
    }

    pub(crate) fn seen(&self) -> String {
        let headers = TELLING_HEADERS
            .iter()
            .filter_map(|name| Some(format!("{name}: {}", self.header(name)?)));
        describe(self.status.to_string(), headers, &self.body)
    }
}

pub(super) fn describe(
    start: String,
    headers: impl Iterator<Item = String>,
    body: &[u8],
) -> String {
    let excerpt = String::from_utf8_lossy(&body[..body.len().min(EXCERPT_BYTES)]);
    let body = match body.len() {
        0 => None,
        1..=EXCERPT_BYTES => Some(excerpt.into_owned()),
        bytes => Some(format!("{bytes} bytes: {excerpt}")),
    };
    [start].into_iter().chain(headers).chain(body).collect::<Vec<_>>().join(" | ")
}

/// A call that brought no usable answer.
#[derive(Debug)]
pub(crate) struct NoAnswer {
    pub(super) operation: &'static str,
    pub(super) sent: String,
    pub(crate) cause: Cause,
}

#[derive(Debug)]
pub(crate) enum Cause {
    Http(HttpError),
    /// The URL is not on the manifest's origin, or cannot be sent.
    Unsendable,
    /// 429 or 503 for longer than the verifier waits.
    StayedBusy,
}

impl NoAnswer {
    pub(super) fn new(call: &Call, cause: Cause) -> Self {
        Self { operation: call.name(), sent: call.describe(), cause }
    }

    pub(crate) fn http(&self) -> Option<&HttpError> {
        match &self.cause {
            Cause::Http(error) => Some(error),
            Cause::Unsendable | Cause::StayedBusy => None,
        }
    }

    /// Fails `rule` if the silence is the provider's doing, and skips otherwise.
    pub(crate) fn breaks(&self, rule: Rule) -> Stop {
        let operation = self.operation;
        match &self.cause {
            Cause::Http(error) => match own_fault(error) {
                Some(reason) => Stop::skip(format!("{operation} {reason}")),
                None if error.is_timeout() => self.finding(rule, "gave no answer in time").into(),
                None if error.never_sent() => self.finding(rule, "could not be reached").into(),
                None => self.finding(rule, "broke off without an answer").into(),
            },
            Cause::Unsendable => Stop::skip(format!(
                "{operation} was not called: its URL is not one on the manifest's origin"
            )),
            Cause::StayedBusy => Stop::skip(format!("{operation} stayed busy (429 or 503)")),
        }
    }

    /// Fails `rule` whatever the cause.
    pub(crate) fn finding(&self, rule: Rule, what: &str) -> Finding {
        Finding {
            sent: Some(self.sent.clone()),
            seen: self.http().map(|error| Causes(error).to_string()),
            ..Finding::fail(rule, format!("{} {what}", self.operation))
        }
    }
}

/// Why `error` is not to be held against a provider, if it is not. It names no address, since the
/// verifier's view of its own network is not for publishing.
pub(crate) fn own_fault(error: &HttpError) -> Option<&'static str> {
    if error.is_blocked() {
        Some(
            "is not at a public address, so the verifier did not call it; \
             --dev admits loopback, and --allow-private any address",
        )
    } else if error.is_local_fault() {
        Some("could not be called: the verifier has no route, free socket or trusted certificates")
    } else if error.is_too_large() {
        Some("answered with more than the verifier reads")
    } else {
        None
    }
}
