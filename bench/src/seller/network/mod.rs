//! The network benchmark: credit-paid calls through `provider-network`, beside `@x402/hono`.

mod calls;
mod server;
mod store;
mod turn;

use std::path::PathBuf;

use anyhow::Result;
use clap::value_parser;

pub use self::calls::execute;
use super::{Scenario, sellers::Seller};

/// The offer's price and the provider's part of it, in base units: one credit, and 80%.
const PRICE: i64 = 10_000;
const SHARE: i64 = 8_000;
/// The largest pack, and enough of them for the longest turn.
const CREDITS_PER_PACK: i64 = 100_000;
pub const PACKS: u8 = 5;

#[derive(clap::Args)]
pub struct Options {
    /// How often each side takes a turn
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// Timed seconds of each load; at most 30, because one signed payment must outlast it
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..=30))]
    seconds: u64,
    /// Untimed seconds before that; Node gets five times as many
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u64).range(0..=5))]
    warm_up: u64,
    /// Active providers in the large network
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(2..=100_000))]
    providers: u32,
    /// Use this provider-network binary instead of building one
    #[arg(long, value_name = "FILE")]
    provider_network: Option<PathBuf>,
    /// Where the stores are kept during the run; it must be on a disk [default: Cargo's target]
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// Print JSON, with every round, instead of Markdown
    #[arg(long)]
    json: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let Options { rounds, seconds, warm_up, providers, provider_network, data_dir, json } = options;
    super::run(super::Options {
        sellers: vec![Seller::Hono, Seller::Network, Seller::Crowded],
        scenarios: vec![Scenario::Paid],
        stored_jobs: 0,
        queued_jobs: 0,
        paid_service: None,
        gateway: None,
        rounds,
        seconds,
        warm_up,
        providers,
        provider_network,
        data_dir,
        json,
    })
    .await
}
