//! Decides, once it has expired, each presented payment that did not become a job's.
//!
//! Until then its buyer can still repeat the request and get the job.

use std::{error::Error, sync::Arc};

use stellar_agent_chain::{PAYMENTS_PER_REQUEST, PaymentFate, Uncertainty, find_new_payments};
use stellar_agent_database::DatabaseError;
use stellar_agent_transport::Causes;

use super::{Core, watch::SHORTEST_ROUND};
use crate::{presentation::Presentation, telemetry};

/// One request to the RPC, and a write that live ones hardly wait behind.
const BATCH: u32 = PAYMENTS_PER_REQUEST as u32;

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
        let (mut unpaid, mut booked) = (Vec::new(), 0);
        for (payment, fate) in lapsed.into_iter().zip(fates) {
            match fate {
                PaymentFate::Open | PaymentFate::Unknown(Uncertainty::NodeBehind) => {}
                PaymentFate::Unpaid => unpaid.push(payment),
                PaymentFate::Paid(_) | PaymentFate::Unknown(_) => {
                    self.book(payment).await?;
                    booked += 1;
                }
            }
        }
        let decided = unpaid.len() + booked;
        if !unpaid.is_empty() {
            self.store.forget_presentations(unpaid).await?;
        }
        Ok(decided)
    }

    async fn book(&self, payment: Presentation) -> Result<(), DatabaseError> {
        if let Some(job) = self.store.book_presentation(payment).await? {
            tracing::warn!(job = %job.id, "a refused payment was submitted, or may have been");
            telemetry::job_finished(&job);
        }
        Ok(())
    }
}
