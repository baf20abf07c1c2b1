//! An `/execute` that answers as a test tells it to.

use std::{collections::VecDeque, future::pending, io, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::State,
    response::{IntoResponse, Response},
    routing::post,
};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use stellar_agent_transport::{Server, TlsFiles};
use tokio::sync::{Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Default)]
pub enum Reply {
    /// Delivers the call's arguments as its output.
    #[default]
    Echo,
    Output(Value),
    Status(u16),
    /// 429 with this `Retry-After`.
    RetryAfter(u32),
    /// 200 with exactly this body.
    Body(&'static str),
    /// Breaks the connection.
    Cut,
    Hang,
    /// Echoes once it gets a permit.
    Gated(Arc<Semaphore>),
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub headers: HeaderMap,
    pub body: Value,
}

#[derive(Default)]
struct Script {
    next: Mutex<VecDeque<Reply>>,
    usual: Mutex<Reply>,
    seen: watch::Sender<Vec<Seen>>,
}

pub struct Endpoint {
    pub url: String,
    script: Arc<Script>,
    _server: AbortOnDropHandle<()>,
}

impl Endpoint {
    pub async fn start() -> Self {
        Self::with_tls(None).await
    }

    pub async fn with_tls(tls: Option<TlsFiles>) -> Self {
        let script = Arc::<Script>::default();
        let server = Server::bind(([127, 0, 0, 1], 0).into(), tls).await.unwrap();
        let url = format!("{}/execute", server.url());
        let app = Router::new().route("/execute", post(execute)).with_state(script.clone());
        let server = AbortOnDropHandle::new(tokio::spawn(server.serve(app, pending())));
        Self { url, script, _server: server }
    }

    /// A registration of this endpoint, with one tool on offer at an 80% share.
    pub fn offering(&self, id: &str, tool: &str, price_usd: &str) -> Value {
        json!({
            "provider_id": id,
            "endpoint_url": self.url,
            "tool_names": [tool],
            "revenue_share_bps": 8000,
            "offers": [{ "tool_name": tool, "title": tool, "price_usd": price_usd }],
        })
    }

    /// Gives these answers first, one to each call.
    pub fn next(&self, replies: impl IntoIterator<Item = Reply>) {
        self.script.next.lock().extend(replies);
    }

    pub fn always(&self, reply: Reply) {
        *self.script.usual.lock() = reply;
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.script.seen.borrow().clone()
    }

    pub async fn wait_for_calls(&self, count: usize) {
        self.script.seen.subscribe().wait_for(|seen| seen.len() >= count).await.unwrap();
    }
}

async fn execute(
    State(script): State<Arc<Script>>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let deliver = |output: &Value| Json(json!({ "result": { "output": output } })).into_response();
    let echo = deliver(&body["body"]["arguments"]);
    let reply = script.next.lock().pop_front().unwrap_or_else(|| script.usual.lock().clone());
    script.seen.send_modify(|seen| seen.push(Seen { headers, body }));
    match reply {
        Reply::Echo => echo,
        Reply::Output(output) => deliver(&output),
        Reply::Status(status) => StatusCode::from_u16(status).unwrap().into_response(),
        Reply::RetryAfter(seconds) => {
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())]).into_response()
        }
        Reply::Body(text) => text.into_response(),
        Reply::Cut => {
            let parts = [Ok("{"), Err(io::Error::other("cut"))];
            Body::from_stream(futures_util::stream::iter(parts)).into_response()
        }
        Reply::Hang => pending().await,
        Reply::Gated(gate) => {
            gate.acquire().await.unwrap().forget();
            echo
        }
    }
}
