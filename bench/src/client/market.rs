//! A real provider and the devnet's RPC, behind a front that notes how long the buyer waits for them.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::post;
use parking_lot::Mutex;
use serde_json::{Value, json};
use stellar_agent_chain::Keypair;
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::Amount;
use stellar_agent_provider_kit::{Listing, Provider, Service};
use stellar_agent_transport::{HttpClient, Limits};

use crate::local;

const LEDGER: Duration = Duration::from_millis(250);
/// A client watches a younger chain for a moment to learn its pace, which no real network needs.
const AGE_IN_LEDGERS: u32 = 24;
const RPC_LIMITS: Limits = Limits { deadline: Duration::from_secs(30), max_body: 16 << 20 };

/// When each answered request arrived, and when its answer was ready.
type Waits = Arc<Mutex<Vec<(Instant, Instant)>>>;

pub struct Market {
    pub devnet: Devnet,
    /// The provider's origin. The RPC is at `/rpc`.
    pub url: String,
    pub buyer: Keypair,
    waits: Waits,
    _provider: Provider,
}

impl Market {
    pub async fn open(folder: &Path) -> Result<Self> {
        let devnet = Devnet::builder().ledger_interval(LEDGER).channels(2).start().await?;
        let (buyer, pay_to) = (Keypair::random(), local::payee(&devnet).await?.account());
        devnet.fund(buyer.account(), Amount::parse_usdc("1000")?).await?;

        let server = local::server().await?;
        let url = server.url();
        let schema = json!({
            "type": "object",
            "properties": { "text": { "type": "string", "maxLength": 5000 } },
            "required": ["text"],
        });
        let echo = Service::new("echo", "Echoes.", "0.01", async |input: Value, _job| Ok(input));
        let echo = echo.input_schema(schema.clone()).output_schema(schema);
        let listing = Listing::new("Echo", &url, pay_to).service(echo);
        let provider = local::provider(&devnet, &folder.join("jobs.sqlite"), listing).await?;

        let waits = Waits::default();
        let front = Router::new()
            .route("/rpc", post(forward).with_state((HttpClient::trusted(), devnet.rpc_url())))
            .fallback_service(provider.site())
            .layer(from_fn_with_state(waits.clone(), note_wait));
        tokio::spawn(server.serve(front, std::future::pending()));
        devnet.wait_for_ledger(devnet.latest_ledger() + AGE_IN_LEDGERS).await;
        Ok(Self { devnet, url, buyer, waits, _provider: provider })
    }

    /// The time between `start` and `end` during which some request was being served.
    pub fn waited(&self, start: Instant, end: Instant) -> Duration {
        covered(std::mem::take(&mut self.waits.lock()), start, end)
    }
}

fn covered(mut spans: Vec<(Instant, Instant)>, mut reached: Instant, end: Instant) -> Duration {
    spans.sort();
    let mut total = Duration::ZERO;
    for (from, to) in spans {
        total += to.min(end).saturating_duration_since(from.max(reached));
        reached = reached.max(to);
    }
    total
}

async fn note_wait(State(waits): State<Waits>, request: Request, next: Next) -> Response {
    let arrived = Instant::now();
    let response = next.run(request).await;
    waits.lock().push((arrived, Instant::now()));
    response
}

async fn forward(
    State((http, url)): State<(HttpClient, String)>,
    body: Bytes,
) -> Result<Response, StatusCode> {
    let request = Request::post(url).header("content-type", "application/json").body(body);
    let response = http.send(request.or(Err(StatusCode::BAD_GATEWAY))?, RPC_LIMITS).await;
    Ok(response.or(Err(StatusCode::BAD_GATEWAY))?.map(Body::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_waits_count_once_and_only_within_the_run() {
        let zero = Instant::now();
        let at = |second| zero + Duration::from_secs(second);
        let spans = [(4, 6), (0, 2), (3, 7), (9, 20)].map(|(from, to)| (at(from), at(to)));
        assert_eq!(covered(spans.into(), at(1), at(10)), Duration::from_secs(1 + 4 + 1));
    }
}
