//! From a config file to what the provider kit runs.

use std::{fmt, net::SocketAddr, num::NonZeroU32, time::Duration};

use stellar_agent_protocol::{Address, Finding, Manifest, Mode, Network};
use stellar_agent_provider_kit::{
    DataUse, FileLocation, Listing, RateLimit, Service, Settings, StartError, database::Location,
};

use super::{
    ConfigErrors, ConfigFile, Fault,
    mistake::{Gathered, Mistake},
    services::Resolved,
};
use crate::upstream::Upstream;

const DEFAULT_LEASE: Duration = Duration::from_secs(30);

/// Values that replace the config's. What they replace is not looked up, so its variable need not
/// be set.
#[derive(Clone, Default)]
pub struct Overrides {
    /// Replaces `baseUrl`.
    pub base_url: Option<String>,
    /// Replaces `network`.
    pub network: Option<Network>,
    /// Replaces `payTo`, and drops the `agentId` that belongs to it.
    pub pay_to: Option<Address>,
    /// Replaces `facilitator`, and drops the `facilitatorHeaders` that are meant for it.
    pub facilitator: Option<String>,
    /// Replaces `rpcUrl`.
    pub rpc_url: Option<String>,
    /// Replaces `store`, and drops the `files` that belong to it.
    pub store: Option<Location>,
    /// Replaces `listen` and `PORT`.
    pub listen: Option<SocketAddr>,
    /// Acts as `"dev": true`.
    pub dev: bool,
}

/// A config with every value looked up and checked.
#[derive(Clone)]
pub struct Config {
    pub(crate) fixed: Fixed,
    pub(crate) listing: Listing,
    pub(crate) upstreams: Vec<Upstream>,
    manifest: Manifest,
    manifest_url: String,
}

/// What a running gateway cannot change.
#[derive(Clone)]
pub(crate) struct Fixed {
    id: String,
    network: Network,
    rpc_url: Option<String>,
    facilitator: String,
    facilitator_headers: Vec<(String, String)>,
    store: Location,
    files: Option<FileLocation>,
    listen: SocketAddr,
    settle_timeout: Option<Duration>,
    run_jobs: bool,
    lease: Duration,
    rate_limit: Option<RateLimit>,
    dev: bool,
}

impl Config {
    /// The manifest that buyers will read.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Where they will read it.
    pub fn manifest_url(&self) -> &str {
        &self.manifest_url
    }

    /// Where to listen.
    pub fn listen(&self) -> SocketAddr {
        self.fixed.listen
    }
}

impl ConfigFile {
    /// Looks up every variable, reads the schema files, and checks the result against the Provider
    /// Standard. It calls no server.
    pub fn resolve(&self, overrides: &Overrides) -> Result<Config, ConfigErrors> {
        let mut mistakes = Gathered::default();
        let base_url =
            mistakes.keep(overrides.base_url.clone().map_or_else(|| self.base_url(), Ok));
        let payee = match overrides.pay_to {
            Some(pay_to) => Some((pay_to, None)),
            None => mistakes.keep(self.pay_to()).zip(mistakes.keep(self.agent_id())),
        };
        let fixed = mistakes.keep(self.fixed(overrides));
        let services = mistakes.keep(self.services());
        mistakes.keep(self.check_limits(base_url.as_deref(), overrides));
        let ((base_url, (pay_to, agent_id)), (fixed, services)) =
            mistakes.finish(base_url.zip(payee).zip(fixed.zip(services)))?;
        self.check_files(&fixed, &services)?;

        let listing = self.listing(&base_url, pay_to, agent_id).id(&fixed.id);
        let listing = services.iter().map(|s| s.service.clone()).fold(listing, Listing::service);
        let (manifest_url, manifest) =
            listing.check(fixed.network).map_err(|error| self.trace_back(error, &services))?;
        let upstreams = services.into_iter().map(|s| s.upstream).collect();
        Ok(Config { upstreams, fixed, listing, manifest, manifest_url })
    }

    fn check_limits(
        &self,
        base_url: Option<&str>,
        overrides: &Overrides,
    ) -> Result<(), ConfigErrors> {
        let is_local = base_url.is_some_and(|url| Mode::for_url(url) == Mode::Development);
        let fault = if is_local && self.written.dev == Some(false) && !overrides.dev {
            Fault::new("/baseUrl", "http:// is for development, and \"dev\" is false")
                .suggest("use the public https:// address, or pass --dev")
        } else if self.hold() > Service::MAX_HOLD {
            Fault::new("/holdSeconds", "a request may be held for 30 seconds at most")
                .suggest("use 0 to 30; buyers poll for a job that takes longer")
        } else {
            return Ok(());
        };
        Err(self.refuse(fault))
    }

