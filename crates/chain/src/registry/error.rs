//! Why a registry gave no answer, or refused.

use stellar_agent_protocol::{AccountId, Address, Digest};

use super::Registry;
use crate::{Rejection, RpcError, SimulationFailure, TransactionError};

/// A registry could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RegistryError {
    /// The node could not be asked.
    #[error(transparent)]
    Rpc(#[from] RpcError),
    /// The contract refused, with one of its own errors.
    #[error("the registry refused: {0}")]
    Refused(Refusal),
    /// The network has no such contract.
    #[error("there is no {0} at {1} on this network; give the id of one that is deployed")]
    NotDeployed(Registry, Address),
    /// The call failed for another reason.
    #[error(transparent)]
    Simulation(SimulationFailure),
    /// The contract does not have the registry's interface.
    #[error("the contract's {0} is not that of a Stellar 8004 registry; check the registry's id")]
    Unexpected(&'static str),
    /// The node has not reached that ledger.
    #[error("the RPC node has not reached ledger {0} yet; try again")]
    Behind(u32),
    /// The events asked for have left the node's history.
    #[error("the RPC node keeps events only from ledger {oldest_ledger}")]
    Forgotten {
        /// The oldest ledger that it has.
        oldest_ledger: u32,
    },
    /// The source account does not exist.
    #[error("the account {0} does not exist on this network; send it XLM for fees first")]
    NoAccount(AccountId),
    /// The call needs an authorization that neither the source nor a cosigner can give.
    #[error("{0} must authorize this call too; sign with its key")]
    NeedsSigner(Address),
    /// The transaction could not be built or signed.
    #[error(transparent)]
    Transaction(TransactionError),
    /// The node did not take the transaction. Nothing changed.
    #[error("the network did not take the transaction")]
    Rejected(#[source] Rejection),
    /// The transaction is in a ledger, and took its fee without changing the registry.
    #[error("transaction {0} failed, and changed nothing in the registry")]
    Failed(Digest, #[source] Rejection),
    /// The transaction is in no ledger and never will be.
    #[error("transaction {0} was left out of every ledger until it expired; send it again")]
    Expired(Digest),
    /// The transaction may have landed.
    #[error("transaction {0} may have landed; read the registry before sending it again")]
    Unknown(Digest),
}

impl RegistryError {
    /// Whether the node or the network is at fault, so that the same call may work later.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Rpc(error) => error.is_outage(),
            Self::Rejected(reason) => reason.is_insufficient_fee(),
            Self::Behind(_) | Self::Expired(_) | Self::Unknown(_) => true,
            _ => false,
        }
    }

    /// The contract's own reason, if it refused.
    pub fn refusal(&self) -> Option<Refusal> {
        match self {
            Self::Refused(refusal) => Some(*refusal),
            _ => None,
        }
    }
}

impl From<TransactionError> for RegistryError {
    fn from(error: TransactionError) -> Self {
        match error {
            TransactionError::Rpc(error) => Self::Rpc(error),
            other => Self::Transaction(other),
        }
    }
}

/// A registry's own reason for refusing a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The caller does not control the agent.
    #[error("the caller is not the agent's owner, its approved address or an operator")]
    NotOwnerOrApproved,
    /// The agent has no URI, or does not exist.
    #[error("the agent has no URI")]
    UriNotSet,
    /// No agent has that id.
    #[error("there is no agent with that id")]
    AgentNotFound,
    /// The URI is empty.
    #[error("the value must not be empty")]
    EmptyValue,
    /// No request has that hash.
    #[error("there is no request with that hash")]
    RequestNotFound,
    /// The score is over 100.
    #[error("a response is from 0 to 100")]
    InvalidResponse,
    /// That hash is taken.
    #[error("a request with that hash exists already")]
    RequestAlreadyExists,
    /// The request names another validator.
    #[error("only the validator that the request names may answer it")]
    NotDesignatedValidator,
    /// An error that none of our calls should meet.
    #[error("error #{0}")]
    Other(u32),
}

impl Refusal {
    pub(super) fn from_code(registry: Registry, code: u32) -> Self {
        match (registry, code) {
            (_, 1) => Self::NotOwnerOrApproved,
            (Registry::Identity, 2) => Self::UriNotSet,
            (Registry::Identity, 3) | (Registry::Validation, 7) => Self::AgentNotFound,
            (Registry::Identity, 8) => Self::EmptyValue,
            (Registry::Validation, 2) => Self::RequestNotFound,
            (Registry::Validation, 3) => Self::InvalidResponse,
            (Registry::Validation, 4) => Self::RequestAlreadyExists,
            (Registry::Validation, 5) => Self::NotDesignatedValidator,
            _ => Self::Other(code),
        }
    }
}
