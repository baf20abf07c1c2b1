//! The network benchmark: credit-paid calls through `provider-network`, beside `@x402/hono`.

mod calls;
mod server;
mod store;
mod turn;

use anyhow::Result;
use clap::value_parser;

pub use self::calls::execute;
use super::{Turns, sellers::Seller};
use crate::setup::Setup;

/// The offer's price and the provider's part of it, in base units: one credit, and 80%.
const PRICE: i64 = 10_000;
const SHARE: i64 = 8_000;
/// The largest pack, and enough of them for the longest turn.
const CREDITS_PER_PACK: i64 = 100_000;
pub const PACKS: u8 = 5;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    turns: Turns,
    /// Active providers in the large network
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(2..=100_000))]
    providers: u32,
}

pub async fn run(Options { turns, providers }: Options, setup: &Setup) -> Result<()> {
    let sellers = vec![Seller::Hono, Seller::Network, Seller::Crowded];
    super::run(super::Options { providers, ..super::Options::paid_calls(sellers, turns) }, setup)
        .await
}
