//! Asks the chain, at each ledger, about every payment whose fate is open.
//!
//! Every process does this for every job. What the chain says is true whoever reports it, so no
//! lease is needed, and a dead worker's settlements are decided without waiting for its lease.

use std::{
    error::Error,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use stellar_agent_chain::{PaymentFate, PaymentQuery, find_payments};
use stellar_agent_transport::Causes;

use super::Core;
use crate::{
    state::{Event, Record, Witness},
    store::Change,
    time,
};

/// Keeps a very fast ledger from occupying the store.
pub(super) const SHORTEST_ROUND: Duration = Duration::from_millis(100);
/// A payment can stay undecidable for days.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

impl Core {
    pub(super) async fn watch_chain_forever(self: Arc<Self>) {
        let mut quiet_until = Instant::now();
        loop {
            let ledger = self.clock.latest();
            // A settlement takes a ledger. After that, its facilitator or worker may be hanging.
            let stalled = time::now().checked_sub(ledger.interval + SHORTEST_ROUND);
            let jobs = self.store.undecided(stalled.unwrap_or_default()).await.unwrap_or_default();
            if jobs.is_empty() {
                tokio::time::sleep((ledger.interval / 2).max(SHORTEST_ROUND)).await;
                continue;
            }
            if let Err(error) = self.decide(&jobs, &mut quiet_until).await {
                tracing::warn!(error = %Causes(&*error), "cannot decide open payments");
            }
            let next_ledger = self.clock.wait_for(ledger.sequence + 1);
            let next_ledger = tokio::time::timeout(ledger.interval * 2, next_ledger);
            let _ = tokio::join!(next_ledger, tokio::time::sleep(SHORTEST_ROUND));
        }
    }

    async fn decide(
        self: &Arc<Self>,
        jobs: &[Record],
        quiet_until: &mut Instant,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        let (jobs, queries): (Vec<_>, Vec<_>) = (jobs.iter())
            .filter_map(|job| {
                let (authorization, since_ledger) = job.open_payment()?;
                Some((job, PaymentQuery { authorization, since_ledger, hint: None }))
            })
            .unzip();
        let fates = find_payments(&self.rpc, &queries).await?;
        let writes =
            jobs.into_iter().zip(fates).filter_map(|(job, fate)| {
                if let PaymentFate::Unknown(reason) = &fate
                    && Instant::now() >= *quiet_until
                {
                    *quiet_until = Instant::now() + WARNING_INTERVAL;
                    tracing::warn!(job = %job.id, %reason, "the RPC cannot say if a job was paid");
                }
                let event = Event::of(&fate, job.open_payment()?.1, Witness::Watcher(self.worker))?;
                Some(self.take(
                    job.clone(),
                    Change { concurrency: self.slots_to_run(job), ..event.into() },
                ))
            });
        Ok(join_all(writes).await.into_iter().collect::<Result<_, _>>()?)
    }
}
