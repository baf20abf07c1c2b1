//! An unpaid job by which a provider shows that its endpoint speaks the contract.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    extract::State,
    http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    routing::{get, post},
};
use parking_lot::Mutex;
use serde_json::json;
use stellar_agent_protocol::Timestamp;
use tokio::time::Instant;

use super::{Capability, Router, request, target::Target};
use crate::{
    Network,
    api::{ApiError, ApiResult, OwnerOrOperator},
    providers::{Provider, Registration, SelfTest, Status},
};

const REFERENCE: &str = include_str!("../../reference/execute.mjs");
/// Anyone can register any URL, so this limit keeps self-tests from being a flood on a third party.
const TESTS_PER_WINDOW: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);

pub(crate) fn routes(network: &Network) -> axum::Router {
    let source = [(CONTENT_TYPE, "text/plain; charset=utf-8"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    axum::Router::new()
        .route("/v1/provider-network/providers/{provider_id}/self-test", post(self_test))
        .route("/providers/execute-reference.mjs", get((source, REFERENCE)))
        .layer(Extension(Arc::<Recent>::default()))
        .with_state(network.clone())
}

/// When the tests of the last window began.
#[derive(Default)]
struct Recent(Mutex<VecDeque<(Instant, Registration)>>);

impl Recent {
    /// Counts a test, or says how long it must wait.
    fn admit(&self, registration: Registration, now: Instant) -> Result<(), Duration> {
        let mut tests = self.0.lock();
        while tests.pop_front_if(|(began, _)| *began + WINDOW <= now).is_some() {}
        let mut own = tests.iter().rev().filter(|&&(_, by)| by == registration);
        if let Some(&(oldest, _)) = own.nth(TESTS_PER_WINDOW - 1) {
            return Err(oldest + WINDOW - now);
        }
        tests.push_back((now, registration));
        Ok(())
    }
}

async fn self_test(
    State(network): State<Network>,
    Extension(recent): Extension<Arc<Recent>>,
    OwnerOrOperator(provider): OwnerOrOperator,
) -> ApiResult {
    if provider.status == Status::Removed {
        return Err(ApiError::unknown_provider());
    }
    recent.admit(provider.registration, Instant::now()).map_err(|wait| {
        let message =
            format!("A provider gets {TESTS_PER_WINDOW} self-tests a minute. Wait a little.");
        ApiError::too_many("self_test_rate_limited", message, wait)
    })?;
    let outcome = network.routing.self_test(&provider).await;

    let (tested_url, recorded) = (provider.endpoint_url, outcome.clone());
    let record = move |now: &mut Provider| {
        if now.endpoint_url != tested_url {
            let message = "The endpoint changed during the test. Run it again.";
            return Err(ApiError::conflict("endpoint_changed", message));
        }
        now.last_self_test = Some(recorded.clone());
        Ok(())
    };
    network.directory.update(provider.registration, record).await??;
    let (provider_id, passed) = (provider.provider_id, outcome.ok);
    Ok(Json(
        json!({ "ok": true, "provider_id": provider_id, "passed": passed, "self_test": outcome }),
    ))
}

impl Router {
    async fn self_test(&self, provider: &Provider) -> SelfTest {
        let capability = Capability {
            tool_name: provider.tool_names.first().cloned(),
            task_ref: provider.task_refs.first().cloned(),
            integration_id: None,
        };
        let target = Target::registered(provider, &self.0.config.routing);
        let (at, began) = (Timestamp::now(), Instant::now());
        let answer = self.post(&target, request::self_test(&capability), target.timeout).await;
        let status =
            answer.as_ref().map_or_else(|miss| miss.status(), |output| Some(output.status));
        SelfTest {
            ok: answer.is_ok(),
            at,
            status: status.map(Into::into),
            duration_ms: began.elapsed().as_millis() as u64,
            error: answer.err().map(|miss| format!("The endpoint {miss}.")),
        }
    }
}
