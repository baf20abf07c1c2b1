//! The part of a config that takes a restart to change, and the kit's settings for it.

use std::{net::SocketAddr, num::NonZeroU32, time::Duration};

use stellar_agent_protocol::Network;
use stellar_agent_provider_kit::{FileLocation, RateLimit, Settings, database::Location};

use super::{
    ConfigErrors, ConfigFile, Fault, Overrides,
    mistake::Gathered,
    resolve::{Given, seconds},
};

const DEFAULT_LEASE: Duration = Duration::from_secs(30);

/// What a running gateway cannot change.
#[derive(Clone)]
pub(crate) struct Fixed {
    pub(super) id: String,
    pub(super) network: Network,
    rpc_url: Option<String>,
    facilitator: String,
    facilitator_headers: Vec<(String, String)>,
    pub(super) store: Location,
    pub(super) files: Option<FileLocation>,
    pub(super) listen: SocketAddr,
    settle_timeout: Option<Duration>,
    run_jobs: bool,
    lease: Duration,
    rate_limit: Option<RateLimit>,
    dev: bool,
}

impl ConfigFile {
    pub(super) fn fixed(&self, overrides: &Overrides) -> Result<Fixed, ConfigErrors> {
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
}

impl Fixed {
    pub async fn settings(&self) -> Settings {
        if self.store == Location::Memory {
            tracing::warn!("the store is in memory: a restart loses paid jobs and the books");
        }
        // Left unnamed, the public facilitator yields to a devnet's, whose chain is the one watched.
        let public = self.network.default_facilitator_url();
        let facilitator =
            Some(&self.facilitator).filter(|url| Some(url.trim_end_matches('/')) != public);
        let settings = Settings::new(self.network)
            .given(facilitator, Settings::facilitator_url)
            .database(self.store.clone())
            .run_jobs(self.run_jobs)
            .lease(self.lease)
            .given(self.rpc_url.as_ref(), Settings::rpc_url)
            .given(self.files.clone(), Settings::files)
            .given(self.settle_timeout, Settings::settle_timeout)
            .given(self.rate_limit.clone(), Settings::rate_limit);
        let settings = (self.facilitator_headers.iter())
            .fold(settings, |settings, (name, value)| settings.facilitator_header(name, value));
        if self.dev { settings.or_local_devnet().await } else { settings }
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
