//! Taking a job: its id, its payment and its place in the pool, in one transaction (§5.4, step 8).

use std::{sync::Arc, time::Duration};

use stellar_agent_chain::Authorization;
use stellar_agent_database::{DatabaseError, Transaction, params};
use stellar_agent_protocol::{Amount, JobId, Problem, ProblemCode};

use super::{Shared, Store, Work, presented, rows, tallies};
use crate::{
    Capacity, Sale,
    capacity::{Full, Load},
    state::{Record, Tender, WorkerId},
};

#[derive(Clone)]
pub(crate) struct Claim {
    /// The job, before it has a number or a stage.
    pub job: Record,
    pub work: Work,
    pub capacity: Capacity,
    pub claimant: WorkerId,
    pub claimant_runs_jobs: bool,
    /// For an `on-success` payment: the last ledger to start at, and the time until then.
    pub start_by: Option<(u32, Duration)>,
    /// The most that the payer's unsettled jobs may add up to, this one included.
    pub payer_covers: Amount,
    pub was_presented: bool,
}

/// The id or the payment belongs to a job already.
pub(crate) enum Conflict {
    Job(Box<Record>),
    PaymentUsed,
}

pub(crate) enum Unclaimed {
    Conflict(Conflict),
    Full(Full),
    /// The payer's other unsettled jobs leave too little for this one.
    Uncovered,
    /// The bookkeeper refused.
    Declined(Box<Problem>),
    Database(DatabaseError),
}

impl From<DatabaseError> for Unclaimed {
    fn from(error: DatabaseError) -> Self {
        Self::Database(error)
    }
}

impl Store {
    pub async fn claim(&self, claim: Arc<Claim>) -> Result<Record, Unclaimed> {
        let shared = self.shared.clone();
        let result = self.database.write(move |tx| match shared.claim(tx, &claim) {
            // These two are common under load, and change nothing.
            Err(refusal @ (Unclaimed::Full(_) | Unclaimed::Uncovered)) => Ok(Err(refusal)),
            claimed => claimed.map(Ok),
        });
        let result = result.await.flatten();
        self.note_write(matches!(result, Err(Unclaimed::Database(_))));
        let (job, load) = result?;
        self.shared.rows.saw_load(&job.terms.pool, load);
        Ok(job)
    }

    pub async fn conflict(
        &self,
        id: JobId,
        payment: Option<Authorization>,
    ) -> super::Result<Option<Conflict>> {
        self.read(move |tx, shared| shared.conflict(tx, id, payment)).await
    }
}

impl Shared {
    fn claim(&self, tx: &Transaction<'_>, claim: &Claim) -> Result<(Record, Load), Unclaimed> {
        let Claim { ref work, capacity, start_by, .. } = *claim;
        let mut job = claim.job.clone();
        let (id, payment) = (job.id, job.open_payment().map(|(authorization, _)| authorization));
        // A repeat is told that it is one, whatever else stands in its way.
        let refuse =
            |otherwise| Err(self.conflict(tx, id, payment)?.map_or(otherwise, Unclaimed::Conflict));

        tallies::lock_pool(tx, &job.terms)?;
        let mut load = rows::read_load(tx, job.terms.pool.seq)?;
        if let Err(full) = load.admit(capacity, start_by.map(|(_, time_left)| time_left)) {
            return refuse(Unclaimed::Full(full));
        }
        if let Some(payment) = payment
            && !tallies::add_debt(tx, payment.payer(), job.terms.price, claim.payer_covers)?
        {
            return refuse(Unclaimed::Uncovered);
        }

        let has_slot = claim.claimant_runs_jobs && load.has_slot(capacity.concurrency, false);
        job.begin(claim.claimant, has_slot);
        if let Some(payment) = payment.filter(|_| claim.was_presented) {
            presented::remove(tx, &payment)?;
        }
        let Some(seq) = insert(tx, &job, start_by.map(|(ledger, _)| ledger))? else {
            return refuse(Unclaimed::Conflict(Conflict::PaymentUsed));
        };
        job.seq = seq;
        work.insert(tx, seq)?;
        load.add(&job);
        tallies::write_load(tx, job.terms.pool.seq, load)?;

        if payment.is_none() {
            let reserved = match &self.bookkeeper {
                Some(bookkeeper) => bookkeeper.reserve(tx, &Sale::of(&job))?,
                None => Err(Problem::new(ProblemCode::Unavailable)
                    .with_detail("This provider keeps no accounts.")),
            };
            reserved.map_err(|problem| Unclaimed::Declined(problem.into()))?;
        }
        Ok((job, load))
    }

    fn conflict(
        &self,
        tx: &Transaction<'_>,
        id: JobId,
        payment: Option<Authorization>,
    ) -> super::Result<Option<Conflict>> {
        // The payment is read first: a job that is claimed between the two reads is then found by
        // its id, and not mistaken for another job that took the payment.
        let is_used = payment.map_or(Ok(false), |payment| is_claimed(tx, &payment))?;
        let used = is_used.then_some(Conflict::PaymentUsed);
        Ok(self.rows.by_id(tx, id)?.map(|job| Conflict::Job(job.into())).or(used))
    }
}

pub(super) fn is_claimed(tx: &Transaction<'_>, payment: &Authorization) -> super::Result<bool> {
    let sql = "SELECT seq FROM jobs WHERE nonce = ?1 AND payer = ?2";
    let payer = rows::address_bytes(payment.payer());
    Ok(tx.one(sql, params![payment.nonce, &payer], |_| Ok(()))?.is_some())
}

/// `None` if the id or the payment is taken.
pub(super) fn insert(
    tx: &Transaction<'_>,
    job: &Record,
    start_by_ledger: Option<u32>,
) -> super::Result<Option<i64>> {
    let address;
    let payer = match &job.tender {
        Tender::X402 { authorization, .. } => {
            address = rows::address_bytes(authorization.transfer.from);
            &address
        }
        Tender::Account(account) => account.as_bytes(),
    };
    let (payment, failure) = (job.open_payment(), job.failure.as_ref());
    tx.insert(
        "INSERT INTO jobs (id, token_hash, binding, terms, pool, payer, nonce, expiration_ledger, \
         since_ledger, start_by_ledger, created_at, updated_at, stage, holder, worker, attempt, \
         runs, vouched_by, failure, failure_detail, erase_at) \
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?11, ?12, ?13, ?14, ?15, ?16, ?17, \
         ?18, ?19, ?20) ON CONFLICT DO NOTHING",
        params![
            job.id.as_bytes(),
            &job.token.0,
            job.binding.as_ref().map(|binding| &binding.0),
            job.terms.seq,
            job.terms.pool.seq,
            payer,
            payment.map(|(authorization, _)| authorization.nonce),
            payment.map(|(authorization, _)| authorization.expiration_ledger),
            payment.map(|(_, since_ledger)| since_ledger),
            start_by_ledger,
            job.created_at.as_millisecond(),
            job.stage as i64,
            job.holder as i64,
            job.worker.map(|worker| worker.0),
            job.attempt,
            job.runs,
            job.vouched_by.map(|worker| worker.0),
            failure.map(|failure| failure.code.as_str()),
            failure.and_then(|failure| failure.detail.as_deref()),
            job.is_finished().then(|| job.expires_at().as_millisecond()),
        ],
    )
}
