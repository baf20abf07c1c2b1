//! A provider for one run of a feature that changes its books or its standing.

use std::path::Path;

use anyhow::Result;
use stellar_agent_provider_kit::Listing;
use stellar_agent_transport::Server;
use tokio::sync::oneshot;

use super::world::World;
use crate::local;

/// In its folder.
pub const STORE: &str = "jobs.sqlite";

/// It stops when dropped.
pub struct Stall {
    pub manifest_url: String,
    _stop: oneshot::Sender<()>,
}

impl Stall {
    pub async fn open(
        w: &World<'_>,
        folder: &Path,
        server: Server,
        listing: Listing,
    ) -> Result<Self> {
        let provider = local::provider(w.devnet, &folder.join(STORE), listing).await?;
        let (manifest_url, (stop, stopped)) =
            (provider.manifest_url().to_owned(), oneshot::channel());
        tokio::spawn(async move { provider.serve(server, async { _ = stopped.await }).await });
        Ok(Self { manifest_url, _stop: stop })
    }
}
