//! Stands between a seller and the devnet, to hold a job in a state.

use std::{future::pending, sync::Arc};

use axum::{
    Json, Router,
    extract::State,
    http::{Method, Request, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use stellar_agent_transport::{Bytes, Server};
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Answer, PATIENCE, buyer::send};

const SETTLE: &str = "/facilitator/settle";

#[derive(Clone, Copy, Default)]
pub enum Settle {
    #[default]
    Honestly,
    /// Submits nothing, and says so.
    Busy,
    /// Submits nothing, and never answers.
    Hangs,
}

#[derive(Default)]
struct Script {
    holds_verifies: bool,
    settle: Settle,
    hides_payments: bool,
    verifies: usize,
    offers: Vec<Bytes>,
}

struct Shared {
    devnet: String,
    script: watch::Sender<Script>,
}

pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(devnet: String) -> Self {
        let shared = Arc::new(Shared { devnet, script: watch::Sender::default() });
        let router = Router::new().fallback(on_request).with_state(shared.clone());
        let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
        let url = server.url();
        let serving = tokio::spawn(server.serve(router, pending()));
        Self { url, shared, _server: AbortOnDropHandle::new(serving) }
    }

    /// While set, `/verify` calls wait.
    pub fn hold_verifies(&self, hold: bool) {
        self.shared.script.send_modify(|script| script.holds_verifies = hold);
    }

    pub fn settles(&self, how: Settle) {
        self.shared.script.send_modify(|script| script.settle = how);
    }

    /// While set, the RPC tells the latest ledger and nothing else.
    pub fn hide_payments(&self, hide: bool) {
        self.shared.script.send_modify(|script| script.hides_payments = hide);
    }

    pub fn offers(&self) -> usize {
        self.shared.script.borrow().offers.len()
    }

    pub async fn wait_for_verifies(&self, count: usize) {
        self.shared.until(|script| script.verifies >= count).await;
    }

    pub async fn wait_for_offers(&self, count: usize) {
        self.shared.until(|script| script.offers.len() >= count).await;
    }

    /// Carries out the latest offer without telling the seller.
    pub async fn land_last_offer(&self) {
        let offer = self.shared.script.borrow().offers.last().unwrap().clone();
        self.land(offer).await;
    }

    pub(super) async fn land(&self, offer: Bytes) {
        let answer = self.shared.forward(Method::POST, SETTLE, offer).await.unwrap();
        assert_eq!(answer.body["success"], true, "{answer:?}");
    }
}

impl Shared {
    async fn until(&self, holds: impl FnMut(&Script) -> bool) {
        let mut script = self.script.subscribe();
        timeout(PATIENCE, script.wait_for(holds)).await.unwrap().unwrap();
    }

    /// `None` once the test is over and its devnet gone.
    async fn forward(&self, method: Method, path: &str, body: Bytes) -> Option<Answer> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.devnet));
        send(request.header("content-type", "application/json"), body).await.ok()
    }
}

async fn on_request(shared: State<Arc<Shared>>, method: Method, uri: Uri, body: Bytes) -> Response {
    match uri.path() {
        "/facilitator/verify" => {
            shared.script.send_modify(|script| script.verifies += 1);
            shared.until(|script| !script.holds_verifies).await;
        }
        SETTLE => {
            let how = shared.script.borrow().settle;
            shared.script.send_modify(|script| script.offers.push(body.clone()));
            match how {
                Settle::Honestly => {}
                Settle::Busy => return busy(),
                Settle::Hangs => pending().await,
            }
        }
        "/rpc" if shared.script.borrow().hides_payments && !asks_for_health(&body) => {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
        _ => {}
    }
    match shared.forward(method, uri.path(), body).await {
        Some(answer) => {
            (StatusCode::from_u16(answer.status).unwrap(), answer.bytes).into_response()
        }
        None => StatusCode::BAD_GATEWAY.into_response(),
    }
}

fn asks_for_health(body: &[u8]) -> bool {
    serde_json::from_slice::<Value>(body).unwrap()["method"] == "getHealth"
}

fn busy() -> Response {
    Json(json!({
        "success": false,
        "errorReason": "settle_exact_stellar_transaction_submission_failed",
        "transaction": "",
        "network": "stellar:testnet",
    }))
    .into_response()
}
