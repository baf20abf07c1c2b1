//! Fetching a document that the chain points to.

use std::time::Duration;

use stellar_agent_transport::http::{Request, StatusCode, header::ACCEPT};
use stellar_agent_transport::{Bytes, HttpClient, HttpError, Limits};
use url::Url;

/// As long as the 8004 explorer waits.
const DEADLINE: Duration = Duration::from_secs(10);

/// A document could not be fetched.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FetchError {
    /// The text is not a URL.
    #[error("the URL is not valid")]
    InvalidUrl,
    /// No complete answer came.
    #[error(transparent)]
    Http(#[from] HttpError),
    /// The answer was not `200`. Redirects are not followed.
    #[error("the server answered with HTTP status {0}")]
    Status(u16),
}

/// Gives the URL too, as it was sent: in ASCII, so that it is safe to show.
pub async fn fetch(
    http: &HttpClient,
    url: &str,
    max_body: usize,
) -> Result<(String, Bytes), FetchError> {
    let url = Url::parse(url).or(Err(FetchError::InvalidUrl))?;
    let request = Request::get(url.as_str()).header(ACCEPT, "application/json").body(Bytes::new());
    let request = request.or(Err(FetchError::InvalidUrl))?;
    let response = http.send(request, Limits { deadline: DEADLINE, max_body }).await?;
    match response.status() {
        StatusCode::OK => Ok((url.into(), response.into_body())),
        status => Err(FetchError::Status(status.as_u16())),
    }
}