    /// Otherwise each buyer would pay, and the API would work, for a file that cannot be kept.
    fn check_files(&self, fixed: &Fixed, services: &[Resolved]) -> Result<(), ConfigErrors> {
        if matches!(fixed.store, Location::Url(_))
            && fixed.files.is_none()
            && let Some(at) = services.iter().position(|s| s.upstream.answers_with_files())
        {
            let name = &self.written.services[at].name;
            let problem = format!("{name:?} answers with files, which PostgreSQL does not keep");
            let help = "add \"files\": s3://bucket/prefix, or a folder that all gateways share";
            return Err(self.refuse(Fault::new("/store", problem).suggest(help)));
        }
        Ok(())
    }

    pub(super) fn hold(&self) -> Duration {
        self.written.hold_seconds.map_or(Service::MAX_HOLD, seconds)
    }

    fn fixed(&self, overrides: &Overrides) -> Result<Fixed, ConfigErrors> {
        let written = &self.written;
        let network = overrides.network.unwrap_or(written.network);
        let mut mistakes = Gathered::default();
        let facilitator = match &overrides.facilitator {
            Some(url) => Some((url.clone(), Vec::new())),
            None => {
                mistakes.keep(self.facilitator()).zip(mistakes.keep(self.facilitator_headers()))
            }
        };
        let store = match &overrides.store {
            Some(store) => Some((store.clone(), None)),
            None => mistakes.keep(self.store()).zip(mistakes.keep(self.files())),
        };
        let rpc_url = overrides.rpc_url.clone().map_or_else(|| self.rpc_url(), |url| Ok(Some(url)));
        let rpc_url = mistakes.keep(rpc_url.and_then(|url| {
            if url.is_none() && network.default_rpc_url().is_none() {
                let fault = Fault::new("/network", format!("{network} has no default RPC"));
                return Err(self.refuse(fault.suggest("add \"rpcUrl\", or set STELLAR_RPC_URL")));
            }
            Ok(url)
        }));
        let listen = mistakes.keep(overrides.listen.map_or_else(|| self.listen(), Ok));
        let (((facilitator, facilitator_headers), (store, files)), (rpc_url, listen)) =
            mistakes.finish(facilitator.zip(store).zip(rpc_url.zip(listen)))?;
        Ok(Fixed {
            id: written.id.clone().unwrap_or_else(|| written.provider.name.clone()),
            network,
            rpc_url,
            facilitator,
            facilitator_headers,
            store,
            files,
            listen,
            settle_timeout: written.settle_timeout_seconds.map(seconds),
            run_jobs: written.run_queued_jobs.unwrap_or(true),
            lease: written.lease_seconds.map_or(DEFAULT_LEASE, seconds),
            rate_limit: written.rate_limit.as_ref().map(|limit| RateLimit {
                requests: NonZeroU32::get(limit.requests),
                window: seconds(limit.window_seconds),
                key_header: limit.key_header.clone(),
            }),
            dev: overrides.dev || written.dev == Some(true),
        })
    }

    fn listing(&self, base_url: &str, pay_to: Address, agent_id: Option<u32>) -> Listing {
        let (written, provider) = (&self.written, &self.written.provider);
        let data_use = provider.data_use.map(|declared| DataUse {
            stores_inputs: declared.stores_inputs,
            trains_on_inputs: declared.trains_on_inputs,
        });
        Listing::new(&provider.name, base_url, pay_to)
            .given(provider.description.as_ref(), Listing::description)
            .given(provider.homepage.as_ref(), Listing::homepage)
            .given(provider.terms_url.as_ref(), Listing::terms_url)
            .given(agent_id, Listing::agent_id)
            .given(data_use, Listing::data_use)
            .given(written.max_timeout_seconds.map(seconds), Listing::payment_life)
            .given(written.retention_seconds.map(seconds), Listing::retention)
            .given(written.manifest_path.as_ref(), Listing::manifest_path)
            .given(written.discovery_documents, Listing::discovery_documents)
    }

    /// Finds the line that made the manifest break a rule.
    fn trace_back(&self, error: StartError, services: &[Resolved]) -> ConfigErrors {
        match error {
            StartError::Manifest(findings) => {
                let locate = |finding: &Finding| -> Mistake {
                    let pointer = config_pointer(finding);
                    let message = format!("{} (rule {})", finding.message, finding.rule);
                    let fault = Fault::new(pointer, message).suggest(advice(pointer));
                    (services.iter().find_map(|service| service.locate_in_schema_file(&fault)))
                        .unwrap_or_else(|| self.source.locate(fault))
                };
                let mut mistakes: Vec<_> = findings.failures().map(locate).collect();
                mistakes.dedup_by(|a, b| (&a.file, &a.pointer) == (&b.file, &b.pointer));
                ConfigErrors(mistakes)
            }
            StartError::Service { service, problem } => {
                let index = self.written.services.iter().position(|entry| entry.name == service);
                let pointer = index.map_or("/services".into(), |at| format!("/services/{at}"));
                self.refuse(Fault::new(pointer, problem))
            }
            // The manifest's path is the one setting that a listing has.
            StartError::Setting(problem) => self.refuse(
                Fault::new("/manifestPath", problem).suggest("write a path such as /manifest.json"),
            ),
            other => self.refuse(Fault::new("", other)),
        }
    }
}

