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
