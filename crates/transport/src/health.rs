use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use http::header::CACHE_CONTROL;
use serde_json::json;

/// `GET /healthz`, which answers 200 `{"status":"ok"}` for as long as the server runs.
pub fn health_router() -> Router {
    health_router_with(|| async { Ok(()) })
}

/// `GET /healthz`, which answers 503 `{"status":"unavailable","reason":…}` when `check` fails.
///
/// Anyone may call it, so the check must be cheap and its reason fit to publish.
pub fn health_router_with<F, Fut>(check: F) -> Router
where
    F: Fn() -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<(), String>> + Send,
{
    let handler = || async move {
        let (status, body) = match check().await {
            Ok(()) => (StatusCode::OK, json!({ "status": "ok" })),
            Err(reason) => (
                StatusCode::SERVICE_UNAVAILABLE,
                json!({ "status": "unavailable", "reason": reason }),
            ),
        };
        (status, [(CACHE_CONTROL, "no-store")], Json(body))
    };
    Router::new().route("/healthz", get(handler))
}
