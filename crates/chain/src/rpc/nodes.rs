//! The endpoints behind one client, and which of them is in use.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use stellar_agent_protocol::Network;
use stellar_agent_transport::http::header::CONTENT_TYPE;
use stellar_agent_transport::http::{HeaderValue, Method, Request, Uri};
use stellar_agent_transport::{Bytes, Causes, HttpClient, Limits};

use super::wire::excerpt;
use super::{NetworkInfo, RpcError};

/// A loaded public node simulates in about a second. The size fits a page of a full ledger's
/// transactions with their metadata.
const CALL_LIMITS: Limits =
    Limits { deadline: Duration::from_secs(20), max_body: 64 * 1024 * 1024 };
/// The one method with an effect.
pub const SEND_TRANSACTION: &str = "sendTransaction";

pub struct Nodes {
    pub network: Network,
    http: HttpClient,
    /// Never empty.
    all: Vec<Node>,
    in_use: AtomicUsize,
}

struct Node {
    url: Uri,
    serves_network: AtomicBool,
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

impl Nodes {
    pub fn new(
        http: HttpClient,
        urls: impl IntoIterator<Item = impl AsRef<str>>,
        network: Network,
    ) -> Result<Self, RpcError> {
        let all: Option<Vec<_>> = urls.into_iter().map(|url| Node::new(url.as_ref())).collect();
        let all = all.filter(|all| !all.is_empty()).ok_or(RpcError::InvalidUrl)?;
        Ok(Self { network, http, all, in_use: AtomicUsize::new(0) })
    }

    /// Uses the nodes without asking which network they serve.
    pub fn on_trust(self) -> Self {
        self.all.iter().for_each(|node| node.serves_network.store(true, Relaxed));
        self
    }

    /// Fails if any node is misconfigured, or if all are down.
    pub async fn check_all(&self) -> Result<(), RpcError> {
        let checks = join_all(self.all.iter().map(|node| self.check(node))).await;
        let first_up = checks.iter().position(Result::is_ok);
        let mut failure = None;
        for (node, check) in self.all.iter().zip(checks) {
            let Err(error) = check else { continue };
            if self.all.len() > 1 {
                tracing::warn!(?node, error = %Causes(&error), "cannot use an RPC node");
            }
            if !error.is_outage() {
                return Err(error);
            }
            failure.get_or_insert(error);
        }
        match first_up {
            Some(index) => {
                self.in_use.store(index, Relaxed);
                Ok(())
            }
            None => Err(failure.expect("there is a node, and none is up")),
        }
    }

    /// Asks the node in use and, if that one is unwell, each of the others once. `vet` finds a
    /// node's own trouble in an answer that looks well.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Option<Value>,
        vet: fn(T) -> Result<T, RpcError>,
    ) -> Result<T, RpcError> {
        let body = request_body(method, params);
        let first = self.in_use.load(Relaxed);
        let mut failures = Vec::new();
        for index in (first..self.all.len()).chain(0..first) {
            let node = &self.all[index];
            if !node.serves_network.load(Relaxed)
                && let Err(error) = self.check(node).await
            {
                self.leave(index, &Causes(&error));
                failures.push(error);
                continue;
            }
            match self.ask(node, method, body.clone()).await.and_then(vet) {
                Err(error) if concerns_the_node(&error) => {
                    self.leave(index, &Causes(&error));
                    // The next node's refusal would hide that this copy may be on its way.
                    if method == SEND_TRANSACTION && !error.never_sent() {
                        return Err(error);
                    }
                    failures.push(error);
                }
                answer => return answer,
            }
        }
        // While any node may come back, the caller should try again.
        let outage = failures.iter().position(RpcError::is_outage);
        Err(failures.swap_remove(outage.unwrap_or(0)))
    }

    pub fn leave_stalled_node(&self) {
        self.leave(self.in_use.load(Relaxed), &"it shows no new ledger");
    }

    /// Moves on from the node at `index`, unless another call already has.
    fn leave(&self, index: usize, why: &dyn fmt::Display) {
        let next = (index + 1) % self.all.len();
        if next != index && self.in_use.compare_exchange(index, next, Relaxed, Relaxed).is_ok() {
            let (from, to) = (&self.all[index], &self.all[next]);
            tracing::warn!(?from, ?to, %why, "changing RPC node");
        }
    }

    async fn check(&self, node: &Node) -> Result<(), RpcError> {
        const METHOD: &str = "getNetwork";
        let info: NetworkInfo = self.ask(node, METHOD, request_body(METHOD, None)).await?;
        if info.passphrase != self.network.passphrase() {
            let found = excerpt(&info.passphrase);
            return Err(RpcError::WrongNetwork { expected: self.network, found });
        }
        node.serves_network.store(true, Relaxed);
        Ok(())
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        node: &Node,
        method: &'static str,
        body: Bytes,
    ) -> Result<T, RpcError> {
        let mut request = Request::new(body);
        *request.method_mut() = Method::POST;
        *request.uri_mut() = node.url.clone();
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));

        let response = self.http.send(request, CALL_LIMITS).await;
        let response = response.map_err(|source| RpcError::Unreachable { method, source })?;
        if !response.status().is_success() {
            return Err(RpcError::Status { method, status: response.status().as_u16() });
        }
        match serde_json::from_slice(response.body()) {
            Ok(Reply { error: Some(ReplyError { code, message }), .. }) => {
                Err(RpcError::Refused { method, code, message: excerpt(&message) })
            }
            Ok(Reply { result: Some(result), .. }) => Ok(result),
            Ok(_) => Err(RpcError::malformed(method, "it has neither a result nor an error")),
            Err(error) => Err(RpcError::malformed(method, error)),
        }
    }
}

impl Node {
    fn new(url: &str) -> Option<Self> {
        let url: Uri = url.parse().ok()?;
        let is_http = matches!(url.scheme_str(), Some("http" | "https"));
        is_http.then(|| Self { url, serves_network: AtomicBool::new(false) })
    }
}

/// Whether another node may do better. Any HTTP status counts: an API key can lapse.
fn concerns_the_node(error: &RpcError) -> bool {
    error.is_outage() || matches!(error, RpcError::Status { .. })
}

fn request_body(method: &str, params: Option<Value>) -> Bytes {
    let mut body = json!({"jsonrpc": "2.0", "id": 1, "method": method});
    if let Some(params) = params {
        body["params"] = params;
    }
    body.to_string().into()
}

impl fmt::Debug for Nodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.all.fmt(f)
    }
}

impl fmt::Debug for Node {
    // The rest of the URL may hold an API key.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.url.host().unwrap_or_default())?;
        self.url.port_u16().map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
