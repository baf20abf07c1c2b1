use std::{net::SocketAddr, sync::Arc};

use axum::{Router, extract::Request, response::Response};
use stellar_agent_protocol::manifest::Manifest;
use stellar_agent_transport::{Server, ServerError, health_router_with, shutdown_signal};

use crate::{
    Books, Engine, Listing, Settings, StartError,
    catalog::{Catalog, Draft},
    http::{self, Payment},
};

/// A listing that is on sale.
#[derive(Clone)]
pub struct Provider {
    pub(crate) engine: Engine,
    /// As published when this handle was made. Requests see the latest.
    pub(crate) catalog: Arc<Catalog>,
}

impl Provider {
    /// Checks the listing, the RPC, the facilitator and `payTo`, then starts an [`Engine`] for
    /// this one listing. Unfinished jobs in the store are resumed.
    pub async fn start(settings: Settings, listing: Listing) -> Result<Self, StartError> {
        // A mistake in the listing is reported before anything is opened or called.
        let draft = Draft::new(listing, settings.network)?;
        Engine::start(settings).await?.publish_draft(draft).await
    }

    /// The manifest, job endpoints, files and discovery documents, to [`nest`](Router::nest) at
    /// the base URL's path or to [`merge`](Router::merge) into an app.
    pub fn router(&self) -> Router {
        http::one_listing(self.engine.clone(), &self.catalog)
    }

    /// [`router`](Self::router) with `/healthz` and a page for people at `/`, for a provider that
    /// is a server of its own.
    pub fn site(&self) -> Router {
        let engine = self.engine.clone();
        let health = move || std::future::ready(engine.health().map_err(str::to_owned));
        let page = http::front_page(self.engine.clone(), &self.catalog);
        self.router().merge(page).merge(health_router_with(health)).fallback(http::unknown_path)
    }

    /// Serves [`site`](Self::site) over HTTP until SIGTERM or Ctrl-C, then shuts down gracefully.
    pub async fn listen(&self, address: impl Into<SocketAddr>) -> Result<(), ServerError> {
        self.serve(Server::bind(address.into(), None).await?, shutdown_signal()).await;
        Ok(())
    }

    /// Serves [`site`](Self::site) until `stop` completes, then shuts down gracefully.
    pub async fn serve(&self, server: Server, stop: impl Future<Output = ()>) {
        let draining = &self.engine.core.draining;
        let engine = async {
            stop.await;
            self.engine.shutdown().await;
        };
        tokio::join!(server.serve(self.site(), draining.cancelled()), engine);
    }

    /// Answers a create-job request that is paid from `account` instead of over x402.
    ///
    /// Call it from your own endpoint once you know that the caller may spend from the account.
    /// The [`Bookkeeper`](crate::Bookkeeper) reserves and takes the price. The job has the usual
    /// idempotency, queue and recovery, and its view has no `payment` receipt.
    pub async fn create_job(&self, service: &str, account: &str, request: Request) -> Response {
        let core = &self.engine.core;
        let catalog = core.offers.catalog(&self.catalog.id);
        http::create_job(core, catalog.as_deref(), service, Payment::Account(account), request)
            .await
    }

    /// The manifest that buyers read.
    pub fn manifest(&self) -> &Manifest {
        &self.catalog.manifest
    }

    /// Where buyers read it.
    pub fn manifest_url(&self) -> &str {
        &self.catalog.manifest_url
    }

    /// The record of sales.
    pub fn books(&self) -> Books {
        self.engine.books()
    }

    /// The engine, to publish a changed listing or to shut down.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }
}

impl std::fmt::Debug for Provider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Provider").field("manifest_url", &self.manifest_url()).finish()
    }
}
