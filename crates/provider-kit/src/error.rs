use stellar_agent_chain::RpcError;
use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::{AccountId, Findings, Network};

/// Why a provider did not start, or a listing was not published.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The manifest would break the standard.
    #[error("the manifest would break the Provider Standard")]
    Manifest(#[from] Findings),
    /// A service cannot be sold as described.
    #[error("service {service:?}: {problem}")]
    Service {
        /// Its name.
        service: String,
        /// What is wrong, and what to change.
        problem: String,
    },
    /// A setting is missing or unusable.
    #[error("{0}")]
    Setting(String),
    /// The job store cannot be opened or written.
    #[error("the job store is not usable")]
    Database(#[from] DatabaseError),
    /// The store holds jobs that were paid on another network.
    #[error("the job store belongs to {stored}, not {wanted}; give each network its own store")]
    StoreNetwork {
        /// The store's network.
        stored: String,
        /// The network in the settings.
        wanted: Network,
    },
    /// The RPC does not answer, or serves another network.
    #[error("the Stellar RPC is not usable; check its URL (STELLAR_RPC_URL)")]
    Rpc(#[from] RpcError),
    /// The facilitator does not answer, or cannot settle these payments.
    #[error("the facilitator is not usable: {0}")]
    Facilitator(String),
    /// The folder or bucket for files cannot be written.
    #[error("the file store is not usable; check its location and credentials (JOB_FILES)")]
    Files(#[from] crate::FileError),
    /// Payments to `payTo` would fail.
    #[error("payTo {account} cannot receive USDC: {fix}")]
    PayTo {
        /// The account.
        account: AccountId,
        /// What is missing, and how to add it.
        fix: String,
    },
}
