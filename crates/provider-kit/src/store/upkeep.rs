//! Leases, load figures and expiry.

use std::time::{Duration, Instant};

use stellar_agent_database::params;
use stellar_agent_protocol::Timestamp;

use super::{
    Result, Store,
    rows::{self, select_jobs},
};
use crate::{
    capacity::Load,
    state::{Record, WorkerId},
};

/// How many jobs are in each open stage, across all processes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Census {
    pub queued: u32,
    pub running: u32,
    pub uncertain: u32,
    pub refunds_owed: u32,
}

impl Store {
    /// Extends a worker's lease. Returns false if it had none: it is new, or was given up on.
    pub async fn renew_lease(&self, worker: WorkerId, lease: Duration) -> Result<bool> {
        self.write(move |tx, _| {
            let until = tx.now_ms()?.saturating_add(rows::micros(lease) / 1000);
            let values = params![worker.0, until];
            if tx.execute("UPDATE job_workers SET alive_until = ?2 WHERE id = ?1", values)? > 0 {
                return Ok(true);
            }
            tx.execute("INSERT INTO job_workers (id, alive_until) VALUES (?1, ?2)", values)?;
            Ok(false)
        })
        .await
    }

    pub async fn end_lease(&self, worker: WorkerId) -> Result<()> {
        let sql = "DELETE FROM job_workers WHERE id = ?1";
        self.write(move |tx, _| tx.execute(sql, params![worker.0]).map(drop)).await
    }

    pub async fn end_lapsed_leases(&self) -> Result<()> {
        let sql = "DELETE FROM job_workers WHERE alive_until < ?1";
        self.write(move |tx, _| tx.execute(sql, params![tx.now_ms()?]).map(drop)).await
    }

    /// Up to `limit` jobs whose buyers await their tokens from a worker that is gone.
    pub async fn unanswered(&self, limit: u32) -> Result<Vec<Record>> {
        let sql = select_jobs!(
            " FROM jobs WHERE vouched_by IS NOT NULL \
             AND vouched_by NOT IN (SELECT id FROM job_workers) ORDER BY vouched_by LIMIT ?1"
        );
        self.read(move |tx, shared| tx.all(sql, params![limit], |row| shared.rows.record(tx, row)))
            .await
    }

    /// Brings every known pool's load up to date, and returns the pools that have a queue.
    pub async fn refresh_loads(&self) -> Result<Vec<(i64, Load)>> {
        let sql = "SELECT reserved, queued, running, mean_run_us, seq FROM job_pools \
                   WHERE seq IN (SELECT pool FROM jobs WHERE stage < 5 AND stage < 3)";
        let asked = Instant::now();
        let busy = self
            .read(|tx, _| tx.all(sql, params![], |row| Ok((row.get(4)?, rows::load(row)?))))
            .await?;
        self.shared.rows.saw_all_loads(&busy, asked);
        Ok(busy.into_iter().filter(|(_, load)| load.queued > 0).collect())
    }

    pub async fn census(&self) -> Result<Census> {
        let sql = "SELECT \
            (SELECT CAST(COALESCE(SUM(queued), 0) AS BIGINT) FROM job_pools), \
            (SELECT CAST(COALESCE(SUM(running), 0) AS BIGINT) FROM job_pools), \
            (SELECT COUNT(*) FROM jobs WHERE stage < 5 AND stage = 3), \
            (SELECT COUNT(*) FROM jobs WHERE refund_owed = 1)";
        let census = self.read(|tx, _| {
            tx.one(sql, params![], |row| {
                Ok(Census {
                    queued: row.get(0)?,
                    running: row.get(1)?,
                    uncertain: row.get(2)?,
                    refunds_owed: row.get(3)?,
                })
            })
        });
        Ok(census.await?.unwrap_or_default())
    }

    /// Up to `limit` jobs whose retention is over.
    pub async fn expired(&self, now: Timestamp, limit: u32) -> Result<Vec<i64>> {
        let sql = "SELECT seq FROM jobs WHERE erase_at < ?1 ORDER BY erase_at LIMIT ?2";
        self.read(move |tx, _| tx.all(sql, params![now.as_millisecond(), limit], |row| row.get(0)))
            .await
    }

    /// Erases all that the jobs hold of their buyers' data, and leaves their book entries.
    pub async fn erase(&self, jobs: Vec<i64>) -> Result<()> {
        self.write(move |tx, _| {
            // Two processes that erase the same rows in turn cannot deadlock.
            tx.lock("erasing")?;
            for &seq in &jobs {
                tx.execute(
                    "UPDATE jobs SET binding = NULL, output = NULL, failure_detail = NULL, \
                     erase_at = NULL WHERE seq = ?1",
                    params![seq],
                )?;
                tx.execute("DELETE FROM job_work WHERE seq = ?1", params![seq])?;
                let sql = "UPDATE job_files SET expired = 1 WHERE expired = 0 AND job = ?1";
                tx.execute(sql, params![seq])?;
            }
            Ok(())
        })
        .await
    }
}
