//! Payments that a facilitator was shown, and that no job has claimed.

use stellar_agent_chain::Authorization;
use stellar_agent_database::{Row, Transaction, params};
use stellar_agent_protocol::{Digest, JobId, TokenHash};

use super::{Result, Shared, Store, claim, rows, tallies};
use crate::{presentation::Presentation, state::Record, time};

macro_rules! select_presented {
    ($rest:literal) => {
        concat!(
            "SELECT terms, payer, nonce, expiration_ledger, since_ledger, id, token_hash, binding, \
             is_keyless FROM job_presented ",
            $rest
        )
    };
}

/// What the store knew of a payment.
pub(crate) enum Seen {
    Never,
    /// The request repeats this one. The expiry is the latest that it has had.
    Before(Box<Presentation>),
    /// It is a job's, or is held for another request.
    Elsewhere,
}

impl Store {
    pub async fn present(&self, new: Presentation) -> Result<Seen> {
        self.write(move |tx, shared| {
            let Authorization { nonce, expiration_ledger, .. } = new.authorization;
            let payer = rows::address_bytes(new.authorization.payer());
            if claim::is_claimed(tx, &new.authorization)? {
                return Ok(Seen::Elsewhere);
            }
            if insert(tx, &new)? {
                return Ok(Seen::Never);
            }
            let sql = select_presented!("WHERE nonce = ?1 AND payer = ?2");
            let first = tx.one(sql, params![nonce, &payer], |row| shared.presentation(tx, row))?;
            let Some(mut first) = first.filter(|first| first.is_repeated_by(&new)) else {
                return Ok(Seen::Elsewhere);
            };
            // A payer can sign one nonce twice, and either signature may be the one that lands.
            if expiration_ledger > first.authorization.expiration_ledger {
                // Another replica may have raised it further since the read.
                let sql = "UPDATE job_presented SET expiration_ledger = CASE \
                           WHEN expiration_ledger > ?3 THEN expiration_ledger ELSE ?3 END \
                           WHERE nonce = ?1 AND payer = ?2";
                if tx.execute(sql, params![nonce, &payer, expiration_ledger])? == 0 {
                    return Ok(Seen::Elsewhere);
                }
                first.authorization.expiration_ledger = expiration_ledger;
            }
            Ok(Seen::Before(first.into()))
        })
        .await
    }

    /// Up to `limit` presented payments that can no longer land after `ledger`.
    pub async fn lapsed_presentations(&self, ledger: u32, limit: u32) -> Result<Vec<Presentation>> {
        let sql =
            select_presented!("WHERE expiration_ledger <= ?1 ORDER BY expiration_ledger LIMIT ?2");
        self.read(move |tx, shared| {
            tx.all(sql, params![ledger, limit], |row| shared.presentation(tx, row))
        })
        .await
    }

    pub async fn forget_presentations(&self, lapsed: Vec<Presentation>) -> Result<()> {
        self.write(move |tx, _| {
            // Two processes that forget the same rows in turn cannot deadlock.
            tx.lock("forgetting")?;
            lapsed.iter().try_for_each(|lapsed| remove_lapsed(tx, lapsed).map(drop))
        })
        .await
    }

    /// Puts a payment in the books as a failed job, unless a job has claimed it.
    pub async fn book_presentation(&self, lapsed: Presentation) -> Result<Option<Record>> {
        self.write(move |tx, shared| {
            tallies::lock_pool(tx, &lapsed.terms)?;
            if !remove_lapsed(tx, &lapsed)? {
                return Ok(None);
            }
            let mut job = lapsed.unaccepted_job(time::now());
            // Its buyer may have bought a job under the same id with another payment.
            for id in [job.id, JobId::random()] {
                job.id = id;
                if let Some(seq) = claim::insert(tx, &job, None)? {
                    job.seq = seq;
                    return shared.book_finish(tx, &job).map(|()| Some(job));
                }
            }
            Ok(None)
        })
        .await
    }
}

impl Shared {
    fn presentation(&self, tx: &Transaction<'_>, row: &Row<'_>) -> Result<Presentation> {
        let terms = self.rows.terms(tx, row.get(0)?)?;
        Ok(Presentation {
            authorization: rows::authorization(&terms, row.get(1)?, row.get(2)?, row.get(3)?)?,
            since_ledger: row.get(4)?,
            terms,
            id: JobId::from_bytes(row.get(5)?),
            token: TokenHash(row.get(6)?),
            binding: Digest(row.get(7)?),
            is_keyless: row.get::<i64>(8)? == 1,
        })
    }
}

fn insert(tx: &Transaction<'_>, new: &Presentation) -> Result<bool> {
    let inserted = tx.execute(
        "INSERT INTO job_presented (nonce, payer, expiration_ledger, since_ledger, terms, id, \
         token_hash, binding, is_keyless) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) \
         ON CONFLICT DO NOTHING",
        params![
            new.authorization.nonce,
            &rows::address_bytes(new.authorization.payer()),
            new.authorization.expiration_ledger,
            new.since_ledger,
            new.terms.seq,
            new.id.as_bytes(),
            &new.token.0,
            &new.binding.0,
            new.is_keyless,
        ],
    )?;
    Ok(inserted > 0)
}

/// Hands the payment over to the job that is claiming it.
pub(super) fn remove(tx: &Transaction<'_>, payment: &Authorization) -> Result<()> {
    let sql = "DELETE FROM job_presented WHERE nonce = ?1 AND payer = ?2";
    tx.execute(sql, params![payment.nonce, &rows::address_bytes(payment.payer())]).map(drop)
}

/// False if the payment has been claimed or given a longer life since it was read.
fn remove_lapsed(tx: &Transaction<'_>, lapsed: &Presentation) -> Result<bool> {
    let Authorization { nonce, expiration_ledger, transfer } = lapsed.authorization;
    let sql =
        "DELETE FROM job_presented WHERE nonce = ?1 AND payer = ?2 AND expiration_ledger = ?3";
    Ok(tx.execute(sql, params![nonce, &rows::address_bytes(transfer.from), expiration_ledger])? > 0)
}
