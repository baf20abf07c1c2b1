//! Starts the parts of a network, serves them together, and stops them.

use std::{ops::Deref, sync::Arc};

use axum::Router;
use stellar_agent_chain::{Rpc, RpcError, Source};
use stellar_agent_database::{Database, DatabaseError, Location};
use stellar_agent_protocol::{Address, Digest};
use stellar_agent_provider_kit::Engine;
use stellar_agent_transport::{Server, health_router_with};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Config, Directory, Options, api,
    config::ConfigError,
    contract, credits,
    ens::{self, NameChecker},
    ledger, payouts,
    providers::{self, Admission},
    receipts::{self, Notary},
    routing::{self, EndpointPolicy},
    secrets::{Secret, Secrets},
    shop::{self, Shop},
};

/// Why a network did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The terms cannot be kept.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// An option is missing or unusable.
    #[error("{0}")]
    Setting(String),
    /// The store cannot be opened or written.
    #[error("the store is not usable")]
    Database(#[from] DatabaseError),
    /// The RPC does not answer, or serves another network.
    #[error("the Stellar RPC is not usable; check its URL (STELLAR_RPC_URL)")]
    Rpc(#[from] RpcError),
    /// The job engine did not start, or refused a listing.
    #[error(transparent)]
    Engine(#[from] stellar_agent_provider_kit::StartError),
}

/// A running network. Clones share it. It runs until [`shutdown`](Self::shutdown).
#[derive(Clone)]
pub struct Network(Arc<Parts>);

/// What a [`Network`] is made of.
#[non_exhaustive]
pub struct Parts {
    /// The terms.
    pub config: Arc<Config>,
    /// Where buyers reach it, without a trailing slash.
    pub public_url: String,
    /// Whom buyers pay.
    pub pay_to: Address,
    /// The job engine.
    pub engine: Engine,
    /// The engine's store, which also holds the network's tables.
    pub database: Database,
    /// The Stellar RPC.
    pub rpc: Rpc,
    /// The providers, in memory.
    pub directory: Directory,
    /// Seals what is stored.
    pub secrets: Secrets,
    /// Signs payouts, if this process holds the key.
    pub source: Option<Arc<Source>>,
    /// Sends calls to providers, and knows their health.
    pub routing: routing::Router,
    /// What is on sale.
    pub shop: Shop,
    pub(crate) endpoints: EndpointPolicy,
    pub(crate) operator_token: Option<Digest>,
    pub(crate) admission: Admission,
    pub(crate) notary: Notary,
    pub(crate) names: NameChecker,
    stopped: CancellationToken,
    tasks: TaskTracker,
}

impl Network {
    /// Checks the options, opens the store, and resumes unfinished work.
    pub async fn start(options: Options) -> Result<Self, StartError> {
        options.check()?;
        let Options { config, pay_to, dev, .. } = options;
        let config = Arc::new(config);
        let public_url = options.public_url.trim_end_matches('/').to_owned();
        let secrets = Secrets::new(&options.secret);
        let admission = Admission::new(&config.registration, options.registration_token.as_ref())?;
        let shop = Shop::new(&config, &public_url).await?;
        let names = NameChecker::new(&config.ens)?;
        let urls = options.rpc_url.split(',').map(str::trim);
        let rpc = Rpc::connect_all(urls, config.network).await?;
        let endpoints = EndpointPolicy::new(dev, options.resolver);

        // The engine may finish recovered jobs at once, so every table comes first.
        let tables = open_tables(&options.database).await?;
        providers::store::check_key(&tables, &secrets).await?;
        tables.migrate(&ens::MIGRATIONS).await?;
        let notary = Notary::open(&tables, &secrets, &public_url, config.network).await?;

        let settings = options.settings.rpc_url(options.rpc_url).database(options.database);
        let settings = settings.receipt_signer(notary.clone());
        let engine = Engine::start(settings.bookkeeper(ledger::Keeper)).await?;
        let database = engine.database().clone();
        let directory = Directory::load(database.clone(), secrets.clone()).await?;
        let routing = routing::Router::open(
            config.clone(),
            directory.clone(),
            database.clone(),
            endpoints.client(),
        )
        .await?;

        let network = Self(Arc::new(Parts {
            config,
            public_url,
            pay_to,
            engine,
            database,
            rpc,
            directory,
            secrets,
            source: options.source.map(Arc::new),
            routing,
            shop,
            endpoints,
            operator_token: options.operator_token.as_ref().map(Secret::hash),
            admission,
            notary,
            names,
            stopped: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }));
        credits::publish(&network).await?;
        shop::open(&network).await?;
        network.spawn(network.directory.clone().follow_forever());
        network.spawn(network.routing.clone().sync_forever());
        network.spawn(network.notary.clone().follow_forever(network.database.clone()));
        network.spawn(ens::recheck_forever(network.clone()));
        network.spawn(Admission::forget_idle_callers_forever(network.clone()));
        network.spawn(payouts::run_forever(network.clone()));
        Ok(network)
    }

    /// Every route of the network.
    pub fn router(&self) -> Router {
        let engine = self.engine.clone();
        let health = move || std::future::ready(engine.health().map_err(str::to_owned));
        Router::new()
            .merge(providers::routes(self))
            .merge(contract::routes(self))
            .merge(credits::routes(self))
            .merge(ledger::routes(self))
            .merge(payouts::routes(self))
            .merge(receipts::routes(self))
            .merge(ens::routes(self))
            .merge(routing::routes(self))
            .merge(shop::routes(self))
            .merge(crate::report::routes(self))
            .merge(crate::pages::routes(self))
            .merge(health_router_with(health))
            .method_not_allowed_fallback(api::wrong_method)
            .fallback(api::unknown_path)
    }

    /// Serves until `stop` completes, then shuts down gracefully.
    pub async fn serve(&self, server: Server, stop: impl Future<Output = ()>) {
        let draining = CancellationToken::new();
        let parts = async {
            stop.await;
            draining.cancel();
            self.shutdown().await;
        };
        tokio::join!(server.serve(self.router(), draining.cancelled()), parts);
    }

    /// Refuses new calls, lets running ones finish, and ends the background work.
    pub async fn shutdown(&self) {
        self.engine.shutdown().await;
        self.stopped.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.routing.sync().await;
    }

    /// Runs `task` in the background. At shutdown it is dropped where it stands.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopped.clone().run_until_cancelled_owned(task));
    }

    /// Makes a stored change to a provider take effect here before its request is answered.
    pub(crate) async fn providers_changed(&self) {
        self.directory.refresh_or_warn().await;
        shop::restock_or_warn(self).await;
    }
}

/// Opens the tables of providers and their money, which sweeps and audits use without a server.
pub(crate) async fn open_tables(location: &Location) -> Result<Database, DatabaseError> {
    let database = Database::open(location, &providers::MIGRATIONS).await?;
    database.migrate(&ledger::MIGRATIONS).await?;
    database.migrate(&payouts::MIGRATIONS).await?;
    Ok(database)
}

impl Deref for Network {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl std::fmt::Debug for Network {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Network").field("public_url", &self.public_url).finish_non_exhaustive()
    }
}
