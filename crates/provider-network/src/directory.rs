//! The providers in memory, so that routing a call reads no database.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound,
    sync::Arc,
    time::Duration,
};

use parking_lot::RwLock;
use stellar_agent_database::{Database, DatabaseError};
use tokio::sync::watch;

use crate::{
    providers::{Provider, Registration, Status, store},
    secrets::{Secret, Secrets},
};

/// How soon another replica's change is seen.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const RECORDS_PER_READ: u32 = 1000;

/// The active providers that declare one name, oldest first. Taking it copies nothing.
pub type Serving = Arc<BTreeMap<Registration, Arc<Provider>>>;

/// An indexed copy of the table of providers. Clones share it.
#[derive(Clone)]
pub struct Directory(Arc<Shared>);

struct Shared {
    database: Database,
    secrets: Secrets,
    index: RwLock<Index>,
    /// The last change number that the index holds.
    change: watch::Sender<i64>,
    refreshing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Index {
    by_registration: HashMap<Registration, Arc<Provider>>,
    by_change: BTreeMap<i64, Arc<Provider>>,
    by_id: BTreeMap<String, Arc<Provider>>,
    by_tool: HashMap<String, Serving>,
    by_task_ref: HashMap<String, Serving>,
    by_integration: HashMap<String, Serving>,
}

impl Directory {
    /// Reads every provider.
    pub async fn load(database: Database, secrets: Secrets) -> Result<Self, DatabaseError> {
        let (index, change, refreshing) = Default::default();
        let directory = Self(Arc::new(Shared { database, secrets, index, change, refreshing }));
        directory.refresh().await?;
        Ok(directory)
    }

    /// The provider under an id, unless it was removed.
    pub fn get(&self, provider_id: &str) -> Option<Arc<Provider>> {
        self.0.index.read().by_id.get(provider_id).cloned()
    }

    /// One registration, which may have been removed.
    pub fn registration(&self, registration: Registration) -> Option<Arc<Provider>> {
        self.0.index.read().by_registration.get(&registration).cloned()
    }

    /// The active providers that declare a tool.
    pub fn serving_tool(&self, tool_name: &str) -> Option<Serving> {
        self.0.index.read().by_tool.get(tool_name).cloned()
    }

    /// The active providers that declare a task ref.
    pub fn serving_task_ref(&self, task_ref: &str) -> Option<Serving> {
        self.0.index.read().by_task_ref.get(task_ref).cloned()
    }

    /// The active providers that declare an integration.
    pub fn serving_integration(&self, integration_id: &str) -> Option<Serving> {
        self.0.index.read().by_integration.get(integration_id).cloned()
    }

    /// Every provider that was not removed, by id.
    pub fn all(&self) -> Vec<Arc<Provider>> {
        self.page("", usize::MAX, |_| true)
    }

    /// Up to `limit` providers that `keep` accepts, by id, from the first after `after`.
    pub fn page(
        &self,
        after: &str,
        limit: usize,
        keep: impl Fn(&Provider) -> bool,
    ) -> Vec<Arc<Provider>> {
        let index = self.0.index.read();
        let rest = index.by_id.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        rest.map(|(_, provider)| provider).filter(|it| keep(it)).take(limit).cloned().collect()
    }

    /// The present record of each registration that changed after `change`, removed ones included,
    /// in the order of their [`change`](Provider::change). Start from 0.
    pub fn changed_since(&self, change: i64) -> Vec<Arc<Provider>> {
        self.0.index.read().by_change.range(change + 1..).map(|(_, it)| it.clone()).collect()
    }

    /// The last change number, and word of each later one.
    pub fn watch(&self) -> watch::Receiver<i64> {
        self.0.change.subscribe()
    }

    /// The latest registration under an id as the store has it now. It may have been removed.
    pub async fn fetch(&self, provider_id: &str) -> Result<Option<Provider>, DatabaseError> {
        let id = provider_id.to_owned();
        let provider = self.0.database.read(move |tx| store::by_id(tx, &id)).await?;
        Ok(provider.map(|provider| provider.with_token_opened(&self.0.secrets)))
    }

