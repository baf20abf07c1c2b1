//! The rolling day's budget. A price is held before signing, and then either spent or released.
//!
//! Times are the chain's, so setting this machine's clock changes nothing.

use serde::Serialize;
use stellar_agent_chain::{LedgerTime, PaymentFate, PaymentQuery, Uncertainty, find_payments};
use stellar_agent_database::{DatabaseError, Transaction, params};
use stellar_agent_protocol::{Amount, JobId, Network, Timestamp};

use crate::journal::{self, corrupt, from_json};
use crate::wallet::Settings;
use crate::{Job, PaymentClient, Terms, WalletError};

const MINUTE_MS: i64 = 60_000;
const DAY_MINUTES: i64 = 24 * 60;
/// Expired holds looked up at once: about five requests to the node.
const HOLDS_PER_REVIEW: u32 = 1000;

/// How a wallet stands against its limit per 24 hours, on one network.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Budget {
    /// The policy's `max_per_day`.
    pub limit: Amount,
    /// Paid in the last 24 hours, counted in whole minutes.
    pub spent: Amount,
    /// Reserved for payments that the chain has shown neither as paid nor as expired.
    pub held: Amount,
    /// What may still be spent.
    pub left: Amount,
}

impl Budget {
    /// Spending dated after `now` counts too, so a `now` that is too early frees nothing.
    pub(crate) fn read(
        tx: &Transaction<'_>,
        limit: Amount,
        network: Network,
        now: Timestamp,
    ) -> Result<Self, DatabaseError> {
        let sums = tx.one(
            "SELECT (SELECT coalesce(sum(units), 0) FROM spending \
                     WHERE network = ?1 AND minute >= ?2), \
                    (SELECT coalesce(sum(units), 0) FROM held WHERE network = ?1)",
            params![&network.to_string(), now.as_millisecond() / MINUTE_MS - DAY_MINUTES],
            |row| Ok([row.get(0)?, row.get(1)?].map(Amount::from_units)),
        )?;
        let [spent, held] = sums.ok_or_else(|| corrupt("the budget"))?;
        Ok(Self { limit, spent, held, left: limit.saturating_sub(spent).saturating_sub(held) })
    }
}

pub(crate) fn hold(tx: &Transaction<'_>, job: &Job, at: Timestamp) -> Result<(), DatabaseError> {
    let held = tx.execute(
        "INSERT INTO holds (job, network, units, reserved_at_ms, expiration_ledger) \
         VALUES (?1, ?2, ?3, ?4, ?5)",
        params![
            &job.id.to_string(),
            &job.terms.network.to_string(),
            units(job.terms.price),
            at.as_millisecond(),
            job.authorization.expiration_ledger,
        ],
    );
    held.map(drop)
}

/// Turns the job's hold, if it still has one, into spending at `at`, or when it was placed if that
/// is later.
pub(crate) fn spend(tx: &Transaction<'_>, job: JobId, at: Timestamp) -> Result<(), DatabaseError> {
    tx.execute(
        "INSERT INTO spending \
         SELECT network, max(reserved_at_ms, ?2) / ?3, units FROM holds WHERE job = ?1 \
         ON CONFLICT DO UPDATE SET units = units + excluded.units",
        params![&job.to_string(), at.as_millisecond(), MINUTE_MS],
    )?;
    release(tx, job)
}

/// Counts a payment whose hold was released.
pub(crate) fn spend_unheld(
    tx: &Transaction<'_>,
    terms: &Terms,
    at: Timestamp,
) -> Result<(), DatabaseError> {
    let spent = tx.execute(
        "INSERT INTO spending VALUES (?1, ?2, ?3) \
         ON CONFLICT DO UPDATE SET units = units + excluded.units",
        params![&terms.network.to_string(), at.as_millisecond() / MINUTE_MS, units(terms.price)],
    );
    spent.map(drop)
}

pub(crate) fn release(tx: &Transaction<'_>, job: JobId) -> Result<(), DatabaseError> {
    tx.execute("DELETE FROM holds WHERE job = ?1", params![&job.to_string()]).map(drop)
}

/// No account holds more.
fn units(amount: Amount) -> i64 {
    amount.units().try_into().unwrap_or(i64::MAX)
}

fn expired_holds(
    tx: &Transaction<'_>,
    network: Network,
    ledger: u32,
) -> Result<Vec<(JobId, PaymentQuery)>, DatabaseError> {
    tx.all(
        "SELECT job, authorization, since_ledger FROM holds CROSS JOIN purchases ON id = job \
         WHERE network = ?1 AND expiration_ledger <= ?2 ORDER BY expiration_ledger LIMIT ?3",
        params![&network.to_string(), ledger, HOLDS_PER_REVIEW],
        |row| {
            let id = row.parse(0)?;
            let (authorization, since_ledger) = (from_json(row.get(1)?)?, row.get(2)?);
            Ok((id, PaymentQuery { authorization, since_ledger, hint: None }))
        },
    )
}

impl PaymentClient {
    /// The wallet's budget by the chain's clock, after asking the chain about expired holds.
    pub async fn budget(&self) -> Result<Budget, WalletError> {
        let now = self.review_holds().await?.closed_at;
        let (network, node) = (self.rpc.network(), self.node.clone());
        let read = move |tx: &Transaction<'_>| {
            let settings = Settings::read(tx)?;
            let (earliest, _) = settings.time_bounds(node.as_deref(), now);
            Ok(Budget::read(tx, settings.policy()?.max_per_day, network, earliest)?)
        };
        self.journal.database.read(read).await
    }

    /// Settles the holds whose payments can no longer land, and gives the latest ledger. A node
    /// that is not the owner's settles none.
    pub(crate) async fn review_holds(&self) -> Result<LedgerTime, WalletError> {
        let (now, network) = (self.clock().await?.refresh().await?, self.rpc.network());
        let database = &self.journal.database;
        let expired = database.read(move |tx| expired_holds(tx, network, now.sequence)).await?;
        if expired.is_empty() {
            return Ok(now);
        }
        let (jobs, queries): (Vec<_>, Vec<_>) = expired.into_iter().unzip();
        let (fates, node) = (find_payments(&self.rpc, &queries).await?, self.node.clone());
        let settle = move |tx: &Transaction<'_>| {
            if Settings::read(tx)?.doubts(node.as_deref()) {
                return Ok(());
            }
            jobs.iter().zip(&fates).try_for_each(|(&job, fate)| match *fate {
                PaymentFate::Paid(settlement) => journal::mark_paid(tx, job, settlement),
                PaymentFate::Unpaid => journal::mark_not_charged(tx, job),
                PaymentFate::Open | PaymentFate::Unknown(Uncertainty::NodeBehind) => Ok(()),
                // It may have been paid, but no later than now. Held, it would count for ever.
                PaymentFate::Unknown(_) => spend(tx, job, now.closed_at),
            })
        };
        database.write(settle).await?;
        Ok(now)
    }
}
