//! Finding services: a local index of 8004 registrations, network catalogs and their manifests.
//!
//! Each of the three is a *page* with a time at which it is due. A refresh visits due pages and
//! commits each on its own, so it can be dropped at any point and resumed by any process.

mod catalog;
mod pages;
mod query;
mod refresh;
mod registry;
mod schedule;
mod schema;
mod visit;

use serde::Serialize;
use stellar_agent_chain::registry::{RegistryError, Validator};
use stellar_agent_database::{Database, DatabaseError};
use stellar_agent_protocol::verification::Level;
use stellar_agent_protocol::{Address, Amount, Charge, Timestamp};

pub use self::catalog::{InvalidCatalogUrl, catalog_url};
pub use self::refresh::{Effort, Refreshing};
use crate::{Wallet, WalletError};

/// What can be bought on a wallet's network. It is a cache, in a file of its own: deleting the
/// file loses nothing.
///
/// ```no_run
/// use stellar_agent_payment_client::{Index, PaymentClient, Wallet};
///
/// # async fn find(wallet: Wallet, client: PaymentClient) -> Result<(), Box<dyn std::error::Error>> {
/// let index = Index::open(&wallet).await?;
/// index.refresh(&client).await?;
/// for hit in index.search("translate a contract", 10).await? {
///     println!("{} at {}: {} USDC", hit.service, hit.manifest_url, hit.price.usdc());
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Index {
    database: Database,
    wallet: Wallet,
}

/// A service, as its manifest described it when last read. All its text is the provider's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Hit {
    /// Where to get a quote.
    pub manifest_url: String,
    /// The provider's name for itself, which anyone can choose.
    pub provider: String,
    /// The service's name.
    pub service: String,
    /// Its name for people.
    pub title: Option<String>,
    /// What it does.
    pub description: String,
    /// The price of one job, in USDC.
    pub price: Amount,
    /// Whether failed work is charged.
    pub charge: Charge,
    /// Who is paid.
    pub pay_to: Address,
    /// The 8004 agent, if it and the manifest name each other.
    pub agent_id: Option<u32>,
    /// What the policy's validators vouch for. A provider has no say in it.
    pub level: Level,
    /// When the manifest was last read.
    pub read_at: Timestamp,
    /// Whether the provider answered the last time it was asked.
    pub is_answering: bool,
}

/// How much the index holds, and how old that is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Freshness {
    /// Whether a [refresh](Index::refresh) has run to its end since the index was made, a catalog
    /// was added, or the node forgot the registry's events. Until then much may be missing.
    pub is_built: bool,
    /// When the identity registry was last read to its end.
    pub registry_read_at: Option<Timestamp>,
    /// When the manifest that has waited longest, of those that answer, was read.
    pub oldest_read_at: Option<Timestamp>,
    /// Agents in the registry.
    pub agents: u64,
    /// Services that a search can find.
    pub services: u64,
    /// Registrations, catalogs and manifests that have not been tried yet.
    pub unread: u64,
    /// Those that failed the last time.
    pub failing: u64,
    /// The catalogs among those.
    pub failing_catalogs: Vec<FailingCatalog>,
}

/// A catalog that could not be read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FailingCatalog {
    /// Its URL.
    pub url: String,
    /// Why.
    pub problem: String,
}

/// The index could not be read or refreshed. What it holds stays usable.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum IndexError {
    /// Its file failed.
    #[error("cannot use the search index; if it is damaged, delete the wallet's index-*.sqlite")]
    Database(#[from] DatabaseError),
    /// The wallet's catalogs or validators could not be read.
    #[error(transparent)]
    Wallet(#[from] WalletError),
    /// The identity registry could not be read.
    #[error("cannot read the identity registry")]
    Registry(#[from] RegistryError),
}

impl Index {
    /// Opens the index of the wallet's network, or makes an empty one. Nothing is sent.
    pub async fn open(wallet: &Wallet) -> Result<Self, IndexError> {
        let network = wallet.config().await?.network;
        let name = format!("index-{}.sqlite", network.to_string().replace("stellar:", ""));
        let location = wallet.home().join(name).as_path().into();
        let database = Database::open(&location, &schema::MIGRATIONS).await?;
        Ok(Self { database, wallet: wallet.clone() })
    }

    /// The best `limit` services with all of `words`, or else with any. Words match by their stem,
    /// and no character has a special meaning. Nothing is sent.
    pub async fn search(&self, words: &str, limit: usize) -> Result<Vec<Hit>, IndexError> {
        let (words, validators) = (query::Words::of(words), key_of(&self.validators().await?));
        Ok(self.database.read(move |tx| query::hits(tx, &words, limit, &validators)).await?)
    }

    /// How much it holds, and how old that is.
    pub async fn freshness(&self) -> Result<Freshness, IndexError> {
        Ok(self.database.read(query::freshness).await?)
    }

    async fn validators(&self) -> Result<Vec<Validator>, IndexError> {
        Ok(self.wallet.policy().await?.validators)
    }
}

/// Names a set of validators, so that a level is shown only to those who trust its source.
fn key_of(validators: &[Validator]) -> String {
    let mut names: Vec<_> = validators.iter().map(Validator::to_string).collect();
    names.sort();
    names.join(" ")
}
