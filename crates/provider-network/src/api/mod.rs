//! What every route shares: errors, request bodies, and who is calling.

mod auth;
mod body;
mod error;

use axum::response::Response;
use http::{HeaderValue, StatusCode, header::CACHE_CONTROL};

pub use self::{
    auth::{Operator, Owner, OwnerOrOperator, ProviderId, bearer},
    body::{JsonBody, Params, read_json},
    error::{ApiError, ApiResult},
};

/// For answers that carry secrets, or depend on who asks.
pub(crate) async fn forbid_caching(mut response: Response) -> Response {
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub(crate) async fn unknown_path() -> ApiError {
    let message = "There is no such route. GET /v1/provider-network/contract lists them.";
    ApiError::not_found("not_found", message)
}

pub(crate) async fn wrong_method() -> ApiError {
    let message = "This route does not take that method. The Allow header lists those it does.";
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
}
