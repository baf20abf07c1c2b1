use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use encoding_rs::UTF_8;
use http::{StatusCode, request::Parts};
use serde::de::DeserializeOwned;
use stellar_agent_protocol::json;

use super::ApiError;

/// Room for 50 offers with schemas of ordinary size.
const MAX_BODY_BYTES: usize = 512 * 1024;
/// A parser's message quotes what it read, which can be long.
const MAX_MESSAGE_CHARS: usize = 600;

/// A JSON request body of bounded size. An empty one reads as `{}`.
#[derive(Debug)]
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let bytes =
            axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES).await.map_err(|_| {
                let message =
                    format!("The body must arrive whole, in {MAX_BODY_BYTES} bytes at most.");
                ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", message)
            })?;
        let body = read_json(if bytes.is_empty() { b"{}" } else { &bytes });
        body.map(Self).map_err(ApiError::invalid_request)
    }
}

/// A query string, refused in the API's own error format.
#[derive(Debug)]
pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Query::try_from_uri(&parts.uri)
            .map(|Query(params)| Self(params))
            .map_err(|refusal| ApiError::invalid_request(refusal.body_text()))
    }
}

/// Reads a JSON object as editors save it, with or without a byte order mark. The error names the
/// key at fault.
pub fn read_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let (text, _, is_garbled) = UTF_8.decode(bytes);
    if is_garbled {
        return Err("the text is not UTF-8; save it as UTF-8".into());
    }
    let value = json::parse(text.as_bytes()).map_err(|error| error.to_string())?;
    if !value.is_object() {
        return Err("expected a JSON object".into());
    }
    serde_path_to_error::deserialize(value)
        .map_err(|error| error.to_string().chars().take(MAX_MESSAGE_CHARS).collect())
}
