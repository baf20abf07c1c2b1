//! `/friendbot` and `/faucet`.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Query, State, rejection::QueryRejection},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use serde::Deserialize;
use serde_json::{Value, json};
use stellar_agent_protocol::{Address, Amount};

use crate::{
    DevnetError,
    closer::CloserHandle,
    codec,
    ledger::{
        accounts,
        genesis::{self, Gift},
    },
    node::Node,
};

/// What the faucet gives when no amount is named, in USDC.
const DEFAULT_USDC: &str = "100";

type Shared = State<(Arc<Node>, CloserHandle)>;

pub fn router(node: Arc<Node>, closer: CloserHandle) -> Router {
    Router::new()
        .route("/friendbot", get(friendbot).post(friendbot))
        .route("/faucet", get(faucet).post(faucet))
        .with_state((node, closer))
}

#[derive(Deserialize)]
struct Request {
    addr: Address,
    amount: Option<String>,
}

/// A refusal in the shape that Stellar's friendbot uses.
struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, detail) = self;
        let body = json!({ "title": status.canonical_reason(), "status": status.as_u16(), "detail": detail });
        (status, [(CONTENT_TYPE, "application/problem+json")], Json(body)).into_response()
    }
}

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Self {
        Self(StatusCode::BAD_REQUEST, format!("{rejection}; give ?addr= a G… or C… address"))
    }
}

impl From<DevnetError> for Refusal {
    fn from(error: DevnetError) -> Self {
        let status = match error {
            DevnetError::TooMuch(_) | DevnetError::Friendbot(_) => StatusCode::BAD_REQUEST,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}

async fn friendbot(
    State((node, closer)): Shared,
    query: Result<Query<Request>, QueryRejection>,
) -> Result<Json<Value>, Refusal> {
    let to = query?.addr;
    let refuse_if_funded = || match to {
        Address::Account(key)
            if accounts::account(&node.state().entries, &codec::account(key)).is_some() =>
        {
            // SDKs look for this word.
            let detail = "createAccountAlreadyExist: the account is already funded";
            Err(Refusal(StatusCode::BAD_REQUEST, detail.to_owned()))
        }
        _ => Ok(()),
    };
    refuse_if_funded()?;
    let (ledger, index) = closer.friendbot(to).await?;
    let transaction = &ledger.transactions[index];
    let hash = hex::encode(transaction.hash.0);
    if !transaction.succeeded {
        refuse_if_funded()?;
        return Err(DevnetError::Friendbot(format!("transaction {hash} failed")).into());
    }
    Ok(Json(json!({
        "successful": true,
        "id": hash,
        "hash": hash,
        "ledger": ledger.sequence(),
        "envelope_xdr": codec::base64(&transaction.envelope),
        "result_xdr": codec::base64(&transaction.result),
        "result_meta_xdr": codec::base64(&transaction.meta),
    })))
}

async fn faucet(
    State((node, closer)): Shared,
    query: Result<Query<Request>, QueryRejection>,
) -> Result<Json<Value>, Refusal> {
    let Query(Request { addr, amount }) = query?;
    let amount = Amount::parse_usdc(amount.as_deref().unwrap_or(DEFAULT_USDC))
        .map_err(|error| Refusal(StatusCode::BAD_REQUEST, format!("amount: {error}")))?;
    closer.give(vec![Gift::Usdc(addr, amount.units())]).await?;
    let state = node.state();
    let balance = genesis::usdc_balance(&node.rules, &state.entries, addr);
    Ok(Json(json!({
        "address": addr,
        "added": amount.usdc().to_string(),
        "balance": balance.usdc().to_string(),
        "ledger": state.sequence(),
    })))
}
