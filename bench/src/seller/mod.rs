//! The seller benchmark: provider-kit beside `@x402/hono` and `x402-axum`.

pub mod gateway;
mod market;
pub mod network;
pub mod queue;
mod report;
mod requests;
mod round;
mod sellers;
mod stencil;
pub mod store;
mod stub;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{ValueEnum, value_parser};
use serde::Serialize;
use stellar_agent_protocol::Network;

use self::{
    market::Market,
    report::{Report, Samples},
    round::Contestant,
    sellers::Seller,
};
use crate::{machine, setup::Setup};

const CONNECTIONS: u32 = 64;
const NETWORK: Network = Network::Testnet;

#[derive(clap::Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    /// The sellers to measure, separated by commas [default: all]
    #[arg(long, value_delimiter = ',', default_values_t = Seller::value_variants().to_vec())]
    #[arg(value_enum, hide_default_value = true)]
    sellers: Vec<Seller>,
    /// The loads to put on each
    #[arg(long, value_delimiter = ',', default_value = "402,paid")]
    scenarios: Vec<Scenario>,
    #[command(flatten)]
    #[serde(flatten)]
    turns: Turns,
    /// Jobs in the store of the `stored` seller
    #[arg(long, default_value_t = 1_000_000)]
    stored_jobs: u32,
    /// Jobs waiting in the `queued` seller
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(0..=100_000))]
    queued_jobs: u32,
    #[arg(skip)]
    providers: u32,
}

#[derive(Clone, Copy, clap::Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Turns {
    /// How often each seller takes a turn
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// Timed seconds of each load; at most 30, because one signed payment must outlast it
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..=30))]
    seconds: u64,
    /// Untimed seconds before that; Node gets five times as many
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u64).range(0..=5))]
    warm_up: u64,
}

impl Options {
    fn paid_calls(sellers: Vec<Seller>, turns: Turns) -> Self {
        let scenarios = vec![Scenario::Paid];
        Self { sellers, scenarios, turns, stored_jobs: 0, queued_jobs: 0, providers: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "camelCase")]
enum Scenario {
    /// Requests without a payment
    #[value(name = "402")]
    Unpaid,
    /// Requests with a new payment each
    Paid,
}

pub async fn run(options: Options, setup: &Setup) -> Result<()> {
    let hardware = machine::hardware()?;
    let (prepared, folder) = (prepare(&options, setup).await?, setup.scratch().await?);
    let market = Market::open().await?;
    let samples = take_turns(prepared, &options, &market, folder.path()).await?;
    setup.print(&Report::new(hardware, &options, &samples))
}

async fn prepare(options: &Options, setup: &Setup) -> Result<Vec<(Seller, PathBuf)>> {
    let mut prepared = Vec::new();
    for &seller in BTreeSet::from_iter(&options.sellers) {
        prepared.push((seller, seller.prepare(setup).await?));
    }
    Ok(prepared)
}

async fn take_turns(
    prepared: Vec<(Seller, PathBuf)>,
    options: &Options,
    market: &Market,
    folder: &Path,
) -> Result<Samples> {
    let contestant = |(seller, program)| Contestant { seller, program, options, market, folder };
    let mut contestants: Vec<_> = prepared.into_iter().map(contestant).collect();
    let mut samples = Samples::new();
    for round in 1..=options.turns.rounds {
        eprintln!("Round {round} of {}", options.turns.rounds);
        for contestant in &contestants {
            let sample = contestant.take_turn().await;
            let sample = sample.with_context(|| contestant.seller.label(options))?;
            samples.entry(contestant.seller).or_default().push(sample);
        }
        // So that nobody always follows the same seller.
        contestants.reverse();
    }
    Ok(samples)
}
