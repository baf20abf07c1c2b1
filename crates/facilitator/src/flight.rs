//! One signed transaction, from the disk to its outcome.

use std::sync::Arc;
use std::time::Duration;

use stellar_agent_chain::rpc::SendStatus;
use stellar_agent_chain::{Authorization, Outcome, Rejection, SignedTransaction};
use stellar_agent_transport::Causes;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::budget::today;
use crate::channels::Lease;
use crate::claims::Duty;
use crate::engine::Engine;
use crate::store::Ending;
use crate::watcher::News;

/// Ledgers that a queued transaction may miss before it is sent again. Missing one is usual for a
/// transaction that arrives as the ledger is being agreed.
const QUEUED_LEDGERS: u32 = 2;
/// The pause before a failed send or write is tried again, or a caller is looked for.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// A transaction with what it holds: its channel, its part of the budget, and its payer's funds.
/// Only [`end`](Self::end) gives back the last two.
pub(crate) struct Flight {
    pub transaction: SignedTransaction,
    pub authorization: Authorization,
    /// It is first sent after this ledger closed.
    pub since_ledger: u32,
    /// `None` after a restart with fewer channels.
    pub lease: Option<Arc<Lease>>,
}

impl Flight {
    pub fn max_fee(&self) -> u64 {
        self.transaction.max_fee().unsigned_abs()
    }

    /// Sends it, again if need be, until the chain decides. `is_new` if no copy is out yet.
    pub async fn fly(&self, engine: &Engine, duty: &Duty, is_new: bool) -> Outcome {
        let last_ledger = self.authorization.expiration_ledger;
        let mut news = engine.watcher.watch(&self.transaction, self.since_ledger, last_ledger);
        let sending = self.keep_sending(engine, duty, news.clone(), is_new);
        let decided = async {
            let news = news.wait_for(|news| news.outcome.is_some()).await;
            news.ok().and_then(|news| news.outcome.clone()).unwrap_or(Outcome::Unknown)
        };
        tokio::select! {
            biased;
            outcome = decided => outcome,
            rejection = sending => Outcome::Rejected(rejection),
        }
    }

    /// Returns only if the node refuses the sole copy. Later refusals decide nothing: an earlier
    /// copy may have landed.
    async fn keep_sending(
        &self,
        engine: &Engine,
        duty: &Duty,
        mut news: watch::Receiver<News>,
        mut is_new: bool,
    ) -> Rejection {
        loop {
            // Nobody is charged for an answer that no one would hear.
            while !is_new && !duty.is_wanted() {
                sleep(RETRY_PAUSE).await;
            }
            let searched = news.borrow().searched;
            let answer = engine.node.rpc.send_transaction(self.transaction.envelope()).await;
            metrics::counter!("facilitator_sends_total").increment(1);
            match answer {
                Ok(sent) => {
                    let ledgers = match (sent.status, sent.error) {
                        (SendStatus::Error, Some(error)) if is_new => {
                            return Rejection(error.result);
                        }
                        (SendStatus::Pending | SendStatus::Duplicate, _) => QUEUED_LEDGERS,
                        (SendStatus::TryAgainLater | SendStatus::Error, _) => 1,
                    };
                    let due = sent.latest_ledger.max(searched).saturating_add(ledgers);
                    drop(news.wait_for(|news| news.searched >= due).await);
                }
                Err(error) => {
                    let (hash, error) = (self.transaction.hash(), Causes(&error));
                    tracing::warn!(%hash, %error, "cannot send a transaction; will try again");
                    drop(
                        timeout(RETRY_PAUSE, news.wait_for(|news| news.searched > searched)).await,
                    );
                }
            }
            is_new = false;
        }
    }

    /// Records the outcome, and then frees what the transaction held.
    pub async fn land(self, engine: &Engine, duty: &Duty, outcome: &Outcome) {
        let hash = self.transaction.hash();
        // Under somebody else's fee bump it costs us nothing.
        let paid = |outer, fee: i64| if outer == hash { fee.max(0).unsigned_abs() } else { 0 };
        let (ending, fee) = match outcome {
            Outcome::Landed { settlement, fee_charged, .. } => {
                (Ending::Landed(settlement.transaction), paid(settlement.transaction, *fee_charged))
            }
            Outcome::Failed { settlement, fee_charged, .. } => {
                (Ending::Unpaid, paid(settlement.transaction, *fee_charged))
            }
            Outcome::Rejected(_) | Outcome::NeverLands => (Ending::Unpaid, 0),
            Outcome::Unknown => (Ending::Unknown(hash), self.max_fee()),
        };
        while engine.stored(engine.store.end(&duty.identity, ending, fee, today()).await).is_err() {
            sleep(RETRY_PAUSE).await;
        }

        let (transfer, used) = (&self.authorization.transfer, Some(self.transaction.sequence()));
        let set_sequence = |sequence| self.lease.iter().for_each(|it| it.set_sequence(sequence));
        let label = match outcome {
            Outcome::Landed { settlement, .. } => {
                engine.funds.lock().landed(transfer, settlement.ledger);
                set_sequence(used);
                "landed"
            }
            Outcome::Failed { settlement, .. } => {
                engine.funds.lock().failed(transfer, settlement.ledger);
                set_sequence(used);
                "failed"
            }
            Outcome::Rejected(rejection) => {
                if rejection.is_bad_sequence() {
                    set_sequence(None);
                }
                "rejected"
            }
            Outcome::NeverLands => "expired",
            Outcome::Unknown => {
                set_sequence(None);
                "unknown"
            }
        };
        tracing::debug!(%hash, outcome = label, fee, "a transaction ended");
        metrics::counter!("facilitator_transactions_total", "outcome" => label).increment(1);
        self.end(engine, fee);
    }

    pub fn end(self, engine: &Engine, fee: u64) {
        engine.budget.lock().release(self.max_fee(), fee, today());
        engine.funds.lock().release(&self.authorization.transfer);
        engine.vitals.lock().paid(fee);
        drop(self);
        engine.publish();
    }
}
