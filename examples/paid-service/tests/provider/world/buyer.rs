//! A buyer that holds every job view it is shown to the standard.

use std::sync::Arc;

use axum::http::{HeaderMap, Request, request::Builder};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stellar_agent_protocol::{
    Amount, Charge, Charged, FailureCode, JobId, JobStatus, JobToken, JobView,
};
use stellar_agent_transport::{Bytes, HttpClient, HttpError, Limits};

use super::{PATIENCE, Payment, eventually};

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Product {
    /// Charged up front.
    Report,
    /// Charged on success.
    Stats,
}

impl Product {
    pub const BOTH: [Self; 2] = [Self::Report, Self::Stats];

    pub fn named(name: &str) -> Self {
        Self::BOTH.into_iter().find(|product| product.name() == name).unwrap()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Report => "delayed-report",
            Self::Stats => "text-stats",
        }
    }

    pub fn price(self) -> Amount {
        Amount::from_units(match self {
            Self::Report => 200_000,
            Self::Stats => 100_000,
        })
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Bytes,
    /// `Null` if it is not JSON.
    pub body: Value,
    pub job: Option<JobView>,
}

impl Answer {
    #[track_caller]
    pub fn job(&self) -> &JobView {
        self.job.as_ref().unwrap_or_else(|| panic!("no job: {self:?}"))
    }

    #[track_caller]
    pub fn assert_unavailable(&self) {
        assert_eq!((self.status, &self.body["code"]), (503, &json!("unavailable")), "{self:?}");
        assert!(self.headers.contains_key("retry-after"));
        assert!(!self.headers.contains_key("payment-required"));
    }

    #[track_caller]
    pub fn assert_failed(&self, code: FailureCode, charged: Charged) {
        assert_eq!(self.body["error"]["code"], code.as_str(), "{self:?}");
        assert_eq!(self.job().charged, charged);
    }
}

pub async fn send(request: Builder, body: impl Into<Bytes>) -> Result<Answer, HttpError> {
    let limits = Limits { deadline: PATIENCE, max_body: 8 << 20 };
    let response = HttpClient::trusted().send(request.body(body.into()).unwrap(), limits).await?;
    let (head, bytes) = response.into_parts();
    let body = serde_json::from_slice(&bytes).unwrap_or_default();
    let job = serde_json::from_slice(&bytes).ok();
    Ok(Answer { status: head.status.as_u16(), headers: head.headers, bytes, body, job })
}

pub async fn get(url: String) -> Answer {
    send(Request::get(url), "").await.unwrap()
}

/// One job's requests.
#[derive(Clone)]
pub struct Call {
    pub product: Product,
    /// The input's one field, unlike any other job's.
    pub text: String,
    /// `None` leaves it to the provider (J2).
    pub key: Option<(JobId, JobToken)>,
    last_seen: Arc<Mutex<Option<JobStatus>>>,
}

impl Call {
    pub fn new(product: Product) -> Self {
        Self { key: Some((JobId::random(), JobToken::random())), ..Self::keyless(product) }
    }

    pub fn keyless(product: Product) -> Self {
        let text = format!("Private {}", JobId::random());
        Self { product, text, key: None, last_seen: Arc::default() }
    }

    pub async fn unpaid(&self, origin: &str) -> Answer {
        self.create(origin, None).await.unwrap()
    }

    /// The future borrows nothing, so a test can spawn it. It fails if the seller dies.
    pub fn paid(
        &self,
        origin: &str,
        payment: &Payment,
    ) -> BoxFuture<'static, Result<Answer, HttpError>> {
        let (call, origin, header) = (self.clone(), origin.to_owned(), payment.header.clone());
        Box::pin(async move { call.create(&origin, Some(header)).await })
    }

    async fn create(&self, origin: &str, payment: Option<String>) -> Result<Answer, HttpError> {
        let mut request = Request::post(format!("{origin}/services/{}/jobs", self.product.name()))
            .header("content-type", "application/json");
        if let Some((id, token)) = &self.key {
            request = request.header("idempotency-key", id.to_string());
            request = request.header("job-token", token.expose());
        }
        if let Some(payment) = payment {
            request = request.header("payment-signature", payment);
        }
        let input = match self.product {
            Product::Report => json!({ "topic": self.text }),
            Product::Stats => json!({ "text": self.text }),
        };
        self.send_and_check(request, input.to_string()).await
    }

    pub async fn result(&self, origin: &str) -> Answer {
        let (id, token) = self.key.as_ref().unwrap();
        let request = Request::get(format!("{origin}/jobs/{id}/result"));
        let request = request.header("job-token", token.expose());
        self.send_and_check(request, String::new()).await.unwrap()
    }

    /// Follows a job that exists until it has `status`.
    pub async fn reaches(&self, status: JobStatus, origin: &str) -> Answer {
        eventually(status.as_str(), async || {
            let answer = self.result(origin).await;
            let has_arrived = answer.job.as_ref().is_some_and(|job| job.status == status);
            assert!(has_arrived || [202, 409, 503].contains(&answer.status), "{answer:?}");
            has_arrived.then_some(answer)
        })
        .await
    }

    pub async fn succeeds(&self, origin: &str) -> Answer {
        self.reaches(JobStatus::Succeeded, origin).await
    }

    async fn send_and_check(&self, request: Builder, body: String) -> Result<Answer, HttpError> {
        // Read first, because answers to overlapping requests may arrive in any order.
        let before = *self.last_seen.lock();
        let answer = send(request, body).await?;
        let Some(job) = &answer.job else {
            assert!(before.is_none() || answer.status == 503, "{before:?}, then {answer:?}");
            return Ok(answer);
        };
        if let Some(before) = before {
            assert!(leads_to(before, job.status, job.charge), "{before}, then {answer:?}");
        }
        *self.last_seen.lock() = Some(job.status);

        assert_eq!(answer.status, if job.status.is_final() { 200 } else { 202 });
        assert_eq!(job.payment.is_some(), job.charged == Charged::Yes, "{answer:?}");
        let output = &answer.body["output"];
        match (job.status, self.product) {
            (JobStatus::Succeeded, Product::Report) => assert_eq!(output["topic"], self.text),
            (JobStatus::Succeeded, Product::Stats) => {
                let characters = self.text.len();
                assert_eq!(
                    *output,
                    json!({ "words": 2, "sentences": 1, "characters": characters })
                );
            }
            _ => assert!(output.is_null(), "{answer:?}"),
        }
        Ok(answer)
    }
}

/// Whether any number of the standard's transitions join the two: a poll can miss a state.
fn leads_to(from: JobStatus, to: JobStatus, charge: Charge) -> bool {
    use JobStatus::{Failed, PaymentUncertain, Queued, Running, Succeeded};

    let mut unreached = vec![Queued, Running, PaymentUncertain, Succeeded, Failed];
    let mut frontier = vec![from];
    while let Some(status) = frontier.pop() {
        frontier.extend(unreached.extract_if(.., |next| status.may_become(*next, charge)));
    }
    from == to || !unreached.contains(&to)
}
