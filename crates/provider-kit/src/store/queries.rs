//! Reads. Those that search by stage repeat `stage < 5`, which lets them use the small index of
//! open jobs.

use bytes::Bytes;
use stellar_agent_database::params;
use stellar_agent_protocol::{JobId, Timestamp};

use super::{Result, Store, rows::select_jobs};
use crate::{
    Sale,
    state::{Record, WorkerId},
};

impl Store {
    pub async fn find(&self, id: JobId) -> Result<Option<Record>> {
        self.read(move |tx, shared| shared.rows.by_id(tx, id)).await
    }

    /// For an id that is most likely new.
    pub async fn find_repeat(&self, id: JobId) -> Result<Option<Box<Record>>> {
        self.read(move |tx, shared| match &shared.ids {
            Some(ids) if !ids.lock().may_hold(tx, id)? => Ok(None),
            _ => Ok(shared.rows.by_id(tx, id)?.map(Box::new)),
        })
        .await
    }

    /// The output of a job that has succeeded, and so is paid for.
    pub async fn output(&self, seq: i64) -> Result<Option<Bytes>> {
        let sql = "SELECT output FROM jobs WHERE seq = ?1 AND stage = 5 AND output IS NOT NULL";
        self.read(move |tx, _| {
            tx.one(sql, params![seq], |row| row.get(0).map(Bytes::copy_from_slice))
        })
        .await
    }

    /// A queued job's place in line, where 1 is next.
    pub async fn position(&self, job: &Record) -> Result<u32> {
        let (pool, seq) = (job.terms.pool.seq, job.seq);
        let sql =
            "SELECT COUNT(*) FROM jobs WHERE stage < 5 AND stage = 1 AND pool = ?1 AND seq < ?2";
        let ahead =
            self.read(move |tx, _| tx.one(sql, params![pool, seq], |row| row.get(0))).await?;
        Ok(ahead.unwrap_or(0u32) + 1)
    }

    pub async fn next_in_line(&self, pool: i64, after: i64, limit: u32) -> Result<Vec<Record>> {
        let sql = select_jobs!(
            " FROM jobs WHERE stage < 5 AND stage = 1 AND pool = ?1 AND seq > ?2 \
             ORDER BY seq LIMIT ?3"
        );
        self.records(sql, [pool, after, limit.into()]).await
    }

    /// Queued `on-success` jobs that can no longer finish before their payments lapse.
    pub async fn too_late_to_start(&self, ledger: u32, limit: u32) -> Result<Vec<Record>> {
        let sql = select_jobs!(
            " FROM jobs WHERE stage = 1 AND start_by_ledger < ?1 ORDER BY start_by_ledger LIMIT ?2"
        );
        self.records(sql, [ledger.into(), limit.into()]).await
    }

    /// Jobs in the hands of `me`, or of a worker that is gone.
    pub async fn mine_or_orphaned(&self, me: WorkerId) -> Result<Vec<Record>> {
        let sql = select_jobs!(
            " FROM jobs WHERE stage < 5 AND stage IN (0, 2) \
             AND (worker = ?1 OR worker NOT IN (SELECT id FROM job_workers))"
        );
        self.records(sql, [me.0]).await
    }

    /// Jobs whose payment only the chain can decide, and those settling since before `stalled`.
    pub async fn undecided(&self, stalled: Timestamp) -> Result<Vec<Record>> {
        let sql = select_jobs!(
            " FROM jobs WHERE stage < 5 AND stage IN (0, 3, 4) AND (stage > 0 OR updated_at < ?1)"
        );
        self.records(sql, [stalled.as_millisecond()]).await
    }

    pub async fn sales(&self, after: i64, limit: u32, refunds_only: bool) -> Result<Vec<Sale>> {
        let sql = if refunds_only {
            select_jobs!(" FROM jobs WHERE refund_owed = 1 AND seq > ?1 ORDER BY seq LIMIT ?2")
        } else {
            select_jobs!(" FROM jobs WHERE seq > ?1 ORDER BY seq LIMIT ?2")
        };
        Ok(self.records(sql, [after, limit.into()]).await?.iter().map(Sale::of).collect())
    }

    async fn records<const N: usize>(
        &self,
        sql: &'static str,
        params: [i64; N],
    ) -> Result<Vec<Record>> {
        self.read(move |tx, shared| {
            tx.all(sql, &params.map(Into::into), |row| shared.rows.record(tx, row))
        })
        .await
    }
}
