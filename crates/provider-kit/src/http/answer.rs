//! Every response that the provider gives.

use std::{sync::LazyLock, time::Duration};

use axum::{
    body::Body,
    http::{
        HeaderMap, HeaderName, HeaderValue, StatusCode,
        header::{
            ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
            ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
            CACHE_CONTROL, CONNECTION, CONTENT_TYPE, LOCATION, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS,
        },
    },
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use serde::Serialize;
use serde_json::json;
use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::{
    JobView, Problem, ProblemCode, header, problem,
    x402::{self, PaymentRequired, SettleResponse},
};

use crate::{catalog::Offer, text::shortened};

const PAYMENT_REQUIRED: HeaderName = HeaderName::from_static(header::PAYMENT_REQUIRED);
const PAYMENT_RESPONSE: HeaderName = HeaderName::from_static(header::PAYMENT_RESPONSE);
const JSON: &str = "application/json";
/// How long a buyer is asked to wait for a dependency to come back.
const OUTAGE_WAIT: Duration = Duration::from_secs(2);
/// A refusal may be in a facilitator's words, and its reason also goes into a header.
const MAX_REASON_BYTES: usize = 100;
const MAX_MESSAGE_BYTES: usize = 300;

static EXPOSED: LazyLock<String> = LazyLock::new(|| header::CORS_EXPOSED.join(", "));
/// Stock x402 clients send `Access-Control-Expose-Headers` with their payment.
static ALLOWED: LazyLock<String> =
    LazyLock::new(|| header::CORS_ALLOWED.join(", ") + ", access-control-expose-headers");

/// A problem response (§6).
pub(super) struct Rejection {
    pub problem: Box<Problem>,
    retry_after: Duration,
}

impl Rejection {
    pub fn new(code: ProblemCode, detail: impl Into<String>) -> Self {
        Problem::new(code).with_detail(detail).into()
    }

    pub fn retry_after(self, retry_after: Duration) -> Self {
        Self { retry_after, ..self }
    }

    pub fn invalid_request(detail: impl Into<String>) -> Self {
        Self::new(ProblemCode::InvalidRequest, detail)
    }

    pub fn unavailable(detail: &str) -> Self {
        Self::new(ProblemCode::Unavailable, detail).retry_after(OUTAGE_WAIT)
    }

    pub fn no_such_service() -> Self {
        Self::new(ProblemCode::ServiceNotFound, "The manifest lists the services on offer.")
    }

    /// One answer for a missing or wrong token and an unknown or expired job (J10).
    pub fn no_such_job() -> Self {
        Self::new(ProblemCode::JobNotFound, "There is no job with this id and Job-Token.")
    }

    pub fn in_progress() -> Self {
        Self::new(ProblemCode::RequestInProgress, "The payment is being verified or settled.")
    }

    pub fn wrong_method() -> Self {
        Self::invalid_request("Create a job with POST, and read everything else with GET.")
    }
}

impl From<Problem> for Rejection {
    fn from(problem: Problem) -> Self {
        Self { problem: problem.into(), retry_after: Duration::ZERO }
    }
}

impl From<DatabaseError> for Rejection {
    fn from(error: DatabaseError) -> Self {
        tracing::error!(%error, "cannot read the job store");
        Self::unavailable("The provider cannot reach its job store.")
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.problem.status).unwrap_or(StatusCode::BAD_REQUEST);
        let mut response = private(status, problem::CONTENT_TYPE, to_json(&self.problem));
        if self.problem.code.is_retryable() {
            response.headers_mut().insert(RETRY_AFTER, whole_seconds(self.retry_after));
        }
        // The body is left unread, so a client's next request on this connection would be lost.
        if self.problem.code == ProblemCode::PayloadTooLarge {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

pub(super) fn payment_required(offer: &Offer) -> Response {
    const BODY: &[u8] = br#"{"error":"payment_required"}"#;
    challenge(offer.challenge.clone(), Bytes::from_static(BODY))
}

pub(super) fn payment_refused(offer: &Offer, reason: &str, message: &str) -> Response {
    let (reason, message) =
        (shortened(reason, MAX_REASON_BYTES), shortened(message, MAX_MESSAGE_BYTES));
    let body = to_json(&json!({ "error": reason, "detail": message }));
    let refusal = PaymentRequired { error: Some(reason.into()), ..offer.terms.challenge.clone() };
    challenge(x402_header(&refusal), body)
}

fn challenge(header: HeaderValue, body: Bytes) -> Response {
    let mut response = private(StatusCode::PAYMENT_REQUIRED, JSON, body);
    response.headers_mut().insert(PAYMENT_REQUIRED, header);
    response
}

/// J8. `base_url` is given on create-job, which also says where the job is and how it was paid.
pub(super) fn job(view: &JobView, next_change: Duration, base_url: Option<&str>) -> Response {
    job_through(view, next_change, base_url, std::convert::identity)
}

/// Like [`job`], with a body that passes through `wrap`.
pub(super) fn job_through(
    view: &JobView,
    next_change: Duration,
    base_url: Option<&str>,
    wrap: impl FnOnce(Bytes) -> Bytes,
) -> Response {
    let finished = view.status.is_final();
    let status = if finished { StatusCode::OK } else { StatusCode::ACCEPTED };
    let mut response = private(status, JSON, wrap(to_json(view)));
    let headers = response.headers_mut();
    if !finished {
        headers.insert(RETRY_AFTER, whole_seconds(next_change));
    }
    let Some(base_url) = base_url else { return response };
    if !finished && let Ok(location) = format!("{base_url}/jobs/{}", view.job_id).try_into() {
        headers.insert(LOCATION, location);
    }
    if let Some(paid) = view.payment {
        let settled = SettleResponse::settled(paid.network, paid.transaction, paid.payer);
        headers.insert(PAYMENT_RESPONSE, x402_header(&settled));
    }
    response
}

/// Something public that follows the manifest (M4).
pub(super) fn document(content_type: &'static str, body: Bytes) -> Response {
    let mut response = respond(StatusCode::OK, content_type, "public, max-age=60", body);
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub(super) fn preflight() -> Response {
    let headers = [
        (ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"),
        (ACCESS_CONTROL_ALLOW_HEADERS, ALLOWED.as_str()),
        (ACCESS_CONTROL_MAX_AGE, "7200"),
    ];
    (StatusCode::NO_CONTENT, headers).into_response()
}

fn private(status: StatusCode, content_type: &'static str, body: Bytes) -> Response {
    let mut response = respond(status, content_type, "no-store", body);
    response
        .headers_mut()
        .insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(&EXPOSED));
    response
}

fn respond(
    status: StatusCode,
    content_type: &'static str,
    cache: &'static str,
    body: Bytes,
) -> Response {
    let mut headers = HeaderMap::with_capacity(8);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static(cache));
    headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    let mut response = Response::new(Body::from(body));
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

fn whole_seconds(wait: Duration) -> HeaderValue {
    (wait.as_millis().div_ceil(1000).clamp(1, 60) as u16).into()
}

fn x402_header(message: &impl Serialize) -> HeaderValue {
    x402::encode_header(message).try_into().expect("base64 is a valid header value")
}

fn to_json(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("wire types serialize to JSON").into()
}
