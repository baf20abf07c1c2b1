//! Records to rows and back.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock};
use stellar_agent_chain::{Authorization, Transfer};
use stellar_agent_database::{DatabaseError, Row, Transaction, params};
use stellar_agent_protocol::{Address, Digest, JobId, Timestamp, TokenHash};

use super::Result;
use crate::{
    capacity::Load,
    state::{Failure, Holder, Receipt, Record, Stage, Tender, WorkerId},
    terms::{Pool, StoredTerms, Terms},
};

/// A query for [`Rows::record`]. Further columns start at [`EXTRA_COLUMN`].
macro_rules! select_jobs {
    ($rest:literal) => {
        concat!(
            "SELECT seq, id, token_hash, binding, terms, payer, nonce, expiration_ledger, \
             since_ledger, created_at, updated_at, stage, holder, worker, attempt, runs, tx_hash, \
             settled_at, failure, failure_detail, refund_tx_hash, vouched_by, note",
            $rest
        )
    };
}
pub(super) use select_jobs;

pub(super) const EXTRA_COLUMN: usize = 23;

/// Reads rows, and remembers the terms and pools that they refer to.
#[derive(Default)]
pub(super) struct Rows {
    terms: RwLock<HashMap<i64, Arc<Terms>>>,
    pools: RwLock<HashMap<i64, Arc<Pool>>>,
    /// Pools that may have been seen with jobs, and when, so that a refresh need not visit the
    /// idle ones.
    stirred: Mutex<HashMap<i64, (Arc<Pool>, Instant)>>,
}

impl Rows {
    pub fn record(&self, tx: &Transaction<'_>, row: &Row<'_>) -> Result<Record> {
        let terms = self.terms(tx, row.get(4)?)?;
        let tender = match (row.get::<&[u8]>(5)?, row.get::<Option<i64>>(6)?) {
            (payer, Some(nonce)) => {
                let authorization = authorization(&terms, payer, nonce, row.get(7)?)?;
                Tender::X402 { authorization, since_ledger: row.get(8)? }
            }
            (account, None) => Tender::Account(String::from_utf8_lossy(account).into()),
        };
        let receipt = match row.get::<Option<[u8; 32]>>(16)? {
            Some(hash) => Some(Receipt { transaction: Digest(hash), settled_at: time(row, 17)? }),
            None => None,
        };
        let failure = match row.get::<Option<&str>>(18)? {
            Some(code) => Some(Failure {
                code: code.parse().map_err(|_| corrupt("failure code"))?,
                detail: row.get(19)?,
            }),
            None => None,
        };
        Ok(Record {
            seq: row.get(0)?,
            id: JobId::from_bytes(row.get(1)?),
            token: TokenHash(row.get(2)?),
            binding: row.get::<Option<_>>(3)?.map(Digest),
            terms,
            tender,
            created_at: time(row, 9)?,
            updated_at: time(row, 10)?,
            stage: stage(row.get(11)?)?,
            holder: holder(row.get(12)?)?,
            vouched_by: row.get::<Option<_>>(21)?.map(WorkerId),
            worker: row.get::<Option<_>>(13)?.map(WorkerId),
            attempt: row.get(14)?,
            runs: row.get(15)?,
            receipt,
            failure,
            refund: row.get::<Option<_>>(20)?.map(Digest),
            note: row.get::<Option<&str>>(22)?.map(Into::into),
        })
    }

    pub fn saw_load(&self, pool: &Arc<Pool>, load: Load) {
        let mut stirred = self.stirred.lock();
        stirred.insert(pool.seq, (pool.clone(), Instant::now()));
        *pool.load.lock() = load;
    }

    /// Takes every pool that is not in `busy` to be idle. What a write has shown since `asked` is
    /// kept, or a slow read would fill a slot again that has just been freed.
    pub fn saw_all_loads(&self, busy: &[(i64, Load)], asked: Instant) {
        let (pools, mut stirred) = (self.pools.read(), self.stirred.lock());
        let before: Vec<_> = stirred.extract_if(|_, (_, seen)| *seen < asked).collect();
        for (pool, load) in busy.iter().filter_map(|(seq, load)| Some((pools.get(seq)?, load))) {
            stirred.entry(pool.seq).or_insert_with(|| {
                *pool.load.lock() = *load;
                (pool.clone(), asked)
            });
        }
        for (_, (pool, _)) in before.iter().filter(|(seq, _)| !stirred.contains_key(seq)) {
            let mut load = pool.load.lock();
            *load = Load { mean_run: load.mean_run, ..Load::default() };
        }
    }

    pub fn by_id(&self, tx: &Transaction<'_>, id: JobId) -> Result<Option<Record>> {
        let sql = select_jobs!(" FROM jobs WHERE id = ?1");
        tx.one(sql, params![id.as_bytes()], |row| self.record(tx, row))
    }

