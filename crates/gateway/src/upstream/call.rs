//! One request to the upstream, repeated only where that is safe.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use stellar_agent_protocol::Timestamp;
use stellar_agent_provider_kit::{Job, ServiceError};
use stellar_agent_transport::{self as transport, HttpClient, HttpError, Limits};

use super::health::Health;

/// The pause doubles between these.
const PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(4));
/// About 14 s of pauses, enough for an upstream to restart.
const MAX_TRIES: u32 = 9;
/// Tries that may have cost the upstream work.
const MAX_DELIVERIES: u32 = 3;
/// Lets the engine end a late job first, so that the buyer is told `timeout`.
const DEADLINE_MARGIN: Duration = Duration::from_secs(10);

pub(super) type Exchange = Result<Response<Bytes>, HttpError>;

pub(super) struct Caller {
    pub client: HttpClient,
    pub health: Health,
    pub max_answer_bytes: usize,
}

impl Caller {
    /// Gives a 2xx answer.
    pub async fn call(
        &self,
        request: Request<Bytes>,
        is_idempotent: bool,
        job: &Job,
    ) -> Result<Response<Bytes>, ServiceError> {
        let (mut pause, mut tries, mut deliveries) = (PAUSES.0, 0, 0);
        loop {
            let exchange = self.send(request.clone(), time_left(job) + DEADLINE_MARGIN).await;
            let was_delivered = !exchange.as_ref().is_err_and(HttpError::never_sent);
            tries += 1;
            deliveries += u32::from(was_delivered);
            let may_repeat = !was_delivered
                || (is_idempotent && is_outage(&exchange) && deliveries < MAX_DELIVERIES);
            let wait = retry_after(&exchange).max(pause);
            if !may_repeat || tries == MAX_TRIES || wait >= time_left(job) {
                return success(exchange, job);
            }
            tokio::time::sleep(wait).await;
            pause = PAUSES.1.min(pause * 2);
        }
    }

    pub async fn send(&self, request: Request<Bytes>, deadline: Duration) -> Exchange {
        let limits = Limits { deadline, max_body: self.max_answer_bytes };
        let exchange = self.client.send(request, limits).await;
        self.health.observe(&exchange);
        exchange
    }
}

/// Whether the same request may fare better later.
pub(super) fn is_outage(exchange: &Exchange) -> bool {
    match exchange {
        Ok(answer) => matches!(answer.status().as_u16(), 408 | 429 | 500 | 502..=504),
        Err(error) => !error.is_too_large(),
    }
}

pub(super) fn retry_after(exchange: &Exchange) -> Duration {
    let asked = exchange.as_ref().ok().and_then(|answer| transport::retry_after(answer.headers()));
    asked.unwrap_or_default()
}

/// An error's body may hold credentials or internals, so neither buyer nor log gets it.
pub(super) fn success(exchange: Exchange, job: &Job) -> Result<Response<Bytes>, ServiceError> {
    let answer = exchange?;
    match answer.status() {
        status if status.is_success() => Ok(answer),
        status @ (StatusCode::BAD_REQUEST
        | StatusCode::NOT_FOUND
        | StatusCode::CONFLICT
        | StatusCode::PAYLOAD_TOO_LARGE
        | StatusCode::UNPROCESSABLE_ENTITY) => {
            tracing::warn!(job = %job.id(), %status, "the upstream refused the request");
            Err(ServiceError::public(format!("The service refused this input ({status}).")))
        }
        status if status.is_redirection() => {
            let fix = "redirects are not followed, so set upstream.url to the final address";
            Err(format!("the upstream answered {status}; {fix}").into())
        }
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            Err(format!("the upstream answered {status}; check its credentials").into())
        }
        status => Err(format!("the upstream answered {status}").into()),
    }
}

fn time_left(job: &Job) -> Duration {
    job.deadline().duration_since(Timestamp::now()).try_into().unwrap_or_default()
}
