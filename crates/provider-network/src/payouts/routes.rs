//! The operator's routes for payouts.

use std::{collections::HashMap, num::NonZeroU64, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{FromRequestParts, Path, State},
    routing::{get, post},
};
use http::{HeaderMap, StatusCode, request::Parts};
use serde::Deserialize;
use serde_json::{Value, json};
use stellar_agent_chain::{EnvelopeSigner, Receiver, Source};
use stellar_agent_protocol::{Digest, header::IDEMPOTENCY_KEY};
use stellar_agent_transport::Causes;
use tokio::sync::oneshot;

use super::{Payout, PayoutError, Payouts, Request, from_minor, record};
use crate::{
    Network,
    api::{ApiError, ApiResult, JsonBody, Operator, Params, ProviderId},
    providers::{Registration, rules::is_token, store},
};

/// How long an answer waits for the chain: less than most proxies wait for an answer.
const ANSWER_WITHIN: Duration = Duration::from_secs(50);
const MAX_KEY_CHARS: usize = 200;
const PAGE: u32 = 200;

pub(crate) fn routes(network: &Network) -> Router {
    let (all, own) =
        ("/v1/provider-network/payouts", "/v1/provider-network/providers/{provider_id}/payouts");
    let mut router = Router::new()
        .route(all, get(list))
        .route(&format!("{all}/sweep"), post(sweep))
        .route(own, post(create))
        .route(&format!("{own}/execute"), post(execute));
    for base in [all, own] {
        router = router
            .route(&format!("{base}/{{payout_id}}"), get(show))
            .route(&format!("{base}/{{payout_id}}/confirm"), post(confirm))
            .route(&format!("{base}/{{payout_id}}/cancel"), post(cancel));
    }
    router.with_state(network.clone())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewPayout {
    amount_minor: Option<NonZeroU64>,
    payout_address: Option<Receiver>,
    idempotency_key: Option<String>,
    /// An earlier, removed registration under the route's id.
    registration: Option<Registration>,
}

impl NewPayout {
    async fn request(
        self,
        network: &Network,
        id: String,
        headers: &HeaderMap,
    ) -> ApiResult<Request> {
        let Self { amount_minor, payout_address, idempotency_key, registration } = self;
        let header = headers.get(IDEMPOTENCY_KEY);
        let idempotency_key =
            idempotency_key.or(header.map(|key| String::from_utf8_lossy(key.as_bytes()).into()));
        if idempotency_key.as_ref().is_some_and(|key| !is_token(key, MAX_KEY_CHARS)) {
            let message =
                format!("idempotency_key: use 1 to {MAX_KEY_CHARS} visible ASCII characters");
            return Err(ApiError::invalid_request(message));
        }
        let provider = network.database.read(move |tx| store::find(tx, &id, registration)).await?;
        let registration = provider.ok_or_else(ApiError::unknown_provider)?.registration;
        Ok(Request { registration, amount_minor, payout_address, idempotency_key })
    }
}

/// The payout that the route names, to the operator.
struct Named(Payout);

impl FromRequestParts<Network> for Named {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, network: &Network) -> ApiResult<Self> {
        Operator::from_request_parts(parts, network).await?;
        let path = Path::<HashMap<String, String>>::from_request_parts(parts, network).await;
        let path = path.map(|Path(path)| path).unwrap_or_default();
        let id = path.get("payout_id").and_then(|id| id.parse().ok());
        let id = id.ok_or(PayoutError::NoSuchPayout)?;
        let payout = network.database.read(move |tx| record::get(tx, id)).await?;
        if path.get("provider_id").is_some_and(|id| *id != payout.provider_id) {
            return Err(PayoutError::NoSuchPayout.into());
        }
        Ok(Self(payout))
    }
}

#[derive(Deserialize)]
struct After {
    #[serde(default)]
    after: i64,
}

async fn list(
    State(network): State<Network>,
    _: Operator,
    Params(After { after }): Params<After>,
) -> ApiResult {
    let payouts = network.database.read(move |tx| record::page(tx, after, PAGE)).await?;
    let next = payouts.get(PAGE as usize - 1).map(|last| last.id);
    Ok(Json(json!({ "ok": true, "payouts": payouts, "next_after": next })))
}

async fn show(Named(payout): Named) -> Json<Value> {
    shown(&payout)
}

