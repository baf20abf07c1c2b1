//! The Stellar RPC client.

mod error;
mod events;
mod ledger;
mod nodes;
mod simulation;
mod transactions;
mod wire;

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use stellar_agent_protocol::Network;
use stellar_agent_transport::HttpClient;

pub use self::error::RpcError;
pub use self::events::{Event, EventFilter, EventPage, TopicSegment};
pub use self::ledger::{
    FeeDistribution, FeeStats, Health, History, LatestLedger, LedgerEntries, LedgerEntry,
    MAX_KEYS_PER_REQUEST, NetworkInfo,
};
use self::nodes::Nodes;
pub use self::simulation::{AuthMode, Restoration, Simulation, SimulationFailure};
pub use self::transactions::{
    MAX_TRANSACTIONS_PER_PAGE, SendStatus, Sent, TransactionLookup, TransactionPage,
    TransactionRecord,
};
pub use self::wire::Encoded;
pub(crate) use self::wire::excerpt;

/// A client for one RPC endpoint, or for [several](Self::connect_all). Clones share their
/// connections.
///
/// It asks an endpoint once for each call. Public endpoints spread requests over several nodes, so
/// one answer may come from an earlier ledger than the last: every answer says which it is from.
#[derive(Clone)]
pub struct Rpc(Arc<Nodes>);

/// Where a paged listing starts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Start {
    /// At the beginning of this ledger.
    Ledger(u32),
    /// After the page that returned this cursor.
    Cursor(String),
}

impl Start {
    /// The ledger that it points into, unless a cursor's form does not say.
    pub(crate) fn ledger(&self) -> Option<u32> {
        match self {
            Self::Ledger(ledger) => Some(*ledger),
            Self::Cursor(cursor) => events::cursor_ledger(cursor),
        }
    }

    fn params(&self, limit: u32) -> Value {
        match self {
            Self::Ledger(ledger) => json!({"startLedger": ledger, "pagination": {"limit": limit}}),
            Self::Cursor(cursor) => json!({"pagination": {"cursor": cursor, "limit": limit}}),
        }
    }
}

impl Rpc {
    /// A client for `url`, taken on trust to serve `network`. Nothing is sent.
    pub fn new(url: impl AsRef<str>, network: Network) -> Result<Self, RpcError> {
        Self::with_client(HttpClient::trusted(), url, network)
    }

    /// As [`new`](Self::new), over a client of the caller's.
    pub fn with_client(
        http: HttpClient,
        url: impl AsRef<str>,
        network: Network,
    ) -> Result<Self, RpcError> {
        Ok(Self(Arc::new(Nodes::new(http, [url], network)?.on_trust())))
    }

    /// A client for `url`, once it has said that it serves `network`.
    pub async fn connect(url: impl AsRef<str>, network: Network) -> Result<Self, RpcError> {
        Self::connect_all([url], network).await
    }

    /// A client that uses one of `urls` until it fails, then moves to the next and stays there.
    ///
    /// One endpoint must answer now. Those that are down are checked against `network` before
    /// their first use. A failed call is repeated on the other endpoints, except a transaction
    /// that may have arrived: that error is returned, and the next call goes to the next endpoint.
    pub async fn connect_all(
        urls: impl IntoIterator<Item = impl AsRef<str>>,
        network: Network,
    ) -> Result<Self, RpcError> {
        let rpc = Self(Arc::new(Nodes::new(HttpClient::trusted(), urls, network)?));
        rpc.check_network().await?;
        Ok(rpc)
    }

    /// Fails unless an endpoint is up, and each that is serves this client's network.
    pub async fn check_network(&self) -> Result<(), RpcError> {
        self.0.check_all().await
    }

    /// The network that this client is for.
    pub fn network(&self) -> Network {
        self.0.network
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Option<Value>,
    ) -> Result<T, RpcError> {
        self.0.call(method, params, Ok).await
    }

    /// Turns to the next endpoint, if there is another.
    pub(crate) fn leave_stalled_node(&self) {
        self.0.leave_stalled_node();
    }
}

impl fmt::Debug for Rpc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rpc").field("hosts", &self.0).field("network", &self.0.network).finish()
    }
}