    /// As [`fetch`](Self::fetch), unless it was removed.
    pub(crate) async fn fetch_present(
        &self,
        provider_id: &str,
    ) -> Result<Option<Provider>, DatabaseError> {
        Ok(self.fetch(provider_id).await?.filter(|it| it.status != Status::Removed))
    }

    /// The provider under an id, if `secret` is its owner's now.
    pub(crate) async fn fetch_owned(
        &self,
        provider_id: &str,
        secret: &Secret,
    ) -> Result<Option<Provider>, DatabaseError> {
        Ok(self.fetch_present(provider_id).await?.filter(|it| secret.matches(&it.owner_hash)))
    }

    /// Changes a stored record atomically, unless `edit` refuses. `edit` may run twice.
    pub async fn update<E: Send + 'static>(
        &self,
        registration: Registration,
        edit: impl Fn(&mut Provider) -> Result<(), E> + Send + 'static,
    ) -> Result<Result<Provider, E>, DatabaseError> {
        let updated = self.0.database.write(move |tx| {
            store::lock(tx)?;
            let mut provider = store::by_registration(tx, registration)?.ok_or_else(|| {
                DatabaseError::Corrupt(format!("registration {registration} is missing"))
            })?;
            if let Err(refusal) = edit(&mut provider) {
                return Ok(Err(refusal));
            }
            store::save(tx, &mut provider).map(|()| Ok(provider))
        });
        let updated = updated.await?;
        self.refresh_or_warn().await;
        Ok(updated)
    }

    /// Takes in what was written since the last time.
    pub async fn refresh(&self) -> Result<(), DatabaseError> {
        let Shared { database, secrets, index, change, refreshing } = &*self.0;
        let _alone = refreshing.lock().await;
        loop {
            let seen = *change.borrow();
            let read = database.read(move |tx| store::changed_since(tx, seen, RECORDS_PER_READ));
            let changed = read.await?;
            let Some(last) = changed.last().map(|provider| provider.change) else { return Ok(()) };
            let is_all = changed.len() < RECORDS_PER_READ as usize;
            for provider in changed {
                let provider = Arc::new(provider.with_token_opened(secrets));
                index.write().put(provider);
            }
            change.send_replace(last);
            if is_all {
                return Ok(());
            }
        }
    }

    /// For a caller whose change is already stored: the next poll brings it in if this fails.
    pub(crate) async fn refresh_or_warn(&self) {
        if let Err(error) = self.refresh().await {
            tracing::warn!(%error, "cannot read changes to providers; retrying");
        }
    }

    pub(crate) async fn follow_forever(self) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            self.refresh_or_warn().await;
        }
    }
}

impl Index {
    fn put(&mut self, provider: Arc<Provider>) {
        if let Some(old) = self.by_registration.insert(provider.registration, provider.clone()) {
            self.take_out(&old);
        }
        self.by_change.insert(provider.change, provider.clone());
        if provider.status != Status::Removed {
            self.by_id.insert(provider.provider_id.clone(), provider.clone());
        }
        if provider.is_active() {
            for (index, names) in self.selectors(&provider) {
                for name in names {
                    let serving = Arc::make_mut(index.entry(name.clone()).or_default());
                    serving.insert(provider.registration, provider.clone());
                }
            }
        }
    }

    fn take_out(&mut self, old: &Provider) {
        self.by_change.remove(&old.change);
        // The id may have passed to a later registration.
        if self.by_id.get(&old.provider_id).is_some_and(|it| it.registration == old.registration) {
            self.by_id.remove(&old.provider_id);
        }
        for (index, names) in self.selectors(old) {
            for name in names {
                let Some(serving) = index.get_mut(name) else { continue };
                Arc::make_mut(serving).remove(&old.registration);
                if serving.is_empty() {
                    index.remove(name);
                }
            }
        }
    }

    fn selectors<'a>(
        &'a mut self,
        provider: &'a Provider,
    ) -> [(&'a mut HashMap<String, Serving>, &'a [String]); 3] {
        [
            (&mut self.by_tool, &provider.tool_names),
            (&mut self.by_task_ref, &provider.task_refs),
            (&mut self.by_integration, &provider.integration_ids),
        ]
    }
}

impl std::fmt::Debug for Directory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Directory").field("change", &*self.0.change.borrow()).finish()
    }
}
