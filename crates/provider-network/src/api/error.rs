use std::time::Duration;

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};
use serde_json::{Value, json};
use stellar_agent_chain::RpcError;
use stellar_agent_database::DatabaseError;
use stellar_agent_transport::Causes;

const OUTAGE_PAUSE: Duration = Duration::from_secs(5);

/// The answer of a route.
pub type ApiResult<T = Json<Value>> = Result<T, ApiError>;

/// A refusal, sent as `{"ok": false, "error": code, "message": …}`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status.
    pub status: StatusCode,
    /// A stable code for programs.
    pub code: &'static str,
    /// The cause and the next step, for people.
    pub message: String,
    retry_after: Option<Duration>,
}

impl ApiError {
    /// A refusal with any status.
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), retry_after: None }
    }

    /// 400: the request is wrong.
    pub fn invalid(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    /// 400, where no closer code applies.
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::invalid("invalid_request", message)
    }

    /// 401: a secret is missing or wrong.
    pub fn unauthorized(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, code, message)
    }

    /// 404.
    pub fn not_found(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, code, message)
    }

    /// 409: the request does not fit the present state.
    pub fn conflict(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, code, message)
    }

    /// 429, with `Retry-After`.
    pub fn too_many(code: &'static str, message: impl Into<String>, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..Self::new(StatusCode::TOO_MANY_REQUESTS, code, message) }
    }

    /// 503, with `Retry-After`.
    pub fn unavailable(code: &'static str, message: impl Into<String>) -> Self {
        let error = Self::new(StatusCode::SERVICE_UNAVAILABLE, code, message);
        Self { retry_after: Some(OUTAGE_PAUSE), ..error }
    }

    /// 404 for a provider id.
    pub fn unknown_provider() -> Self {
        Self::not_found("provider_not_found", "No provider is registered under this id.")
    }
}

impl From<DatabaseError> for ApiError {
    fn from(error: DatabaseError) -> Self {
        tracing::error!(error = %Causes(&error), "a request failed in the store");
        Self::unavailable("store_unavailable", "The network cannot use its store. Try again.")
    }
}

impl From<RpcError> for ApiError {
    fn from(error: RpcError) -> Self {
        tracing::warn!(error = %Causes(&error), "a request failed at the Stellar RPC");
        Self::unavailable("chain_unavailable", "The network cannot see Stellar. Try again.")
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = json!({ "ok": false, "error": self.code, "message": self.message });
        let mut response = (self.status, Json(body)).into_response();
        let headers = response.headers_mut();
        if let Some(wait) = self.retry_after {
            headers.insert(header::RETRY_AFTER, (wait.as_millis().div_ceil(1000) as u64).into());
        }
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