    pub fn terms(&self, tx: &Transaction<'_>, seq: i64) -> Result<Arc<Terms>> {
        if let Some(terms) = self.terms.read().get(&seq) {
            return Ok(terms.clone());
        }
        let sql = "SELECT terms FROM job_terms WHERE seq = ?1";
        let json = tx.one(sql, params![seq], |row| row.get::<String>(0))?;
        let stored: StoredTerms = json
            .and_then(|json| serde_json::from_str(&json).ok())
            .ok_or_else(|| corrupt("terms"))?;

        let sql = "SELECT seq FROM job_pools WHERE name = ?1";
        let pool = tx.one(sql, params![&stored.pool], |row| row.get(0))?;
        let pool = pool.ok_or_else(|| corrupt("pool"))?;
        let fresh = Arc::new(Pool { seq: pool, load: Mutex::new(read_load(tx, pool)?) });
        let pool = self.pools.write().entry(pool).or_insert(fresh).clone();
        self.stirred.lock().insert(pool.seq, (pool.clone(), Instant::now()));

        let terms = Arc::new(Terms::new(seq, stored, pool));
        Ok(self.terms.write().entry(seq).or_insert(terms).clone())
    }
}

pub(super) fn authorization(
    terms: &Terms,
    payer: &[u8],
    nonce: i64,
    expiration_ledger: u32,
) -> Result<Authorization> {
    let from = address(payer).ok_or_else(|| corrupt("payer"))?;
    let (asset, to, amount) = (terms.network.usdc(), terms.pay_to, terms.price);
    Ok(Authorization { transfer: Transfer { asset, from, to, amount }, nonce, expiration_ledger })
}

/// Reads the first four columns: reserved, queued, running and mean run.
pub(super) fn load(row: &Row<'_>) -> Result<Load> {
    Ok(Load {
        reserved: row.get(0)?,
        queued: row.get(1)?,
        running: row.get(2)?,
        mean_run: Duration::from_micros(row.get(3)?),
    })
}

pub(super) fn read_load(tx: &Transaction<'_>, pool: i64) -> Result<Load> {
    let sql = "SELECT reserved, queued, running, mean_run_us FROM job_pools WHERE seq = ?1";
    tx.one(sql, params![pool], load)?.ok_or_else(|| corrupt("pool"))
}

pub(super) fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

/// The strkey's first letter, then the key.
pub(super) fn address_bytes(address: Address) -> [u8; 33] {
    let (kind, key) = match address {
        Address::Account(key) => (b'G', key),
        Address::Contract(key) => (b'C', key),
    };
    let mut bytes = [kind; 33];
    bytes[1..].copy_from_slice(&key);
    bytes
}

fn address(bytes: &[u8]) -> Option<Address> {
    match bytes.split_first()? {
        (b'G', key) => key.try_into().ok().map(Address::Account),
        (b'C', key) => key.try_into().ok().map(Address::Contract),
        _ => None,
    }
}

fn time(row: &Row<'_>, column: usize) -> Result<Timestamp> {
    Timestamp::from_millisecond(row.get(column)?).map_err(|_| corrupt("time"))
}

fn stage(code: i64) -> Result<Stage> {
    use Stage::{Failed, Queued, Running, Settling, Succeeded, Uncertain, Watched};
    let all = [Settling, Queued, Running, Uncertain, Watched, Succeeded, Failed];
    all.into_iter().find(|stage| *stage as i64 == code).ok_or_else(|| corrupt("stage"))
}

fn holder(code: i64) -> Result<Holder> {
    let all = [Holder::Buyer, Holder::Awaiting, Holder::HandedOver, Holder::Nobody];
    all.into_iter().find(|holder| *holder as i64 == code).ok_or_else(|| corrupt("holder"))
}

pub(super) fn corrupt(what: &str) -> DatabaseError {
    DatabaseError::Corrupt(format!("a job's {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_refresh_does_not_undo_a_later_write() {
        let (rows, pool) = (Rows::default(), Arc::new(Pool { seq: 1, load: Mutex::default() }));
        rows.pools.write().insert(1, pool.clone());
        let running = |running| Load { running, ..Load::default() };
        let later = |seconds| Instant::now() + Duration::from_secs(seconds);

        let asked = Instant::now();
        rows.saw_load(&pool, running(0));
        rows.saw_all_loads(&[(1, running(1))], asked);
        assert_eq!(*pool.load.lock(), running(0));

        rows.saw_all_loads(&[(1, running(2))], later(1));
        assert_eq!(*pool.load.lock(), running(2));
        rows.saw_all_loads(&[], later(2));
        assert_eq!(*pool.load.lock(), running(0));
    }
}
