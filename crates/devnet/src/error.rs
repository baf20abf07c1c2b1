use std::{error::Error, path::PathBuf};

use stellar_agent_chain::registry::Registry;
use stellar_agent_protocol::Address;
use stellar_agent_transport::ServerError;

type Cause = Box<dyn Error + Send + Sync>;

/// Why a devnet could not start, or could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DevnetError {
    /// A builder setting is out of range.
    #[error("{0}")]
    Setting(&'static str),
    /// The server could not listen.
    #[error(transparent)]
    Listen(#[from] ServerError),
    /// The data folder cannot be used.
    #[error("cannot use the data folder {}", path.display())]
    Data {
        /// The folder.
        path: PathBuf,
        /// What is wrong with it.
        source: Cause,
    },
    /// Threads, the Soroban host or the facilitator could not be set up.
    #[error("cannot start the devnet")]
    Start(#[source] Cause),
    /// A registry's code could not be loaded, or did not register an agent.
    #[error("cannot use the {0}: {1}")]
    Registry(Registry, String),
    /// The gift does not fit the balance or the trustline's limit.
    #[error("{0} cannot hold that much more; ask for less, or raise its trustline's limit")]
    TooMuch(Address),
    /// Friendbot has too many callers waiting for the next ledger.
    #[error("friendbot is busy; try again after the next ledger")]
    Busy,
    /// Friendbot could not make a transaction for that address.
    #[error("friendbot cannot fund that address: {0}")]
    Friendbot(String),
    /// The devnet no longer closes ledgers.
    #[error("the devnet has stopped closing ledgers; its log has the cause")]
    Stopped,
}

impl DevnetError {
    pub(crate) fn start(cause: impl Into<Cause>) -> Self {
        Self::Start(cause.into())
    }
}
