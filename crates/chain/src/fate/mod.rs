//! Learning from the chain whether a payment was made.
//!
//! `spend` reads one transaction, `decide` weighs the evidence, and `search` fetches it.

mod decide;
mod search;
mod spend;

use serde::{Deserialize, Serialize};
use stellar_agent_protocol::{Digest, Network, Timestamp};

pub use self::search::{PAYMENTS_PER_REQUEST, find_new_payments, find_payment, find_payments};
use crate::rpc::TransactionRecord;
use crate::{Authorization, xdr};

/// A payment to look for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PaymentQuery {
    /// What was signed.
    pub authorization: Authorization,
    /// A ledger at which it was known to be unspent, such as the latest when it was signed or
    /// verified. History must reach back to here to prove it unpaid; the 360 ledgers before
    /// are searched too. One at or past the expiry stands for the start of the chain.
    pub since_ledger: u32,
    /// A transaction that somebody claims made it. A true hint saves requests, and a false one
    /// changes nothing.
    pub hint: Option<Digest>,
}

/// Where a transaction is on the chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settlement {
    /// The hash of its outermost envelope.
    pub transaction: Digest,
    /// Its ledger.
    pub ledger: u32,
    /// When that ledger closed.
    pub closed_at: Timestamp,
}

impl Settlement {
    /// Where `record` is. `envelope` is its own, decoded.
    pub(crate) fn of(
        record: &TransactionRecord,
        envelope: &xdr::TransactionEnvelope,
        network: Network,
    ) -> Result<Self, xdr::Error> {
        let transaction = Digest(envelope.hash(network.id())?);
        Ok(Self { transaction, ledger: record.ledger, closed_at: record.closed_at })
    }
}

/// What the chain says of a payment. `Paid` and `Unpaid` are final.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PaymentFate {
    /// A successful transaction spent this payment's nonce on this very transfer.
    Paid(Settlement),
    /// It has not landed, and has not expired.
    Open,
    /// It expired without landing.
    Unpaid,
    /// It may have landed.
    Unknown(Uncertainty),
}

/// Why a payment's fate cannot be told.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Uncertainty {
    /// Asking again may settle it.
    #[error("the RPC node has not shown the ledgers in question; ask again")]
    NodeBehind,
    /// Only a node with a longer history can settle it.
    #[error("the RPC node has forgotten the ledgers in question; ask one with a longer history")]
    HistoryGone,
    /// The search was cut short.
    #[error("the payer made too many equal transfers to check them all; give the transaction hash")]
    TooManyCandidates,
    /// One transaction claims more payments than it made transfers.
    #[error(
        "one transaction spent this payment and a like one but made fewer transfers; inspect it"
    )]
    Ambiguous,
}
