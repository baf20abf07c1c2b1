//! Signed delivery receipts: who delivered which output, for which input and payment.

mod keyring;
mod notary;
mod published;
mod receipt;
mod verify;

use axum::{
    Json, Router,
    extract::State,
    response::IntoResponse,
    routing::{get, post},
};
use http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, CACHE_CONTROL};
use serde::Deserialize;
use serde_json::json;

pub(crate) use self::notary::Notary;
pub use self::{
    published::{KeySet, PublishedKey},
    receipt::{BoundName, Delivered, FORMAT, Method, Payment, Receipt},
    verify::{Invalid, verify},
};
use crate::{
    Network,
    api::{ApiError, ApiResult, JsonBody, Operator},
};

/// Where the public keys are served.
pub const KEYS_PATH: &str = "/.well-known/delivery-receipt-keys";

pub(crate) fn routes(network: &Network) -> Router {
    Router::new()
        .route(KEYS_PATH, get(keys))
        .route("/v1/provider-network/receipt-keys/rotate", post(rotate))
        .with_state(network.clone())
}

/// Read from the store, so that a key is published everywhere before any replica signs with it.
async fn keys(State(network): State<Network>) -> ApiResult<impl IntoResponse> {
    let KeySet { keys } = network.database.read(keyring::published).await?;
    let body = json!({ "ok": true, "format": FORMAT, "issuer": network.public_url, "keys": keys });
    Ok(([(CACHE_CONTROL, "no-cache"), (ACCESS_CONTROL_ALLOW_ORIGIN, "*")], Json(body)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rotation {
    /// The id of a key that may have leaked.
    revoke: Option<String>,
}

async fn rotate(
    State(network): State<Network>,
    _: Operator,
    JsonBody(Rotation { revoke }): JsonBody<Rotation>,
) -> ApiResult {
    let secrets = network.secrets.clone();
    let rotated = network.database.write(move |tx| {
        keyring::rotate(tx, &secrets, revoke.as_deref())?
            .then(|| keyring::published(tx))
            .transpose()
    });
    let KeySet { keys } = rotated.await?.ok_or_else(|| {
        ApiError::not_found("key_not_found", format!("revoke: give a kid from {KEYS_PATH}."))
    })?;
    network.notary.refresh(&network.database).await;
    let key_id = keys.first().map(|key| &key.kid);
    tracing::info!(key_id, "rotated the receipt key");
    Ok(Json(json!({ "ok": true, "key_id": key_id, "keys": keys })))
}
