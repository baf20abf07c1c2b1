//! Stands between a provider and the real facilitator, to inject faults.

use std::{future::pending, sync::Arc};

use axum::{
    Json, Router,
    extract::State,
    http::{Request, StatusCode},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use stellar_agent_protocol::x402::FacilitatorRequest;
use stellar_agent_transport::{Bytes, Server};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Payment, send};

#[derive(Clone, Default)]
pub enum Verify {
    #[default]
    Honestly,
    Says(StatusCode, Value),
    /// Lands the transfer, and then answers this.
    LandsButSays(StatusCode, Value),
    LandsAndHangs,
}

#[derive(Clone, Default)]
pub enum Settle {
    #[default]
    Honestly,
    /// Submits nothing.
    Says(StatusCode, Value),
    /// Lands the transfer, and then answers this.
    LandsButSays(StatusCode, Value),
    Hangs,
    LandsAndHangs,
}

impl Settle {
    pub fn refusal(reason: &str) -> Value {
        json!({ "success": false, "errorReason": reason, "transaction": "", "network": "stellar:testnet" })
    }

    pub fn busy() -> Self {
        Self::Says(
            StatusCode::OK,
            Self::refusal("settle_exact_stellar_transaction_submission_failed"),
        )
    }

    pub fn false_success(transaction: &str) -> Self {
        let answer =
            json!({ "success": true, "transaction": transaction, "network": "stellar:testnet" });
        Self::Says(StatusCode::OK, answer)
    }
}

struct Script {
    real: String,
    verify: Mutex<Verify>,
    settle: Mutex<Settle>,
    offers: watch::Sender<Vec<Value>>,
}

pub struct Proxy {
    pub url: String,
    script: Arc<Script>,
    _server: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(real: String) -> Self {
        let (verify, settle, offers) = Default::default();
        let script = Arc::new(Script { real, verify, settle, offers });
        let router = Router::new()
            .route("/supported", get(on_supported))
            .route("/verify", post(on_verify))
            .route("/settle", post(on_settle))
            .with_state(script.clone());
        let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
        let url = server.url();
        let serving = tokio::spawn(server.serve(router, pending()));
        Self { url, script, _server: AbortOnDropHandle::new(serving) }
    }

    pub fn verifies(&self, how: Verify) {
        *self.script.verify.lock() = how;
    }

    pub fn settles(&self, how: Settle) {
        *self.script.settle.lock() = how;
    }

    /// The bodies of the `/settle` calls so far.
    pub fn offers(&self) -> Vec<Value> {
        self.script.offers.borrow().clone()
    }

    pub async fn wait_for_offers(&self, count: usize) {
        self.script.offers.subscribe().wait_for(|offers| offers.len() >= count).await.unwrap();
    }

    /// Lands a payment behind the provider's back, as anyone who has seen it can.
    pub async fn land(&self, payment: &Payment) {
        let request = FacilitatorRequest::new(payment.payload(), payment.accepted.into());
        let answer = self.script.forward("settle", json!(request).to_string().into()).await;
        assert_eq!(answer.1["success"], true, "{}", answer.1.0);
    }
}

impl Script {
    async fn forward(&self, path: &str, body: Bytes) -> (StatusCode, Json<Value>) {
        let request = Request::post(format!("{}/{path}", self.real));
        let answer = send(request.header("content-type", "application/json"), body).await;
        (StatusCode::from_u16(answer.status).unwrap(), Json(answer.body))
    }
}

async fn on_supported(script: State<Arc<Script>>) -> Json<Value> {
    Json(send(Request::get(format!("{}/supported", script.real)), "").await.body)
}

async fn on_verify(script: State<Arc<Script>>, body: Bytes) -> Response {
    let how = script.verify.lock().clone();
    if matches!(how, Verify::LandsButSays(..) | Verify::LandsAndHangs) {
        let _ = script.forward("settle", body.clone()).await;
    }
    match how {
        Verify::Honestly => script.forward("verify", body).await.into_response(),
        Verify::Says(status, answer) | Verify::LandsButSays(status, answer) => {
            (status, Json(answer)).into_response()
        }
        Verify::LandsAndHangs => pending().await,
    }
}

async fn on_settle(script: State<Arc<Script>>, body: Bytes) -> Response {
    let how = script.settle.lock().clone();
    script.offers.send_modify(|offers| offers.push(serde_json::from_slice(&body).unwrap()));
    if matches!(how, Settle::LandsButSays(..) | Settle::LandsAndHangs) {
        let _ = script.forward("settle", body.clone()).await;
    }
    match how {
        Settle::Honestly => script.forward("settle", body).await.into_response(),
        Settle::Says(status, answer) | Settle::LandsButSays(status, answer) => {
            (status, Json(answer)).into_response()
        }
        Settle::Hangs | Settle::LandsAndHangs => pending().await,
    }
}
