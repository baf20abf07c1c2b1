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
mod store;
mod stub;

use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{ValueEnum, value_parser};
use serde::Serialize;
use stellar_agent_protocol::Network;
use tempfile::TempDir;

use self::{
    market::Market,
    report::{Report, Samples},
    round::Contestant,
    sellers::Seller,
};
use crate::{machine, programs};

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
    /// How often each seller takes a turn
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// Timed seconds of each load; at most 30, because one signed payment must outlast it
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..=30))]
    seconds: u64,
    /// Untimed seconds before that; Node gets five times as many
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u64).range(0..=5))]
    warm_up: u64,
    /// Jobs in the store of the `stored` seller
    #[arg(long, default_value_t = 1_000_000)]
    stored_jobs: u32,
    /// Jobs waiting in the `queued` seller
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(0..=100_000))]
    queued_jobs: u32,
    /// Use this paid-service binary instead of building one
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    paid_service: Option<PathBuf>,
    #[arg(skip)]
    #[serde(skip)]
    gateway: Option<PathBuf>,
    #[arg(skip)]
    providers: u32,
    #[arg(skip)]
    #[serde(skip)]
    provider_network: Option<PathBuf>,
    /// Where the stores are kept during the run; it must be on a disk [default: Cargo's target]
    #[arg(long, value_name = "FOLDER")]
    #[serde(skip)]
    data_dir: Option<PathBuf>,
    /// Print JSON, with every round, instead of Markdown
    #[arg(long)]
    #[serde(skip)]
    json: bool,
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

pub async fn run(options: Options) -> Result<()> {
    let hardware = machine::hardware()?;
    let (folder, prepared) = prepare(&options).await?;
    let market = Market::open().await?;
    let samples = take_turns(prepared, &options, &market, folder.path()).await?;
    print(&Report::new(hardware, &options, &samples), options.json)
}

/// Makes the folder for the stores, and builds each seller.
async fn prepare(options: &Options) -> Result<(TempDir, Vec<(Seller, PathBuf)>)> {
    let mut prepared = Vec::new();
    for &seller in BTreeSet::from_iter(&options.sellers) {
        prepared.push((seller, seller.prepare(options).await?));
    }
    // The system's temporary folder is often in memory, where a sync costs nothing.
    let data_dir = match &options.data_dir {
        Some(folder) => folder.clone(),
        None => programs::target_dir().await?,
    };
    Ok((tempfile::Builder::new().prefix("bench-").tempdir_in(data_dir)?, prepared))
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
    for round in 1..=options.rounds {
        eprintln!("Round {round} of {}", options.rounds);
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

fn print(report: &(impl Serialize + fmt::Display), json: bool) -> Result<()> {
    if json {
        println!("{}", serde_json::to_string_pretty(report)?);
    } else {
        print!("{report}");
    }
    Ok(())
}
