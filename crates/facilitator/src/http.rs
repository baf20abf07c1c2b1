//! The three routes. A verdict on a payment is a 200; any other status has `{"error": …}` alone,
//! because stock sellers take a body with `isValid` or `success` for a verdict.

use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;
use stellar_agent_protocol::x402::{
    FacilitatorRequest, MAX_HEADER_BYTES, SettleResponse, Supported, VerifyResponse,
};
use stellar_agent_transport::Causes;

use crate::{Facilitator, Outage};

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
    #[error("expected an x402 version 2 request: {}", .0.body_text())]
    Unreadable(#[from] JsonRejection),
    #[error(transparent)]
    Outage(#[from] Outage),
}

impl IntoResponse for NoVerdict {
    fn into_response(self) -> Response {
        let body = Json(json!({ "error": self.to_string() }));
        match self {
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
