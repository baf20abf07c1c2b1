use std::collections::HashMap;

use axum::extract::{FromRequestParts, Path};
use http::{HeaderMap, request::Parts};

use super::ApiError;
use crate::{
    Network,
    providers::{Provider, rules::check_id},
    secrets::Secret,
};

/// Where a provider sends its owner secret, unless it sends it as a bearer token.
const OWNER_SECRET_HEADER: &str = "x-provider-owner-secret";

/// The token in `Authorization: Bearer`.
pub fn bearer(headers: &HeaderMap) -> Option<Secret> {
    stellar_agent_transport::bearer_token(headers).map(Into::into)
}

/// The route's `{provider_id}`.
#[derive(Debug)]
pub struct ProviderId(pub String);

impl FromRequestParts<Network> for ProviderId {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, network: &Network) -> Result<Self, ApiError> {
        let path = Path::<HashMap<String, String>>::from_request_parts(parts, network).await;
        let id = path.ok().and_then(|Path(mut path)| path.remove("provider_id"));
        id.filter(|id| check_id(id).is_ok()).map(Self).ok_or_else(ApiError::unknown_provider)
    }
}

/// Proof that the caller is the operator. Without an operator token, the route does not exist.
#[derive(Debug)]
pub struct Operator(());

impl Operator {
    /// The proof, if the request carries the operator token.
    pub fn of(network: &Network, headers: &HeaderMap) -> Option<Self> {
        bearer(headers)?.matches(network.operator_token.as_ref()?).then_some(Self(()))
    }
}

impl FromRequestParts<Network> for Operator {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, network: &Network) -> Result<Self, ApiError> {
        if network.operator_token.is_none() {
            let message = "This server has no operator routes. Start it with OPERATOR_TOKEN set.";
            return Err(ApiError::not_found("operator_routes_disabled", message));
        }
        Self::of(network, &parts.headers).ok_or_else(|| {
            let message = "Send the operator token as `Authorization: Bearer`.";
            ApiError::unauthorized("operator_token_required", message)
        })
    }
}

/// The route's provider, whose owner is calling.
///
/// It is read from the store, so a rotated secret stops working on every replica at once.
#[derive(Debug)]
pub struct Owner(pub Provider);

impl Owner {
    pub(crate) fn secret(headers: &HeaderMap) -> Option<Secret> {
        let named = headers.get(OWNER_SECRET_HEADER).and_then(|value| value.to_str().ok());
        named.map(Into::into).or_else(|| bearer(headers))
    }

    pub(crate) fn refusal() -> ApiError {
        let message =
            format!("Send this provider's current owner secret in {OWNER_SECRET_HEADER}.");
        ApiError::unauthorized("owner_secret_required", message)
    }
}

impl FromRequestParts<Network> for Owner {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, network: &Network) -> Result<Self, ApiError> {
        let ProviderId(id) = ProviderId::from_request_parts(parts, network).await?;
        let secret = Self::secret(&parts.headers).ok_or_else(Self::refusal)?;
        network.directory.fetch_owned(&id, &secret).await?.map(Self).ok_or_else(Self::refusal)
    }
}

/// The route's provider, whose owner or the operator is calling. The operator also reaches the
/// last provider that was removed under the id.
#[derive(Debug)]
pub struct OwnerOrOperator(pub Provider);

impl FromRequestParts<Network> for OwnerOrOperator {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, network: &Network) -> Result<Self, ApiError> {
        if Operator::of(network, &parts.headers).is_none() {
            return Owner::from_request_parts(parts, network).await.map(|owner| Self(owner.0));
        }
        let ProviderId(id) = ProviderId::from_request_parts(parts, network).await?;
        network.directory.fetch(&id).await?.map(Self).ok_or_else(ApiError::unknown_provider)
    }
}
