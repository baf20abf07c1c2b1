//! Stands between the watcher and the world, to stop it at a chosen exchange.

use std::future::pending;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use stellar_agent_transport::{HttpClient, Limits, Server};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::world::World;

pub const LIMITS: Limits = Limits { deadline: Duration::from_secs(60), max_body: 1 << 24 };

/// Sees a request as its path and body, first without the answer and then with it.
type Matcher = Box<dyn FnMut(&str, Option<&str>) -> bool + Send>;
type Hold = Mutex<Option<(Matcher, oneshot::Sender<String>)>>;

pub struct Front {
    pub public_url: String,
    pub rpc_url: String,
    /// The origin that the public URL leads to. Without one it answers 502.
    pub upstream: Arc<Mutex<Option<String>>>,
    hold: Arc<Hold>,
    _servers: [AbortOnDropHandle<()>; 2],
}

impl Front {
    pub async fn start(world: &World) -> Self {
        let public = world.authority.bind().await;
        let rpc = Server::bind((Ipv4Addr::LOCALHOST, 0).into(), None).await.unwrap();
        let (public_url, rpc_url) = (public.url(), format!("{}/rpc", rpc.url()));
        let (upstream, hold) = (Arc::new(Mutex::new(None)), Arc::<Hold>::default());
        let devnet = Arc::new(Mutex::new(Some(world.devnet.url())));
        let _servers = [(public, upstream.clone()), (rpc, devnet)].map(|(server, origin)| {
            let hold = hold.clone();
            let app = Router::new().fallback(move |request| {
                let origin = origin.lock().clone();
                relay(origin, hold.clone(), request)
            });
            AbortOnDropHandle::new(tokio::spawn(server.serve(app, pending())))
        });
        Self { public_url, rpc_url, upstream, hold, _servers }
    }

    /// Holds the first exchange that `matches` for ever, and gives its request.
    pub fn hold(
        &self,
        matches: impl FnMut(&str, Option<&str>) -> bool + Send + 'static,
    ) -> oneshot::Receiver<String> {
        let (reached, receiver) = oneshot::channel();
        *self.hold.lock() = Some((Box::new(matches), reached));
        receiver
    }
}

async fn relay(origin: Option<String>, hold: Arc<Hold>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let (Some(origin), Ok(body)) = (origin, to_bytes(body, usize::MAX).await) else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    let asked = format!("{} {}", head.uri.path(), String::from_utf8_lossy(&body));
    pass(&hold, &asked, None).await;
    head.uri = format!("{origin}{}", head.uri.path()).parse().unwrap();
    let forwarded = Request::from_parts(head, body);
    let Ok(response) = HttpClient::trusted().send(forwarded, LIMITS).await else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    pass(&hold, &asked, Some(&String::from_utf8_lossy(response.body()))).await;
    response.map(Into::into)
}

async fn pass(hold: &Hold, asked: &str, answer: Option<&str>) {
    let held = hold.lock().take_if(|(matches, _)| matches(asked, answer));
    if let Some((_, reached)) = held {
        let _ = reached.send(asked.to_owned());
        pending::<()>().await;
    }
}
