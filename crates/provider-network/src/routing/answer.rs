//! What a provider's answer means: delivered, safe to send again, or neither.

use std::{collections::HashMap, time::Duration};

use serde_json::value::RawValue;
use stellar_agent_protocol::{Digest, json::Document};
use stellar_agent_transport::{
    Bytes, HttpError,
    http::{Response, StatusCode},
    retry_after,
};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A provider's output, with its numbers and strings as it wrote them.
#[derive(Debug)]
pub(super) struct Output {
    pub text: Bytes,
    pub sha256: Digest,
    pub status: StatusCode,
}

/// Why one request brought no output. The words hold nothing that the provider wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Miss {
    #[error("answered {status}")]
    Declined { status: StatusCode, retry_after: Duration },
    #[error("could not be reached: its name, connection or TLS certificate failed")]
    Unreachable,
    #[error("is not at a public address")]
    Blocked,
    #[error("could not be called, through a fault of the network's own")]
    LocalFault,
    #[error("answered {0}")]
    Failed(StatusCode),
    #[error("answered {0} without JSON that has result.output, output_payload or output")]
    NoOutput(StatusCode),
    #[error("did not answer in time")]
    TimedOut,
    #[error("answered with more than the size limit")]
    TooLarge,
    #[error("broke off the connection")]
    BrokeOff,
}

impl Miss {
    /// Whether the provider did not process the job, so that it may be sent again or elsewhere.
    pub fn is_safe(self) -> bool {
        matches!(self, Self::Declined { .. } | Self::Unreachable | Self::Blocked | Self::LocalFault)
    }

    /// Whether the provider blames the buyer's input.
    pub fn refuses_input(self) -> bool {
        matches!(self, Self::Failed(status) if matches!(status.as_u16(), 400 | 413 | 422))
    }

    /// The least wait before the same provider is worth another try, if it ever is.
    pub fn retry_after(self) -> Option<Duration> {
        match self {
            Self::Declined { retry_after, .. } => Some(retry_after),
            Self::Unreachable | Self::LocalFault => Some(Duration::ZERO),
            _ => None,
        }
    }

    pub fn status(self) -> Option<StatusCode> {
        match self {
            Self::Declined { status, .. } | Self::Failed(status) | Self::NoOutput(status) => {
                Some(status)
            }
            _ => None,
        }
    }

    pub(super) fn of(error: &HttpError) -> Self {
        match error {
            _ if error.is_blocked() => Self::Blocked,
            _ if error.is_local_fault() => Self::LocalFault,
            _ if error.never_sent() => Self::Unreachable,
            _ if error.is_timeout() => Self::TimedOut,
            _ if error.is_too_large() => Self::TooLarge,
            _ => Self::BrokeOff,
        }
    }
}

pub(super) fn read(answer: &Response<Bytes>) -> Result<Output, Miss> {
    let status = answer.status();
    match status.as_u16() {
        200..=299 => {
            let (text, sha256) = output(answer.body()).ok_or(Miss::NoOutput(status))?;
            Ok(Output { text, sha256, status })
        }
        408 | 429 | 503 => {
            let retry_after = retry_after(answer.headers()).unwrap_or_default();
            Err(Miss::Declined { status, retry_after })
        }
        _ => Err(Miss::Failed(status)),
    }
}

pub(super) fn canonical_sha256(text: &[u8]) -> Option<Digest> {
    Document::parse(text).ok()?.canonical_hash().ok()
}

fn output(body: &Bytes) -> Option<(Bytes, Digest)> {
    fn members(text: &[u8]) -> Option<HashMap<String, &RawValue>> {
        serde_json::from_slice(text).ok()
    }
    let top = members(body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body))?;
    let result = top.get("result").and_then(|result| members(result.get().as_bytes()));
    let nested = result.as_ref().and_then(|result| result.get("output"));
    let places = [nested, top.get("output_payload"), top.get("output")];
    let text = places.into_iter().flatten().map(|raw| raw.get()).find(|text| *text != "null")?;
    // The standard allows a job no output but an object, and the contract allows a provider any.
    let text = match text.starts_with('{') {
        true => body.slice_ref(text.as_bytes()),
        false => format!(r#"{{"output":{text}}}"#).into(),
    };
    canonical_sha256(&text).map(|sha256| (text, sha256))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output_of(body: &'static str) -> Option<Bytes> {
        output(&Bytes::from(body)).map(|(text, _)| text)
    }

    #[test]
    fn the_output_is_the_first_that_is_not_null() {
        for (body, expected) in [
            (r#"{"output":3,"output_payload":2,"result":{"output":1}}"#, "1"),
            (r#"{"output":3,"output_payload":2,"result":{"output":null}}"#, "2"),
            (r#"{"output": false ,"result":"done"}"#, "false"),
            ("\u{feff}{\"output\":\"\"}\r\n", r#""""#),
            (r#"{"output":12345678901234567890123}"#, "12345678901234567890123"),
        ] {
            assert_eq!(output_of(body).unwrap(), format!(r#"{{"output":{expected}}}"#));
        }
        assert_eq!(output_of(r#"{"output": {"b":1, "a":2.50}}"#).unwrap(), r#"{"b":1, "a":2.50}"#);
    }

    #[test]
    fn anything_else_is_no_delivery() {
        let twice = r#"{"output":{"a":1,"a":2}}"#;
        for body in ["", "OK", "{}", "[1,2,3]", r#"{"output":null}"#, r#"{"result":[1]}"#, twice] {
            assert_eq!(output_of(body), None, "{body}");
        }
    }
}
