//! Why a wallet's policy pays nothing, and what would change that.

use std::error::Error;

use stellar_agent_chain::registry::AuditError;
use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::verification::Level;
use stellar_agent_protocol::{Address, Amount};

use crate::Budget;

/// The policy does not allow a payment. Nothing was signed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// It is real money, and the policy has not opted in.
    #[error(
        "this wallet may not spend real money; its owner can allow that with \
         `stellar-pay policy set --allow-pubnet`"
    )]
    Pubnet,
    /// The payee is blocked.
    #[error(
        "the payee {0} is blocked; the owner can unblock it with \
         `stellar-pay policy set --unblock {0}`"
    )]
    BlockedPayee(Address),
    /// The policy lists payees, and not this one.
    #[error(
        "the payee {0} is not among those allowed; the owner can add it with \
         `stellar-pay policy set --allow {0}`"
    )]
    UnlistedPayee(Address),
    /// The price is too high.
    #[error(
        "{} USDC is above the limit of {} USDC per payment; the owner can raise it with \
         `stellar-pay policy set --max-per-payment {}`",
        price.usdc(), limit.usdc(), price.usdc()
    )]
    PerPayment {
        /// The price.
        price: Amount,
        /// The policy's `max_per_payment`.
        limit: Amount,
    },
    /// The day's budget does not reach.
    #[error(
        "{} USDC is more than the {} left of the limit of {} USDC per 24 hours ({} spent, {} held \
         for open payments); wait, or the owner can raise it with \
         `stellar-pay policy set --max-per-day USDC`",
        price.usdc(), budget.left.usdc(), budget.limit.usdc(), budget.spent.usdc(),
        budget.held.usdc()
    )]
    PerDay {
        /// The price.
        price: Amount,
        /// What stood in its way.
        budget: Budget,
    },
    /// No named validator vouches for a high enough level. A seller with no manifest has none.
    #[error(
        "the wallet's validators vouch for level {} of this seller, and its minimum is {}; the \
         owner can lower it with `stellar-pay policy set --min-level {}`",
        u8::from(*verified), u8::from(*minimum), u8::from(*verified)
    )]
    Level {
        /// The level of this very manifest and payee.
        verified: Level,
        /// The policy's `min_level`.
        minimum: Level,
    },
    /// The level could not be read.
    #[error("the wallet has a minimum level, and this provider's cannot be verified; try later")]
    Unverifiable(#[source] Box<AuditError>),
    /// The level would come from a node that the owner did not choose.
    #[error(
        "the wallet has a minimum level, which only the RPC node that its owner chose may vouch \
         for; leave out --rpc, or the owner can choose this node with `stellar-pay setup --rpc URL`"
    )]
    OtherNode,
    /// It is above auto-approve, and nobody's approval stands.
    #[error("this payment is above auto-approve and has no unused approval; ask for one again")]
    ApprovalNeeded,
    /// It is above auto-approve, and the approval is not the owner's.
    #[error(
        "a payment above auto-approve needs the owner's passphrase; the owner can approve it at a \
         terminal, or raise the limit with `stellar-pay policy set --auto-approve USDC`"
    )]
    OwnerNeeded,
    /// The stored policy cannot be read.
    #[error(
        "the wallet's policy is damaged, so it pays nothing; the owner can replace it with \
         `stellar-pay policy reset`"
    )]
    DamagedPolicy,
    /// The journal or the RPC node failed.
    #[error("cannot check the wallet's limits, so nothing was paid")]
    Unchecked(#[source] Box<dyn Error + Send + Sync>),
}

impl Refusal {
    pub(crate) fn unchecked(cause: impl Error + Send + Sync + 'static) -> Self {
        Self::Unchecked(Box::new(cause))
    }
}

impl From<DatabaseError> for Refusal {
    fn from(error: DatabaseError) -> Self {
        Self::unchecked(error)
    }
}
