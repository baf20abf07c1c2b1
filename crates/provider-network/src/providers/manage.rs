//! Activation, suspension, removal, and a new owner secret.

use axum::{Json, extract::State};
use serde::Deserialize;
use serde_json::json;
use stellar_agent_chain::xdr::Memo;
use stellar_agent_protocol::Timestamp;

use super::{Provider, Status, public_view, register::OWNER_SECRET_PREFIX};
use crate::{
    Network,
    api::{ApiError, ApiResult, JsonBody, Operator, Owner, ProviderId},
    secrets::Secret,
    usd::CENT,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Decision {
    status: Status,
    /// The terms that the operator looked at. Later ones are not activated unseen.
    terms_version: Option<u32>,
}

pub(super) async fn set_status(
    State(network): State<Network>,
    _: Operator,
    ProviderId(id): ProviderId,
    JsonBody(Decision { status, terms_version }): JsonBody<Decision>,
) -> ApiResult {
    if status == Status::Removed {
        let message = "status: use pending, active or suspended. To remove, POST to …/remove.";
        return Err(ApiError::invalid_request(message));
    }
    let seen = present(&network, &id).await?;
    if status == Status::Active {
        check_share(&network, &seen)?;
        check_payee(&network, &seen).await?;
    }
    let vetted = terms_version.unwrap_or(seen.terms_version);
    let checked = seen.terms_version;
    let provider = change(&network, &seen, move |provider| {
        if status == Status::Active {
            if provider.terms_version != vetted || provider.terms_version != checked {
                let message = "The provider has changed its terms. Look at them again.";
                return Err(ApiError::conflict("terms_changed", message));
            }
            provider.approved_payout_address = provider.payout_address.clone();
        }
        provider.status = status;
        Ok(())
    });
    Ok(decided(&network, &provider.await?))
}

pub(super) async fn remove(
    State(network): State<Network>,
    _: Operator,
    ProviderId(id): ProviderId,
) -> ApiResult {
    let seen = present(&network, &id).await?;
    let provider = change(&network, &seen, |provider| {
        provider.status = Status::Removed;
        provider.sealed_auth_token = None;
        Ok(())
    });
    Ok(decided(&network, &provider.await?))
}

pub(super) async fn rotate_secret(State(network): State<Network>, Owner(seen): Owner) -> ApiResult {
    let secret = Secret::random(OWNER_SECRET_PREFIX);
    let (old, new) = (seen.owner_hash, secret.hash());
    let rotation = change(&network, &seen, move |provider| {
        // Of two rotations with one secret, only the first is told a secret.
        if provider.owner_hash != old {
            return Err(Owner::refusal());
        }
        provider.owner_hash = new;
        Ok(())
    });
    let id = rotation.await?.provider_id;
    Ok(Json(json!({ "ok": true, "provider_id": id, "owner_secret": secret.expose() })))
}

async fn present(network: &Network, id: &str) -> ApiResult<Provider> {
    network.directory.fetch_present(id).await?.ok_or_else(ApiError::unknown_provider)
}

async fn change(
    network: &Network,
    seen: &Provider,
    edit: impl Fn(&mut Provider) -> ApiResult<()> + Send + 'static,
) -> ApiResult<Provider> {
    let now = Timestamp::now();
    let update = network.directory.update(seen.registration, move |provider| {
        if provider.status == Status::Removed {
            return Err(ApiError::unknown_provider());
        }
        provider.updated_at = now;
        edit(provider)
    });
    let provider = update.await??;
    network.providers_changed().await;
    Ok(provider)
}

/// The cap may have been lowered since the provider registered.
fn check_share(network: &Network, provider: &Provider) -> ApiResult<()> {
    let cap = network.config.registration.max_revenue_share_bps;
    (provider.revenue_share_bps <= cap).then_some(()).ok_or_else(|| {
        let message = format!("The provider must lower its revenue_share_bps to {cap} or less.");
        ApiError::conflict("revenue_share_above_cap", message)
    })
}

async fn check_payee(network: &Network, provider: &Provider) -> ApiResult<()> {
    let payee = provider.payout_address.as_ref().ok_or_else(|| {
        let message = "The provider must register a payout_address before it is activated.";
        ApiError::conflict("payout_address_required", message)
    })?;
    let standing = payee.standing(&network.rpc).await?;
    payee.obstacle(network.config.network, &standing, CENT, &Memo::None).map_or(
        Ok(()),
        |obstacle| {
            let message = format!("{payee} cannot receive USDC: {obstacle}.");
            Err(ApiError::conflict("payout_address_cannot_receive", message))
        },
    )
}

fn decided(network: &Network, provider: &Provider) -> Json<serde_json::Value> {
    let (id, status) = (&provider.provider_id, provider.status.as_str());
    tracing::info!(provider = id, status, "the operator set a provider's status");
    let view = public_view(network, provider);
    Json(json!({ "ok": true, "provider_id": id, "status": status, "provider": view }))
}
