//! The public paths.

use std::io;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use stellar_agent_protocol::Digest;
use stellar_agent_transport::Causes;

use super::Shared;
use super::request::Stage;
use crate::{Badge, page};

const FOREVER: &str = "public, max-age=31536000, immutable";

pub(super) fn router(shared: Arc<Shared>) -> Router {
    let preflight = async || {
        let allowed = [(ACCESS_CONTROL_ALLOW_METHODS, "GET"), (ACCESS_CONTROL_ALLOW_HEADERS, "*")];
        (StatusCode::NO_CONTENT, allowed)
    };
    Router::new()
        .route("/receipts/{file}", get(evidence).options(preflight))
        .route("/requests/{file}", get(standing).options(preflight))
        .route("/limits.json", get(limits).options(preflight))
        .route("/healthz", get(health).options(preflight))
        .fallback(async || Miss::NotFound)
        .layer(middleware::map_response(common_headers))
        .with_state(shared)
}

async fn common_headers(mut response: Response) -> Response {
    for (name, value) in [
        (ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, page::CONTENT_SECURITY_POLICY),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn evidence(
    State(shared): State<Arc<Shared>>,
    Path(file): Path<String>,
) -> Result<Response, Miss> {
    let (hash, kind) = split(&file)?;
    if kind == "html" {
        let receipt = shared.evidence.receipt(hash).await?;
        let is_anchored = shared.store.is_anchored(hash).await.map_err(io::Error::other)?;
        let page = page::receipt(&receipt, is_anchored, &shared.settings.public_url.to_string());
        return Ok(([(CONTENT_TYPE, "text/html; charset=utf-8")], page).into_response());
    }
    let (content_type, bytes) = if kind == "json" {
        ("application/json", shared.evidence.receipt_bytes(hash).await?)
    } else {
        let slug = kind.strip_suffix(".svg");
        let badge = Badge::ALL.into_iter().find(|badge| Some(badge.slug()) == slug);
        ("image/svg+xml", shared.evidence.badge(hash, badge.ok_or(Miss::NotFound)?).await?)
    };
    Ok(([(CONTENT_TYPE, content_type), (CACHE_CONTROL, FOREVER)], bytes).into_response())
}

async fn standing(
    State(shared): State<Arc<Shared>>,
    Path(file): Path<String>,
) -> Result<Json<Value>, Miss> {
    let (hash, "json") = split(&file)? else { return Err(Miss::NotFound) };
    let request = shared.store.get(hash).await.map_err(io::Error::other)?;
    let request = request.ok_or(Miss::NotFound)?;
    let is_open = matches!(request.stage, Stage::Waiting | Stage::Publishing);
    let stoppage = shared.health.stoppage().filter(|_| request.stage == Stage::Waiting);
    let reason = if shared.running.lock().contains_key(&hash) && request.stage == Stage::Waiting {
        Some("The checks are running.")
    } else {
        let in_line = is_open.then_some("The request is waiting for its turn.");
        stoppage.map(|problem| problem.in_words()).or(request.reason.as_deref()).or(in_line)
    };
    let url = |receipt, kind| shared.settings.public_url.receipt(receipt, kind);
    Ok(Json(json!({
        "requestHash": hash,
        "agentId": request.agent_id,
        "status": request.stage,
        "foundAt": request.found_at,
        "nextTryAt": is_open.then_some(request.next_try),
        "reason": reason,
        "receipt": request.receipt.map(|receipt| {
            json!({ "sha256": receipt, "url": url(receipt, "json"), "page": url(receipt, "html") })
        }),
    })))
}

async fn limits(State(shared): State<Arc<Shared>>) -> Json<Value> {
    let mut limits = shared.settings.limits.to_json(shared.payer.limits());
    limits["validator"] = json!(shared.publisher.validator());
    limits["network"] = json!(shared.network());
    Json(limits)
}

/// Always 200: a load balancer must keep a degraded watcher's receipts online.
async fn health(State(shared): State<Arc<Shared>>) -> Json<Value> {
    let problems: Vec<_> = shared.health.problems().into_iter().map(|it| it.in_words()).collect();
    let status = if problems.is_empty() { "ok" } else { "degraded" };
    Json(json!({ "status": status, "problems": problems }))
}

/// A file's name is only ever used through the hash that it starts with.
fn split(file: &str) -> Result<(Digest, &str), Miss> {
    let (hash, kind) = file.split_once('.').ok_or(Miss::NotFound)?;
    Ok((hash.parse().or(Err(Miss::NotFound))?, kind))
}

enum Miss {
    NotFound,
    Storage(io::Error),
}

impl From<io::Error> for Miss {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound { Self::NotFound } else { Self::Storage(error) }
    }
}

impl IntoResponse for Miss {
    fn into_response(self) -> Response {
        let (status, error) = match self {
            Self::NotFound => {
                (StatusCode::NOT_FOUND, "This verifier has no such receipt, badge or request.")
            }
            Self::Storage(error) => {
                tracing::error!(error = %Causes(&error), "cannot read the data folder");
                (StatusCode::INTERNAL_SERVER_ERROR, "The verifier cannot read its data folder.")
            }
        };
        (status, Json(json!({ "error": error }))).into_response()
    }
}
