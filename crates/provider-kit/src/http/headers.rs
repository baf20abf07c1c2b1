//! Step 1 of §5.4: the request's headers.

use std::str::FromStr;

use axum::http::{HeaderMap, HeaderName, header::CONTENT_TYPE};
use stellar_agent_protocol::{JobId, JobToken, header};

use super::answer::Rejection;

pub(super) const PAYMENT_SIGNATURE: HeaderName = HeaderName::from_static(header::PAYMENT_SIGNATURE);
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static(header::IDEMPOTENCY_KEY);
const JOB_TOKEN: HeaderName = HeaderName::from_static(header::JOB_TOKEN);

/// The id and token that the buyer chose, if it did (J1).
pub(super) fn job_key(headers: &HeaderMap) -> Result<Option<(JobId, JobToken)>, Rejection> {
    let id = single(headers, &IDEMPOTENCY_KEY, "Idempotency-Key must be one lowercase UUID.")?;
    match (id, job_token(headers)?) {
        (Some(id), Some(token)) => Ok(Some((id, token))),
        (None, None) => Ok(None),
        _ => {
            Err(Rejection::invalid_request("Send both Idempotency-Key and Job-Token, or neither."))
        }
    }
}

pub(super) fn job_token(headers: &HeaderMap) -> Result<Option<JobToken>, Rejection> {
    single(headers, &JOB_TOKEN, "Job-Token must be 43 base64url characters, sent once.")
}

pub(super) fn require_json(headers: &HeaderMap) -> Result<(), Rejection> {
    let value = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("");
    let media_type = value.split(';').next().unwrap_or("").trim();
    if media_type.eq_ignore_ascii_case("application/json") {
        Ok(())
    } else {
        Err(Rejection::invalid_request("Content-Type must be application/json."))
    }
}

fn single<T: FromStr>(
    headers: &HeaderMap,
    name: &HeaderName,
    rule: &str,
) -> Result<Option<T>, Rejection> {
    let mut values = headers.get_all(name).iter();
    let Some(value) = values.next() else { return Ok(None) };
    match (value.to_str().map(str::parse), values.next()) {
        (Ok(Ok(parsed)), None) => Ok(Some(parsed)),
        _ => Err(Rejection::invalid_request(rule)),
    }
}
