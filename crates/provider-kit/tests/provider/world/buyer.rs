//! A buyer that sends exactly what a test tells it to.

use std::time::Duration;

use axum::http::{HeaderMap, Request, request::Builder};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use stellar_agent_protocol::{JobId, JobToken, x402};
use stellar_agent_transport::{Bytes, HttpClient, Limits};

use super::Payment;

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// `Null` if it is not JSON.
    pub body: Value,
    pub bytes: Bytes,
}

impl Answer {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name}: {self:?}")).to_str().unwrap()
    }

    pub fn x402(&self, name: &str) -> Value {
        x402::decode_header(self.header(name)).unwrap()
    }

    #[track_caller]
    pub fn assert_problem(&self, status: u16, code: &str) {
        assert_eq!((self.status, &self.body["code"]), (status, &json!(code)), "{self:?}");
        assert_eq!(self.header("content-type"), "application/problem+json");
        assert_eq!(self.headers.contains_key("retry-after"), [409, 429, 503].contains(&status));
    }

    #[track_caller]
    pub fn assert_job(&self, status: &str, charged: impl Into<Value>) {
        let charged = charged.into();
        let http = if ["succeeded", "failed"].contains(&status) { 200 } else { 202 };
        let seen = (self.status, &self.body["status"], &self.body["charged"]);
        assert_eq!(seen, (http, &json!(status), &charged), "{self:?}");
        assert_eq!(self.headers.contains_key("retry-after"), http == 202);
        assert!(status == "succeeded" || self.body.get("output").is_none(), "{self:?}");
        assert!(charged == true || self.body.get("payment").is_none(), "{self:?}");
    }

    #[track_caller]
    pub fn assert_failed(&self, code: &str, charged: bool) {
        self.assert_job("failed", charged);
        assert_eq!(self.body["error"]["code"], code, "{self:?}");
    }
}

pub async fn send(request: Builder, body: impl Into<Bytes>) -> Answer {
    let limits = Limits { deadline: Duration::from_secs(90), max_body: 32 << 20 };
    let response = HttpClient::trusted().send(request.body(body.into()).unwrap(), limits).await;
    let (head, bytes) = response.unwrap().into_parts();
    let body = serde_json::from_slice(&bytes).unwrap_or_default();
    Answer { status: head.status.as_u16(), headers: head.headers, body, bytes }
}

/// One job's requests.
#[derive(Clone)]
pub struct Call {
    pub service: &'static str,
    pub input: String,
    /// `None` leaves it to the provider (J2).
    pub key: Option<(JobId, JobToken)>,
}

impl Call {
    pub fn new() -> Self {
        Self::with_input(json!({ "text": "hello" }))
    }

    pub fn with_input(input: impl ToString) -> Self {
        let key = Some((JobId::random(), JobToken::random()));
        Self { service: "echo", input: input.to_string(), key }
    }

    pub fn keyless() -> Self {
        Self { key: None, ..Self::new() }
    }

    /// The call for a job whose id and token the provider made.
    pub fn from_answer(answer: &Answer) -> Self {
        let field = |name: &str| answer.body[name].as_str().unwrap();
        let key = (field("jobId").parse().unwrap(), field("jobToken").parse().unwrap());
        Self { key: Some(key), ..Self::new() }
    }

    pub fn id(&self) -> JobId {
        self.key.as_ref().unwrap().0
    }

    pub fn with_other_token(&self) -> Self {
        Self { key: Some((self.id(), JobToken::random())), ..self.clone() }
    }

    pub fn request(&self, seller: impl AsRef<str>) -> Builder {
        let request = Request::post(format!("{}/services/{}/jobs", seller.as_ref(), self.service))
            .header("content-type", "application/json");
        let Some((id, token)) = &self.key else { return request };
        request.header("idempotency-key", id.to_string()).header("job-token", token.expose())
    }

    pub async fn unpaid(&self, seller: impl AsRef<str>) -> Answer {
        send(self.request(seller), self.input.clone()).await
    }

    /// The future borrows nothing, so a test can spawn it.
    pub fn paid(&self, seller: impl AsRef<str>, payment: &Payment) -> BoxFuture<'static, Answer> {
        let request = self.request(seller).header("payment-signature", payment.header());
        Box::pin(send(request, self.input.clone()))
    }

    pub async fn status(&self, seller: impl AsRef<str>) -> Answer {
        self.read(format!("{}/jobs/{}", seller.as_ref(), self.id())).await
    }

    pub async fn result(&self, seller: impl AsRef<str>) -> Answer {
        self.read(format!("{}/jobs/{}/result", seller.as_ref(), self.id())).await
    }

    async fn read(&self, url: String) -> Answer {
        send(Request::get(url).header("job-token", self.key.as_ref().unwrap().1.expose()), "").await
    }
}
