//! From a config file to what the provider kit runs.

use std::{fmt, net::SocketAddr, time::Duration};

use stellar_agent_protocol::{Address, Manifest, Mode, Network};
use stellar_agent_provider_kit::{DataUse, Listing, Service, Settings, database::Location};

use super::{ConfigErrors, ConfigFile, Fault, fixed::Fixed, mistake::Gathered, services::Resolved};
use crate::upstream::Upstream;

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
