//! What every route shares: errors, request bodies, and who is calling.

mod auth;
mod body;
mod error;

use http::StatusCode;

pub use self::{
    auth::{OWNER_SECRET_HEADER, Operator, Owner, OwnerOrOperator, ProviderId, bearer},
    body::{JsonBody, Params, read_json},
    error::{ApiError, ApiResult},
};

pub(crate) async fn unknown_path() -> ApiError {
    let message = "There is no such route. GET /v1/provider-network/contract lists them.";
    ApiError::new(StatusCode::NOT_FOUND, "not_found", message)
}

pub(crate) async fn wrong_method() -> ApiError {
    let message = "This route does not take that method. The Allow header lists those it does.";
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
}
