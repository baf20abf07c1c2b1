//! Whether a pool takes another job, and when a queued one will start (§5.8).

use std::time::Duration;

use stellar_agent_chain::LedgerTime;
use stellar_agent_protocol::Charge;

use crate::state::{Record, Stage};

/// Ledgers that a payment must have left when its settlement begins: the next one may already be
/// closing.
const SETTLING_LEDGERS: u32 = 2;
/// A new measurement moves the mean by one part in this many.
const SMOOTHING: u32 = 5;

/// How many jobs run at once, and how many may wait.
///
/// The limits count every process that shares the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// Jobs that run at once. Default 4.
    pub concurrency: u32,
    /// Jobs that may wait for a slot. Default 100.
    pub max_queued: u32,
    /// The longest expected wait with which a job is still taken; zero means no queue.
    /// Default 60 s.
    pub max_queue_wait: Duration,
}

impl Default for Capacity {
    fn default() -> Self {
        Self { concurrency: 4, max_queued: 100, max_queue_wait: Duration::from_secs(60) }
    }
}

/// A pool's unfinished jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Load {
    /// `upfront` jobs whose payment is settling. They have a place, but hold no slot.
    pub reserved: u32,
    pub queued: u32,
    pub running: u32,
    pub mean_run: Duration,
}

/// The pool is full, and should have room after this long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Full(pub Duration);

impl Load {
    /// Decides on one more job, which must start within `must_start_in` if that is given (Q2).
    pub fn admit(&self, capacity: Capacity, must_start_in: Option<Duration>) -> Result<(), Full> {
        let ahead = self.reserved + self.queued + self.running;
        let Some(waiting) = ahead.checked_sub(capacity.concurrency) else { return Ok(()) };
        let wait = self.wait_at(waiting + 1, capacity.concurrency);
        let allowed = capacity.max_queue_wait.min(must_start_in.unwrap_or(Duration::MAX));
        // Whole seconds, as the manifest states it: a run 2 ms over its round figure costs no place.
        if waiting < capacity.max_queued
            && !allowed.is_zero()
            && wait.as_secs() <= allowed.as_secs()
        {
            return Ok(());
        }
        Err(Full(wait.saturating_sub(allowed).max(self.wait_at(1, capacity.concurrency))))
    }

    /// The expected wait of the job at `position`, where 1 is next.
    pub fn wait_at(&self, position: u32, concurrency: u32) -> Duration {
        self.mean_run.saturating_mul(position) / concurrency.max(1)
    }

    /// Whether a job may start now. One that is not in the queue never overtakes it.
    pub fn has_slot(&self, concurrency: u32, is_queued: bool) -> bool {
        self.running < concurrency && (is_queued || self.queued == 0)
    }

    pub fn add(&mut self, job: &Record) {
        if let Some(count) = self.count_of(job) {
            *count += 1;
        }
    }

    /// The load once a job has moved on, perhaps after a run that took this long.
    pub fn after(mut self, from: &Record, to: &Record, run: Option<Duration>) -> Self {
        if let Some(count) = self.count_of(from) {
            *count = count.saturating_sub(1);
        }
        self.add(to);
        if let Some(run) = run {
            self.measure(run);
        }
        self
    }

    fn count_of(&mut self, job: &Record) -> Option<&mut u32> {
        match job.stage {
            Stage::Settling if job.terms.charge == Charge::Upfront => Some(&mut self.reserved),
            Stage::Queued => Some(&mut self.queued),
            Stage::Running => Some(&mut self.running),
            _ => None,
        }
    }

    fn measure(&mut self, run: Duration) {
        self.mean_run = self.mean_run - self.mean_run / SMOOTHING + run / SMOOTHING;
    }
}

/// The last ledger at which `on-success` work can start and still be settled (S2).
pub(crate) fn start_by_ledger(expiration_ledger: u32, work: Duration, ledger: &LedgerTime) -> u32 {
    let working = work.as_micros().div_ceil(ledger.interval.as_micros().max(1));
    expiration_ledger
        .saturating_sub(SETTLING_LEDGERS)
        .saturating_sub(working.try_into().unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn seconds(n: u64) -> Duration {
        Duration::from_secs(n)
    }

    const TWO_AND_EIGHT: Capacity =
        Capacity { concurrency: 2, max_queued: 8, max_queue_wait: seconds(40) };

    fn load(running: u32, queued: u32) -> Load {
        Load { reserved: 0, queued, running, mean_run: Duration::from_millis(10_002) }
    }

    #[test]
    fn takes_jobs_until_the_queue_is_full() {
        assert!(load(2, 7).admit(TWO_AND_EIGHT, None).is_ok());
        assert_eq!(load(2, 8).admit(TWO_AND_EIGHT, None).unwrap_err().0.as_secs(), 5);
        assert!(Load { reserved: 1, ..load(2, 7) }.admit(TWO_AND_EIGHT, None).is_err());
    }

    #[test]
    fn slower_runs_shorten_the_queue() {
        let mut load = load(2, 5);
        assert!(load.admit(TWO_AND_EIGHT, None).is_ok());
        load.measure(seconds(60));
        assert_eq!(load.mean_run.as_secs(), 20);
        assert!(load.admit(TWO_AND_EIGHT, None).is_err());
    }

    #[test]
    fn no_wait_means_no_queue_however_quick_the_work() {
        let no_queue = Capacity { max_queue_wait: Duration::ZERO, ..TWO_AND_EIGHT };
        let quick = |running| Load { running, ..Load::default() };
        assert!(quick(1).admit(no_queue, None).is_ok());
        assert!(quick(2).admit(no_queue, None).is_err());
    }

    #[test]
    fn a_job_that_would_outwait_its_payment_is_refused() {
        assert!(load(2, 3).admit(TWO_AND_EIGHT, Some(seconds(20))).is_ok());
        assert!(load(2, 3).admit(TWO_AND_EIGHT, Some(seconds(19))).is_err());
    }

    #[test]
    fn a_new_job_does_not_overtake_the_queue() {
        assert!(!load(1, 1).has_slot(2, false));
        assert!(load(1, 1).has_slot(2, true));
    }
}
