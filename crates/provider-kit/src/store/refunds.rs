//! Refund transactions. A job has at most one that may have landed, and no two jobs share one.

use stellar_agent_database::params;
use stellar_agent_protocol::{Digest, JobId};

use super::{Result, Store, rows::select_jobs, tallies};
use crate::{
    PendingRefund,
    state::{Event, Record},
};

impl Store {
    pub async fn network(&self) -> Result<Option<String>> {
        self.read(|tx, _| tx.one("SELECT network FROM job_network", params![], |row| row.get(0)))
            .await
    }

    pub async fn pending_refund(&self, id: JobId) -> Result<Option<PendingRefund>> {
        let sql = "SELECT r.tx_hash, r.envelope, r.since_ledger FROM job_refunds r \
                   JOIN jobs j ON j.seq = r.job WHERE j.id = ?1 AND r.envelope IS NOT NULL";
        self.read(move |tx, _| {
            tx.one(sql, params![id.as_bytes()], |row| {
                let hash = Digest(row.get(0)?);
                Ok(PendingRefund { hash, envelope: row.get(1)?, since_ledger: row.get(2)? })
            })
        })
        .await
    }

    pub async fn being_refunded(&self) -> Result<Vec<Record>> {
        let sql = select_jobs!(
            " FROM jobs WHERE seq IN (SELECT job FROM job_refunds WHERE envelope IS NOT NULL) \
             ORDER BY seq"
        );
        self.read(move |tx, shared| tx.all(sql, params![], |row| shared.rows.record(tx, row))).await
    }

    pub async fn begin_refund(&self, job: Record, refund: PendingRefund) -> Result<bool> {
        let sql = "INSERT INTO job_refunds (job, tx_hash, envelope, since_ledger) \
                   SELECT seq, ?2, ?3, ?4 FROM jobs WHERE seq = ?1 AND refund_owed = 1 \
                   ON CONFLICT DO NOTHING";
        self.write(move |tx, _| {
            tallies::lock_pool(tx, &job.terms)?;
            let values = params![job.seq, &refund.hash.0, &refund.envelope, refund.since_ledger];
            Ok(tx.execute(sql, values)? == 1)
        })
        .await
    }

    pub async fn abandon_refund(&self, hash: Digest) -> Result<()> {
        let sql = "DELETE FROM job_refunds WHERE tx_hash = ?1 AND envelope IS NOT NULL";
        self.write(move |tx, _| tx.execute(sql, params![&hash.0]).map(drop)).await
    }

    pub async fn finish_refund(&self, job: Record, hash: Digest, landed: Digest) -> Result<bool> {
        self.write(move |tx, shared| {
            tallies::lock_pool(tx, &job.terms)?;
            let values = params![job.seq, &hash.0];
            let sql = "INSERT INTO job_refunds (job, tx_hash) SELECT seq, ?2 FROM jobs \
                       WHERE seq = ?1 AND refund_owed = 1 ON CONFLICT DO NOTHING";
            tx.execute(sql, values)?;
            let sql = "UPDATE job_refunds SET envelope = NULL WHERE job = ?1 AND tx_hash = ?2";
            if tx.execute(sql, values)? == 0 {
                return Ok(false);
            }
            shared.advance(tx, job.seq, &job.terms, &Event::RefundLanded(landed).into())?;
            Ok(true)
        })
        .await
    }
}
