//! The ENS name check: whether a provider's name lists its origin and its payout address.
//!
//! It follows x402's `payee-name` extension, and runs at registration, daily, and on demand.

mod abi;
mod checker;
mod ethereum;
mod records;
mod schedule;
mod verdict;

use std::time::Duration;

use axum::{Json, Router, extract::State, routing::post};
use serde_json::json;
use stellar_agent_database::DatabaseError;
use stellar_agent_transport::Causes;
use url::Url;

use self::verdict::Claim;
pub use self::verdict::{NameBinding, Reason, Verdict};
pub(crate) use self::{
    checker::NameChecker,
    schedule::{MIGRATIONS, recheck_forever},
};
use crate::{
    Network,
    api::{ApiError, ApiResult, OwnerOrOperator},
    providers::{Provider, Status},
};

/// The least time between two checks of one provider that its owner can ask for.
const CHECK_PAUSE: Duration = Duration::from_secs(60);

pub(crate) fn routes(network: &Network) -> Router {
    Router::new()
        .route("/v1/provider-network/providers/{provider_id}/name-check", post(name_check))
        .with_state(network.clone())
}

async fn name_check(
    State(network): State<Network>,
    OwnerOrOperator(provider): OwnerOrOperator,
) -> ApiResult {
    if provider.status == Status::Removed {
        return Err(ApiError::unknown_provider());
    }
    if provider.ens_name.is_none() {
        return Err(ApiError::conflict("no_ens_name", "Register again with an ens_name first."));
    }
    if let Some(wait) = schedule::take_turn(&network, provider.registration, CHECK_PAUSE).await? {
        let message = "A name is checked at most once a minute. Wait, and ask again.";
        return Err(ApiError::too_many("name_check_rate_limited", message, wait));
    }
    let checked = check(&network, &provider).await?.ok_or_else(|| {
        let message = "The provider changed during the check. Its record has the newer verdict.";
        ApiError::conflict("provider_changed", message)
    })?;
    let Provider { provider_id, ens_name, name_binding, .. } = checked;
    Ok(Json(
        json!({ "ok": true, "provider_id": provider_id, "ens_name": ens_name, "name_binding": name_binding }),
    ))
}

/// A provider that was just registered or updated, with a verdict on its name. This cannot fail,
/// since the registration stands and its answer may hold the only copy of an owner secret.
pub(crate) async fn with_verdict(network: &Network, provider: Provider) -> Provider {
    if provider.name_binding.is_some() {
        return provider;
    }
    let checked = check(network, &provider).await.unwrap_or_else(|error| {
        tracing::warn!(error = %Causes(&error), "a name check was not saved, and will run again");
        None
    });
    let name_binding = checked.and_then(|checked| checked.name_binding);
    Provider { name_binding, ..provider }
}

/// Checks a provider's name and saves the verdict, unless the claim has changed meanwhile.
async fn check(network: &Network, provider: &Provider) -> Result<Option<Provider>, DatabaseError> {
    let stellar = network.config.network;
    let claim_of = move |provider: &Provider| {
        Some(Claim {
            name: provider.ens_name.clone()?,
            origin: Url::parse(&provider.endpoint_url).ok()?.origin().ascii_serialization(),
            network: stellar,
            payee: provider.payout_address.as_ref().map(ToString::to_string),
        })
    };
    let Some(claim) = claim_of(provider) else { return Ok(None) };
    let binding = network.names.check(&claim).await;
    let saved = network.directory.update(provider.registration, move |stored| {
        let is_outdated = claim_of(stored).as_ref() != Some(&claim)
            || stored.name_binding.as_ref().is_some_and(|it| it.checked_at > binding.checked_at);
        if is_outdated {
            return Err(());
        }
        stored.name_binding = Some(binding.clone());
        Ok(())
    });
    Ok(saved.await?.ok())
}
