//! The features: for each, its name, the size that grows, what is timed, and what it must give.

mod buyer;
mod facilitator;
mod library;
mod mcp;
mod network;
mod provider;
mod seller;
mod verifier;

use anyhow::Result;

use super::{Table, probe::Checked, world::World};

/// The rows that register agents come last, since a search would visit those.
pub async fn time_all(table: &mut Table<'_>) {
    Box::pin(library::calls(table)).await;
    Box::pin(provider::routes(table)).await;
    Box::pin(network::routes(table)).await;
    Box::pin(facilitator::routes_and_commands(table)).await;
    Box::pin(buyer::purchases(table)).await;
    Box::pin(buyer::wallet(table)).await;
    Box::pin(mcp::stdio(table)).await;
    Box::pin(mcp::http(table)).await;
    Box::pin(network::commands(table)).await;
    Box::pin(network::payouts(table)).await;
    Box::pin(verifier::commands(table)).await;
    Box::pin(seller::commands(table)).await;
}

fn echo_at(origin: &str) -> String {
    format!("{origin}/services/echo/jobs")
}

async fn paid_call(w: &World<'_>, url: &str) -> Result<Checked> {
    w.buy(url, w.input_text.clone()).await?.has("/output", &w.input)
}

async fn job_in_wallet(w: &World<'_>) -> Result<String> {
    w.cli(&format!("stellar-pay pay {} echo @input.json --json", w.url)).await?.text("/jobId")
}
