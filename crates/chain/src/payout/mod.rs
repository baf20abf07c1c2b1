//! Sending USDC from an account of one's own: plan, sign, store, then [`conclude`].

mod batch;
mod paid;
mod receiver;
mod refund;

use stellar_agent_protocol::{AccountId, Address, Amount, Timestamp};

pub use self::batch::PayoutBatch;
pub use self::paid::Paid;
pub use self::receiver::{InvalidReceiver, Receiver, Standing};
pub use self::refund::{RefundDoubt, RefundQuery, refund_memo};
use crate::{
    LedgerClock, Outcome, Rejection, Rpc, RpcError, Settlement, SignedTransaction,
    TransactionBuilder, TransactionError, resubmit, xdr,
};

/// 1 XLM, many times the rent of a contract's first balance. The node names that part of the fee.
pub const HIGHEST_TRANSFER_FEE: Amount = Amount::from_units(10_000_000);

/// USDC that is to be sent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Payout {
    /// The account that pays it, and the fee.
    pub from: AccountId,
    /// Who gets it.
    pub to: Receiver,
    /// How much.
    pub amount: Amount,
    /// Left out for a contract, since the network takes no memo with a call.
    pub memo: xdr::Memo,
}

/// Why a payout cannot be made now. Nothing was signed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PayoutError {
    /// The receiver is at fault, so payouts to others can go on.
    #[error("{0} cannot receive this USDC: {1}")]
    CannotReceive(Address, &'static str),
    /// The paying account is not on the network.
    #[error("{0} does not exist on this network; check the key and the network")]
    Unfunded(AccountId),
    /// The paying account holds less.
    #[error("{from} can send only {} USDC; send it more", .available.usdc())]
    Insufficient {
        /// The paying account.
        from: AccountId,
        /// What it holds.
        available: Amount,
    },
    /// The paying account has no XLM beyond its reserve.
    #[error("{0} needs {fee} XLM beyond its reserve for the fee; send it some", fee = .1.usdc())]
    NoFee(AccountId, Amount),
    /// The node asks for more than a transfer can need.
    #[error("the node asks a fee of {} XLM, which is too much; try another with --rpc", .0.usdc())]
    HighFee(Amount),
    /// The transaction could not be built.
    #[error(transparent)]
    Transaction(#[from] TransactionError),
    /// The node could not be asked.
    #[error(transparent)]
    Rpc(#[from] RpcError),
}

impl Payout {
    /// Checks that the chain would accept it now, and gives its transaction, ready to sign.
    pub async fn plan(
        &self,
        rpc: &Rpc,
        valid_until: Timestamp,
    ) -> Result<TransactionBuilder, PayoutError> {
        let (mut batch, standing) =
            tokio::try_join!(PayoutBatch::start(rpc, self.from, self.memo.clone()), async {
                Ok(self.to.standing(rpc).await?)
            })?;
        batch.add(&self.to, &standing, self.amount)?;
        batch.plan(valid_until).await
    }
}

/// What became of a stored transfer. Only after `Refused` or `Expired` may another be signed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Conclusion {
    /// The money moved.
    Sent(Settlement),
    /// It failed in a ledger, and moved nothing.
    Refused(Rejection),
    /// It is in no ledger, and never can be.
    Expired,
    /// Its time is over, but only a node with a longer history can say whether it landed.
    Forgotten,
    /// The node could not say. Ask again.
    Unknown,
}

/// Sends a transaction that was stored after `since_ledger` closed, and waits until the chain
/// decides. Any number of processes may do so at once, and again after a crash.
pub async fn conclude(
    clock: &LedgerClock,
    transaction: &SignedTransaction,
    since_ledger: u32,
) -> Conclusion {
    // Once stored, another process may send it too, so not even a first refusal is final.
    match resubmit(clock, transaction, since_ledger).await {
        Outcome::Landed { settlement, .. } => return Conclusion::Sent(settlement),
        Outcome::Failed { reason, .. } | Outcome::Rejected(reason) => {
            return Conclusion::Refused(reason);
        }
        Outcome::NeverLands => return Conclusion::Expired,
        Outcome::Unknown => {}
    }
    let rpc = clock.rpc();
    let Ok((history, account)) = tokio::try_join!(rpc.history(), rpc.account(transaction.source()))
    else {
        return Conclusion::Unknown;
    };
    let is_over = history.latest_ledger_close_time > transaction.valid_until();
    let is_unused = account.is_some_and(|account| {
        account.latest_ledger >= history.latest_ledger && account.sequence < transaction.sequence()
    });
    if is_over && is_unused {
        Conclusion::Expired
    } else if is_over && history.oldest_ledger > since_ledger.saturating_add(1) {
        Conclusion::Forgotten
    } else {
        Conclusion::Unknown
    }
}
