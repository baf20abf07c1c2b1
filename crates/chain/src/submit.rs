//! Seeing a signed transaction through: the same bytes are sent until the chain decides.

use std::fmt;
use std::time::Duration;

use stellar_agent_protocol::{Network, Timestamp};
use stellar_agent_transport::Causes;
use tokio::time::{Instant, timeout};

use crate::rpc::{History, SendStatus, TransactionRecord};
use crate::xdr::{self, TransactionResultResult};
use crate::{LedgerClock, RpcError, Settlement, SignedTransaction};

/// How long past its time bound a transaction is watched through an outage or a halted chain.
const PATIENCE: Duration = Duration::from_secs(60);
/// The longest wait for a ledger before trying again anyway: two of a public network's.
const LEDGER_WAIT: Duration = Duration::from_secs(10);

/// What became of a transaction.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// It is in a ledger and succeeded.
    Landed {
        /// Where.
        settlement: Settlement,
        /// In stroops.
        fee_charged: i64,
        /// The whole record, for its return value and events.
        record: TransactionRecord,
    },
    /// It is in a ledger and failed. It took its fee and its sequence number, and did nothing else.
    Failed {
        /// Where.
        settlement: Settlement,
        /// In stroops.
        fee_charged: i64,
        /// Why.
        reason: Rejection,
    },
    /// The node refused it, and no copy was ever queued. Its sequence number is unused.
    Rejected(Rejection),
    /// It is in no ledger and never can be: its time bound has passed, or another transaction
    /// took its sequence number.
    NeverLands,
    /// The node was away for too long, or has forgotten those ledgers. It may have landed:
    /// keep it, and [`resubmit`] it later.
    Unknown,
}

/// The network's reason for refusing or failing a transaction.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rejection(pub TransactionResultResult);

impl Rejection {
    /// The result's name, such as `TxBadSeq`; for a fee bump, the inner transaction's.
    pub fn code(&self) -> &'static str {
        match &self.0 {
            TransactionResultResult::TxFeeBumpInnerFailed(inner) => inner.result.result.name(),
            result => result.name(),
        }
    }

    /// Whether the sequence number was not the account's next.
    pub fn is_bad_sequence(&self) -> bool {
        self.code() == TransactionResultResult::TxBadSeq.name()
    }

    /// Whether the bid was too low.
    pub fn is_insufficient_fee(&self) -> bool {
        self.code() == TransactionResultResult::TxInsufficientFee.name()
    }

    /// Whether its time or ledger bound had passed.
    pub fn is_too_late(&self) -> bool {
        self.code() == TransactionResultResult::TxTooLate.name()
    }

    /// Each operation's result, if the transaction got as far as those.
    pub fn operations(&self) -> &[xdr::OperationResult] {
        match &self.0 {
            TransactionResultResult::TxFailed(results) => results,
            TransactionResultResult::TxFeeBumpInnerFailed(inner) => match &inner.result.result {
                xdr::InnerTransactionResultResult::TxFailed(results) => results,
                _ => &[],
            },
            _ => &[],
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.operations() {
            [] => f.write_str(self.code()),
            results => write!(f, "{}: {results:?}", self.code()),
        }
    }
}

impl std::error::Error for Rejection {}

/// Sends a transaction that was never sent before, and waits until the chain decides.
///
/// Store it first, with the clock's latest ledger. After a crash, a dropped future or
/// [`Outcome::Unknown`], go on with [`resubmit`].
pub async fn submit(clock: &LedgerClock, transaction: &SignedTransaction) -> Outcome {
    let since_ledger = clock.latest().sequence;
    Submission { clock, transaction, since_ledger, may_be_queued: false }.run().await
}

/// As [`submit`], for a transaction that may have been sent already, at some time after
/// `since_ledger` closed. A node's refusal then decides nothing: an earlier copy may have landed.
pub async fn resubmit(
    clock: &LedgerClock,
    transaction: &SignedTransaction,
    since_ledger: u32,
) -> Outcome {
    Submission { clock, transaction, since_ledger, may_be_queued: true }.run().await
}

struct Submission<'a> {
    clock: &'a LedgerClock,
    transaction: &'a SignedTransaction,
    since_ledger: u32,
    may_be_queued: bool,
}

