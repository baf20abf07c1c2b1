//! Reading a provider's manifest.

use std::sync::Arc;
use std::time::Duration;

use stellar_agent_protocol::manifest::{self, DEFAULT_PATH, Manifest, Mode};
use stellar_agent_protocol::{Digest, json};
use stellar_agent_transport::http::header::{ACCEPT, CONNECTION, CONTENT_TYPE};
use stellar_agent_transport::http::{self, Request, Response, StatusCode};
use stellar_agent_transport::{Bytes, HttpClient, Limits, off_runtime};
use url::Url;

use crate::quote::JSON;
use crate::{PaymentClient, QuoteError};

/// A manifest's size limit (M3) also fits any answer to an unpaid request.
pub(crate) const UNPAID_LIMITS: Limits =
    Limits { deadline: Duration::from_secs(30), max_body: manifest::MAX_BYTES };

/// A provider's manifest, fetched and found to follow the standard.
#[derive(Debug, Clone)]
pub struct Offer {
    url: String,
    manifest: Arc<Manifest>,
    sha256: Digest,
}

impl Offer {
    /// As [`PaymentClient::offer`], for a program that has no wallet.
    pub async fn fetch(http: &HttpClient, url: &str, mode: Mode) -> Result<Self, QuoteError> {
        Self::fetch_by(Request::builder(), http, url, mode).await
    }

    async fn fetch_by(
        request: http::request::Builder,
        http: &HttpClient,
        url: &str,
        mode: Mode,
    ) -> Result<Self, QuoteError> {
        let url = manifest_url(url, mode).ok_or(QuoteError::InvalidUrl)?;
        let request = request.uri(&url).header(ACCEPT, JSON).body(Bytes::new());
        let response = http.send(request.or(Err(QuoteError::InvalidUrl))?, UNPAID_LIMITS).await;
        let response = response.map_err(QuoteError::ManifestUnreachable)?;
        if response.status() != StatusCode::OK || !is_json(&response) {
            return Err(QuoteError::NotAManifest(response.status().as_u16()));
        }
        off_runtime(move || read_offer(url, response.body(), mode)).await
    }

    /// The [`url`](Self::url) of an offer fetched from `url`, if that may be fetched.
    pub fn url_for(url: &str, mode: Mode) -> Option<String> {
        manifest_url(url, mode)
    }

    /// Where it was read.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// What it says. Its text is the provider's.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The hash of its canonical JSON, by which a validator's receipt names it.
    pub fn sha256(&self) -> Digest {
        self.sha256
    }
}

impl PaymentClient {
    /// Fetches and checks a manifest. A bare origin stands for its manifest's default place.
    pub async fn offer(&self, url: &str) -> Result<Offer, QuoteError> {
        Offer::fetch(&self.http, url, self.mode).await
    }

    /// As [`offer`](Self::offer), but keeps no connection: a crawl would run out of files.
    pub(crate) async fn offer_once(&self, url: &str) -> Result<Offer, QuoteError> {
        let request = Request::builder().header(CONNECTION, "close");
        Offer::fetch_by(request, &self.http, url, self.mode).await
    }
}

fn read_offer(url: String, body: &[u8], mode: Mode) -> Result<Offer, QuoteError> {
    let manifest = Manifest::read(body, &url, mode).map_err(QuoteError::InvalidManifest)?;
    // A document with no canonical form gets a hash that no receipt has.
    let sha256 = json::parse(body).and_then(|document| json::canonical_hash(&document));
    Ok(Offer { url, manifest: Arc::new(manifest), sha256: sha256.unwrap_or(Digest([0; 32])) })
}

pub(crate) fn manifest_url(text: &str, mode: Mode) -> Option<String> {
    document_url(text, DEFAULT_PATH, mode)
}

/// `text` as a URL that may be fetched. A bare origin stands for its `default_path`.
pub(crate) fn document_url(text: &str, default_path: &str, mode: Mode) -> Option<String> {
    let mut url = Url::parse(text).ok()?;
    if url.path() == "/" && url.query().is_none() {
        url.set_path(default_path);
    }
    url.set_fragment(None);
    mode.check_manifest_url(url.as_str()).is_ok().then(|| url.into())
}

fn is_json(response: &Response<Bytes>) -> bool {
    let value = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = value.and_then(|value| value.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(JSON))
}
