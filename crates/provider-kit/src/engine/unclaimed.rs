//! Decides, once it has expired, each presented payment that did not become a job's.
//!
//! Until then its buyer can still repeat the request and get the job.

use std::{error::Error, sync::Arc};

use futures_util::future::try_join_all;
use stellar_agent_chain::{PaymentFate, Uncertainty, find_new_payments};
use stellar_agent_database::DatabaseError;
use stellar_agent_transport::Causes;

use super::{Core, watch::SHORTEST_ROUND};
use crate::presentation::Presentation;

/// Five requests to the RPC.
const BATCH: u32 = 995;

impl Core {
    pub(super) async fn decide_unclaimed_forever(self: Arc<Self>) {
        loop {
            match self.decide_unclaimed().await {
                Ok(decided) if decided > BATCH as usize / 2 => continue,
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!(error = %Causes(&*error), "cannot decide refused payments");
                }
            }
            tokio::time::sleep(self.clock.latest().interval.max(SHORTEST_ROUND)).await;
        }
    }

    /// Returns how many were decided.
    async fn decide_unclaimed(&self) -> Result<usize, Box<dyn Error + Send + Sync>> {
        let lapsed = self.store.lapsed_presentations(self.clock.latest().sequence, BATCH).await?;
        let queries: Vec<_> = lapsed.iter().map(Presentation::query).collect();
        let fates = find_new_payments(&self.rpc, &queries).await?;
        let writes = lapsed.into_iter().zip(fates).filter_map(|(payment, fate)| match fate {
            PaymentFate::Open | PaymentFate::Unknown(Uncertainty::NodeBehind) => None,
            fate => Some(self.close(payment, fate)),
        });
        Ok(try_join_all(writes).await?.len())
    }

    async fn close(&self, payment: Presentation, fate: PaymentFate) -> Result<(), DatabaseError> {
        if fate == PaymentFate::Unpaid {
            return self.store.forget_presentation(payment).await;
        }
        if let Some(job) = self.store.book_presentation(payment).await? {
            tracing::warn!(%job, "a payment that bought no job was submitted, or may have been");
        }
        Ok(())
    }
}
