//! Pages for people: the catalog, and a provider's earnings. They run no script.

mod catalog;
mod chart;
mod earnings;

use askama::Template;
use axum::{
    Router,
    middleware::map_response,
    response::{Html, IntoResponse, Response},
    routing::get,
};
use http::{HeaderValue, StatusCode, header};

use crate::Network;

const STYLE: &str = include_str!("../../templates/pages.css");
const POLICY: &str = "default-src 'none'; style-src 'self'; form-action 'self'; \
                      base-uri 'none'; frame-ancestors 'none'";

pub(crate) fn routes(network: &Network) -> Router {
    let style = || async { ([(header::CONTENT_TYPE, "text/css; charset=utf-8")], STYLE) };
    Router::new()
        .route("/", get(catalog::show))
        .route("/catalog", get(catalog::show))
        .route("/earnings", get(earnings::ask).post(earnings::show))
        .route("/pages.css", get(style))
        .layer(map_response(protect))
        .with_state(network.clone())
}

async fn protect(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// What heads every page.
struct Site<'a> {
    name: &'a str,
    chain: &'static str,
}

impl<'a> Site<'a> {
    fn of(network: &'a Network) -> Self {
        let chain = match network.config.network {
            stellar_agent_protocol::Network::Testnet => "Stellar testnet, not real money",
            stellar_agent_protocol::Network::Pubnet => "Stellar",
        };
        Self { name: &network.config.name, chain }
    }
}

fn render(page: &impl Template) -> Response {
    page.render().map(Html).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}
