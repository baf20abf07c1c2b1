//! Sends each paid call to a provider, with failover, and keeps track of who delivers.

mod answer;
mod candidates;
mod capability;
mod delivery;
mod dispatch;
mod endpoint;
mod history;
mod output_check;
mod request;
mod self_test;
mod standings;
mod target;

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use stellar_agent_database::Database;
use stellar_agent_protocol::{Amount, Timestamp};
use stellar_agent_provider_kit::{Job, ServiceError};
use stellar_agent_transport::{Bytes, HttpClient, off_runtime};
use tokio::sync::watch;

use self::{
    answer::Output,
    candidates::Shortlist,
    dispatch::{Dispatch, Undelivered},
    history::Rules,
    standings::{SYNC_INTERVAL, Standings},
    target::Target,
};
pub use self::{
    capability::Capability,
    delivery::{Delivery, ProviderName},
    dispatch::{MAX_ANSWER_BYTES, RETRIES},
    history::{Health, HealthState, Reputation, Standing},
    output_check::OutputCheck,
};
pub(crate) use self::{endpoint::EndpointPolicy, self_test::routes};
use crate::{Config, Directory, StartError, providers::Registration};

/// When a buyer should ask again for a service that nobody can serve.
const UNSERVED_PAUSE: Duration = Duration::from_secs(5);
/// JSON up to this size is read in well under a millisecond.
const INLINE_BYTES: usize = 32 << 10;

/// One job to route.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The job.
    pub job: &'a Job,
    /// Its input, as JSON text.
    pub input: &'a Bytes,
    /// The name of the service that was bought.
    pub command: &'a str,
    /// What that service stands for.
    pub capability: &'a Capability,
    /// The offer's or the catalog entry's own price, not raised to the per-payment minimum.
    pub price: Amount,
    /// The provider whose offer was bought; `None` for a catalog entry.
    pub offered_by: Option<Registration>,
    /// The service's output schema, if it has one.
    pub output_check: Option<&'a OutputCheck>,
}

/// Routes calls. Clones share it.
#[derive(Clone)]
pub struct Router(Arc<Shared>);

struct Shared {
    config: Arc<Config>,
    directory: Directory,
    directory_change: watch::Receiver<i64>,
    standings: Arc<Standings>,
    shortlists: Mutex<HashMap<Capability, Shortlist>>,
    /// In the order of the config's.
    pinned: Vec<Target>,
    guarded: HttpClient,
    /// For pinned targets, which the operator may run on a private network.
    trusted: HttpClient,
}

impl Router {
    pub(crate) async fn open(
        config: Arc<Config>,
        directory: Directory,
        database: Database,
        guarded: HttpClient,
    ) -> Result<Self, StartError> {
        let routing = &config.routing;
        let rules = Rules {
            unhealthy_threshold: routing.unhealthy_threshold.into(),
            cooldown_ms: routing.unhealthy_cooldown_ms.try_into().unwrap_or(i64::MAX),
            decay: routing.recency_decay,
        };
        let pinned = config.pinned_targets.iter().map(|pin| Target::pinned(pin, routing));
        let pinned = pinned.collect::<Result<_, _>>()?;
        Ok(Self(Arc::new(Shared {
            standings: Standings::open(database, rules).await?,
            shortlists: Mutex::default(),
            directory_change: directory.watch(),
            trusted: HttpClient::trusted(),
            config,
            directory,
            pinned,
            guarded,
        })))
    }

    /// Does a job's work: returns a provider's output, and leaves its [`Delivery`] as the job's
    /// note. The service must not be repeatable, since an interrupted call may have been processed.
    pub async fn call(&self, call: Call<'_>) -> Result<Bytes, ServiceError> {
        let input = call.input.clone();
        let hash = off_thread_if_large(input.len(), move || answer::canonical_sha256(&input));
        let request_sha256 = hash.await.ok_or("the stored input is not JSON")?;
        let request = request::paid(call, self.0.config.network)?;
        let delivered = self.deliver(call, request).await;
        let (target, output) = delivered.map_err(|why| ServiceError::public(why.to_string()))?;
        call.job.set_note(serde_json::to_value(Delivery {
            registration: target.registration,
            provider_id: target.id,
            share_bps: target.share_bps,
            price: target.price.unwrap_or(call.price),
            provider_name: target.name,
            capability: call.capability.clone(),
            request_sha256,
            output_sha256: output.sha256,
            delivered_at: Timestamp::now(),
        })?);
        Ok(output.text)
    }

    async fn deliver(
        &self,
        call: Call<'_>,
        request: Bytes,
    ) -> Result<(Target, Output), Undelivered> {
        let Call { capability, offered_by, job, .. } = call;
        let routing = &self.0.config.routing;
        let of_use = Timestamp::now().duration_until(job.deadline()).try_into().unwrap_or_default();
        let budget = Duration::from_millis(routing.execution_budget_ms).min(of_use);
        let mut dispatch = Dispatch::new(self, call, request, budget);
        if let Some(offerer) = self.offerer(capability, offered_by)
            && let Some(delivered) =
                dispatch.offer_to(Target::registered(&offerer, routing)).await?
        {
            return Ok(delivered);
        }
        for target in self.others(capability, offered_by) {
            if let Some(delivered) = dispatch.offer_to(target).await? {
                return Ok(delivered);
            }
        }
        dispatch.ride_out().await
    }

    /// If nobody could take such a call now, when to ask again. It does not block.
    pub fn unavailable_for(
        &self,
        capability: &Capability,
        offered_by: Option<Registration>,
    ) -> Option<Duration> {
        let offerer = self.offerer(capability, offered_by);
        let is_served = offerer.is_some_and(|it| self.standing(it.registration).health.healthy)
            || self.others(capability, offered_by).next().is_some();
        (!is_served).then_some(UNSERVED_PAUSE)
    }

    /// A provider's health and reputation. It reads no database.
    pub fn standing(&self, registration: Registration) -> Standing {
        self.0.standings.standing(registration)
    }

    /// Saves this replica's latest outcomes and reads the others'. This happens each second anyway.
    pub async fn sync(&self) {
        if let Err(error) = self.0.standings.sync().await {
            tracing::warn!(%error, "cannot save the providers' health; retrying");
        }
        self.0.shortlists.lock().clear();
    }

    pub(crate) async fn sync_forever(self) {
        loop {
            tokio::time::sleep(SYNC_INTERVAL).await;
            self.sync().await;
        }
    }
}

impl std::fmt::Debug for Router {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Router").finish_non_exhaustive()
    }
}

/// Keeps one large document from holding up the other calls on this thread.
async fn off_thread_if_large<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if bytes <= INLINE_BYTES { work() } else { off_runtime(work).await }
}
