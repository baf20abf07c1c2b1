//! Where manifests come from.

use stellar_agent_payment_client::{Offer, QuoteError};
use stellar_agent_protocol::{Manifest, Mode};
use stellar_agent_transport::HttpClient;

use super::CatalogError;

#[derive(Clone)]
pub(super) struct Source {
    pub(super) http: HttpClient,
    pub(super) mode: Mode,
}

impl Source {
    pub(super) fn manifest_url(&self, text: &str) -> Result<String, CatalogError> {
        Offer::url_for(text, self.mode).ok_or(CatalogError::InvalidUrl)
    }

    pub(super) async fn fetch(&self, url: &str) -> Result<Manifest, QuoteError> {
        Ok(Offer::fetch(&self.http, url, self.mode).await?.manifest().clone())
    }
}
