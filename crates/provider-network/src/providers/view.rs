//! What callers are shown of providers.

use axum::{Json, extract::State};
use http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Provider, Status};
use crate::{
    Network,
    api::{ApiError, ApiResult, Operator, Owner, Params, ProviderId},
};

/// The most providers in one answer.
const MAX_PAGE: usize = 500;

/// A provider without its secrets.
pub fn public_view(network: &Network, provider: &Provider) -> Value {
    let standing = network.routing.standing(provider.registration);
    json!({
        "provider_id": provider.provider_id,
        "registration": provider.registration,
        "label": provider.label,
        "status": provider.status,
        "terms_version": provider.terms_version,
        "endpoint_url": provider.endpoint_url,
        "task_refs": provider.task_refs,
        "tool_names": provider.tool_names,
        "integration_ids": provider.integration_ids,
        "revenue_share_bps": provider.revenue_share_bps,
        "offers": provider.offers,
        "payout_address": provider.payout_address,
        "payout_network": network.config.network,
        "payout_asset": "USDC",
        "timeout_ms": provider.timeout_ms,
        "has_auth_token": provider.sealed_auth_token.is_some(),
        "ens_name": provider.ens_name,
        "name_binding": provider.name_binding,
        "health": standing.health,
        "reputation": standing.reputation,
        "last_self_test": provider.last_self_test,
        "created_at": provider.created_at,
        "updated_at": provider.updated_at,
    })
}

/// The same for anyone at all: a URL's query often holds a key.
fn strangers_view(network: &Network, provider: &Provider) -> Value {
    let mut view = public_view(network, provider);
    view["endpoint_url"] = provider.endpoint_url.split(['?', '#']).next().into();
    view
}

#[derive(Deserialize)]
pub(super) struct Page {
    status: Option<Status>,
    #[serde(default)]
    after: String,
    limit: Option<usize>,
}

pub(super) async fn list(
    State(network): State<Network>,
    headers: HeaderMap,
    Params(page): Params<Page>,
) -> ApiResult {
    let is_operator = Operator::of(&network, &headers).is_some();
    // Otherwise a mistyped token would show an empty queue.
    if !is_operator && page.status.is_some_and(|status| status != Status::Active) {
        let message = "Only the operator sees providers that are not active. Send its token.";
        return Err(ApiError::unauthorized("operator_token_required", message));
    }
    if is_operator {
        network.directory.refresh().await?;
    }
    let status = if is_operator { page.status } else { Some(Status::Active) };
    let limit = page.limit.unwrap_or(MAX_PAGE).clamp(1, MAX_PAGE);
    let keep = |provider: &Provider| status.is_none_or(|status| provider.status == status);
    let found = network.directory.page(&page.after, limit + 1, keep);
    let next = (found.len() > limit).then(|| &found[limit - 1].provider_id);
    let view = if is_operator { public_view } else { strangers_view };
    let providers: Vec<_> = found.iter().take(limit).map(|it| view(&network, it)).collect();
    let count = providers.len();
    Ok(Json(json!({ "ok": true, "count": count, "providers": providers, "next_after": next })))
}

pub(super) async fn show(
    State(network): State<Network>,
    headers: HeaderMap,
    ProviderId(id): ProviderId,
) -> ApiResult {
    let provider =
        network.directory.fetch_present(&id).await?.ok_or_else(ApiError::unknown_provider)?;
    let is_insider = Operator::of(&network, &headers).is_some()
        || Owner::secret(&headers).is_some_and(|secret| secret.matches(&provider.owner_hash));
    let view = match (is_insider, provider.is_active()) {
        (true, _) => public_view(&network, &provider),
        (false, true) => strangers_view(&network, &provider),
        (false, false) => return Err(ApiError::unknown_provider()),
    };
    Ok(Json(json!({ "ok": true, "provider": view })))
}
