//! The services of a changing set of providers, as MCP tools.

mod names;
mod notify;
mod source;
pub(crate) mod tool;

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream;
use parking_lot::RwLock;
use rmcp::model::{ListToolsResult, Tool};
use stellar_agent_database::{DatabaseError, Location};
use stellar_agent_protocol::manifest::Service;
use stellar_agent_protocol::{Manifest, Mode};
use stellar_agent_transport::{Causes, HttpClient};
use tokio::sync::{Mutex, oneshot, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use names::Names;
#[cfg(test)]
pub(crate) use names::RESERVED;
use source::{Source, poll, warn_unreadable};

/// How long [`Catalog::add`] waits for manifests, since many hosts list tools only once.
const FIRST_FETCH_WAIT: Duration = Duration::from_secs(2);
const REFRESHES_AT_ONCE: usize = 64;
/// More than any model takes, so that a host which reads one page misses nothing it could use.
const TOOLS_PER_PAGE: usize = 1000;

/// Why the catalog could not be changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CatalogError {
    /// A provider's URL is not one that may be fetched.
    #[error(
        "a provider's URL must be https://, without credentials; http:// on this machine needs \
         development mode (--dev)"
    )]
    InvalidUrl,
    /// The record of tool names could not be used.
    #[error("cannot keep the record of tool names")]
    Names(#[from] DatabaseError),
}

/// One service, and the tool that stands for it.
#[derive(Debug)]
pub struct Listed {
    /// The tool. Its description states the price and fences the provider's text.
    pub tool: Tool,
    /// Where the manifest is.
    pub manifest_url: String,
    /// The manifest that the tool was made from.
    pub manifest: Arc<Manifest>,
    position: usize,
}

impl Listed {
    /// The service's entry in the manifest.
    pub fn service(&self) -> &Service {
        &self.manifest.services[self.position]
    }
}

/// Providers by manifest URL, and their services as tools. Clones share one list.
///
/// A tool has its service's name unless that is taken or contested, and then a suffix made from
/// the manifest's URL. A name is never changed, nor given to another service. A provider that goes
/// down keeps the tools that it had.
#[derive(Clone)]
pub struct Catalog(Arc<Shared>);

struct Shared {
    source: Source,
    /// Held while the list is changed.
    names: Mutex<Names>,
    list: RwLock<List>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct List {
    providers: HashMap<String, Provider>,
    tools: BTreeMap<String, Arc<Listed>>,
}

#[derive(Default)]
struct Provider {
    manifest: Option<Arc<Manifest>>,
    tool_names: Vec<String>,
    /// `None` for a manifest that was handed in.
    polling: Option<AbortOnDropHandle<()>>,
    /// The embedder names its tools, and keeps its manifest fresh.
    is_placed: bool,
}

impl Catalog {
    /// An empty catalog that fetches manifests through `http`, and records at `names` the name that
    /// each tool got. Give a file or a server, so that names outlast a restart.
    pub async fn open(
        http: HttpClient,
        mode: Mode,
        names: impl Into<Location>,
    ) -> Result<Self, CatalogError> {
        Ok(Self(Arc::new(Shared {
            source: Source { http, mode },
            names: Mutex::new(Names::open(&names.into()).await?),
            list: RwLock::default(),
            changes: watch::Sender::new(()),
        })))
    }

