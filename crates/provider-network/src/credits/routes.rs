//! The terms of credits, a key's balance and rotation, and the calls that credits pay for.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::to_bytes,
    extract::{Path, Request, State, rejection::PathRejection},
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::{
    HeaderMap, HeaderValue, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
};
use serde::Deserialize;
use serde_json::json;
use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::{
    Amount, Digest, Problem, ProblemCode, manifest::DEFAULT_MAX_INPUT_BYTES, problem,
};
use stellar_agent_transport::Causes;

use super::{
    Spender,
    accounts::{self, Refusal, Rotation},
    call_url,
    keys::{Keys, check_hash},
    purchase::{LISTING, PATH, packs},
    screen::Screen,
};
use crate::{
    Network,
    api::{ApiError, ApiResult, JsonBody, forbid_caching},
    ledger::at_least_zero,
};

struct Desk {
    network: Network,
    keys: Keys,
    screen: Screen,
}

pub(crate) fn routes(network: &Network) -> Router {
    let desk = Desk { network: network.clone(), keys: Keys::default(), screen: Screen::default() };
    let router = Router::new()
        .route("/v1/credits", get(terms))
        .route("/v1/credits/balance", get(balance))
        .route("/v1/credits/rotate", post(rotate))
        .layer(map_response(forbid_caching))
        .route(&call_url("", "{listing}", "{service}"), post(call))
        .with_state(Arc::new(desk));
    match network.engine.provider(LISTING) {
        Some(packs) => router.nest(PATH, packs.router()),
        None => router,
    }
}

async fn terms(State(desk): State<Arc<Desk>>) -> ApiResult {
    let (network, config) = (&desk.network, &desk.network.config.credits);
    let seller = network.engine.provider(LISTING);
    let packs = packs(config).map(|pack| {
        let price = pack.price.usdc().to_string();
        json!({ "credits": pack.credits, "price_usd": price, "service": pack.service })
    });
    Ok(Json(json!({
        "ok": true,
        "credit_value_usd": config.value_usd.usdc().to_string(),
        "manifest_url": seller.as_ref().map(|seller| seller.manifest_url()),
        "packs": packs.collect::<Vec<_>>(),
        "call_url": call_url(&network.public_url, "{listing}", "{service}"),
    })))
}

async fn balance(State(desk): State<Arc<Desk>>, headers: HeaderMap) -> ApiResult {
    desk.statement(desk.spender(&headers).await?).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewKey {
    key_hash: Digest,
}

async fn rotate(
    State(desk): State<Arc<Desk>>,
    headers: HeaderMap,
    JsonBody(NewKey { key_hash }): JsonBody<NewKey>,
) -> ApiResult {
    let old = desk.spender(&headers).await?;
    check_hash(key_hash)
        .map_err(|problem| ApiError::invalid_request(format!("key_hash: {problem}")))?;
    match desk.network.database.write(move |tx| accounts::rotate(tx, old, key_hash)).await? {
        Rotation::Done => Ok(Json(json!({ "ok": true, "account_id": old.account_id() }))),
        Rotation::Stale => Err(unknown_key()),
        Rotation::Taken => {
            let message = "This key is in use, or once was. Make a new one, and send its hash.";
            Err(ApiError::conflict("credit_key_taken", message))
        }
    }
}

/// Create-job as the Provider Standard has it, so its refusals are problem details too.
async fn call(
    State(desk): State<Arc<Desk>>,
    path: Result<Path<(String, String)>, PathRejection>,
    request: Request,
) -> Response {
    let answer = desk.call(path.ok().map(|Path(path)| path), request).await;
    challenged(answer.unwrap_or_else(|error| {
        tracing::error!(error = %Causes(&error), "cannot read a credit account");
        ([(RETRY_AFTER, "5")], refuse(&Problem::new(ProblemCode::Unavailable))).into_response()
    }))
}

impl Desk {
    async fn call(
        &self,
        path: Option<(String, String)>,
        request: Request,
    ) -> Result<Response, DatabaseError> {
        let Self { network, keys, screen } = self;
        let Some(spender) = keys.find(&network.database, request.headers()).await? else {
            return Ok(refuse(&Refusal::Key.problem(Amount::ZERO)));
        };
        let wanted = path.filter(|(listing, _)| listing != LISTING);
        let found = wanted.and_then(|path| Some((network.engine.provider(&path.0)?, path)));
        let Some((seller, (listing, service))) = found else {
            let detail = "GET /v1/catalog lists what credits can buy.";
            return Ok(refuse(&Problem::new(ProblemCode::ServiceNotFound).with_detail(detail)));
        };
        let screened = screen.refusal(network, spender, (&listing, &service), request.headers());
        if let Some(refusal) = screened.await? {
            // An unread body would end the connection, perhaps before the buyer has the answer.
            drop(to_bytes(request.into_body(), DEFAULT_MAX_INPUT_BYTES).await);
            return Ok(refuse(&refusal));
        }
        let answer = seller.create_job(&service, &spender.to_string(), request).await;
        if matches!(answer.status(), StatusCode::UNAUTHORIZED | StatusCode::PAYMENT_REQUIRED) {
            screen.watch(spender);
        }
        Ok(answer)
    }

    async fn spender(&self, headers: &HeaderMap) -> ApiResult<Spender> {
        self.keys.find(&self.network.database, headers).await?.ok_or_else(unknown_key)
    }

    async fn statement(&self, spender: Spender) -> ApiResult {
        let funds = self.network.database.read(move |tx| accounts::funds(tx, spender)).await?;
        let funds = funds.ok_or_else(unknown_key)?;
        let available = at_least_zero(funds.available());
        let value = self.network.config.credits.value_usd;
        Ok(Json(json!({
            "ok": true,
            "account_id": spender.account_id(),
            "credits": (available.units() / value.units()) as i64,
            "credit_value_usd": value.usdc().to_string(),
            "available_usd": available.usdc().to_string(),
            "available_atomic": available,
            "reserved_atomic": funds.reserved.to_string(),
            "balance_atomic": funds.balance.to_string(),
        })))
    }
}

fn unknown_key() -> ApiError {
    ApiError::unauthorized(Refusal::KEY_CODE, Refusal::KEY_ADVICE)
}

fn refuse(refusal: &Problem) -> Response {
    let status = StatusCode::from_u16(refusal.status).unwrap_or(StatusCode::BAD_REQUEST);
    (status, [(CONTENT_TYPE, problem::CONTENT_TYPE)], Json(refusal)).into_response()
}

/// A 401 must name the scheme that it wants.
fn challenged(mut response: Response) -> Response {
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
