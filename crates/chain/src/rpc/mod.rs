//! The Stellar RPC client.

mod error;
mod events;
mod ledger;
mod simulation;
mod transactions;
mod wire;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use stellar_agent_protocol::Network;
use stellar_agent_transport::http::header::CONTENT_TYPE;
use stellar_agent_transport::http::{HeaderValue, Method, Request, Uri};
use stellar_agent_transport::{Bytes, HttpClient, Limits};

pub use self::error::RpcError;
pub use self::events::{Event, EventFilter, EventPage, TopicSegment};
pub use self::ledger::{
    FeeDistribution, FeeStats, Health, History, LatestLedger, LedgerEntries, LedgerEntry,
    MAX_KEYS_PER_REQUEST, NetworkInfo,
};
pub use self::simulation::{AuthMode, Restoration, Simulation, SimulationFailure};
pub use self::transactions::{
    MAX_TRANSACTIONS_PER_PAGE, SendStatus, Sent, TransactionLookup, TransactionPage,
    TransactionRecord,
};
pub use self::wire::Encoded;

/// A loaded public node simulates in about a second. The size fits a page of a full ledger's
/// transactions with their metadata.
const CALL_LIMITS: Limits =
    Limits { deadline: Duration::from_secs(20), max_body: 64 * 1024 * 1024 };

/// A client for one RPC endpoint. Clones share their connections.
///
/// It makes each request once. Public endpoints spread requests over several nodes, so one answer
/// may come from an earlier ledger than the last: every answer says which ledger it is from.
#[derive(Clone)]
pub struct Rpc(Arc<Inner>);

struct Inner {
    http: HttpClient,
    url: Uri,
    network: Network,
}

/// Where a paged listing starts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Start {
    /// At the beginning of this ledger.
    Ledger(u32),
    /// After the page that returned this cursor.
    Cursor(String),
}

impl Start {
    fn params(&self, limit: u32) -> Value {
        match self {
            Self::Ledger(ledger) => json!({"startLedger": ledger, "pagination": {"limit": limit}}),
            Self::Cursor(cursor) => json!({"pagination": {"cursor": cursor, "limit": limit}}),
        }
    }
}

#[derive(Deserialize)]
struct Reply<T> {
    result: Option<T>,
    error: Option<ReplyError>,
}

#[derive(Deserialize)]
struct ReplyError {
    code: i64,
    #[serde(default)]
    message: String,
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
        let url: Uri = url.as_ref().parse().or(Err(RpcError::InvalidUrl))?;
        if !matches!(url.scheme_str(), Some("http" | "https")) {
            return Err(RpcError::InvalidUrl);
        }
        Ok(Self(Arc::new(Inner { http, url, network })))
    }

    /// A client for `url`, once it has said that it serves `network`.
    pub async fn connect(url: impl AsRef<str>, network: Network) -> Result<Self, RpcError> {
        let rpc = Self::new(url, network)?;
        rpc.check_network().await?;
        Ok(rpc)
    }

    /// Fails unless the node serves this client's network.
    pub async fn check_network(&self) -> Result<(), RpcError> {
        let passphrase = self.get_network().await?.passphrase;
        if passphrase == self.network().passphrase() {
            return Ok(());
        }
        Err(RpcError::WrongNetwork { expected: self.network(), found: wire::excerpt(&passphrase) })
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
        let mut body = json!({"jsonrpc": "2.0", "id": 1, "method": method});
        if let Some(params) = params {
            body["params"] = params;
        }
        let mut request = Request::new(Bytes::from(body.to_string()));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.0.url.clone();
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));

        let response = self.0.http.send(request, CALL_LIMITS).await;
        let response = response.map_err(|source| RpcError::Unreachable { method, source })?;
        if !response.status().is_success() {
            return Err(RpcError::Status { method, status: response.status().as_u16() });
        }
        match serde_json::from_slice(response.body()) {
            Ok(Reply { error: Some(ReplyError { code, message }), .. }) => {
                Err(RpcError::Refused { method, code, message: wire::excerpt(&message) })
            }
            Ok(Reply { result: Some(result), .. }) => Ok(result),
            Ok(_) => Err(RpcError::malformed(method, "it has neither a result nor an error")),
            Err(error) => Err(RpcError::malformed(method, error)),
        }
    }
}

impl fmt::Debug for Rpc {
    // The rest of the URL may hold an API key.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rpc")
            .field("host", &self.0.url.host().unwrap_or_default())
            .field("network", &self.0.network)
            .finish_non_exhaustive()
    }
}