    /// Adds providers, by manifest URL or bare origin, and reads each again every minute.
    ///
    /// It waits two seconds at most. A provider that is slow or down is listed once it answers.
    pub async fn add(&self, urls: impl IntoIterator<Item: AsRef<str>>) -> Result<(), CatalogError> {
        let urls = urls.into_iter().map(|url| self.0.source.manifest_url(url.as_ref()));
        let urls = urls.collect::<Result<Vec<_>, _>>()?;
        let mut awaited = Vec::new();
        for url in urls {
            let mut list = self.0.list.write();
            list.providers.entry(url.clone()).or_default().polling.get_or_insert_with(|| {
                let (first, answer) = oneshot::channel();
                awaited.push((url.clone(), answer));
                let polling = poll(Arc::downgrade(&self.0), self.0.source.clone(), url, first);
                AbortOnDropHandle::new(tokio::spawn(polling))
            });
        }

        // Published together, so that who answers first does not decide a contested name.
        let deadline = Instant::now() + FIRST_FETCH_WAIT;
        let mut fetched = Vec::new();
        for (url, mut answer) in awaited {
            let in_time = timeout_at(deadline, &mut answer).await.map(Result::ok);
            let manifest = in_time.unwrap_or_else(|_| {
                answer.close();
                answer.try_recv().ok()
            });
            fetched.extend(manifest.map(|manifest| (url, manifest)));
        }
        self.publish(fetched).await
    }

    /// Lists, or replaces, a manifest that the caller has checked. It is not fetched.
    pub async fn insert(&self, url: &str, manifest: Manifest) -> Result<(), CatalogError> {
        let url = self.0.source.manifest_url(url)?;
        self.0.list.write().providers.entry(url.clone()).or_default();
        self.publish(vec![(url, manifest)]).await
    }

    /// Like [`insert`](Self::insert), for an embedder that names the tools itself, and must keep
    /// each name to one service. `names` has one for each service, in order.
    ///
    /// A service without a name is no tool, but its jobs can still be collected.
    pub fn place(
        &self,
        url: &str,
        manifest: Arc<Manifest>,
        names: impl IntoIterator<Item = String>,
    ) -> Result<(), CatalogError> {
        let url = self.0.source.manifest_url(url)?;
        let tools = listed(&url, &manifest, names.into_iter());
        let mut list = self.0.list.write();
        list.providers.entry(url.clone()).or_default().is_placed = true;
        list.replace(&url, manifest, tools);
        self.0.changes.send_replace(());
        Ok(())
    }

    /// Takes a provider and its tools off the list.
    pub fn remove(&self, url: &str) {
        let Ok(url) = self.0.source.manifest_url(url) else { return };
        let mut list = self.0.list.write();
        let names = list.providers.remove(&url).unwrap_or_default().tool_names;
        for name in &names {
            list.tools.remove(name);
        }
        if !names.is_empty() {
            self.0.changes.send_replace(());
        }
    }

    /// Reads every added provider's manifest now. Each is published as it arrives.
    pub async fn refresh(&self) {
        let urls: Vec<String> = {
            let list = self.0.list.read();
            let polled = list.providers.iter().filter(|(_, provider)| provider.polling.is_some());
            polled.map(|(url, _)| url.clone()).collect()
        };
        let refresh = |url: String| async move { self.refresh_provider(&url).await };
        stream::iter(urls).for_each_concurrent(REFRESHES_AT_ONCE, refresh).await;
    }

    /// Reads one provider's manifest now, as when its challenge disagrees with the listed one.
    pub async fn refresh_provider(&self, manifest_url: &str) {
        if self.0.list.read().providers.get(manifest_url).is_some_and(|it| it.is_placed) {
            return;
        }
        match self.0.source.fetch(manifest_url).await {
            Ok(manifest) => self.update(manifest_url, manifest).await,
            Err(error) => warn_unreadable(manifest_url, &error),
        }
    }

    /// The client that reaches providers.
    pub fn http(&self) -> &HttpClient {
        &self.0.source.http
    }

    /// The tool called `name`.
    pub fn get(&self, name: &str) -> Option<Arc<Listed>> {
        self.0.list.read().tools.get(name).cloned()
    }

    /// The manifest last read from `manifest_url`, if that provider is on the list.
    pub fn manifest(&self, manifest_url: &str) -> Option<Arc<Manifest>> {
        self.0.list.read().providers.get(manifest_url)?.manifest.clone()
    }