/// Where in the config a value of the manifest came from.
fn config_pointer(finding: &Finding) -> &str {
    let in_manifest = match (finding.pointer.as_str(), finding.rule) {
        // A finding about no one value is about the manifest's URL, or its size.
        ("", "M1" | "M6") => "/baseUrl",
        ("", _) => "/services",
        (pointer, _) => pointer,
    };
    let moved = ["/payment/accepts/0", "/jobs"].iter().find_map(|p| in_manifest.strip_prefix(p));
    moved.or(in_manifest.strip_suffix("/amount")).unwrap_or(in_manifest)
}

/// What the standard wants of the value at `pointer`.
fn advice(pointer: &str) -> &'static str {
    match pointer.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["baseUrl"] => "use the public https:// address, with no user, query or fragment",
        ["maxTimeoutSeconds"] => "use 30 to 300",
        ["retentionSeconds"] => "use 3600 or more",
        ["provider", "homepage" | "termsUrl"] => "use an https:// address",
        ["services"] => "list 1 to 25 services, of at most 256 KiB together",
        ["services", _, "name"] => "use a unique name of lowercase letters, digits, - and _",
        ["provider", "name"] | ["services", _, "title"] => "use one line of 1 to 120 characters",
        ["provider", "description"] => "use up to 500 characters, with no control character",
        ["services", _, "description"] => "use 1 to 1000 characters, with no control character",
        ["services", _, "price"] => "charge at least \"0.0000001\"",
        ["services", _, "tags", ..] => "use up to ten lowercase words",
        ["services", _, "examples", ..] => "give up to five examples that pass both schemas",
        ["services", _, "inputSchema" | "outputSchema", ..] => {
            "use JSON Schema 2020-12 with \"type\": \"object\" at its root and no outside $ref"
        }
        _ => "`stellar-gateway schema` prints each key's limits",
    }
}

impl Fixed {
    pub async fn settings(&self) -> Settings {
        let (mut rpc_url, mut facilitator) = (self.rpc_url.clone(), self.facilitator.clone());
        if self.dev
            && rpc_url.is_none()
            && let Some(origin) = stellar_agent_chain::local_devnet(self.network).await
        {
            tracing::info!("using the devnet at {origin}");
            rpc_url = Some(format!("{origin}/rpc"));
            // The public facilitator would settle on another chain than the one that is watched.
            if Some(facilitator.trim_end_matches('/')) == self.network.default_facilitator_url() {
                facilitator = format!("{origin}/facilitator");
            }
        }
        if self.store == Location::Memory {
            tracing::warn!("the store is in memory: a restart loses paid jobs and the books");
        }
        let settings = Settings::new(self.network)
            .facilitator_url(facilitator)
            .database(self.store.clone())
            .run_jobs(self.run_jobs)
            .lease(self.lease)
            .given(rpc_url, Settings::rpc_url)
            .given(self.files.clone(), Settings::files)
            .given(self.settle_timeout, Settings::settle_timeout)
            .given(self.rate_limit.clone(), Settings::rate_limit);
        (self.facilitator_headers.iter())
            .fold(settings, |settings, (name, value)| settings.facilitator_header(name, value))
    }

    /// The keys on which the two differ.
    pub fn changes(&self, new: &Self) -> Vec<&'static str> {
        let files = |fixed: &Self| format!("{:?}", fixed.files);
        let keys = [
            ("id (by default provider.name)", self.id != new.id),
            ("network", self.network != new.network),
            ("rpcUrl", self.rpc_url != new.rpc_url),
            ("facilitator", self.facilitator != new.facilitator),
            ("facilitatorHeaders", self.facilitator_headers != new.facilitator_headers),
            ("store", self.store != new.store),
            ("files", files(self) != files(new)),
            ("listen", self.listen != new.listen),
            ("settleTimeoutSeconds", self.settle_timeout != new.settle_timeout),
            ("runQueuedJobs", self.run_jobs != new.run_jobs),
            ("leaseSeconds", self.lease != new.lease),
            ("rateLimit", self.rate_limit != new.rate_limit),
            ("dev", self.dev != new.dev),
        ];
        keys.into_iter().filter_map(|(key, differs)| differs.then_some(key)).collect()
    }
}

pub(super) fn seconds(count: impl Into<u32>) -> Duration {
    Duration::from_secs(count.into().into())
}

/// Leaves a builder's default alone unless the config has a value.
pub(super) trait Given: Sized {
    fn given<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl Given for Listing {}
impl Given for Service {}
impl Given for Settings {}

/// URLs and headers are left out: they often hold API keys.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("manifest_url", &self.manifest_url).finish_non_exhaustive()
    }
}
