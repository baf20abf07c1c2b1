//! Reading one page. Strangers chose its URL, so it is fetched by the client's guarded HTTP.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use stellar_agent_chain::registry::{
    AuditError, FetchError, Registration, RegistrationError, RegistryError, Validator, fetch,
    verified_level,
};
use stellar_agent_database::{Database, DatabaseError, Transaction};
use stellar_agent_protocol::verification::Level;
use stellar_agent_transport::{Causes, HttpError, off_runtime};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::pages::{Failure, Page, Target};
use super::schedule::{FRESH, NEVER, SOON};
use super::{IndexError, catalog, key_of};
use crate::answer::printable;
use crate::offer::manifest_url;
use crate::{Offer, PaymentClient, QuoteError};

/// As long as a registration file or a catalog gets.
const MANIFEST_DEADLINE: Duration = Duration::from_secs(10);
/// An agent can pile up validation requests, each of which an audit reads.
const AUDIT_DEADLINE: Duration = Duration::from_secs(60);
/// One agent must not set the size of the index.
const MANIFESTS_PER_AGENT: usize = 8;
/// Agents being read from the chain at once, to stay within a public node's rate limit.
const CONCURRENT_READS: usize = 8;
/// The waits for a node that is busy or down, in milliseconds.
const NODE_WAITS: [u64; 4] = [200, 1000, 3000, 10_000];

/// What the visits of one refresh share.
pub(super) struct Visitor<'a> {
    database: &'a Database,
    client: &'a PaymentClient,
    validators: Vec<Validator>,
    node: Semaphore,
}

impl<'a> Visitor<'a> {
    pub(super) fn new(
        database: &'a Database,
        client: &'a PaymentClient,
        validators: Vec<Validator>,
    ) -> Self {
        Self { database, client, validators, node: Semaphore::new(CONCURRENT_READS) }
    }

    /// Reads a page and records the outcome. A page that fails is no error.
    pub(super) async fn visit(&self, page: Page, target: Target) -> Result<(), IndexError> {
        match target {
            Target::Agent { id, uri } => self.agent(page, id, uri).await,
            Target::Catalog(url) => Ok(self.catalog(page, &url).await?),
            Target::Manifest(url) => Ok(self.manifest(page, &url).await?),
        }
    }