async fn create(
    State(network): State<Network>,
    _: Operator,
    ProviderId(id): ProviderId,
    headers: HeaderMap,
    JsonBody(body): JsonBody<NewPayout>,
) -> ApiResult {
    let request = body.request(&network, id, &headers).await?;
    Ok(shown(&Payouts::of(&network).await?.create(request).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Confirm {
    tx_hash: Digest,
    #[serde(default)]
    paid_earlier: bool,
}

async fn confirm(
    State(network): State<Network>,
    Named(payout): Named,
    JsonBody(body): JsonBody<Confirm>,
) -> ApiResult {
    let payouts = Payouts::of(&network).await?;
    Ok(shown(&payouts.confirm(payout.id, body.tx_hash, body.paid_earlier).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cancel {
    #[serde(default)]
    unrelated_tx_hashes: Vec<Digest>,
}

async fn cancel(
    State(network): State<Network>,
    Named(payout): Named,
    JsonBody(body): JsonBody<Cancel>,
) -> ApiResult {
    let payouts = Payouts::of(&network).await?;
    Ok(shown(&payouts.cancel(payout.id, &body.unrelated_tx_hashes).await?))
}

async fn execute(
    State(network): State<Network>,
    _: Operator,
    ProviderId(id): ProviderId,
    headers: HeaderMap,
    JsonBody(body): JsonBody<NewPayout>,
) -> ApiResult<(StatusCode, Json<Value>)> {
    let request = body.request(&network, id, &headers).await?;
    let (source, payouts) = (source(&network)?, Payouts::of(&network).await?);
    detached(&network, async move { Ok(shown(&payouts.execute(&*source, request).await?)) }).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SweepOptions {
    #[serde(default)]
    dry_run: bool,
    #[serde(default)]
    unrelated_tx_hashes: Vec<Digest>,
}

async fn sweep(
    State(network): State<Network>,
    _: Operator,
    Params(query): Params<SweepOptions>,
    JsonBody(body): JsonBody<SweepOptions>,
) -> ApiResult<(StatusCode, Json<Value>)> {
    let payouts = Payouts::of(&network).await?;
    let minimum = from_minor(network.config.payouts.sweep_min_minor);
    if body.dry_run || query.dry_run {
        let account = network.source.as_ref().map(|source| source.account());
        return Ok((StatusCode::OK, Json(payouts.preview(account, minimum).await?.to_json())));
    }
    let source = source(&network)?;
    payouts.mark_unrelated(body.unrelated_tx_hashes).await?;
    detached(&network, async move {
        let mut sweep = payouts.sweep(&*source, minimum).await;
        sweep.log();
        match sweep.stopped.take_if(|_| sweep.paid.is_empty()) {
            Some(error) => Err(error.into()),
            None => Ok(Json(sweep.to_json())),
        }
    })
    .await
}

/// Runs `work` apart from its request, so that a closed connection does not end it half-way.
async fn detached(
    network: &Network,
    work: impl Future<Output = ApiResult> + Send + 'static,
) -> ApiResult<(StatusCode, Json<Value>)> {
    let (done, answer) = oneshot::channel();
    network.spawn(async move { drop(done.send(work.await)) });
    match tokio::time::timeout(ANSWER_WITHIN, answer).await {
        Ok(Ok(answer)) => Ok((StatusCode::OK, answer?)),
        Ok(Err(_)) => {
            let message =
                "The server is stopping. A payout that was signed ends after it starts again.";
            Err(ApiError::unavailable("shutting_down", message))
        }
        Err(_) => {
            let message = "Still paying. GET /v1/provider-network/payouts shows each payout.";
            let running = json!({ "ok": true, "running": true, "message": message });
            Ok((StatusCode::ACCEPTED, Json(running)))
        }
    }
}

fn source(network: &Network) -> Result<Arc<Source>, PayoutError> {
    network.source.clone().ok_or(PayoutError::NoSigner)
}

fn shown(payout: &Payout) -> Json<Value> {
    Json(json!({ "ok": true, "payout": payout }))
}

impl From<PayoutError> for ApiError {
    fn from(error: PayoutError) -> Self {
        let (status, code) = error.code();
        match error {
            PayoutError::Database(error) => error.into(),
            PayoutError::Rpc(error) => error.into(),
            error => Self::new(status, code, Causes(&error).to_string()),
        }
    }
}