    /// Every tool, by name.
    pub fn tools(&self) -> Vec<Arc<Listed>> {
        self.0.list.read().tools.values().cloned().collect()
    }

    /// The answer to `tools/list` for `cursor`, with `describe` giving each entry.
    pub fn page(
        &self,
        cursor: Option<&str>,
        mut describe: impl FnMut(&Arc<Listed>) -> Tool,
    ) -> ListToolsResult {
        let after = (cursor.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let list = self.0.list.read();
        let mut rest = list.tools.range::<str, _>(after).map(|(_, listed)| listed);
        let page: Vec<_> = rest.by_ref().take(TOOLS_PER_PAGE).cloned().collect();
        let has_more = rest.next().is_some();
        drop(list);

        let mut result = ListToolsResult::with_all_items(page.iter().map(&mut describe).collect());
        result.next_cursor =
            page.last().filter(|_| has_more).map(|last| last.tool.name.to_string());
        result
    }

    /// A channel that is marked whenever the tools change.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }

    /// The manifest URL and service that `name` stands for, even while the provider is down or no
    /// longer sells it.
    pub async fn resolve(&self, name: &str) -> Result<Option<(String, String)>, CatalogError> {
        if let Some(listed) = self.get(name) {
            return Ok(Some((listed.manifest_url.clone(), listed.service().name.clone())));
        }
        let holder = self.0.names.lock().await.holder(name).await?;
        Ok(holder.filter(|(url, _)| self.0.list.read().providers.contains_key(url)))
    }

    /// `url` as the catalog and the journal spell it.
    pub(crate) fn manifest_url(&self, url: &str) -> Result<String, CatalogError> {
        self.0.source.manifest_url(url)
    }

    /// Takes note of a freshly read manifest, if its provider is on the list.
    pub(crate) async fn update(&self, url: &str, manifest: Manifest) {
        if let Err(error) = self.publish(vec![(url.to_owned(), manifest)]).await {
            tracing::warn!("{}", Causes(&error));
        }
    }

    async fn publish(&self, mut manifests: Vec<(String, Manifest)>) -> Result<(), CatalogError> {
        manifests.retain(|(url, manifest)| {
            let list = self.0.list.read();
            let known = list.providers.get(url).filter(|known| !known.is_placed);
            known.is_some_and(|known| known.manifest.as_deref() != Some(manifest))
        });
        if manifests.is_empty() {
            return Ok(());
        }
        let record = self.0.names.lock().await;
        let services = manifests.iter().flat_map(|(url, manifest)| {
            manifest.services.iter().map(|service| (url.clone(), service.name.clone()))
        });
        let services = services.collect();
        let mut names = record.assign(services).await?.into_iter();

        for (url, manifest) in manifests {
            let manifest = Arc::new(manifest);
            let tools = listed(&url, &manifest, names.by_ref());
            self.0.list.write().replace(&url, manifest, tools);
        }
        self.0.changes.send_replace(());
        Ok(())
    }
}

fn listed(url: &str, manifest: &Arc<Manifest>, names: impl Iterator<Item = String>) -> Vec<Listed> {
    let named = manifest.services.iter().enumerate().zip(names);
    let tools = named.map(|((position, service), name)| Listed {
        tool: tool::describe(name, url, manifest, service),
        manifest_url: url.to_owned(),
        manifest: Arc::clone(manifest),
        position,
    });
    tools.collect()
}

impl List {
    fn replace(&mut self, url: &str, manifest: Arc<Manifest>, tools: Vec<Listed>) {
        let Some(provider) = self.providers.get_mut(url) else { return };
        for name in provider.tool_names.drain(..) {
            self.tools.remove(&name);
        }
        provider.manifest = Some(manifest);
        for listed in tools {
            provider.tool_names.push(listed.tool.name.to_string());
            self.tools.insert(listed.tool.name.to_string(), Arc::new(listed));
        }
    }
}

impl std::fmt::Debug for Catalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.list.read().tools.keys()).finish()
    }
}
