//! An endpoint that a call can be sent to, and the terms on which it would deliver.

use std::time::Duration;

use stellar_agent_protocol::Amount;
use stellar_agent_transport::http::HeaderValue;

use super::{Capability, ProviderName};
use crate::{
    StartError,
    config::{PinnedTarget, RoutingConfig},
    ens::Reason,
    providers::{Provider, Registration},
};

#[derive(Clone)]
pub(super) struct Target {
    /// A pinned target has none.
    pub registration: Option<Registration>,
    pub id: String,
    pub url: String,
    pub bearer: Option<HeaderValue>,
    pub timeout: Duration,
    pub share_bps: u32,
    /// Its own price, where that may differ from the call's.
    pub price: Option<Amount>,
    pub name: Option<ProviderName>,
}

impl Target {
    pub fn registered(provider: &Provider, config: &RoutingConfig) -> Self {
        let bound = provider.name_binding.as_ref().filter(|it| it.reason == Reason::PayeeBound);
        Self {
            registration: Some(provider.registration),
            id: provider.provider_id.clone(),
            url: provider.endpoint_url.clone(),
            bearer: provider.auth_token.as_ref().and_then(|token| bearer(token.expose())),
            timeout: Duration::from_millis(provider.timeout_ms.min(config.timeout_ms_max)),
            share_bps: provider.revenue_share_bps.into(),
            price: None,
            name: bound.map(|it| ProviderName { name: it.name.clone(), checked_at: it.checked_at }),
        }
    }

    pub fn pinned(pin: &PinnedTarget, config: &RoutingConfig) -> Result<Self, StartError> {
        let from_environment = |variable: &String| {
            let token = std::env::var(variable).ok().filter(|token| !token.trim().is_empty());
            token.and_then(|token| bearer(token.trim())).ok_or_else(|| {
                let id = &pin.id;
                StartError::Setting(format!(
                    "set {variable} to the token of the pinned target {id}"
                ))
            })
        };
        let timeout_ms = pin.timeout_ms.unwrap_or(config.timeout_ms_default);
        Ok(Self {
            registration: None,
            id: pin.id.clone(),
            url: pin.endpoint_url.clone(),
            bearer: pin.auth_token_env.as_ref().map(from_environment).transpose()?,
            timeout: Duration::from_millis(timeout_ms.min(config.timeout_ms_max)),
            share_bps: 0,
            price: None,
            name: None,
        })
    }
}

/// The price of the provider's most specific offer for `capability`.
pub(super) fn offered_price(provider: &Provider, capability: &Capability) -> Option<Amount> {
    let same =
        |ours: &Option<String>, theirs: Option<&str>| ours.is_some() && ours.as_deref() == theirs;
    let offers = || provider.offers.iter();
    offers()
        .find(|offer| same(&offer.tool_name, capability.tool_name.as_deref()))
        .or_else(|| offers().find(|offer| same(&offer.task_ref, capability.lane())))
        .map(|offer| offer.price_usd)
}

fn bearer(token: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}
