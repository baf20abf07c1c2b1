//! Who may register, and how often.

use std::time::Duration;

use axum::extract::FromRequestParts;
use http::request::Parts;
use stellar_agent_protocol::Digest;
use stellar_agent_provider_kit::{Limiter, RateLimit};

use crate::{
    Network, StartError,
    api::{ApiError, Operator, bearer},
    config::RegistrationConfig,
    secrets::Secret,
};

pub(crate) struct Admission {
    token: Option<Digest>,
    limiter: Limiter,
}

impl Admission {
    pub fn new(config: &RegistrationConfig, token: Option<&Secret>) -> Result<Self, StartError> {
        let limiter = Limiter::new(&RateLimit {
            requests: config.rate_limit,
            window: Duration::from_secs(config.rate_window_seconds.into()),
            key_header: config.caller_header.clone(),
        })?;
        Ok(Self { token: token.map(Secret::hash), limiter })
    }

    pub async fn forget_idle_callers_forever(network: Network) {
        let window = Duration::from_secs(network.config.registration.rate_window_seconds.into());
        loop {
            tokio::time::sleep(window).await;
            network.admission.limiter.forget_idle_callers();
        }
    }
}

/// Who sends a registration. A stranger has been counted against the rate limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Applicant {
    Operator,
    /// Holds the registration token.
    Invited,
    Stranger,
}

impl FromRequestParts<Network> for Applicant {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, network: &Network) -> Result<Self, ApiError> {
        let Admission { token, limiter } = &network.admission;
        if Operator::of(network, &parts.headers).is_some() {
            return Ok(Self::Operator);
        }
        if bearer(&parts.headers).zip(*token).is_some_and(|(sent, token)| sent.matches(&token)) {
            return Ok(Self::Invited);
        }
        limiter.check(parts).map(|()| Self::Stranger).map_err(|wait| {
            let message = "Too many registrations. Wait, or ask the operator for a token.";
            ApiError::too_many("rate_limited", message, wait)
        })
    }
}
