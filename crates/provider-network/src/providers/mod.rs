//! Providers: their records, registration, and the operator's decisions on them.

mod admission;
mod application;
mod manage;
mod record;
mod register;
pub mod rules;
pub mod store;
mod view;

use axum::{
    Router,
    middleware::map_response,
    routing::{get, post},
};

pub(crate) use self::admission::Admission;
pub use self::{
    record::{Offer, Provider, Registration, SelfTest, Status},
    store::MIGRATIONS,
    view::public_view,
};
use crate::{Network, api::forbid_caching};

pub(crate) fn routes(network: &Network) -> Router {
    let provider = |action| format!("/v1/provider-network/providers/{{provider_id}}{action}");
    Router::new()
        .route("/v1/provider-network/register", post(register::register))
        .route("/v1/provider-network/providers", get(view::list))
        .route(&provider(""), get(view::show))
        .route(&provider("/status"), post(manage::set_status))
        .route(&provider("/remove"), post(manage::remove))
        .route(&provider("/rotate-secret"), post(manage::rotate_secret))
        .layer(map_response(forbid_caching))
        .with_state(network.clone())
}
