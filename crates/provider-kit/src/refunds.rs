//! The books' side of sending refunds: store the signed transaction, send it, record its end.

use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::{Digest, JobId};

use crate::{Books, Sale};

/// A signed refund that is stored, and so may have been sent.
#[derive(Clone)]
pub struct PendingRefund {
    /// The transaction's hash.
    pub hash: Digest,
    /// The signed transaction, in base64.
    pub envelope: String,
    /// The latest ledger before it was signed.
    pub since_ledger: u32,
}

impl Books {
    /// Stores a signed refund. Send it only if this returns true: otherwise none is owed, the job
    /// has one already, or that very transaction belongs to another job.
    pub async fn begin_refund(
        &self,
        job_id: JobId,
        refund: PendingRefund,
    ) -> Result<bool, DatabaseError> {
        let Some(job) = self.0.find(job_id).await? else { return Ok(false) };
        self.0.begin_refund(job, refund).await
    }

    /// The job's stored refund, until the chain's word on it is recorded.
    pub async fn pending_refund(
        &self,
        job_id: JobId,
    ) -> Result<Option<PendingRefund>, DatabaseError> {
        self.0.pending_refund(job_id).await
    }

    /// The sales that have a [pending refund](Self::pending_refund), without their notes.
    pub async fn being_refunded(&self) -> Result<Vec<Sale>, DatabaseError> {
        Ok(self.0.being_refunded().await?.iter().map(Sale::of).collect())
    }

    /// Records that the refund `hash` landed, as `landed`: a fee bump gives it another hash.
    /// It need not have been stored. Returns false if the job has another refund or is owed none,
    /// or if that transaction refunded another job.
    pub async fn finish_refund(
        &self,
        job_id: JobId,
        hash: Digest,
        landed: Digest,
    ) -> Result<bool, DatabaseError> {
        let Some(job) = self.0.find(job_id).await? else { return Ok(false) };
        self.0.finish_refund(job, hash, landed).await
    }

    /// Forgets a pending refund, so that another can be signed. Call it only once the chain shows
    /// that this one moved nothing and never can.
    pub async fn abandon_refund(&self, hash: Digest) -> Result<(), DatabaseError> {
        self.0.abandon_refund(hash).await
    }
}
