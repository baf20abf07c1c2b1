//! What a buyer is shown of a job (§5.5), and when it should look again (Q6).

use std::time::Duration;

use serde_json::value::RawValue;
use stellar_agent_protocol::{
    Charged, JobStatus, JobView, PaymentReceipt, Problem, QueuePlace, RefundReceipt, Timestamp,
};

use crate::{
    state::{Holder, Record, Stage, Tender},
    time,
};

/// A queued job's position, and its expected wait.
pub(crate) type Place = (u32, Duration);

/// `None` means 409 (J7). A buyer whose token we made must be given a view to carry it, so for
/// that buyer a settling payment is an uncertain one.
pub(crate) fn shown_status(job: &Record) -> Option<JobStatus> {
    job.status().or((job.holder != Holder::Buyer).then_some(JobStatus::PaymentUncertain))
}

pub(crate) fn job_view(
    job: &Record,
    status: JobStatus,
    output: Option<Box<RawValue>>,
    place: Option<Place>,
    now: Timestamp,
) -> JobView {
    let failure = job.failure.as_ref();
    let charged = Charged::of(status, job.terms.charge, failure.map(|failure| failure.code));
    JobView {
        job_id: job.id,
        service: job.terms.service.clone(),
        status,
        charge: job.terms.charge,
        charged,
        created_at: job.created_at,
        updated_at: job.updated_at,
        expires_at: job.expires_at(),
        output,
        error: failure.map(|failure| Problem {
            detail: failure.detail.clone(),
            ..Problem::job_failure(failure.code)
        }),
        payment: receipt(job).filter(|_| charged == Charged::Yes),
        refund: job.refund.map(|transaction| RefundReceipt { transaction, amount: job.price() }),
        delivery_receipt: None,
        queue: place.map(|(position, wait)| QueuePlace {
            position: position.into(),
            estimated_start_at: time::later(now, Duration::from_millis(wait.as_millis() as u64)),
        }),
        job_token: None,
    }
}

fn receipt(job: &Record) -> Option<PaymentReceipt> {
    let (Tender::X402 { authorization, .. }, Some(receipt)) = (&job.tender, job.receipt) else {
        return None;
    };
    let transfer = authorization.transfer;
    Some(PaymentReceipt {
        network: job.terms.network,
        asset: transfer.asset,
        amount: transfer.amount,
        pay_to: transfer.to,
        payer: transfer.from,
        transaction: receipt.transaction,
        settled_at: receipt.settled_at,
    })
}

/// The time until an unfinished job is next likely to change.
pub(crate) fn next_change(
    job: &Record,
    place: Option<Place>,
    ledger_interval: Duration,
    now: Timestamp,
) -> Duration {
    match (job.stage, place) {
        (_, Some((_, wait))) => wait,
        (Stage::Running, _) => {
            let elapsed = time::between(job.updated_at, now);
            let remaining = job.terms.pool.load.lock().mean_run.saturating_sub(elapsed);
            // A job that is overdue is asked after less and less often.
            remaining.max(elapsed / 10)
        }
        _ => ledger_interval / 2,
    }
}
