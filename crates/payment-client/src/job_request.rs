//! The requests that create and collect a job, for a program that relays other people's payments.
//! [`Answer`](crate::Answer) reads what comes back. No I/O.

use std::time::Duration;

use stellar_agent_protocol::{JobId, header};
use stellar_agent_transport::http::header::{ACCEPT, CONTENT_TYPE};
use stellar_agent_transport::http::{self, HeaderValue, Request};
use stellar_agent_transport::{Bytes, Limits};

use crate::quote::JSON;

/// A provider may hold a request for 30 s (J9), after settling for a few ledgers. The size leaves
/// room for files in an output.
pub const LIMITS: Limits = Limits { deadline: Duration::from_secs(90), max_body: 64 * 1024 * 1024 };

/// create-job. `payment` is the value of `PAYMENT-SIGNATURE`.
pub fn create_job(
    url: &str,
    job: JobId,
    token: &str,
    payment: &str,
    input: Bytes,
) -> http::Result<Request<Bytes>> {
    with_token(Request::post(url), token)?
        .header(CONTENT_TYPE, JSON)
        .header(header::IDEMPOTENCY_KEY, job.to_string())
        .header(header::PAYMENT_SIGNATURE, secret(payment)?)
        .body(input)
}

/// get-result.
pub fn get_result(url: &str, token: &str) -> http::Result<Request<Bytes>> {
    with_token(Request::get(url), token)?.body(Bytes::new())
}

fn with_token(
    request: http::request::Builder,
    token: &str,
) -> http::Result<http::request::Builder> {
    Ok(request.header(ACCEPT, JSON).header(header::JOB_TOKEN, secret(token)?))
}

fn secret(text: &str) -> http::Result<HeaderValue> {
    let mut value = HeaderValue::try_from(text)?;
    value.set_sensitive(true);
    Ok(value)
}
