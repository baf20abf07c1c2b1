//! What this process sells, and which jobs it can run.

use std::{collections::HashMap, sync::Arc};

use parking_lot::RwLock;

use crate::{catalog::Catalog, handler::Handler, terms::Terms};

#[derive(Default)]
pub(crate) struct Offers(RwLock<Published>);

/// Handlers outlive their listings, because accepted jobs still need them.
#[derive(Default)]
struct Published {
    catalogs: HashMap<String, Arc<Catalog>>,
    handlers_by_terms: HashMap<i64, Arc<dyn Handler>>,
    /// For jobs sold under terms from before a restart.
    handlers_by_name: HashMap<(String, String), Arc<dyn Handler>>,
    concurrency_by_pool: HashMap<i64, u32>,
}

impl Offers {
    pub fn publish(&self, catalog: &Arc<Catalog>) {
        let mut published = self.0.write();
        for offer in catalog.offers.values() {
            let terms = &offer.terms;
            published.handlers_by_terms.insert(terms.seq, offer.handler.clone());
            published.handlers_by_name.insert(name_of(terms), offer.handler.clone());
            published.concurrency_by_pool.insert(terms.pool.seq, offer.capacity.concurrency);
        }
        published.catalogs.insert(catalog.id.clone(), catalog.clone());
    }

    pub fn withdraw(&self, listing_id: &str) {
        self.0.write().catalogs.remove(listing_id);
    }

    pub fn catalog(&self, listing_id: &str) -> Option<Arc<Catalog>> {
        self.0.read().catalogs.get(listing_id).cloned()
    }

    pub fn handler(&self, terms: &Terms) -> Option<Arc<dyn Handler>> {
        let published = self.0.read();
        let by_name = || published.handlers_by_name.get(&name_of(terms));
        published.handlers_by_terms.get(&terms.seq).or_else(by_name).cloned()
    }

    /// A pool's slots as published now, since the machine may have changed since the sale.
    pub fn concurrency(&self, pool: i64) -> Option<u32> {
        self.0.read().concurrency_by_pool.get(&pool).copied()
    }

    pub fn concurrency_for(&self, terms: &Terms) -> u32 {
        self.concurrency(terms.pool.seq).unwrap_or(terms.concurrency)
    }
}

fn name_of(terms: &Terms) -> (String, String) {
    (terms.listing.clone(), terms.service.clone())
}
