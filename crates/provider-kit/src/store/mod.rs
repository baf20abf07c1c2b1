//! The job store. Each method is one atomic business step, in SQL that both databases run.
//!
//! Writes lock the job's pool first and its payer second. A job never changes pool, so the pool's
//! lock guards the job too.

mod advance;
mod booking;
mod checkpoints;
mod claim;
mod files;
mod id_filter;
mod presented;
mod queries;
mod refunds;
mod rows;
mod tallies;
mod upkeep;
mod work;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU32, Ordering},
};

use bytes::Bytes;
use parking_lot::Mutex;
use stellar_agent_database::{Database, DatabaseError, Location, Migrations, Transaction, params};
use stellar_agent_protocol::{Digest, Network};

pub(crate) use self::{
    advance::{Advanced, Change, Outcome},
    claim::{Claim, Conflict, Unclaimed},
    presented::Seen,
    upkeep::Census,
};
use self::{id_filter::IdFilter, rows::Rows};
use crate::{
    Bookkeeper,
    terms::{StoredTerms, Terms},
};

type Result<T> = std::result::Result<T, DatabaseError>;

const MIGRATIONS: Migrations = Migrations {
    component: "jobs",
    sqlite: &[
        include_str!("../../migrations/sqlite/1_jobs.sql"),
        include_str!("../../migrations/sqlite/2_vouchers.sql"),
        include_str!("../../migrations/sqlite/3_checkpoints.sql"),
        include_str!("../../migrations/sqlite/4_refunds.sql"),
        include_str!("../../migrations/sqlite/5_input_parts.sql"),
        include_str!("../../migrations/sqlite/6_unbooked.sql"),
        include_str!("../../migrations/sqlite/7_presented.sql"),
    ],
    postgres: &[
        include_str!("../../migrations/postgres/1_jobs.sql"),
        include_str!("../../migrations/postgres/2_vouchers.sql"),
        include_str!("../../migrations/postgres/3_checkpoints.sql"),
        include_str!("../../migrations/postgres/4_refunds.sql"),
        include_str!("../../migrations/postgres/5_input_parts.sql"),
        include_str!("../../migrations/postgres/6_unbooked.sql"),
        include_str!("../../migrations/postgres/7_presented.sql"),
    ],
};

/// What an unfinished job needs besides its record.
#[derive(Clone)]
pub(crate) struct Work {
    pub input: Bytes,
    /// The signed transaction, in base64.
    pub payment: Option<Arc<str>>,
}

#[derive(Clone)]
pub(crate) struct Store {
    database: Database,
    shared: Arc<Shared>,
}

/// What the closures that run on the database's threads need.
struct Shared {
    rows: Rows,
    ids: Option<Mutex<IdFilter>>,
    bookkeeper: Option<Arc<dyn Bookkeeper>>,
    last_write_failed: AtomicBool,
    writes: AtomicU32,
}

impl Store {
    pub async fn open(
        location: &Location,
        bookkeeper: Option<Arc<dyn Bookkeeper>>,
    ) -> Result<Self> {
        let database = Database::open(location, &MIGRATIONS).await?;
        let (rows, last_write_failed, writes) = Default::default();
        let ids = matches!(location, Location::File(_)).then(|| Mutex::new(IdFilter::new()));
        let shared = Shared { rows, ids, bookkeeper, last_write_failed, writes };
        Ok(Self { database, shared: Arc::new(shared) })
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    /// False from a failed write until the next one succeeds.
    pub fn is_writable(&self) -> bool {
        !self.shared.last_write_failed.load(Ordering::Relaxed)
    }

    /// Ties a new store to `network`, and returns the network that the store is tied to.
    pub async fn tie_to(&self, network: Network) -> Result<String> {
        self.write(move |tx, _| {
            let sql = "INSERT INTO job_network VALUES (1, ?1) ON CONFLICT DO NOTHING";
            tx.execute(sql, params![network.as_str()])?;
            let tied = tx.one("SELECT network FROM job_network", params![], |row| row.get(0))?;
            tied.ok_or_else(|| rows::corrupt("network"))
        })
        .await
    }

    /// Saves terms and their pool, unless they are there already.
    pub async fn register(&self, terms: StoredTerms) -> Result<Arc<Terms>> {
        let json = serde_json::to_string(&terms).map_err(|_| rows::corrupt("terms"))?;
        let digest = Digest::of(json.as_bytes());
        let known = self.read(move |tx, shared| {
            terms_seq(tx, digest)?.map(|seq| shared.rows.terms(tx, seq)).transpose()
        });
        if let Some(terms) = known.await? {
            return Ok(terms);
        }
        let seq = self
            .write(move |tx, _| {
                tx.execute(
                    "INSERT INTO job_pools (name, mean_run_us) VALUES (?1, ?2) \
                     ON CONFLICT DO NOTHING",
                    params![&terms.pool, rows::micros(terms.expected_duration)],
                )?;
                tx.execute(
                    "INSERT INTO job_terms (digest, terms) VALUES (?1, ?2) ON CONFLICT DO NOTHING",
                    params![&digest.0, &json],
                )?;
                terms_seq(tx, digest)?.ok_or_else(|| rows::corrupt("terms"))
            })
            .await?;
        // Cached only after the commit: a rolled-back row's number would be used again.
        self.read(move |tx, shared| shared.rows.terms(tx, seq)).await
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&Transaction<'_>, &Shared) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        self.database.read(move |tx| work(tx, &shared)).await
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl Fn(&Transaction<'_>, &Shared) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        let result = self.database.write(move |tx| work(tx, &shared)).await;
        self.note_write(result.is_err());
        result
    }

    fn note_write(&self, failed: bool) {
        self.shared.last_write_failed.store(failed, Ordering::Relaxed);
        self.shared.writes.fetch_add(1, Ordering::Relaxed);
    }

    /// The writes since the last call.
    pub fn take_write_count(&self) -> u32 {
        self.shared.writes.swap(0, Ordering::Relaxed)
    }
}

fn terms_seq(tx: &Transaction<'_>, digest: Digest) -> Result<Option<i64>> {
    tx.one("SELECT seq FROM job_terms WHERE digest = ?1", params![&digest.0], |row| row.get(0))
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
