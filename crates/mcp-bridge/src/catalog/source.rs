//! Fetching manifests, and keeping them fresh.

use std::sync::Weak;
use std::time::Duration;

use stellar_agent_payment_client::{Offer, QuoteError};
use stellar_agent_protocol::{Manifest, Mode, printable};
use stellar_agent_transport::{Causes, HttpClient};
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::{Catalog, CatalogError, Shared};

const REFRESH_INTERVAL: Duration = Duration::from_secs(60);
/// The first wait for a provider that is down. It doubles up to the refresh interval.
const FIRST_RETRY: Duration = Duration::from_secs(1);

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

/// Keeps one provider fresh. Its first manifest goes to `first`, if that is still awaited.
pub(super) async fn poll(
    shared: Weak<Shared>,
    source: Source,
    url: String,
    first: oneshot::Sender<Manifest>,
) {
    let (mut first, mut retry) = (Some(first), FIRST_RETRY);
    loop {
        let wait = match (source.fetch(&url).await, first.take()) {
            (Ok(manifest), first) => {
                let unclaimed = match first {
                    Some(first) => first.send(manifest).err(),
                    None => Some(manifest),
                };
                if let (Some(manifest), Some(shared)) = (unclaimed, shared.upgrade()) {
                    Catalog(shared).update(&url, manifest).await;
                }
                retry = FIRST_RETRY;
                REFRESH_INTERVAL
            }
            (Err(error), _) => {
                if retry == FIRST_RETRY {
                    warn_unreadable(&url, &error);
                }
                let wait = retry;
                retry = (retry * 2).min(REFRESH_INTERVAL);
                wait
            }
        };
        sleep(wait).await;
    }
}

pub(super) fn warn_unreadable(url: &str, error: &(dyn std::error::Error + Send + Sync + 'static)) {
    tracing::warn!("cannot read {}, and will try again: {}", printable(url), Causes(error));
}
