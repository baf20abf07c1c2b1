//! Learning of refunds. The provider names a transaction, and the chain says what it did.

use std::time::Duration;

use stellar_agent_chain::{RefundDoubt, RefundQuery, Settlement};
use stellar_agent_protocol::{Digest, JobId, JobStatus, Timestamp};
use tokio::time::timeout;

use crate::answer::{Answer, Ask};
use crate::follow::Following;
use crate::{Job, PayError, Payment, PaymentClient};

/// A provider that is away must not hold up a listing.
const PROVIDER_WAIT: Duration = Duration::from_secs(5);

/// What is known of a job's refund.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refund {
    /// The provider names none.
    NotNamed,
    /// The provider did not answer.
    Unasked,
    /// The chain shows it.
    Confirmed(Settlement),
    /// The provider names a transaction that the chain does not bear out.
    Doubted(Digest, RefundDoubt),
    /// The provider names the transaction that refunded another job.
    Reused(Digest),
    /// A node that is not the owner's shows it, so it is not recorded.
    OtherNode(Digest),
}

impl Job {
    /// Whether it was paid for and failed, and its provider can still be asked for a refund's hash.
    pub fn awaits_refund(&self, now: Timestamp) -> bool {
        let is_askable = self.providers_view().is_some_and(|view| {
            view.status == JobStatus::Failed && (now <= view.expires_at || view.refund.is_some())
        });
        is_askable
            && matches!(self.payment, Payment::Paid(_))
            && self.refund.is_none()
            && !self.terms.is_resource()
    }
}

impl PaymentClient {
    /// Asks the provider whether it has refunded a job, checks that on the chain, and records it.
    pub async fn check_refund(&self, id: JobId) -> Result<Refund, PayError> {
        let entry = self.entry(id).await?;
        let job = entry.job.clone();
        if let Some(refund) = job.refund {
            return Ok(Refund::Confirmed(refund));
        }
        let (Payment::Paid(paid), false) = (job.payment, job.terms.is_resource()) else {
            return Ok(Refund::NotNamed);
        };
        let following = Following::new(self, entry);
        let answer = timeout(PROVIDER_WAIT, following.ask(Ask::GetResult)).await;
        let earlier = job.providers_view().and_then(|view| view.refund);
        let named = match answer {
            Ok(Answer::Finished(view)) => view.refund,
            Ok(Answer::Trouble(_)) | Err(_) if earlier.is_none() => return Ok(Refund::Unasked),
            _ => earlier,
        };
        let Some(hash) = named.map(|named| named.transaction) else { return Ok(Refund::NotNamed) };

        let payment = job.authorization.transfer;
        let query = RefundQuery { job: id, payment, paid_at: paid.closed_at };
        let shown = async { query.confirm(self.clock().await?.rpc(), hash).await };
        Ok(match shown.await.map_err(|source| PayError::Rpc { job: id, source })? {
            Err(doubt) => Refund::Doubted(hash, doubt),
            Ok(_) if self.doubts_its_node().await? => Refund::OtherNode(hash),
            Ok(refund) if self.journal.record_refund(id, refund).await? => {
                Refund::Confirmed(refund)
            }
            Ok(_) => Refund::Reused(hash),
        })
    }
}
