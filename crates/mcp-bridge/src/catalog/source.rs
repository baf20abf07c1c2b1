//! Fetching manifests.

use std::time::Duration;

use stellar_agent_payment_client::QuoteError;
use stellar_agent_protocol::{Manifest, Mode, manifest};
use stellar_agent_transport::http::header::ACCEPT;
use stellar_agent_transport::http::{Request, StatusCode};
use stellar_agent_transport::{Bytes, HttpClient, Limits};
use url::Url;

use super::CatalogError;
use crate::off_runtime;

const LIMITS: Limits = Limits { deadline: Duration::from_secs(30), max_body: manifest::MAX_BYTES };

#[derive(Clone)]
pub(super) struct Source {
    pub(super) http: HttpClient,
    pub(super) mode: Mode,
}

impl Source {
    pub(super) fn manifest_url(&self, text: &str) -> Result<String, CatalogError> {
        let mut url = Url::parse(text).or(Err(CatalogError::InvalidUrl))?;
        if url.path() == "/" && url.query().is_none() {
            url.set_path(manifest::DEFAULT_PATH);
        }
        url.set_fragment(None);
        self.mode.check_manifest_url(url.as_str()).or(Err(CatalogError::InvalidUrl))?;
        Ok(url.into())
    }

    pub(super) async fn fetch(&self, url: &str) -> Result<Manifest, QuoteError> {
        let request = Request::get(url).header(ACCEPT, "application/json").body(Bytes::new());
        let response = self.http.send(request.or(Err(QuoteError::InvalidUrl))?, LIMITS).await;
        let response = response.map_err(QuoteError::ManifestUnreachable)?;
        if response.status() != StatusCode::OK {
            return Err(QuoteError::NotAManifest(response.status().as_u16()));
        }
        let (url, mode) = (url.to_owned(), self.mode);
        let manifest = off_runtime(move || Manifest::read(response.body(), &url, mode)).await;
        manifest.map_err(QuoteError::InvalidManifest)
    }
}
