//! Every way of not getting `success`, and its words on the wire.

use std::sync::Arc;

use stellar_agent_chain::{PaymentError, Rejection, RpcError, SimulationFailure};
use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::x402::{TermsError, VERSION, reason};
use stellar_agent_protocol::{AccountId, Address, Amount, Digest, Network};

use crate::budget::OverBudget;

/// The facilitator cannot work just now. This says nothing about the payment, and nothing that
/// this call sent can land.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct Outage(Cause);

#[derive(Clone, Debug, thiserror::Error)]
enum Cause {
    #[error(
        "the facilitator cannot use its Stellar RPC node; offer the same payment again shortly"
    )]
    Rpc(#[source] Arc<RpcError>),
    #[error("the facilitator cannot use its database; offer the same payment again shortly")]
    Store(#[source] DatabaseError),
    #[error(transparent)]
    Budget(OverBudget),
    #[error(
        "the facilitator's fee payer has too little XLM for the fee; its operator must send it more"
    )]
    FeeBalance,
}

impl Failure {
    pub const FEE_BALANCE_LOW: Self = Self::Outage(Outage(Cause::FeeBalance));
}

impl From<OverBudget> for Failure {
    fn from(error: OverBudget) -> Self {
        Self::Outage(Outage(Cause::Budget(error)))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Failure {
    Refused(Refusal),
    Outage(Outage),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<RpcError> for Failure {
    fn from(error: RpcError) -> Self {
        Self::Outage(Outage(Cause::Rpc(Arc::new(error))))
    }
}

impl From<DatabaseError> for Failure {
    fn from(error: DatabaseError) -> Self {
        Self::Outage(Outage(Cause::Store(error)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("only x402 version {VERSION} is supported")]
    Version,
    #[error("only the exact scheme is supported")]
    Scheme,
    #[error("the payment and the requirements name different networks")]
    NetworkMismatch,
    #[error("this facilitator serves only {0}")]
    OtherNetwork(Network),
    #[error(transparent)]
    Terms(#[from] TermsError),
    #[error("amount and maxTimeoutSeconds must be above zero")]
    ZeroTerms,
    #[error("this facilitator does not settle the asset {0}")]
    UnsupportedAsset(Address),
    #[error("the amount of {} base units is under this facilitator's minimum of {}", .amount.units(), .minimum.units())]
    BelowMinimum { amount: Amount, minimum: Amount },
    #[error(transparent)]
    Payment(#[from] PaymentError),

    #[error("{}", .0.transfer_problem().unwrap_or(&.0.error))]
    Simulation(SimulationFailure),
    #[error("the payment's signature has expired: no ledger after {0} may include it")]
    Expired(u32),
    #[error("the transfer needs archived ledger entries; restore them first")]
    NeedsRestoring,
    #[error("settling would cost {fee} stroops, over this facilitator's cap of {cap}")]
    FeeOverCap { fee: u64, cap: u32 },
    #[error("the signature lasts until ledger {signed}, but maxTimeoutSeconds allows only {bound}")]
    ExpiresTooLate { signed: u32, bound: u32 },
    #[error(transparent)]
    Events(#[from] EventProblem),

    #[error("the payment's nonce is already spent, by transaction {0}")]
    AlreadySettled(Digest),
    #[error("another payment with the same payer and nonce was offered first")]
    NonceTaken,
    #[error("no channel account was ready in time, so nothing was sent; offer the payment again")]
    Busy,
    #[error("the facilitator is shutting down, so nothing was sent; offer the payment again")]
    ShuttingDown,
    #[error(
        "the payer is over the limit of {0} settlements a minute; offer the payment again later"
    )]
    RateLimited(u32),
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    #[error("the facilitator's channel account {0} does not exist; its operator must fund it")]
    MissingChannel(AccountId),
    #[error("the facilitator could not sign its transaction: {0}")]
    Signing(String),
    #[error("the network refused the facilitator's transaction with {0}; nothing was paid")]
    Rejected(Rejection),
    #[error("the transaction expired without reaching a ledger; offer the payment again")]
    NeverLanded,
    #[error(
        "the transaction failed in ledger {ledger}: {cause}; another transaction may have made \
         this payment, so check the chain before asking for a new one"
    )]
    Failed { transaction: Digest, ledger: u32, cause: String },
    #[error("the transaction was sent and may still land; repeat this request for its outcome")]
    Pending(Digest),
}

/// How a simulation's events differ from the one transfer that was signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum EventProblem {
    #[error("the call emits an event from no contract")]
    NoContract,
    #[error("the call emits an event that is not a transfer")]
    NotTransfer,
    #[error("the call transfers another asset")]
    WrongAsset,
    #[error("the call transfers nothing")]
    NoTransfer,
    #[error("the call transfers more than once")]
    SeveralTransfers,
    #[error("the call transfers from someone other than the payer")]
    WrongFrom,
    #[error("the call transfers to someone other than the payee")]
    WrongTo,
    #[error("the call transfers another amount")]
    WrongAmount,
    #[error("the call changes a balance besides the payer's and the payee's of this asset")]
    OtherBalance,
}

impl Refusal {
    /// The reason that stock x402 software knows it by.
    pub(crate) fn reason(&self) -> &'static str {
        match self {
            Self::Version => reason::INVALID_X402_VERSION,
            Self::Scheme => reason::UNSUPPORTED_SCHEME,
            Self::NetworkMismatch => reason::NETWORK_MISMATCH,
            Self::OtherNetwork(_) => reason::INVALID_NETWORK,
            Self::Terms(error) => error.reason(),
            Self::ZeroTerms | Self::BelowMinimum { .. } => reason::INVALID_PAYMENT_REQUIREMENTS,
            Self::UnsupportedAsset(_) => reason::UNSUPPORTED_ASSET,
            Self::Payment(error) => error.reason(),
            // A stock facilitator learns of each of these from its simulation.
            Self::Simulation(_)
            | Self::Expired(_)
            | Self::NeedsRestoring
            | Self::AlreadySettled(_) => reason::SIMULATION_FAILED,
            Self::FeeOverCap { .. } => reason::FEE_EXCEEDS_MAXIMUM,
            Self::ExpiresTooLate { .. } => reason::SIGNATURE_EXPIRATION_TOO_FAR,
            Self::Events(EventProblem::NoContract) => reason::EVENT_MISSING_CONTRACT_ID,
            Self::Events(EventProblem::NotTransfer) => reason::EVENT_NOT_TRANSFER,
            Self::Events(EventProblem::WrongAsset) => reason::EVENT_WRONG_ASSET,
            Self::Events(EventProblem::NoTransfer) => reason::NO_TRANSFER_EVENTS,
            Self::Events(EventProblem::SeveralTransfers | EventProblem::OtherBalance) => {
                reason::MULTIPLE_TRANSFERS
            }
            Self::Events(EventProblem::WrongFrom) => reason::EVENT_WRONG_FROM,
            Self::Events(EventProblem::WrongTo) => reason::EVENT_WRONG_TO,
            Self::Events(EventProblem::WrongAmount) => reason::EVENT_WRONG_AMOUNT,
            Self::NonceTaken => reason::NONCE_REUSED,
            Self::Busy
            | Self::ShuttingDown
            | Self::RateLimited(_)
            | Self::OverBudget(_)
            | Self::NeverLanded => reason::TRANSACTION_SUBMISSION_RETRYABLE,
            Self::MissingChannel(_) => reason::SIGNER_SELECTION_FAILED,
            Self::Signing(_) => reason::TRANSACTION_SIGNING_FAILED,
            Self::Rejected(rejection) if is_curable(rejection) => {
                reason::TRANSACTION_SUBMISSION_RETRYABLE
            }
            Self::Rejected(_) => reason::TRANSACTION_SUBMISSION_FAILED,
            Self::Failed { .. } => reason::TRANSACTION_FAILED,
            Self::Pending(_) => reason::SETTLEMENT_PENDING,
        }
    }

    /// The transaction that is, or may yet be, in a ledger.
    pub(crate) fn transaction(&self) -> Option<Digest> {
        match *self {
            Self::AlreadySettled(transaction)
            | Self::Failed { transaction, .. }
            | Self::Pending(transaction) => Some(transaction),
            _ => None,
        }
    }
}

/// Whether a new transaction, with a fresh sequence number, bid and time bound, may fare better.
pub(crate) fn is_curable(rejection: &Rejection) -> bool {
    rejection.is_bad_sequence() || rejection.is_insufficient_fee() || rejection.is_too_late()
}
