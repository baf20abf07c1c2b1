//! Why nothing was sent, or why that is not known.

use stellar_agent_chain::{Rejection, RpcError, TransactionError};
use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::{AccountId, Address, Amount, Digest};

use super::{Asset, SendOrder};
use crate::WalletError;

/// A send did not complete. Money may have moved only after [`Unknown`](Self::Unknown),
/// [`Forgotten`](Self::Forgotten), [`OtherNode`](Self::OtherNode) or a failure of the disk.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The amount is zero.
    #[error("the amount must be more than 0")]
    Nothing,
    /// The memo does not fit.
    #[error("a text memo has at most 28 bytes")]
    LongMemo,
    /// The network takes no memo with a contract call.
    #[error("a transfer to a contract cannot carry a memo; leave it out")]
    MemoToContract,
    /// The receiver has asked for a memo, as SEP-29 describes.
    #[error("the receiver requires a memo to credit you; give --memo or --memo-id")]
    MemoRequired,
    /// It would only cost a fee.
    #[error("the receiver is this wallet")]
    ToItself,
    /// It could never be got back.
    #[error("{0} is the asset's own issuer or contract, where the money would be lost")]
    ToAsset(Address),
    /// The policy names the receiver.
    #[error("{0} is a blocked payee; see `stellar-pay policy`")]
    Blocked(Address),
    /// The wallet's account is not on the network.
    #[error("{0} does not exist on this network; run `stellar-pay wallet fund`")]
    Unfunded(AccountId),
    /// The wallet holds less.
    #[error("the wallet can send at most {} {asset}", .available.usdc())]
    Insufficient {
        /// Of what.
        asset: Asset,
        /// After the reserve and the fee.
        available: Amount,
    },
    /// The wallet has no XLM beyond its reserve.
    #[error("the wallet needs {} XLM beyond its reserve for the fee; send it some", .0.usdc())]
    NoFee(Amount),
    /// The node asks for more than a transfer can need.
    #[error("the node asks a fee of {} XLM, which is too much; try another with --rpc", .0.usdc())]
    HighFee(Amount),
    /// The receiver is not on the network.
    #[error(
        "{0} does not exist on this network; check the address \
         (sending 1 XLM or more to a G… address creates it)"
    )]
    NoReceiver(Address),
    /// The receiver's trustline is missing, frozen or full.
    #[error("{0} cannot receive this USDC: {1}")]
    CannotReceive(Address, &'static str),
    /// The same order was carried out lately, or may have been.
    #[error(
        "this wallet has already sent {order}, in transaction {transaction}; \
         to send it once more, add --again"
    )]
    Repeat {
        /// What.
        order: Box<SendOrder>,
        /// The earlier transaction.
        transaction: Digest,
    },
    /// Sends go one at a time.
    #[error(
        "another send is not finished; run this again on the wallet's own node, which finishes \
         that one first"
    )]
    Busy,
    /// The network refused or failed the transaction.
    #[error("the network refused the transaction, and nothing was sent")]
    Refused(#[source] Rejection),
    /// The transaction is in no ledger, and never can be.
    #[error("the transaction did not reach a ledger, and nothing was sent; run this again")]
    Expired,
    /// The node could not say.
    #[error("it is not known whether transaction {0} went through; repeating the command is safe")]
    Unknown(Digest),
    /// The node no longer has the ledgers that would tell.
    #[error(
        "the node has forgotten whether transaction {0} went through; look it up in an \
         explorer, and if it is not there send again with --again"
    )]
    Forgotten(Digest),
    /// A node that the owner did not choose shows no transfer, which is not enough to sign anew.
    #[error(
        "this RPC node does not show transaction {0} as sent, but is not the wallet's own; repeat \
         the command without --rpc or STELLAR_RPC_URL, which is safe"
    )]
    OtherNode(Digest),
    /// The transaction could not be built or signed.
    #[error(transparent)]
    Transaction(#[from] TransactionError),
    /// The node could not be asked.
    #[error(transparent)]
    Rpc(#[from] RpcError),
    /// The wallet refused, or could not be read.
    #[error(transparent)]
    Wallet(#[from] WalletError),
    /// The record of sends could not be read or written.
    #[error("cannot use the wallet's record of sends")]
    Database(#[from] DatabaseError),
    /// The record of sends holds something unreadable.
    #[error("the wallet's record of sends is damaged")]
    Damaged(#[from] serde_json::Error),
}
