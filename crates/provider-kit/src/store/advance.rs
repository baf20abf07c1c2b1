//! Applying one event to one job, with everything that must change along with it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use stellar_agent_database::{Transaction, params};
use stellar_agent_protocol::Charge;

use super::{
    Result, Shared, Store,
    rows::{self, select_jobs},
    tallies,
};
use crate::{
    capacity::Load,
    state::{Event, Record, Stage, Tender},
    terms::Terms,
    time,
};

#[derive(Clone)]
pub(crate) struct Change {
    pub event: Event,
    /// The pool's slots, if this process is to run the job when there is a free one.
    pub concurrency: Option<u32>,
    pub outcome: Outcome,
}

/// What a run left behind.
#[derive(Clone, Default)]
pub(crate) struct Outcome {
    pub output: Option<Bytes>,
    pub note: Option<Arc<str>>,
    pub took: Option<Duration>,
}

impl From<Event> for Change {
    fn from(event: Event) -> Self {
        Self { event, concurrency: None, outcome: Outcome::default() }
    }
}

pub(crate) struct Advanced {
    /// The job as it now stands, whether or not the event applied.
    pub job: Record,
    pub applied: bool,
    pub just_finished: bool,
}

impl Store {
    pub async fn advance(&self, job: &Record, change: Change) -> Result<Advanced> {
        let (seq, terms) = (job.seq, job.terms.clone());
        let (advanced, load) =
            self.write(move |tx, shared| shared.advance(tx, seq, &terms, &change)).await?;
        if let Some(load) = load {
            self.shared.rows.saw_load(&job.terms.pool, load);
        }
        Ok(advanced)
    }
}

impl Shared {
    pub(super) fn advance(
        &self,
        tx: &Transaction<'_>,
        seq: i64,
        terms: &Arc<Terms>,
        Change { event, concurrency, outcome }: &Change,
    ) -> Result<(Advanced, Option<Load>)> {
        tallies::lock_pool(tx, terms)?;
        let sql = select_jobs!(" FROM jobs WHERE seq = ?1");
        let before = tx.one(sql, params![seq], |row| self.rows.record(tx, row))?;
        let before = before.ok_or_else(|| rows::corrupt("row"))?;
        let is_past_pool = before.stage == Stage::Settling && terms.charge == Charge::OnSuccess;
        let old_load = (!is_past_pool).then(|| rows::read_load(tx, terms.pool.seq)).transpose()?;

        let is_queued = before.stage == Stage::Queued;
        let has_slot =
            concurrency.zip(old_load).is_some_and(|(slots, load)| load.has_slot(slots, is_queued));
        let Some(mut job) = before.after(event.clone(), has_slot, time::now()) else {
            return Ok((Advanced { job: before, applied: false, just_finished: false }, old_load));
        };
        job.note = outcome.note.clone().or(job.note);
        let just_finished = job.is_finished() && !before.is_finished();
        // Before the row changes: a claim that holds this payer may be waiting to see the row.
        if let Some((payment, _)) = before.open_payment()
            && before.awaits_money()
            && !job.awaits_money()
        {
            tallies::remove_debt(tx, payment.payer(), terms.price)?;
        }
        update(tx, &job, outcome, just_finished)?;

        let load = old_load.map(|load| load.after(&before, &job, outcome.took));
        if let Some(load) = load.filter(|_| load != old_load) {
            tallies::write_load(tx, terms.pool.seq, load)?;
        }
        if just_finished {
            self.finish(tx, &job)?;
        } else if job.is_finished() && money_of(&job) != money_of(&before) {
            self.book_revision(tx, &job)?;
        }
        Ok((Advanced { job, applied: true, just_finished }, load))
    }

    fn finish(&self, tx: &Transaction<'_>, job: &Record) -> Result<()> {
        let forget_work = if job.terms.stores_inputs {
            "UPDATE job_work SET payment = NULL, checkpoint = NULL WHERE seq = ?1"
        } else {
            "DELETE FROM job_work WHERE seq = ?1"
        };
        tx.execute(forget_work, params![job.seq])?;
        if job.stage != Stage::Succeeded {
            tx.execute("UPDATE jobs SET output = NULL WHERE seq = ?1", params![job.seq])?;
        }
        self.book_finish(tx, job)
    }
}

fn money_of(job: &Record) -> (bool, bool, bool) {
    (job.is_paid(), job.is_refund_owed(), job.refund.is_some())
}

fn update(tx: &Transaction<'_>, job: &Record, outcome: &Outcome, finished: bool) -> Result<()> {
    let failure = job.failure.as_ref();
    tx.execute(
        "UPDATE jobs SET updated_at = ?2, stage = ?3, holder = ?4, worker = ?5, attempt = ?6, \
         runs = ?7, tx_hash = ?8, settled_at = ?9, failure = ?10, failure_detail = ?11, \
         refund_owed = ?12, erase_at = COALESCE(?13, erase_at), note = COALESCE(?14, note), \
         output = COALESCE(?15, output), refund_tx_hash = ?16, vouched_by = ?17 WHERE seq = ?1",
        params![
            job.seq,
            job.updated_at.as_millisecond(),
            job.stage as i64,
            job.holder as i64,
            job.worker.map(|worker| worker.0),
            job.attempt,
            job.runs,
            job.receipt.as_ref().map(|receipt| &receipt.transaction.0),
            job.receipt.map(|receipt| receipt.settled_at.as_millisecond()),
            failure.map(|failure| failure.code.as_str()),
            failure.and_then(|failure| failure.detail.as_deref()),
            // An account gets its money back from the bookkeeper.
            job.is_refund_owed() && matches!(job.tender, Tender::X402 { .. }),
            finished.then(|| job.expires_at().as_millisecond()),
            outcome.note.as_deref(),
            outcome.output.as_deref(),
            job.refund.as_ref().map(|refund| &refund.0),
            job.vouched_by.map(|worker| worker.0),
        ],
    )
    .map(drop)
}
