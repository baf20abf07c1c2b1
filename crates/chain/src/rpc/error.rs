//! Why a call to a node gave no answer.

use std::fmt::Display;

use stellar_agent_protocol::Network;
use stellar_agent_transport::HttpError;

use super::wire::excerpt;

/// JSON-RPC's codes for a request that is at fault: unreadable, invalid, unknown method, bad
/// parameters. Every other code is the node's own trouble.
const REQUEST_AT_FAULT: [i64; 4] = [-32700, -32600, -32601, -32602];

/// A call to a node failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RpcError {
    /// The URL cannot be used.
    #[error("the RPC URL must be an absolute http:// or https:// URL")]
    InvalidUrl,
    /// No answer came.
    #[error("the RPC node did not answer {method}")]
    Unreachable {
        /// The RPC method.
        method: &'static str,
        /// What happened to the request.
        source: HttpError,
    },
    /// The answer had a status other than 2xx.
    #[error("the RPC node answered {method} with HTTP status {status}")]
    Status {
        /// The RPC method.
        method: &'static str,
        /// The HTTP status.
        status: u16,
    },
    /// The node answered with a JSON-RPC error.
    #[error("the RPC node refused {method} with error {code}: {message}")]
    Refused {
        /// The RPC method.
        method: &'static str,
        /// The JSON-RPC error code.
        code: i64,
        /// The start of the node's message.
        message: String,
    },
    /// The answer is not what the method returns.
    #[error("the RPC node's answer to {method} cannot be read: {problem}")]
    Malformed {
        /// The RPC method.
        method: &'static str,
        /// What is wrong with it.
        problem: String,
    },
    /// The node serves another network.
    #[error("the RPC node serves \"{found}\", not {expected}; use an RPC URL for {expected}")]
    WrongNetwork {
        /// The network in use.
        expected: Network,
        /// The node's passphrase.
        found: String,
    },
}

impl RpcError {
    /// Whether the node is down, overloaded or unwell, so that the same call may work later.
    /// Otherwise the request or the configuration is at fault.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::InvalidUrl | Self::WrongNetwork { .. } => false,
            Self::Unreachable { source, .. } => !source.is_invalid_url() && !source.is_blocked(),
            Self::Status { status, .. } => matches!(status, 408 | 429 | 500..),
            Self::Refused { code, .. } => !REQUEST_AT_FAULT.contains(code),
            Self::Malformed { .. } => true,
        }
    }

    /// Whether the request provably did not reach the node.
    pub fn never_sent(&self) -> bool {
        matches!(self, Self::Unreachable { source, .. } if source.never_sent())
    }

    pub(crate) fn malformed(method: &'static str, problem: impl Display) -> Self {
        Self::Malformed { method, problem: excerpt(&problem.to_string()) }
    }
}