    async fn agent(&self, page: Page, id: u32, uri: Option<String>) -> Result<(), IndexError> {
        let uri = match uri {
            Some(uri) => uri,
            None => match self.agent_uri(id).await {
                Ok(uri) => uri.unwrap_or_default(),
                Err(error @ RegistryError::Rpc(_)) => return Err(error.into()),
                // One agent whose entry cannot be read must not stop the rest.
                Err(error) => {
                    let failure = Failure::Down(describe(&error));
                    return Ok(self.record(page, move |tx| page.fail(tx, &failure)).await?);
                }
            },
        };
        let listed = match Registration::fetch(self.client.http(), &uri).await {
            Ok(file) => {
                let urls = file.manifest_urls().into_iter();
                let urls = urls.filter_map(|url| manifest_url(url, self.client.mode));
                Ok(urls.take(MANIFESTS_PER_AGENT).collect::<Vec<_>>())
            }
            Err(RegistrationError::Fetch(error)) => Err(fetch_failure(&error)),
            Err(error) => Err(Failure::Wrong(describe(&error))),
        };
        let scheme = uri.trim_start().get(.."https:".len());
        let is_hosted = scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case("https:"));
        let record = move |tx: &Transaction<'_>| {
            page.set_uri(tx, &uri)?;
            match &listed {
                Ok(urls) => page.link(tx, urls)?,
                // What a host that is down listed stays, unless that was under another URI.
                Err(failure) if is_hosted => {
                    if matches!(failure, Failure::Wrong(_)) || page.is_unread {
                        page.link(tx, &[])?;
                    }
                    return page.fail(tx, failure);
                }
                Err(_) => page.link(tx, &[])?,
            }
            page.rest(tx, if is_hosted { FRESH } else { NEVER })
        };
        Ok(self.record(page, record).await?)
    }

    async fn agent_uri(&self, id: u32) -> Result<Option<String>, RegistryError> {
        let (_turn, identity) = (self.node.acquire().await, self.client.registries().identity());
        for wait in NODE_WAITS {
            match identity.agent_uri(id).await {
                Err(error) if error.is_outage() => sleep(Duration::from_millis(wait)).await,
                answer => return answer,
            }
        }
        identity.agent_uri(id).await
    }

    async fn catalog(&self, page: Page, url: &str) -> Result<(), DatabaseError> {
        let mode = self.client.mode;
        let listed = match fetch(self.client.http(), url, catalog::MAX_BYTES).await {
            Ok((_, body)) => off_runtime(move || catalog::manifest_urls(&body, mode))
                .await
                .map_err(Failure::Wrong),
            Err(error) => Err(fetch_failure(&error)),
        };
        let record = move |tx: &Transaction<'_>| match &listed {
            Ok(urls) => page.link(tx, urls).and_then(|()| page.rest(tx, FRESH)),
            Err(failure) => page.fail(tx, failure),
        };
        self.record(page, record).await
    }

    async fn manifest(&self, page: Page, url: &str) -> Result<(), DatabaseError> {
        let offer = match self.offer(url).await {
            Ok(offer) => Arc::new(offer),
            Err(failure) => return self.record(page, move |tx| page.fail(tx, &failure)).await,
        };
        // The services are stored first, since a quick refresh may not outlast the audit.
        let agent = offer.manifest().provider.agent_id.filter(|_| !self.validators.is_empty());
        let stored = Arc::clone(&offer);
        let store = move |tx: &Transaction<'_>| {
            page.store(tx, &stored)?;
            if agent.is_none() { page.rest(tx, FRESH) } else { Ok(()) }
        };
        self.record(page, store).await?;
        let Some(agent) = agent else { return Ok(()) };

        let (level, validators) = (self.level(&offer, agent).await, key_of(&self.validators));
        let record = move |tx: &Transaction<'_>| {
            page.set_level(tx, &offer, level.unwrap_or(Level::None), &validators)?;
            page.rest(tx, if level.is_some() { FRESH } else { SOON })
        };
        self.record(page, record).await
    }

    async fn offer(&self, url: &str) -> Result<Offer, Failure> {
        let Ok(offer) = timeout(MANIFEST_DEADLINE, self.client.offer_once(url)).await else {
            return Err(Failure::Hanging(format!("no answer within {MANIFEST_DEADLINE:?}")));
        };
        let offer = offer.map_err(|error| match &error {
            QuoteError::ManifestUnreachable(error) => http_failure(error),
            QuoteError::NotAManifest(status) => status_failure(*status, &error),
            _ => Failure::Wrong(describe(&error)),
        })?;
        match offer.manifest().payment_option().network {
            network if network == self.client.rpc().network() => Ok(offer),
            network => Err(Failure::Wrong(format!("it is paid on {network}"))),
        }
    }

    /// `None` if the audit reached no verdict.
    async fn level(&self, offer: &Offer, agent: u32) -> Option<Level> {
        let _turn = self.node.acquire().await;
        let (registries, http) = (self.client.registries(), self.client.http());
        let (url, manifest) = (offer.url(), offer.manifest());
        let audit = async {
            let (hash, validators) = (offer.sha256(), &self.validators);
            let level = verified_level(&registries, http, url, hash, manifest, validators).await?;
            let pay_to = Some(manifest.payment_option().pay_to);
            let counts =
                level > Level::None && registries.identity().wallet(agent).await? == pay_to;
            Ok::<_, AuditError>(if counts { level } else { Level::None })
        };
        timeout(AUDIT_DEADLINE, audit).await.ok()?.ok()
    }

    async fn record(
        &self,
        page: Page,
        change: impl Fn(&Transaction<'_>) -> Result<(), DatabaseError> + Send + 'static,
    ) -> Result<(), DatabaseError> {
        self.database.write(move |tx| if page.is_current(tx)? { change(tx) } else { Ok(()) }).await
    }
}

fn fetch_failure(error: &FetchError) -> Failure {
    match error {
        FetchError::Http(error) => http_failure(error),
        FetchError::Status(status) => status_failure(*status, error),
        _ => Failure::Wrong(describe(error)),
    }
}

fn http_failure(error: &HttpError) -> Failure {
    if error.is_local_fault() {
        Failure::Ours
    } else if error.is_timeout() {
        Failure::Hanging(describe(error))
    } else {
        Failure::Down(describe(error))
    }
}

fn status_failure(status: u16, error: &(dyn Error + Send + Sync + 'static)) -> Failure {
    let may_pass = matches!(status, 408 | 429 | 500..);
    if may_pass { Failure::Down(describe(error)) } else { Failure::Wrong(describe(error)) }
}

fn describe(error: &(dyn Error + Send + Sync + 'static)) -> String {
    printable(&Causes(error).to_string())
}
