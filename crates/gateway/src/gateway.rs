//! A running gateway.

use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::{Router, extract::Request};
use futures_util::future::join_all;
use stellar_agent_provider_kit::{Provider, StartError};
use stellar_agent_transport::Server;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use crate::{
    Config,
    upstream::{HealthWatch, Upstream},
};

/// A config that is on sale. Clones share it.
#[derive(Clone)]
pub struct Gateway {
    live: Arc<ArcSwap<Live>>,
    /// Held through a reload, so that two cannot publish in one order and route in the other.
    reloading: Arc<Mutex<()>>,
}

struct Live {
    config: Config,
    provider: Provider,
    site: Router,
    _watches: Vec<HealthWatch>,
}

impl Live {
    async fn new(config: Config, provider: Provider) -> Self {
        let watches = join_all(config.upstreams.iter().map(Upstream::watch)).await;
        Self { config, site: provider.site(), provider, _watches: watches }
    }
}

/// Why a new config was not taken. The old one is still on sale.
#[derive(Debug, thiserror::Error)]
pub enum ReloadError {
    /// These keys changed, and are read only at the start.
    #[error("changing {} needs a restart", .0.join(", "))]
    NeedsRestart(Vec<&'static str>),
    /// The new services cannot be sold.
    #[error(transparent)]
    Refused(#[from] StartError),
}

impl Gateway {
    /// Opens the store, checks the RPC, the facilitator and `payTo`, and resumes unfinished jobs.
    pub async fn start(config: Config) -> Result<Self, StartError> {
        let provider =
            Provider::start(config.fixed.settings().await, config.listing.clone()).await?;
        let live = Live::new(config, provider).await;
        Ok(Self { live: Arc::new(ArcSwap::from_pointee(live)), reloading: Arc::default() })
    }

    /// Sells `config` from now on. Accepted jobs keep the terms they were sold under.
    pub async fn reload(&self, config: Config) -> Result<(), ReloadError> {
        let _turn = self.reloading.lock().await;
        let old = self.live.load_full();
        let changes = old.config.fixed.changes(&config.fixed);
        if !changes.is_empty() {
            return Err(ReloadError::NeedsRestart(changes));
        }
        let provider = old.provider.engine().publish(config.listing.clone()).await?;
        self.live.store(Arc::new(Live::new(config, provider).await));
        Ok(())
    }

    /// What is on sale now: its manifest, books and engine.
    pub fn provider(&self) -> Provider {
        self.live.load().provider.clone()
    }

    /// Every endpoint of the gateway. It follows reloads.
    pub fn router(&self) -> Router {
        let live = self.live.clone();
        let route = move |request: Request| live.load().site.clone().oneshot(request);
        Router::new().fallback_service(tower::service_fn(route))
    }

    /// Serves until `stop` completes, then shuts down gracefully.
    pub async fn serve(&self, server: Server, stop: impl Future<Output = ()>) {
        let draining = CancellationToken::new();
        let engine = async {
            stop.await;
            draining.cancel();
            self.provider().engine().shutdown().await;
        };
        tokio::join!(server.serve(self.router(), draining.cancelled()), engine);
    }
}

impl std::fmt::Debug for Gateway {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Gateway").field(&self.live.load().config).finish()
    }
}
