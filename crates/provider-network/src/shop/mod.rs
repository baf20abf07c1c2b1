//! What the network sells. Each offer and catalog entry is a Provider Standard service with a
//! manifest of its own, and follows the [`Directory`](crate::Directory) on every replica.

mod catalog;
mod handler;
mod item;
mod tools;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{Router, routing::get};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use parking_lot::RwLock;
use stellar_agent_provider_kit::StartError as PublishError;
use stellar_agent_transport::Causes;

pub use self::item::{Item, Seller};
use self::{handler::Routed, tools::Tools};
use crate::{
    Network, StartError,
    providers::{Provider, Registration},
};

/// Each listing is served under this path, at its id.
pub const LISTINGS_PATH: &str = "/p";
/// Enough for new terms to share their commits.
const PROVIDERS_AT_ONCE: usize = 128;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// The items on sale.
pub struct Shop {
    shelves: RwLock<Shelves>,
    /// The last change of the directory that is on the shelves. Held while they are restocked.
    change: tokio::sync::Mutex<i64>,
    tools: Tools,
}

#[derive(Default)]
struct Shelves {
    entries: Vec<Arc<Item>>,
    offers: BTreeMap<Registration, Vec<Arc<Item>>>,
    /// The answer to `GET /v1/catalog`, made when it is first asked for after a change.
    catalog: Arc<tokio::sync::OnceCell<Bytes>>,
}

impl Shop {
    pub(crate) async fn new(config: &crate::Config, public_url: &str) -> Result<Self, StartError> {
        let tools = Tools::new(config, public_url).await?;
        Ok(Self { shelves: RwLock::default(), change: 0.into(), tools })
    }

    /// The operator's catalog, then the offers of active providers, oldest provider first.
    pub fn items(&self) -> Vec<Arc<Item>> {
        let shelves = self.shelves.read();
        shelves.entries.iter().chain(shelves.offers.values().flatten()).cloned().collect()
    }

    /// The items whose title, capability, seller or description hold each of `words`, which are
    /// in lowercase.
    pub(crate) fn search(&self, words: &[&str]) -> Vec<Arc<Item>> {
        let mut items = self.items();
        items.retain(|item| words.iter().all(|word| item.search_text.contains(word)));
        items
    }

    /// The item that a listing sells.
    pub(crate) fn item(&self, listing_id: &str) -> Option<Arc<Item>> {
        let shelves = self.shelves.read();
        let shelf = match Item::registration_in(listing_id) {
            Some(registration) => shelves.offers.get(&registration)?,
            None => &shelves.entries,
        };
        shelf.iter().find(|item| item.listing_id == listing_id).cloned()
    }

    /// What one provider has on sale.
    pub fn offers_of(&self, registration: Registration) -> Vec<Arc<Item>> {
        self.shelves.read().offers.get(&registration).cloned().unwrap_or_default()
    }
}

/// The listings, `GET /v1/catalog` and `/mcp`.
pub(crate) fn routes(network: &Network) -> Router {
    Router::new()
        .route("/v1/catalog", get(catalog::show))
        .with_state(network.clone())
        .nest(LISTINGS_PATH, network.engine.router())
        .merge(network.shop.tools.router(network.engine.router()))
}

/// Puts everything on sale, and keeps it in step with the directory.
pub(crate) async fn open(network: &Network) -> Result<(), StartError> {
    for (index, entry) in network.config.catalog.iter().enumerate() {
        let item = Arc::new(Item::new(entry.clone(), None, &network.config));
        publish(network, &item).await.map_err(|error| match is_outage(&error) {
            true => error.into(),
            false => StartError::Setting(format!("catalog[{index}]: {}", Causes(&error))),
        })?;
        network.shop.shelves.write().entries.push(item);
    }
    restock(network).await?;
    network.spawn(follow_forever(network.clone()));
    Ok(())
}

async fn follow_forever(network: Network) {
    let mut changes = network.directory.watch();
    loop {
        if !restock_or_warn(&network).await {
            tokio::time::sleep(RETRY_PAUSE).await;
        } else if changes.changed().await.is_err() {
            return;
        }
    }
}

/// Whether the shop has caught up with the directory. If not, it goes on trying.
pub(crate) async fn restock_or_warn(network: &Network) -> bool {
    let restocked = restock(network).await;
    let warn = |error: &PublishError| {
        tracing::warn!(error = %Causes(error), "cannot put offers on sale; retrying");
    };
    restocked.inspect_err(warn).is_ok()
}

/// It can be dropped and run again: each step brings one provider to its present record.
async fn restock(network: &Network) -> Result<(), PublishError> {
    let mut change = network.shop.change.lock().await;
    let changed = network.directory.changed_since(*change);
    let Some(last) = changed.last().map(|provider| provider.change) else { return Ok(()) };
    let outcomes: Vec<_> = stream::iter(changed)
        .map(|provider| stock(network.clone(), provider))
        .buffer_unordered(PROVIDERS_AT_ONCE)
        .collect()
        .await;
    outcomes.into_iter().collect::<Result<(), _>>()?;
    *change = last;
    Ok(())
}

async fn stock(network: Network, provider: Arc<Provider>) -> Result<(), PublishError> {
    let (shop, registration) = (&network.shop, provider.registration);
    let offers = provider.offers.iter().filter(|_| provider.is_active());
    let wanted: Vec<_> =
        offers.map(|offer| Arc::new(Item::of_offer(&provider, offer, &network.config))).collect();

    // Withdrawals come first, as they cannot fail.
    for item in &shop.offers_of(registration) {
        if !wanted.iter().any(|it| it.listing_id == item.listing_id) {
            network.engine.withdraw(&item.listing_id);
            shop.tools.withdraw(item);
            shop.shelves.write().take(registration, item);
        }
    }
    let stocked = shop.offers_of(registration);
    for item in wanted.into_iter().filter(|item| !stocked.contains(item)) {
        let published = publish(&network, &item).await;
        let mut shelves = shop.shelves.write();
        shelves.take(registration, &item);
        let Err(error) = published else {
            shelves.offers.entry(registration).or_default().push(item);
            continue;
        };
        network.engine.withdraw(&item.listing_id);
        shop.tools.withdraw(&item);
        if is_outage(&error) {
            return Err(error);
        }
        tracing::error!(listing = item.listing_id, error = %Causes(&error), "cannot sell an offer");
    }
    Ok(())
}

fn is_outage(error: &PublishError) -> bool {
    use PublishError::{Database, PayTo, Rpc};
    matches!(error, Database(_) | Rpc(_) | PayTo { .. })
}

async fn publish(network: &Network, item: &Arc<Item>) -> Result<(), PublishError> {
    let handler = Arc::new(Routed::new(network.routing.clone(), item.clone()));
    let listing = item.listing(&network.config, &network.public_url, network.pay_to, handler);
    let published = network.engine.publish(listing).await?;
    network.shop.tools.publish(item, published.manifest());
    Ok(())
}

impl Shelves {
    fn take(&mut self, registration: Registration, item: &Item) {
        self.catalog = Arc::default();
        let Some(offers) = self.offers.get_mut(&registration) else { return };
        offers.retain(|it| it.listing_id != item.listing_id);
        if offers.is_empty() {
            self.offers.remove(&registration);
        }
    }
}

impl std::fmt::Debug for Shop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shop").finish_non_exhaustive()
    }
}
