//! The facilitator benchmark: `stellar-facilitator` beside `@x402/stellar`.

mod figures;
mod load;
mod report;
mod side;

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::value_parser;
use serde::Serialize;
use stellar_agent_protocol::Network;

use self::{
    load::Load,
    report::{Comparison, Report},
    side::Side,
};
use crate::{machine, programs};

const NETWORK: Network = Network::Testnet;
const LEDGER: Duration = Duration::from_secs(5);

#[derive(clap::Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    /// The loads to put on each facilitator, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "single,steady,burst")]
    loads: Vec<Load>,
    /// The accounts that each facilitator sends from
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(1..=200))]
    channels: u32,
    /// Payments in the burst
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u32).range(1..=1000))]
    burst: u32,
    /// Ledgers that the steady load lasts; at most 40, because its payments are signed beforehand
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..=40))]
    steady_ledgers: u32,
    /// Payments made one at a time, each in a ledger of its own; at most 40, for the same reason
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u32).range(1..=40))]
    singles: u32,
    /// Use this stellar-facilitator binary instead of building one
    #[arg(long, value_name = "FILE")]
    facilitator: Option<PathBuf>,
    /// Print JSON instead of Markdown
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let hardware = machine::hardware()?;
    programs::install_npm_packages().await?;
    let program = match &options.facilitator {
        Some(program) => program.clone(),
        None => programs::build("crates/facilitator", "stellar-facilitator").await?,
    };
    // The system's temporary folder is often in memory, where a sync costs nothing.
    let folder = programs::target_dir().await?;
    let folder = tempfile::Builder::new().prefix("bench-").tempdir_in(folder)?;
    let (ours, peer) = tokio::try_join!(
        Side::ours(&program, options.channels, folder.path()),
        Side::peer(options.channels)
    )?;

    let mut comparisons = Vec::new();
    for &load in BTreeSet::from_iter(&options.loads) {
        eprintln!("Load: {}", load.label(&options));
        let (ours, peer) = (load.put_on(&ours, &options), load.put_on(&peer, &options));
        // One payment at a time leaves the machine idle, so the two need not take turns.
        let (ours, peer) = match load {
            Load::Single => tokio::try_join!(ours, peer)?,
            Load::Steady | Load::Burst => (ours.await?, peer.await?),
        };
        comparisons.push(Comparison { load, ours, peer });
    }

    let report = Report::new(hardware, &options, comparisons);
    if options.json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        print!("{report}");
    }
    Ok(())
}
