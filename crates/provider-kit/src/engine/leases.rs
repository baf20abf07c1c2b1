//! Each process holds one lease, for all its jobs. When it lapses, others take the jobs over.

use std::sync::Arc;

use stellar_agent_database::DatabaseError;
use tokio::time::Instant;

use super::Core;

/// Renewals in the span of one lease, so that a slow one or two cost nothing.
const RENEWALS: u32 = 5;

impl Core {
    /// Returns false if this worker held no lease.
    pub(super) async fn renew_lease(&self) -> Result<bool, DatabaseError> {
        self.store.renew_lease(self.worker, self.settings.lease).await
    }

    pub(super) async fn keep_lease(self: Arc<Self>) {
        let lease = self.settings.lease;
        let mut renewed = Instant::now();
        let mut judge_from = Instant::now();
        loop {
            if Instant::now() >= judge_from && renewed.elapsed() < lease / 2 {
                let _ = self.store.end_lapsed_leases().await;
            }
            tokio::time::sleep(lease / RENEWALS).await;
            match self.renew_lease().await {
                Ok(true) => {}
                Ok(false) => {
                    tracing::warn!("this process was silent for too long; others took its jobs");
                    self.lease_lost.notify_waiters();
                }
                Err(error) => {
                    tracing::error!(%error, "cannot write to the job store; refusing new jobs");
                    continue;
                }
            }
            // If the store was away for us, it was for the others. They get time to come back.
            if renewed.elapsed() > lease / 2 {
                judge_from = Instant::now() + lease;
            }
            renewed = Instant::now();
        }
    }
}
