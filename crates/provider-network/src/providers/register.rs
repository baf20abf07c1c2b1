//! `POST /v1/provider-network/register`: a first registration, or its owner's update.

use std::{sync::Arc, time::Duration};

use axum::{Json, extract::State};
use http::{HeaderMap, StatusCode};
use serde_json::json;
use stellar_agent_database::{DatabaseError, Transaction};
use stellar_agent_protocol::{Digest, Timestamp};
use stellar_agent_transport::off_runtime;

use super::{
    Provider, Status,
    admission::Applicant,
    application::{Application, blank},
    public_view, rules, store,
};
use crate::{
    Config, Network,
    api::{ApiError, ApiResult, JsonBody, Owner},
    ens,
    secrets::{Secret, Secrets, random},
};

pub(super) const OWNER_SECRET_PREFIX: &str = "prvown_";
/// The queue moves at a person's pace.
const FULL_QUEUE_PAUSE: Duration = Duration::from_secs(3600);

struct Request {
    application: Application,
    applicant: Applicant,
    provider_id: String,
    /// The owner secret that was sent.
    proof: Option<Secret>,
    /// The hash of the owner secret that a new provider gets.
    new_owner: Digest,
    config: Arc<Config>,
    secrets: Secrets,
    now: Timestamp,
}

pub(super) async fn register(
    State(network): State<Network>,
    applicant: Applicant,
    headers: HeaderMap,
    JsonBody(mut application): JsonBody<Application>,
) -> ApiResult {
    let new_secret = Secret::random(OWNER_SECRET_PREFIX);
    let assigned = || format!("prv_{}", hex::encode(random::<12>()));
    let request = Request {
        provider_id: application.provider_id.clone().unwrap_or_else(assigned),
        proof: application.owner_secret.take().or_else(|| Owner::secret(&headers)),
        application,
        applicant,
        new_owner: new_secret.hash(),
        config: network.config.clone(),
        secrets: network.secrets.clone(),
        now: Timestamp::now(),
    };
    // Compiling the offers' schemas can take a while.
    let check = move || request.application.check(&request.config).map(|()| request);
    let request = Arc::new(off_runtime(check).await?);

    // A request that would be refused anyway makes the network look up no name.
    let trial = request.clone();
    let draft = network.database.read(move |tx| trial.decide(tx)).await??;
    network.endpoints.check(&draft.endpoint_url).await?;

    let saved = network.database.write(move |tx| {
        store::lock(tx)?;
        match request.decide(tx)? {
            Ok(mut provider) => store::save(tx, &mut provider).map(|()| Ok(provider)),
            refusal => Ok(refusal),
        }
    });
    let provider = saved.await??;
    network.providers_changed().await;
    let provider = ens::with_verdict(&network, provider).await;
    tracing::info!(
        provider = provider.provider_id,
        status = provider.status.as_str(),
        "registered"
    );

    let mut answer = json!({
        "ok": true,
        "provider_id": provider.provider_id,
        "status": provider.status,
        "provider": public_view(&network, &provider),
    });
    if new_secret.matches(&provider.owner_hash) {
        answer["owner_secret"] = new_secret.expose().into();
    }
    Ok(Json(answer))
}

impl Request {
    fn decide(&self, tx: &Transaction<'_>) -> Result<ApiResult<Provider>, DatabaseError> {
        let stored = store::by_id(tx, &self.provider_id)?;
        let before = match stored.filter(|provider| provider.status != Status::Removed) {
            Some(provider) => self.admit_owner(provider),
            None => self.admit_newcomer(store::count_pending(tx)?),
        };
        Ok(before.and_then(|it| self.application.apply(&it, &self.config, &self.secrets, self.now)))
    }

    fn admit_owner(&self, provider: Provider) -> ApiResult<Provider> {
        if self.proof.as_ref().is_some_and(|secret| secret.matches(&provider.owner_hash)) {
            return Ok(provider);
        }
        let message = "This provider_id is taken. Send its current owner_secret, or pick another.";
        Err(ApiError::unauthorized("owner_secret_required", message))
    }

    fn admit_newcomer(&self, pending: u32) -> ApiResult<Provider> {
        let (id, terms) = (&self.provider_id, &self.config.registration);
        if self.applicant == Applicant::Stranger && !terms.open {
            let message = "Ask the operator for a registration token, and send it as a bearer.";
            return Err(ApiError::unauthorized("registration_token_required", message));
        }
        if self.applicant == Applicant::Stranger && pending >= terms.max_pending {
            let message = "Too many providers are waiting. Try later, or ask for a token.";
            return Err(ApiError::too_many("pending_cap_reached", message, FULL_QUEUE_PAUSE));
        }
        let is_id = |other: &String| other.eq_ignore_ascii_case(id);
        let is_reserved = id.to_ascii_lowercase().starts_with(rules::BUILT_IN)
            || self.config.pinned_targets.iter().any(|target| is_id(&target.id))
            || self.applicant != Applicant::Operator
                && terms.operator_provider_ids.iter().any(is_id);
        if is_reserved {
            let message = "This provider_id belongs to the operator. Pick another.";
            return Err(ApiError::new(StatusCode::FORBIDDEN, "provider_id_reserved", message));
        }
        Ok(blank(id, self.new_owner, &self.config, self.now))
    }
}
