//! Puts jobs in this worker's name: queued ones as slots come free, and those of workers that are
//! gone.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use stellar_agent_database::DatabaseError;
use tokio::time::{Instant, MissedTickBehavior};

use super::{Core, presence::Driver};
use crate::{
    state::{Event, Failure, Record, Stage},
    store::Change,
    time,
};

/// How soon a change made by another process is noticed.
const POLL: Duration = Duration::from_millis(200);
/// The least time between searches for orphaned and lapsed jobs.
const RESCUE_INTERVAL: Duration = Duration::from_millis(500);
/// Jobs started or dropped in one round.
const BATCH: u32 = 256;
/// How long a job waits for some process that still has its service. It covers a slow deploy.
const UNSERVED_GRACE: Duration = Duration::from_secs(60 * 60);

type Result<T> = std::result::Result<T, DatabaseError>;

impl Core {
    pub(super) async fn dispatch_forever(self: Arc<Self>) {
        let mut poll = tokio::time::interval(POLL);
        poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut next_rescue = Instant::now();
        loop {
            tokio::select! {
                _ = poll.tick() => {}
                () = self.queue_moved.notified() => {}
            }
            let mut round = self.start_queued().await;
            if round.is_ok() && Instant::now() >= next_rescue {
                round = self.rescue().await;
                next_rescue = Instant::now() + RESCUE_INTERVAL;
            }
            if let Err(error) = round {
                tracing::warn!(%error, "cannot look for jobs to start");
                tokio::time::sleep(RESCUE_INTERVAL).await;
            }
        }
    }

    pub fn takes_work(&self) -> bool {
        self.settings.run_jobs && !self.is_draining()
    }

    pub(super) fn wake_dispatcher_for(&self, job: &Record) {
        let load = *job.terms.pool.load.lock();
        if load.queued > 0 && load.running < self.offers.concurrency_for(&job.terms) {
            self.queue_moved.notify_one();
        }
    }

    async fn start_queued(self: &Arc<Self>) -> Result<()> {
        let pools = self.store.refresh_loads().await?;
        if !self.takes_work() {
            return Ok(());
        }
        let rounds = pools.into_iter().map(|(pool, load)| async move {
            let starts = self.startable(pool, load.running).await?.into_iter().map(|job| {
                let concurrency = Some(self.offers.concurrency_for(&job.terms));
                self.take(job, Change { concurrency, ..Event::Started(self.worker).into() })
            });
            join_all(starts).await.into_iter().collect()
        });
        join_all(rounds).await.into_iter().collect()
    }

    /// The first jobs in line that this process can take, as many as there are free slots.
    async fn startable(&self, pool: i64, running: u32) -> Result<Vec<Record>> {
        let concurrency = self.offers.concurrency(pool);
        let free = concurrency.unwrap_or(1).saturating_sub(running).min(BATCH);
        let (mut jobs, mut after, mut limit) = (Vec::new(), 0, free);
        while jobs.len() < free as usize {
            let page = self.store.next_in_line(pool, after, limit).await?;
            // Of a pool that is not served here, only the first job is looked at, for its age.
            let is_last = page.len() < limit as usize || concurrency.is_none();
            (after, limit) = (page.last().map_or(after, |job| job.seq), BATCH);
            jobs.extend(page.into_iter().filter(|job| self.can_end(job)));
            if is_last {
                break;
            }
        }
        jobs.truncate(free as usize);
        Ok(jobs)
    }

    async fn rescue(self: &Arc<Self>) -> Result<()> {
        if self.is_draining() {
            return Ok(());
        }
        self.store.catch_up_books(BATCH).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot book jobs that another process ended");
        });
        let late = self.store.too_late_to_start(self.clock.latest().sequence, BATCH).await?;
        let drops = late
            .iter()
            .map(|job| self.advance(job, Event::Dropped(Failure::started_too_late()), None));
        join_all(drops).await.into_iter().try_for_each(|dropped| dropped.map(drop))?;

        // Before the takeovers, so that these buyers' payments are not offered again.
        let unanswered = self.store.unanswered(BATCH).await?;
        let losses = unanswered.iter().map(|job| self.advance(job, Event::VoucherGone, None));
        join_all(losses).await.into_iter().try_for_each(|lost| lost.map(drop))?;

        // A job of ours without a driver was put in our name by a commit that seemed to fail.
        let mut orphans = self.store.mine_or_orphaned(self.worker).await?;
        orphans.retain(|job| job.worker != Some(self.worker) || !self.presence.is_driven(job.id));
        orphans.retain(|job| {
            job.stage == Stage::Settling || !job.terms.repeatable || self.can_end(job)
        });
        let adoptions = orphans.into_iter().map(|job| {
            let event = Event::Adopted { attempt: job.attempt, by: self.worker };
            self.take(job, event.into())
        });
        join_all(adoptions).await.into_iter().collect()
    }

    /// Whether this process can run the job, or has waited long enough to fail it.
    fn can_end(&self, job: &Record) -> bool {
        self.takes_work()
            && (self.offers.handler(&job.terms).is_some()
                || time::between(job.updated_at, time::now()) > UNSERVED_GRACE)
    }

    /// Applies a change, and drives the job if that put it in this worker's name.
    pub(super) async fn take(self: &Arc<Self>, job: Record, change: Change) -> Result<()> {
        let driver = Driver::begin(self, job.id);
        let is_adoption = matches!(change.event, Event::Adopted { .. });
        let taken = self.advance(&job, change, None).await?;
        if taken.applied && is_adoption {
            tracing::info!(job = %job.id, "taking over an interrupted job");
        }
        if taken.applied && taken.job.worker == Some(self.worker) {
            self.resume(driver, taken.job);
        }
        Ok(())
    }
}
