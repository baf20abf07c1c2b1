//! The Stellar RPC API: JSON-RPC 2.0 by POST.

mod events;
mod fees;
mod ledgers;
mod paging;
mod simulate;
mod transactions;

use std::{fmt::Display, num::NonZero, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use tokio::sync::Semaphore;

use crate::node::Node;

/// Stellar RPC's limit on a request.
const MAX_REQUEST_BYTES: usize = 512 << 10;
/// Calls in one batch: bounds the size of a reply.
const MAX_BATCH_CALLS: usize = 200;
/// Simulations at once, per core. More would only slow each other, and each may use 40 MiB.
const SIMULATIONS_PER_CORE: usize = 2;

#[derive(Debug, Serialize)]
struct RpcError {
    code: i32,
    message: String,
}

impl RpcError {
    fn invalid_request(message: impl Display) -> Self {
        Self { code: -32600, message: message.to_string() }
    }

    fn invalid_params(message: impl Display) -> Self {
        Self { code: -32602, message: message.to_string() }
    }

    fn internal(message: impl Display) -> Self {
        Self { code: -32603, message: message.to_string() }
    }
}

type Answer = Result<Value, RpcError>;

#[derive(Deserialize)]
struct Call {
    jsonrpc: String,
    method: String,
    params: Option<Value>,
}

struct Rpc {
    node: Arc<Node>,
    friendbot_url: String,
    simulations: Semaphore,
}

pub fn router(node: Arc<Node>, friendbot_url: String) -> Router {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let simulations = Semaphore::new(cores * SIMULATIONS_PER_CORE);
    Router::new()
        .route("/rpc", post(serve))
        .route("/rpc/", post(serve))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(Arc::new(Rpc { node, friendbot_url, simulations }))
}

async fn serve(State(rpc): State<Arc<Rpc>>, body: Bytes) -> Result<Response, StatusCode> {
    if rpc.node.faults.active().rpc_down {
        return Err(StatusCode::SERVICE_UNAVAILABLE);
    }
    let answer = match serde_json::from_slice(&body) {
        Ok(Value::Array(calls)) if (1..=MAX_BATCH_CALLS).contains(&calls.len()) => {
            let mut replies = Vec::new();
            for call in calls {
                replies.extend(rpc.answer(call).await?);
            }
            (!replies.is_empty()).then_some(Value::Array(replies))
        }
        Ok(Value::Array(_)) => {
            let message = format!("a batch holds 1 to {MAX_BATCH_CALLS} calls");
            Some(reply(Value::Null, Err(RpcError::invalid_request(message))))
        }
        Ok(call) => rpc.answer(call).await?,
        Err(error) => {
            let error = RpcError { code: -32700, message: format!("invalid JSON: {error}") };
            Some(reply(Value::Null, Err(error)))
        }
    };
    Ok(answer.map_or(StatusCode::NO_CONTENT.into_response(), |it| Json(it).into_response()))
}

fn reply(id: Value, answer: Answer) -> Value {
    let mut reply = json!({ "jsonrpc": "2.0", "id": id });
    match answer {
        Ok(result) => reply["result"] = result,
        Err(error) => reply["error"] = json!(error),
    }
    reply
}

impl Rpc {
    /// A call with no id is a notification, and gets no reply.
    async fn answer(self: &Arc<Self>, call: Value) -> Result<Option<Value>, StatusCode> {
        let id = call.get("id").cloned();
        let call = match serde_json::from_value::<Call>(call) {
            Ok(call) if call.jsonrpc == "2.0" => call,
            _ => {
                let error = RpcError::invalid_request("expected jsonrpc \"2.0\" and a method");
                return Ok(Some(reply(id.unwrap_or_default(), Err(error))));
            }
        };
        let is_send = call.method == "sendTransaction";
        let _turn = match call.method.as_str() {
            "simulateTransaction" => self.simulations.acquire().await.ok(),
            _ => None,
        };
        let rpc = self.clone();
        let answer = tokio::task::spawn_blocking(move || rpc.dispatch(call)).await;
        if is_send && self.node.faults.active().lost_replies.strikes() {
            return Err(StatusCode::GATEWAY_TIMEOUT);
        }
        Ok(id.map(|id| reply(id, answer.unwrap_or_else(|error| Err(RpcError::internal(error))))))
    }

    fn dispatch(&self, Call { method, params, .. }: Call) -> Answer {
        let node = &self.node;
        match method.as_str() {
            "getHealth" => ledgers::health(node),
            "getNetwork" => Ok(ledgers::network(node, &self.friendbot_url)),
            "getVersionInfo" => Ok(ledgers::version()),
            "getLatestLedger" => Ok(ledgers::latest(node)),
            "getLedgers" => ledgers::list(node, parse(params)?),
            "getLedgerEntries" => ledgers::entries(node, parse(params)?),
            "getFeeStats" => Ok(fees::stats(node)),
            "getEvents" => events::list(node, parse(params)?),
            "getTransaction" => transactions::get(node, parse(params)?),
            "getTransactions" => transactions::list(node, parse(params)?),
            "sendTransaction" => transactions::send(node, parse(params)?),
            "simulateTransaction" => simulate::simulate(node, parse(params)?),
            _ => Err(RpcError { code: -32601, message: format!("method not found: {method:.64}") }),
        }
    }
}

fn parse<T: DeserializeOwned>(params: Option<Value>) -> Result<T, RpcError> {
    let params = params.unwrap_or(Value::Object(Map::new()));
    if params
        .get("xdrFormat")
        .and_then(Value::as_str)
        .is_some_and(|it| !matches!(it, "" | "base64"))
    {
        return Err(RpcError::invalid_params("the devnet supports only the xdrFormat base64"));
    }
    serde_path_to_error::deserialize(params).map_err(RpcError::invalid_params)
}

/// Joins the fields of two objects.
fn merge(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}
