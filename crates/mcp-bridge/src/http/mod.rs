//! Serving over streamable HTTP, at `/mcp`.

mod access;
mod body;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use rmcp::ServerHandler;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use stellar_agent_transport::{Server, bearer_token, health_router};
use tokio_util::sync::CancellationToken;

pub use self::access::{Access, AccessError, BearerToken};
use crate::handover::confirm_over_http;

/// Where [`router`] answers.
pub const PATH: &str = "/mcp";

/// Serves `handler` at [`PATH`], in every protocol version. Merge it into a server of your own, or
/// give it to [`serve`].
pub fn router(handler: impl ServerHandler + Clone, access: Access) -> Router {
    let config = StreamableHttpServerConfig::default()
        .with_allowed_hosts(access.hosts)
        .with_allowed_origins(access.origins)
        .enforce_origin_validation()
        .with_legacy_session_mode(access.keeps_sessions)
        .with_max_request_body_bytes(body::MAX_BYTES);
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(handler.clone()), sessions, config);
    let router = Router::new()
        .route_service(PATH, service)
        .route_layer(from_fn(confirm_over_http))
        .route_layer(from_fn(body::bound));
    match access.token {
        Some(token) => router.route_layer(from_fn_with_state(token, require_token)),
        None => router,
    }
}

/// Serves `router` and `/healthz` until `shutdown`. Running calls then get their answers, and
/// streams that only wait for news are closed.
pub async fn serve(server: Server, router: Router, shutdown: impl Future<Output = ()>) {
    let stopping = CancellationToken::new();
    let router = router.layer(from_fn_with_state(stopping.clone(), end_idle_stream));
    let shutdown = async {
        shutdown.await;
        stopping.cancel();
    };
    server.serve(router.merge(health_router()), shutdown).await;
}

async fn require_token(State(token): State<BearerToken>, request: Request, next: Next) -> Response {
    if bearer_token(request.headers()).is_some_and(|given| token.is(given)) {
        return next.run(request).await;
    }
    let advice = "Send the bridge's token as `Authorization: Bearer <token>`.\n";
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], advice).into_response()
}

async fn end_idle_stream(
    State(stopping): State<CancellationToken>,
    request: Request,
    next: Next,
) -> Response {
    let method = request.headers().get("mcp-method");
    let is_listening = method.is_some_and(|method| method == "subscriptions/listen")
        || (request.method() == Method::GET && request.uri().path() == PATH);
    let response = next.run(request).await;
    if !is_listening {
        return response;
    }
    let stopped = stopping.cancelled_owned();
    response.map(|body| Body::from_stream(body.into_data_stream().take_until(stopped)))
}
