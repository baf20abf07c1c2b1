//! Self-serve verification: answers the validation requests that name a validator.
//!
//! ```no_run
//! use stellar_agent_chain::{Rpc, Source, registry::Registries};
//! use stellar_agent_protocol::Network;
//! use stellar_agent_transport::{Server, shutdown_signal};
//! use stellar_agent_verifier::watch::{Settings, Watcher};
//! use stellar_agent_verifier::{Payer, PayerLimits, Publisher};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let rpc_url = "http://127.0.0.1:8402/rpc";
//! let registries = Registries::new(Rpc::connect(rpc_url, Network::Testnet).await?);
//! let publisher = Publisher::new(registries, Source::open("verifier").await?);
//! let settings = Settings::new("verifier-data", "https://verifier.example.com".parse()?, rpc_url);
//! let watcher = Watcher::open(settings, publisher, Payer::from_env(PayerLimits::default())?).await?;
//!
//! let server = Server::bind("127.0.0.1:8080".parse()?, None).await?;
//! tokio::join!(server.serve(watcher.router(), shutdown_signal()), watcher.run(shutdown_signal()));
//! # Ok(())
//! # }
//! ```

mod answer;
mod choose;
mod evidence;
mod examine;
mod health;
mod limits;
mod public_url;
mod purse;
mod request;
mod retry;
mod rounds;
mod screen;
mod serve;
mod shared;
mod store;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use stellar_agent_database::DatabaseError;
use stellar_agent_transport::{HttpClient, Reach};

use self::evidence::Evidence;
pub use self::limits::{LimitsError, WatchLimits};
pub use self::public_url::{InvalidPublicUrl, PublicUrl};
use self::shared::Shared;
use self::store::Store;
use crate::{Payer, Publisher};

/// How a watcher runs.
#[derive(Clone)]
pub struct Settings {
    /// The folder for its state and receipts.
    pub data: PathBuf,
    /// Where its [router](Watcher::router) is reached.
    pub public_url: PublicUrl,
    /// The RPC node that the checks use.
    pub rpc_url: String,
    /// How often the registry is read.
    pub interval: Duration,
    /// Its limits, beyond the payer's own.
    pub limits: WatchLimits,
    /// The client for URLs that strangers chose.
    pub http: HttpClient,
}

impl Settings {
    /// Reads the registry each minute, with the default limits, and reaches only public addresses.
    pub fn new(
        data: impl Into<PathBuf>,
        public_url: PublicUrl,
        rpc_url: impl Into<String>,
    ) -> Self {
        Self {
            data: data.into(),
            public_url,
            rpc_url: rpc_url.into(),
            interval: Duration::from_secs(60),
            limits: WatchLimits::default(),
            http: HttpClient::guarded(Reach::Public),
        }
    }
}

/// Why a watcher did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WatchError {
    /// The limits would let no run finish.
    #[error(transparent)]
    Limits(#[from] LimitsError),
    /// The data folder cannot be written.
    #[error("cannot use the folder {}; choose another --data", .0.display())]
    Folder(PathBuf, #[source] io::Error),
    /// Another process holds the data folder.
    #[error("another watcher is using {}; stop it first", .0.display())]
    InUse(PathBuf),
    /// The data folder holds the requests of another validator, network or registry.
    #[error("this data folder belongs to {0}; choose another --data")]
    OtherList(String),
    /// The state cannot be read.
    #[error(transparent)]
    Database(#[from] DatabaseError),
}

/// Finds validation requests on chain, checks their providers and publishes the answers.
pub struct Watcher(Arc<Shared>);

impl Watcher {
    /// Takes the data folder. Nothing is read from the chain until [`run`](Self::run).
    pub async fn open(
        settings: Settings,
        publisher: Publisher,
        payer: Payer,
    ) -> Result<Self, WatchError> {
        let network = publisher.registries().rpc().network();
        settings.limits.check(payer.limits(), network)?;
        let data = &settings.data;
        let evidence = Evidence::open(data.join("receipts")).await;
        let evidence = evidence.map_err(|error| WatchError::Folder(data.clone(), error))?;
        let lock = lock(data)?;

        let store = Store::open(&data.join("watch.sqlite").into()).await?;
        let (validator, registry) =
            (publisher.validator(), publisher.registries().validation().id());
        let list = format!("the validator {validator} in the registry {registry} on {network}");
        let bound = store.bind(list.clone()).await?;
        if bound != list {
            return Err(WatchError::OtherList(bound));
        }
        let (health, running) = Default::default();
        let shared =
            Shared { settings, publisher, payer, store, evidence, health, running, _lock: lock };
        Ok(Self(Arc::new(shared)))
    }

    /// The paths to serve at the public URL. No answer is sent until its receipt is served there.
    pub fn router(&self) -> Router {
        serve::router(self.0.clone())
    }

    /// Works until `stop` completes. What is cut short then is taken up at the next start.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        tokio::select! {
            () = stop => {}
            never = rounds::run(&self.0) => match never {},
        }
    }
}

/// The system releases the lock however the process ends.
fn lock(data: &Path) -> Result<File, WatchError> {
    let unusable = |error| WatchError::Folder(data.to_owned(), error);
    let file = File::create(data.join("watch.lock")).map_err(unusable)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(WatchError::InUse(data.to_owned())),
        Err(TryLockError::Error(error)) => Err(unusable(error)),
    }
}
