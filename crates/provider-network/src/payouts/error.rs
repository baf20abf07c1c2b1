//! Why a payout was not made.

use axum::http::StatusCode;
use stellar_agent_chain::{self as chain, RpcError, StatementError, TransactionError};
use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::{Address, Amount, Digest};

use super::PayoutStatus;

/// Why a payout was not made, confirmed or cancelled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PayoutError {
    /// No such registration.
    #[error("there is no such provider")]
    NoSuchProvider,
    /// No such payout.
    #[error("there is no such payout")]
    NoSuchPayout,
    /// The operator has not approved where its money goes.
    #[error(
        "that payout address is not approved; activate the provider, or pay it with payout_address \
         set to its approved or its requested address"
    )]
    NotApproved,
    /// Less than a cent, or than what was asked.
    #[error("only {} USDC is available, and a payout is one whole cent or more", .0.usdc())]
    NotAvailable(Amount),
    /// The key made a different payout.
    #[error("that idempotency key made payout {0}, which differs from this request; use a new key")]
    KeyReused(i64),
    /// The payee is at fault, so payouts to others can go on.
    #[error("{0} cannot receive this USDC: {1}")]
    CannotReceive(Address, &'static str),
    /// This process holds no key.
    #[error("this server holds no payout key; run `provider-network sweep --source NAME`")]
    NoSigner,
    /// The paying account cannot pay.
    #[error(transparent)]
    CannotSend(chain::PayoutError),
    /// The chain refused it, or never took it. The amount is available again.
    #[error("nothing was paid: {0}")]
    Failed(String),
    /// Another sweep, or a change to the provider, came first.
    #[error("another payout or a change to the provider came first; try again")]
    Overtaken,
    /// Its amount stays held until the chain decides.
    #[error("the RPC node cannot say whether transaction {0} landed; trying again is safe")]
    Undecided(Digest),
    /// It is signed.
    #[error("this payout's transaction is signed, so only the chain can end it; wait for it")]
    InFlight,
    /// It has ended otherwise.
    #[error("this payout is already {}", .0.name())]
    Ended(PayoutStatus),
    /// The node does not have the transaction.
    #[error("the RPC node does not have that transaction; it may be too old, or not have landed")]
    NoSuchTransaction,
    /// The transaction does something else.
    #[error("that transaction does not pay exactly {} USDC to {payee}", .amount.usdc())]
    NotThisPayout {
        /// What it should pay.
        amount: Amount,
        /// To whom.
        payee: String,
    },
    /// The transaction came first.
    #[error(
        "that transaction is older than this payout; if it did pay it, send paid_earlier: true"
    )]
    PaidEarlier,
    /// The payment is another payout's.
    #[error("that payment has already paid another payout")]
    PaymentUsed,
    /// Cancelling would pay the amount a second time.
    #[error(
        "transaction {0} looks like this payout's payment; confirm the payout with it, or list it \
         in unrelated_tx_hashes"
    )]
    LooksPaid(Digest),
    /// Paying could pay the same earnings a second time.
    #[error(
        "transaction {transaction} sent it {} USDC that no payout has, as after a backup is \
         restored; book that with `payout create` and `payout confirm --paid-earlier`, or, if it \
         was no payout, sweep once with --unrelated {transaction}",
        .amount.usdc()
    )]
    NotBooked {
        /// The payment.
        transaction: Digest,
        /// What it sent.
        amount: Amount,
    },
    /// The node could not be asked.
    #[error(transparent)]
    Rpc(#[from] RpcError),
    /// The payee's history could not be read.
    #[error(transparent)]
    Statement(#[from] StatementError),
    /// The database failed.
    #[error(transparent)]
    Database(#[from] DatabaseError),
}

impl PayoutError {
    /// Its HTTP status and stable code.
    pub fn code(&self) -> (StatusCode, &'static str) {
        use StatusCode as S;
        match self {
            Self::NoSuchProvider => (S::NOT_FOUND, "provider_not_found"),
            Self::NoSuchPayout => (S::NOT_FOUND, "payout_not_found"),
            Self::NotApproved => (S::CONFLICT, "payout_address_not_approved"),
            Self::NotAvailable(_) => (S::CONFLICT, "balance_too_low"),
            Self::KeyReused(_) => (S::CONFLICT, "idempotency_key_reused"),
            Self::CannotReceive(..) => (S::CONFLICT, "payee_cannot_receive"),
            Self::NoSigner => (S::CONFLICT, "no_payout_key"),
            Self::CannotSend(chain::PayoutError::Insufficient { .. }) => {
                (S::CONFLICT, "insufficient_funds")
            }
            Self::CannotSend(_) => (S::CONFLICT, "cannot_send"),
            Self::Failed(_) => (S::CONFLICT, "payment_failed"),
            Self::Overtaken => (S::CONFLICT, "overtaken"),
            Self::Undecided(_) => (S::SERVICE_UNAVAILABLE, "payout_undecided"),
            Self::InFlight => (S::CONFLICT, "payout_in_flight"),
            Self::Ended(_) => (S::CONFLICT, "payout_ended"),
            Self::NoSuchTransaction => (S::UNPROCESSABLE_ENTITY, "transaction_not_found"),
            Self::NotThisPayout { .. } => (S::UNPROCESSABLE_ENTITY, "transaction_mismatch"),
            Self::PaidEarlier => (S::UNPROCESSABLE_ENTITY, "transaction_too_early"),
            Self::PaymentUsed => (S::CONFLICT, "payment_already_used"),
            Self::LooksPaid(_) => (S::CONFLICT, "payout_looks_paid"),
            Self::NotBooked { .. } => (S::CONFLICT, "payment_not_booked"),
            Self::Rpc(_) | Self::Statement(_) => (S::SERVICE_UNAVAILABLE, "chain_unavailable"),
            Self::Database(_) => (S::SERVICE_UNAVAILABLE, "store_unavailable"),
        }
    }
}

impl From<chain::PayoutError> for PayoutError {
    fn from(error: chain::PayoutError) -> Self {
        match error {
            chain::PayoutError::CannotReceive(payee, why) => Self::CannotReceive(payee, why),
            chain::PayoutError::Rpc(error)
            | chain::PayoutError::Transaction(TransactionError::Rpc(error)) => Self::Rpc(error),
            error => Self::CannotSend(error),
        }
    }
}
