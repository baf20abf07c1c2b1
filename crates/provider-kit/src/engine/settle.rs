//! Offering a payment to the facilitator until it lands or lapses.
//!
//! Only the chain says "unpaid". Whatever else the facilitator answers, the same payment is offered
//! again: it can be carried out at most once.

use std::time::{Duration, Instant};

use stellar_agent_chain::find_payment;
use stellar_agent_protocol::{Charge, Digest};
use stellar_agent_transport::Causes;

use super::Core;
use crate::{
    Service,
    state::{Event, Failure, Holder, Receipt, Record, Witness},
    store::Change,
    telemetry,
    text::shortened,
    time,
};

/// Beyond the payment's life, for ledgers that close slower than usual.
const SETTLE_SLACK: Duration = Duration::from_secs(30);
/// How long one offer may go unanswered. A payment lives ten ledgers or more, so a lost call leaves
/// time for another.
const OFFER_LEDGERS: u32 = 4;
const SHORTEST_OFFER: Duration = Duration::from_secs(5);
/// However fast ledgers close, a facilitator is not asked more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// A buyer without a token has been answered by now, or its request died with its process.
const LONGEST_REQUEST: Duration = Service::MAX_HOLD.saturating_add(Duration::from_secs(5));
const HOLDER_POLL: Duration = Duration::from_millis(100);

/// What came of one offer.
enum Offered {
    Settled(Digest),
    /// Refused, pending or unanswered, perhaps with a transaction to look at.
    Unsettled(Option<Digest>),
}

impl Core {
    /// `None` if the job no longer needs this worker.
    pub(super) async fn settle(
        &self,
        job: &Record,
        transaction: &str,
        mut was_offered: bool,
    ) -> Option<Change> {
        let (authorization, _) = job.open_payment()?;
        let attempt = job.attempt;
        let timeout = self.settings.settle_timeout.unwrap_or(job.terms.payment_life + SETTLE_SLACK);
        let started = Instant::now();
        loop {
            let ledger = self.clock.latest().sequence;
            let time_left = timeout.saturating_sub(started.elapsed());
            if job.holder != Holder::Buyer && !Box::pin(self.buyer_can_collect(job)).await {
                return Some(Change::from(if was_offered {
                    Event::OffersEnded { attempt }
                } else {
                    Event::Failed { attempt, failure: Failure::buyer_left() }
                }));
            }
            if ledger >= authorization.expiration_ledger || time_left.is_zero() {
                return Some(Event::OffersEnded { attempt }.into());
            }

            was_offered = true;
            let decided =
                match self.offer(job, transaction, time_left.min(self.offer_deadline())).await {
                    Offered::Settled(transaction) if self.settings.trust_facilitator => {
                        let receipt = Receipt { transaction, settled_at: time::now() };
                        Some(Event::Paid { receipt, witness: Witness::Settler { attempt } })
                    }
                    Offered::Settled(hash) => self.ask_chain(job, Some(hash)).await,
                    Offered::Unsettled(hint) => self.ask_chain(job, hint).await,
                };
            if let Some(event) = decided {
                telemetry::settling_took(started.elapsed());
                return Some(Change { concurrency: self.slots_to_run(job), ..event.into() });
            }

            if !Box::pin(self.is_still_ours_after(ledger, job)).await {
                return None;
            }
        }
    }

    fn offer_deadline(&self) -> Duration {
        (self.clock.latest().interval * OFFER_LEDGERS).max(SHORTEST_OFFER)
    }

    async fn offer(&self, job: &Record, transaction: &str, deadline: Duration) -> Offered {
        match self.facilitator.settle(job.terms.facilitator_request(), transaction, deadline).await
        {
            Ok(answer) => match answer.transaction_hash() {
                Some(hash) if answer.success => Offered::Settled(hash),
                hint => {
                    let reason = shortened(answer.error_reason.as_deref().unwrap_or("none"), 100);
                    tracing::info!(job = %job.id, %reason, "the facilitator did not settle");
                    telemetry::offer_unsettled();
                    Offered::Unsettled(hint)
                }
            },
            Err(outage) => {
                tracing::warn!(job = %job.id, error = %Causes(&outage), "the facilitator gave no answer");
                telemetry::offer_unsettled();
                Offered::Unsettled(None)
            }
        }
    }

    async fn ask_chain(&self, job: &Record, hint: Option<Digest>) -> Option<Event> {
        let (authorization, since_ledger) = job.open_payment()?;
        match Box::pin(find_payment(&self.rpc, &authorization, since_ledger, hint)).await {
            Ok(fate) => Event::of(&fate, since_ledger, Witness::Settler { attempt: job.attempt }),
            Err(error) => {
                tracing::warn!(error = %Causes(&error), "cannot look for a payment");
                None
            }
        }
    }

    /// Waits for the next ledger, which frees a facilitator's source account.
    async fn is_still_ours_after(&self, ledger: u32, job: &Record) -> bool {
        let stalled = self.clock.latest().interval * 2 + SHORTEST_PAUSE;
        let next_ledger = tokio::time::timeout(stalled, self.clock.wait_for(ledger + 1));
        let _ = tokio::join!(next_ledger, tokio::time::sleep(SHORTEST_PAUSE));
        let Ok(Some(now)) = self.store.find(job.id).await else { return true };
        now.worker.is_some() && now.attempt == job.attempt
    }

    /// The slots of a paid `upfront` job's pool, if this process could run it straight away.
    pub(super) fn slots_to_run(&self, job: &Record) -> Option<u32> {
        let runs_here = job.terms.charge == Charge::Upfront
            && self.takes_work()
            && self.offers.handler(&job.terms).is_some();
        runs_here.then(|| self.offers.concurrency_for(&job.terms))
    }

    /// Nobody is charged for a result that they have no token for (J2).
    async fn buyer_can_collect(&self, job: &Record) -> bool {
        loop {
            if self.presence.open_request(job.id).is_some() {
                return true;
            }
            // The request is in another process, or has ended here and is about to leave word.
            let stored = self.store.find(job.id).await.ok().flatten();
            let overdue = time::between(job.created_at, time::now()) > LONGEST_REQUEST;
            match stored {
                Some(job) if job.vouched_by != Some(self.worker) => return job.can_be_collected(),
                Some(_) if overdue => return false,
                _ => tokio::time::sleep(HOLDER_POLL).await,
            }
        }
    }
}
