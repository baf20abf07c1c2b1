//! The paid part of C7: one job more than the service runs at once (§5.8).

use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;
use stellar_agent_protocol::manifest::Service;
use tokio_util::sync::CancellationToken;

use super::Purchase;
use super::call::NO_PAYER;
use super::follow::{Buyer, Ending, Trial, unanswered_read};
use super::order::Order;
use super::patience::Patience;
use super::verdict::Verdict;
use crate::client::JobKey;
use crate::context::Context;
use crate::notes::{Notes, Stop};
use crate::{Finding, Rule, Severity};

const JOBS_WITHOUT_CAPACITY: u64 = 5;
const MAX_JOBS: u64 = 10;
/// The two reads are tried this often while the jobs are under way, and this many times at most.
const READ_INTERVAL: Duration = Duration::from_secs(2);
const MAX_READS: usize = 10;

#[derive(Default, Serialize)]
struct Tally {
    jobs: u64,
    accepted: u64,
    queued: u64,
    finished: u64,
    refused: u64,
}

/// Without a payer, C7 is its burst alone. With one, it earns nothing unless this part ran.
pub(crate) async fn run(
    cx: &Context,
    notes: &Notes,
    purchase: Option<Purchase>,
) -> Result<(), Stop> {
    if cx.options.payer.is_none() {
        notes.evidence("paid", json!({ "skipped": NO_PAYER }));
        return Ok(());
    }
    let Purchase { order: first, mut purse, clock, .. } =
        purchase.ok_or_else(|| Stop::skip("C4 did not pass, so no load is paid for"))?;
    if notes.has_failures() {
        notes.evidence("paid", json!({ "skipped": "the unpaid burst failed" }));
        return Ok(());
    }
    let target = cx.paid_target()?;
    let (terms, (jobs, turns)) = (cx.manifest.terms(target.service), size(target.service));
    Patience::admit(target.service, turns, cx.options.longest_job()).map_err(Stop::Skip)?;
    let signed = purse.sign(&clock, &terms, jobs).await?;
    let order = |signed| Order::new(cx, target, JobKey::random(), first.challenge.clone(), signed);
    let orders: Vec<_> = signed.into_iter().map(order).collect();

    notes.step(format!("paying for {jobs} jobs at once"));
    let patience =
        Patience::new(target.service, terms.max_timeout_seconds, turns, cx.options.longest_job());
    let buyer = Buyer { cx, notes, clock: &clock, target, trial: Trial::UnderLoad, patience };
    let ended = CancellationToken::new();
    let follow = async {
        let _at_the_end = ended.drop_guard_ref();
        join_all(orders.iter().map(|order| buyer.follow(order))).await
    };
    let (followed, ()) = tokio::join!(follow, keep_reading(cx, notes, &first, &ended));

    let (mut tally, mut verdicts) = (Tally { jobs, ..Tally::default() }, Vec::new());
    for (order, (ending, course)) in orders.iter().zip(followed) {
        tally.accepted += u64::from(course.status.is_some());
        tally.queued += u64::from(course.was_queued);
        tally.finished += u64::from(matches!(ending, Ending::Finished(..)));
        tally.refused += u64::from(matches!(ending, Ending::Busy(_) | Ending::Refused(_)));
        let buyer = &buyer;
        verdicts.push(async move { buyer.judge(order, ending, &course).await });
    }
    notes.evidence("paid", tally);

    let (mut skip, mut has_sold) = (None, false);
    for verdict in join_all(verdicts).await {
        match verdict {
            Ok(verdict) => has_sold |= matches!(verdict, Verdict::Bought(_)),
            Err(Stop::Broken(finding)) => notes.add(finding),
            Err(stop) => skip = Some(stop),
        }
    }
    match skip {
        Some(stop) => Err(stop),
        None if has_sold => Ok(()),
        None => Err(Stop::skip("the provider turned every job away, so none was seen under load")),
    }
}

/// How many jobs to pay for, and how many of them may have to run one after another.
pub(crate) fn size(service: &Service) -> (u64, u32) {
    let (jobs, at_once) = match service.capacity {
        Some(capacity) => {
            (capacity.concurrency.saturating_add(1).min(MAX_JOBS), capacity.concurrency)
        }
        None => (JOBS_WITHOUT_CAPACITY, 1),
    };
    (jobs, jobs.div_ceil(at_once.max(1)) as u32)
}

/// Q7, on the job that C4 bought.
async fn keep_reading(cx: &Context, notes: &Notes, job: &Order, ended: &CancellationToken) {
    let reads = [job.check_status(cx), job.get_result(cx)];
    for _ in 0..MAX_READS {
        for read in &reads {
            let finding = match cx.client.send(read).await {
                // What else a read may answer is for C5 to judge.
                Ok(answer) if !answer.is_busy() && answer.status < 500 => continue,
                Ok(answer) => unanswered_read(&answer),
                Err(silence) => match silence.breaks(Rule::Q7) {
                    Stop::Broken(finding) => Finding { severity: Severity::Warn, ..finding },
                    Stop::Skip(_) => return,
                },
            };
            return notes.add(finding);
        }
        if tokio::time::timeout(READ_INTERVAL, ended.cancelled()).await.is_ok() {
            return;
        }
    }
}