impl Submission<'_> {
    async fn run(mut self) -> Outcome {
        let remaining = self.transaction.valid_until().duration_since(Timestamp::now());
        let watch_for = Duration::try_from(remaining).unwrap_or_default() + PATIENCE;
        let started = Instant::now();
        while started.elapsed() < watch_for {
            match self.attempt().await {
                Ok(Some(outcome)) => return outcome,
                Ok(None) => {}
                Err(error) => {
                    let (hash, error) = (self.transaction.hash(), Causes(&error));
                    tracing::warn!(%hash, %error, "cannot follow a transaction; will try again");
                    let _ = timeout(LEDGER_WAIT, self.clock.next()).await;
                }
            }
        }
        Outcome::Unknown
    }

    /// One send and one look at the chain, a ledger apart.
    async fn attempt(&mut self) -> Result<Option<Outcome>, RpcError> {
        let mut ledger = self.clock.latest().sequence;
        match self.clock.rpc().send_transaction(self.transaction.envelope()).await {
            Ok(sent) => {
                ledger = ledger.max(sent.latest_ledger);
                match (sent.status, sent.error) {
                    (SendStatus::Error, Some(error)) if !self.may_be_queued => {
                        return Ok(Some(Outcome::Rejected(Rejection(error.result))));
                    }
                    (SendStatus::TryAgainLater, _) if !self.may_be_queued => {}
                    // For ten ledgers, `TRY_AGAIN_LATER` is also the answer to one that landed.
                    (SendStatus::Error | SendStatus::TryAgainLater, _) => {
                        if let Some(outcome) = self.look_after_refusal().await? {
                            return Ok(Some(outcome));
                        }
                    }
                    (SendStatus::Pending | SendStatus::Duplicate, _) => self.may_be_queued = true,
                }
            }
            Err(error) => {
                self.may_be_queued |= !error.never_sent();
                let (hash, error) = (self.transaction.hash(), Causes(&error));
                tracing::warn!(%hash, %error, "cannot send a transaction; will try again");
            }
        }
        let _ = timeout(LEDGER_WAIT, self.clock.wait_for(ledger.saturating_add(1))).await;
        self.look(None).await
    }

    async fn look_after_refusal(&self) -> Result<Option<Outcome>, RpcError> {
        let account = self.clock.rpc().account(self.transaction.source()).await?;
        let used = account.filter(|account| account.sequence >= self.transaction.sequence());
        self.look(used.map(|account| account.latest_ledger)).await
    }

    async fn look(&self, sequence_used_by: Option<u32>) -> Result<Option<Outcome>, RpcError> {
        // Anyone can wrap our transaction in a fee bump of their own.
        let rpc = self.clock.rpc();
        let lookup = rpc.get_transaction(self.transaction.inner_hash()).await?;
        let Some(record) = lookup.found else {
            let (history, valid_until) = (lookup.history, self.transaction.valid_until());
            return Ok(Outcome::when_absent(
                &history,
                self.since_ledger,
                valid_until,
                sequence_used_by,
            ));
        };
        Outcome::recorded(rpc.network(), record).map(Some)
    }
}

impl Outcome {
    /// The outcome that a ledger's record shows: `Landed` or `Failed`.
    pub fn recorded(network: Network, record: TransactionRecord) -> Result<Self, RpcError> {
        let unreadable = |error| RpcError::malformed("getTransaction", error);
        let envelope = record.envelope.decode().map_err(unreadable)?;
        let settlement = Settlement::of(&record, &envelope, network).map_err(unreadable)?;
        let xdr::TransactionResult { fee_charged, result, .. } =
            record.result.decode().map_err(unreadable)?;
        Ok(if record.succeeded {
            Self::Landed { settlement, fee_charged, record }
        } else {
            Self::Failed { settlement, fee_charged, reason: Rejection(result) }
        })
    }

    /// What it means that a transaction sent after `since_ledger` is nowhere in `history`; `None`
    /// while it may still land. `last_chance` is a ledger after which it cannot, such as one by
    /// which its sequence number had been used.
    pub fn when_absent(
        history: &History,
        since_ledger: u32,
        valid_until: Timestamp,
        last_chance: Option<u32>,
    ) -> Option<Self> {
        let is_over = history.latest_ledger_close_time > valid_until
            || last_chance.is_some_and(|ledger| history.latest_ledger >= ledger);
        let is_covered = history.oldest_ledger <= since_ledger.saturating_add(1);
        is_over.then_some(if is_covered { Self::NeverLands } else { Self::Unknown })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absence_is_final_only_in_a_history_that_spans_every_chance_to_land() {
        let second = |second| Timestamp::from_second(second).unwrap();
        let history = History {
            latest_ledger: 20,
            latest_ledger_close_time: second(100),
            oldest_ledger: 10,
            oldest_ledger_close_time: second(50),
        };
        assert_eq!(Outcome::when_absent(&history, 9, second(100), None), None);
        assert_eq!(Outcome::when_absent(&history, 9, second(99), None), Some(Outcome::NeverLands));
        assert_eq!(Outcome::when_absent(&history, 8, second(99), None), Some(Outcome::Unknown));
        assert_eq!(Outcome::when_absent(&history, 9, second(200), Some(21)), None);
        assert_eq!(
            Outcome::when_absent(&history, 9, second(200), Some(20)),
            Some(Outcome::NeverLands)
        );
    }
}
