//! Paid calls through to an API that records what it is sent.

mod answers;
mod credentials;
mod mistakes;
mod outages;
mod polling;
mod process;
mod requests;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Bytes, to_bytes},
    extract::Request,
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use stellar_agent_gateway::{config::Fault, upstream::Upstream};
use stellar_agent_provider_kit::{Service, testing::Market};
use stellar_agent_transport::{HttpClient, Limits, http};
use tokio::{net::TcpSocket, sync::watch};
use tokio_util::task::AbortOnDropHandle;

use crate::world::closed_port;

const KEY: &str = "sk/live+0123456789";
const LIMITS: Limits = Limits { deadline: Duration::from_secs(60), max_body: 1 << 20 };

#[derive(Clone)]
struct Seen {
    /// Such as `GET /path?query`.
    line: String,
    headers: HeaderMap,
    body: Bytes,
}

struct Api {
    url: String,
    seen: watch::Receiver<Vec<Seen>>,
    _server: AbortOnDropHandle<()>,
}

impl Api {
    /// `answer` is also given the number of earlier requests.
    fn start<R: IntoResponse>(answer: impl Fn(&Seen, usize) -> R + Send + Sync + 'static) -> Self {
        Self::start_on(closed_port(), answer)
    }

    fn start_on<R: IntoResponse>(
        (socket, url): (TcpSocket, String),
        answer: impl Fn(&Seen, usize) -> R + Send + Sync + 'static,
    ) -> Self {
        let (record, seen) = watch::channel(Vec::new());
        let answer = Arc::new(answer);
        let app = Router::new().fallback(move |request: Request| async move {
            let (head, body) = request.into_parts();
            let (line, headers) = (format!("{} {}", head.method, head.uri), head.headers);
            let seen = Seen { line, headers, body: to_bytes(body, usize::MAX).await.unwrap() };
            let earlier = record.borrow().len();
            let response = answer(&seen, earlier).into_response();
            record.send_modify(|all| all.push(seen));
            response
        });
        let server = axum::serve(socket.listen(64).unwrap(), app);
        let server = tokio::spawn(async { server.await.unwrap() });
        Self { url, seen, _server: AbortOnDropHandle::new(server) }
    }

    fn seen(&self) -> Vec<Seen> {
        self.seen.borrow().clone()
    }

    fn lines(&self) -> Vec<String> {
        self.seen().into_iter().map(|seen| seen.line).collect()
    }

    async fn has_seen(&self, count: usize) {
        let mut seen = self.seen.clone();
        let enough = seen.wait_for(|all| all.len() >= count);
        tokio::time::timeout(LIMITS.deadline, enough).await.unwrap().unwrap();
    }
}

fn typed(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    ([("content-type", content_type)], body.into()).into_response()
}

fn ok(_: &Seen, _: usize) -> Response {
    typed("application/json", r#"{"ok":true}"#)
}

fn prepare(config: Value, input: &Value, output: &Value) -> Result<Upstream, Vec<Fault>> {
    let environment = [("KEY", KEY.to_owned()), ("BEARER", format!("Bearer {KEY}"))];
    let config = serde_json::from_value(config).unwrap();
    Upstream::new(&config, input, output, &environment.into_iter().collect())
}

fn upstream(config: Value) -> Upstream {
    prepare(config, &json!({}), &json!({})).unwrap()
}

fn service(name: &str, config: Value) -> Service {
    upstream(config).service(name, "Calls an API.", "0.01")
}

async fn sell(config: Value) -> Market {
    Market::start([service("api", config)]).await.unwrap()
}

/// The view of a job that must fail.
async fn failure(market: &Market, service: &str, input: Value) -> Value {
    let view = json!(market.pay(service, input).await.unwrap().view().unwrap());
    assert_eq!(view["status"], "failed", "{view}");
    view
}

/// A create-job request with no payment, as the provider itself answers it.
async fn ask(manifest_url: &str, input: &Value) -> http::Response<Bytes> {
    let url = url::Url::parse(manifest_url).unwrap().join("/services/api/jobs").unwrap();
    let request = http::Request::post(url.as_str()).header("content-type", "application/json");
    let request = request.body(input.to_string().into()).unwrap();
    HttpClient::trusted().send(request, LIMITS).await.unwrap()
}

/// Asks once a ledger until the answer has this status.
async fn until_answered(market: &Market, manifest_url: &str, status: u16) {
    let answered = async {
        while ask(manifest_url, &json!({})).await.status() != status {
            market.devnet.wait_for_ledger(market.devnet.latest_ledger() + 1).await;
        }
    };
    tokio::time::timeout(LIMITS.deadline, answered).await.unwrap();
}
