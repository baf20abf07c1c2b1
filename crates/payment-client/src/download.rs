//! Fetching a file that an output names.

use std::time::Duration;

use data_url::DataUrl;
use stellar_agent_transport::http::header::CONTENT_TYPE;
use stellar_agent_transport::http::{Request, StatusCode};
use stellar_agent_transport::{Bytes, HttpError, Limits};
use url::Url;

use crate::PaymentClient;
use crate::files::media_type_of;

/// A file is held in memory.
const MAX_FILE_BYTES: usize = 256 << 20;
/// The largest file, at under 4 Mbit/s.
const DEADLINE: Duration = Duration::from_secs(10 * 60);
const UNKNOWN_TYPE: &str = "application/octet-stream";

/// A file's content.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Download {
    /// What the provider says that it is, in lower case and without parameters.
    pub media_type: String,
    /// The content.
    pub bytes: Bytes,
}

/// Why a file was not fetched. Fetching is free, and can be repeated while the job is kept.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DownloadError {
    /// It is neither a URL that can be fetched nor valid inline data.
    #[error("the file's URL is not valid")]
    InvalidUrl,
    /// It is over the limit.
    #[error("the file is over {0} bytes")]
    TooLarge(usize),
    /// Its host did not answer, or is not one that this client reaches.
    #[error("cannot fetch the file")]
    Unreachable(#[source] HttpError),
    /// Its host answered with something else.
    #[error(
        "the file's URL answers with status {0}; it may have expired, and redirects are not followed"
    )]
    Status(u16),
}

impl PaymentClient {
    /// Fetches a file of up to 256 MiB, from an address that this client may reach. No token is
    /// sent, and no redirect followed.
    pub async fn download(&self, url: &str) -> Result<Download, DownloadError> {
        self.download_within(url, MAX_FILE_BYTES).await
    }

    /// As [`download`](Self::download), with a lower limit.
    pub async fn download_within(
        &self,
        url: &str,
        max_bytes: usize,
    ) -> Result<Download, DownloadError> {
        let max_body = max_bytes.min(MAX_FILE_BYTES);
        if let Ok(inline) = DataUrl::process(url) {
            let (bytes, _) = inline.decode_to_vec().or(Err(DownloadError::InvalidUrl))?;
            if bytes.len() > max_body {
                return Err(DownloadError::TooLarge(max_body));
            }
            return Ok(Download::new(&inline.mime_type().to_string(), bytes.into()));
        }
        let url = Url::parse(url).or(Err(DownloadError::InvalidUrl))?;
        let request =
            Request::get(url.as_str()).body(Bytes::new()).or(Err(DownloadError::InvalidUrl))?;
        let response = match self.http.send(request, Limits { deadline: DEADLINE, max_body }).await
        {
            Ok(response) if response.status() == StatusCode::OK => response,
            Ok(response) => return Err(DownloadError::Status(response.status().as_u16())),
            Err(error) if error.is_too_large() => return Err(DownloadError::TooLarge(max_body)),
            Err(error) => return Err(DownloadError::Unreachable(error)),
        };
        let declared = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        Ok(Download::new(declared.unwrap_or_default(), response.body().clone()))
    }
}

impl Download {
    fn new(content_type: &str, bytes: Bytes) -> Self {
        Self {
            media_type: media_type_of(content_type).unwrap_or_else(|| UNKNOWN_TYPE.to_owned()),
            bytes,
        }
    }
}
