//! Holding a create-job request open for its result.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    Service,
    catalog::Offer,
    engine::{Core, OpenRequest, Progress},
    state::{Record, Stage},
};

/// How often a held request reads its job, in case another process is driving it.
const HOLD_POLL: Duration = Duration::from_millis(250);
/// What is left of a hold once shutdown begins: two ledgers, well inside the server's grace.
const DRAINING_HOLD: Duration = Duration::from_secs(12);

/// Waits for the job while that is worthwhile (J9), and gives it as it then stands.
pub(super) async fn hold(
    core: &Core,
    offer: &Offer,
    request: &mut OpenRequest,
    job: Record,
    arrived: Instant,
) -> Progress {
    let mut latest = Progress { job, output: None };
    let mut last_moment = arrived + Service::MAX_HOLD;
    loop {
        if core.is_draining() {
            last_moment = last_moment.min(Instant::now() + DRAINING_HOLD);
        }
        // A job has no view until its `upfront` payment has settled, so that is always waited for.
        let until = match latest.job.status() {
            None => last_moment,
            Some(_) => last_moment.min(arrived + offer.hold),
        };
        let now = Instant::now();
        if now >= until || !may_end_within(offer, &latest.job, until - now) {
            return latest;
        }
        let news = tokio::time::timeout(HOLD_POLL.min(until - now), request.progress.changed());
        if news.await.is_ok() {
            latest = request.progress.borrow_and_update().clone().unwrap_or(latest);
        } else if let Ok(Some(job)) = core.store.find(latest.job.id).await {
            latest = Progress { job, output: None };
        }
    }
}

fn may_end_within(offer: &Offer, job: &Record, time_left: Duration) -> bool {
    let work = offer.terms.expected_duration;
    match job.stage {
        Stage::Settling => true,
        Stage::Running => work <= offer.hold,
        Stage::Queued => {
            let load = *job.terms.pool.load.lock();
            load.wait_at(load.queued, offer.capacity.concurrency) + work <= time_left
        }
        Stage::Uncertain | Stage::Watched | Stage::Succeeded | Stage::Failed => false,
    }
}
