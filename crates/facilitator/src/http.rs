//! The three routes. A verdict on a payment is a 200; any other status has `{"error": …}` alone,
//! because stock sellers take a body with `isValid` or `success` for a verdict.

use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;
use stellar_agent_protocol::x402::{
    FacilitatorRequest, MAX_HEADER_BYTES, SettleResponse, Supported, VerifyResponse,
};
use stellar_agent_transport::Causes;

use crate::{Access, Facilitator, Outage};

/// The largest payment header that a seller passes on, and as much again for its requirements.
const MAX_BODY_BYTES: usize = 2 * MAX_HEADER_BYTES;
/// One ledger of a public network.
const RETRY_AFTER_SECONDS: &str = "5";

impl Facilitator {
    /// `GET /supported`, `POST /verify` and `POST /settle`, without authentication.
    pub fn router(&self) -> Router {
        Router::new()
            .route("/supported", get(supported))
            .route("/verify", post(verify))
            .route("/settle", post(settle))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .with_state(self.clone())
    }

    /// The same routes for those whom `access` admits, and `GET /healthz` for everyone.
    pub fn router_with(&self, access: Access) -> Router {
        self.router()
            .route_layer(from_fn_with_state(access, admit))
            .route("/healthz", get(health).with_state(self.clone()))
    }
}

/// Runs before the body is read, so a stranger costs no parsing and no RPC call.
async fn admit(
    State(access): State<Access>,
    request: Request,
    next: Next,
) -> Result<Response, NoVerdict> {
    if !access.admits(request.headers()) {
        return Err(NoVerdict::Unauthorized);
    }
    Ok(next.run(request).await)
}

async fn health(State(facilitator): State<Facilitator>) -> Response {
    let status = facilitator.status();
    let (code, word) = match status.problem {
        None => (StatusCode::OK, "ok"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
    };
    let mut body = json!(status);
    body["status"] = word.into();
    if let Some(problem) = status.problem {
        body["reason"] = problem.to_string().into();
    }
    (code, [(CACHE_CONTROL, "no-store")], Json(body)).into_response()
}

/// `Json` insists on its content type, which keeps web pages from posting to a private facilitator.
type Body = Result<Json<FacilitatorRequest>, JsonRejection>;

async fn supported(State(facilitator): State<Facilitator>) -> Json<Supported> {
    Json(facilitator.supported())
}

async fn verify(
    State(facilitator): State<Facilitator>,
    body: Body,
) -> Result<Json<VerifyResponse>, NoVerdict> {
    Ok(Json(facilitator.verify(&body?.0).await?))
}

async fn settle(
    State(facilitator): State<Facilitator>,
    body: Body,
) -> Result<Json<SettleResponse>, NoVerdict> {
    Ok(Json(facilitator.settle(&body?.0).await?))
}

#[derive(Debug, thiserror::Error)]
enum NoVerdict {
    #[error("this facilitator needs an API key from its operator, as Authorization: Bearer <key>")]
    Unauthorized,
    #[error("expected an x402 version 2 request: {}", .0.body_text())]
    Unreadable(#[from] JsonRejection),
    #[error(transparent)]
    Outage(#[from] Outage),
}

impl IntoResponse for NoVerdict {
    fn into_response(self) -> Response {
        let body = Json(json!({ "error": self.to_string() }));
        match self {
            Self::Unauthorized => {
                (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], body).into_response()
            }
            Self::Unreadable(JsonRejection::JsonDataError(_)) => {
                (StatusCode::BAD_REQUEST, body).into_response()
            }
            Self::Unreadable(rejection) => (rejection.status(), body).into_response(),
            Self::Outage(outage) => {
                tracing::warn!(error = %Causes(&outage), "cannot judge a payment");
                let headers = [(RETRY_AFTER, RETRY_AFTER_SECONDS)];
                (StatusCode::SERVICE_UNAVAILABLE, headers, body).into_response()
            }
        }
    }
}
