//! What a watcher's loops and its server have in common.

use std::error::Error;
use std::fs::File;

use stellar_agent_chain::registry::{Registries, ValidationStatus};
use stellar_agent_protocol::{Digest, Network, Timestamp};

use super::Settings;
use super::evidence::Evidence;
use super::health::{Health, Problem};
use super::purse::{Funds, Running};
use super::request::Request;
use super::store::Store;
use crate::{Payer, PublishError, Publisher};

pub(super) struct Shared {
    pub settings: Settings,
    pub publisher: Publisher,
    pub payer: Payer,
    pub store: Store,
    pub evidence: Evidence,
    pub health: Health,
    pub running: Running,
    pub _lock: File,
}

impl Shared {
    pub fn registries(&self) -> &Registries {
        self.publisher.registries()
    }

    pub fn network(&self) -> Network {
        self.registries().rpc().network()
    }

    /// The record of a request that the registry has listed. Only a lagging node lacks it.
    pub async fn status(&self, request: Digest) -> Result<ValidationStatus, Problem> {
        let status = self.read(self.registries().validation().status(request).await)?;
        self.read(status.ok_or(PublishError::NoRequest))
    }

    pub async fn funds(&self) -> Result<Funds, Problem> {
        let balance = self.read(self.payer.balance(self.registries().rpc()).await)?;
        let spent = self.stored(self.store.spent_in_day(Timestamp::now()).await)?;
        Ok(Funds {
            balance,
            left_today: self.settings.limits.max_daily_spend.saturating_sub(spent),
        })
    }

    /// The result of reading the chain, with any error turned into the watcher's problem.
    pub fn read<T, E: Error + Send + Sync + 'static>(
        &self,
        result: Result<T, E>,
    ) -> Result<T, Problem> {
        result.map_err(|error| self.health.fail(Problem::Registry, &error))
    }

    /// The same, for the data folder.
    pub fn stored<T, E: Error + Send + Sync + 'static>(
        &self,
        result: Result<T, E>,
    ) -> Result<T, Problem> {
        result.map_err(|error| self.health.fail(Problem::Storage, &error))
    }

    /// Logs and counts a request's step, once it is saved.
    pub fn note(&self, request: &Request) {
        let status = request.stage.as_str();
        tracing::info!(request = %request.hash, reason = request.reason, "{status}");
        metrics::counter!("verifier_request_steps_total", "status" => status).increment(1);
    }
}
