use http::HeaderMap;
use http::header::AUTHORIZATION;

/// The token of a request's `Authorization: Bearer` header, without spaces around it.
pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
