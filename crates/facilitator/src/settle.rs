//! One payment's way to a ledger. It runs in a task of its own, so that a caller who leaves cannot
//! free a channel whose transaction may still land.

use std::sync::Arc;
use std::time::Duration;

use stellar_agent_chain::rpc::Simulation;
use stellar_agent_chain::{
    LedgerClock, Outcome, SignedTransaction, TransactionBuilder, resubmit, submit,
};
use stellar_agent_protocol::Timestamp;
use stellar_agent_transport::Causes;
use tokio::time::{sleep, timeout};

use crate::channels::Lease;
use crate::checks::Offer;
use crate::claims::{Duty, Progress};
use crate::facilitator::Shared;
use crate::refusal::{Failure, Refusal};

/// Further looks for a transaction of unknown outcome. During an outage each lasts a minute.
const MAX_RECHECKS: u32 = 30;
/// The pause before each of those: a ledger of a public network.
const RECHECK_PAUSE: Duration = Duration::from_secs(5);

pub(crate) struct Settlement {
    pub shared: Arc<Shared>,
    pub clock: LedgerClock,
    pub offer: Offer,
}

impl Settlement {
    pub async fn run(self, simulation: Simulation, duty: Duty) {
        let preparation = timeout(self.shared.settings.queue_timeout, self.prepare(simulation));
        let prepared = tokio::select! {
            biased;
            // Nobody is charged for an answer that no one would hear.
            () = duty.abandoned() => Err(Refusal::Busy.into()),
            prepared = preparation => prepared.unwrap_or(Err(Refusal::Busy.into())),
        };
        let progress = match prepared {
            Ok((lease, transaction)) => {
                duty.sending(transaction.hash());
                let outcome = self.send(lease, &transaction).await;
                self.conclude(outcome, &transaction).await
            }
            Err(failure) => Progress::Unpaid(failure),
        };
        duty.finish(progress);
    }

    /// Waits for a channel and signs. Dropping it at any point leaves nothing sent.
    async fn prepare(
        &self,
        mut simulation: Simulation,
    ) -> Result<(Lease<'_>, SignedTransaction), Failure> {
        let Shared { node, channels, settings, .. } = &*self.shared;
        let mut lease = channels.lease().await;
        // While it waited it may have expired or lost its funds, and a failure would cost us a fee.
        if self.clock.latest().sequence > simulation.latest_ledger {
            simulation = node.verify(&self.offer, settings).await?;
        }
        let sequence = lease.take_sequence(&node.rpc).await?;
        let transaction =
            TransactionBuilder::new(lease.key().account(), sequence, self.time_bound())
                .operation(self.offer.payment.operation())
                .resources(simulation.transaction_data)
                .inclusion_fee(settings.inclusion_fee)
                .sign(node.rpc.network(), &[lease.key()])
                .await
                .map_err(|error| Refusal::Signing(Causes(&error).to_string()))?;
        Ok((lease, transaction))
    }

    fn time_bound(&self) -> Timestamp {
        let asked = Duration::from_secs(self.offer.terms.max_timeout_seconds.into());
        // The chain's time counts if this machine's is behind.
        let now = Timestamp::now().max(self.clock.latest().closed_at);
        let lifetime = self.shared.settings.transaction_lifetime.min(asked);
        now.checked_add(lifetime).unwrap_or(Timestamp::MAX)
    }

    async fn send(&self, mut lease: Lease<'_>, transaction: &SignedTransaction) -> Outcome {
        let since_ledger = self.clock.latest().sequence;
        let mut outcome = submit(&self.clock, transaction).await;
        if matches!(outcome, Outcome::Landed { .. } | Outcome::Failed { .. }) {
            lease.used(transaction.sequence());
        }
        // Even an unknown outcome comes only when no later ledger can include the transaction.
        drop(lease);
        for _ in 0..MAX_RECHECKS {
            if outcome != Outcome::Unknown {
                break;
            }
            sleep(RECHECK_PAUSE).await;
            outcome = resubmit(&self.clock, transaction, since_ledger).await;
        }
        outcome
    }

    async fn conclude(&self, outcome: Outcome, transaction: &SignedTransaction) -> Progress {
        let (hash, channel) = (transaction.hash(), transaction.source());
        let refusal = match outcome {
            Outcome::Landed { settlement, fee_charged, .. } => {
                tracing::debug!(%hash, %channel, fee_charged, "settled a payment");
                return Progress::Landed(settlement.transaction);
            }
            Outcome::Unknown => {
                tracing::error!(%hash, %channel, "the outcome of a settlement is unknown");
                return Progress::Sent(hash);
            }
            Outcome::Failed { settlement, reason, .. } => Refusal::Failed {
                transaction: settlement.transaction,
                ledger: settlement.ledger,
                cause: self.diagnose().await.unwrap_or_else(|| reason.to_string()),
            },
            Outcome::Rejected(rejection) => Refusal::Rejected(rejection),
            Outcome::NeverLands => Refusal::NeverLanded,
        };
        tracing::warn!(%hash, %channel, %refusal, "a settlement did not succeed");
        Progress::Unpaid(refusal.into())
    }

    /// A failed transaction's result says only that the call trapped; a simulation says why.
    async fn diagnose(&self) -> Option<String> {
        let failure = self.offer.payment.simulate(self.clock.rpc()).await.ok()?.err()?;
        Some(Refusal::Simulation(failure).to_string())
    }
}
