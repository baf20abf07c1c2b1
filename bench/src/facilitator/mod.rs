//! The facilitator benchmark: `stellar-facilitator` beside `@x402/stellar`.

mod figures;
mod load;
mod report;
mod side;

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use clap::value_parser;
use serde::Serialize;
use stellar_agent_protocol::Network;

use self::{
    load::Load,
    report::{Comparison, Report},
    side::Side,
};
use crate::{
    machine,
    programs::{self, Program},
    setup::Setup,
};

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
}

pub async fn run(options: Options, setup: &Setup) -> Result<()> {
    let hardware = machine::hardware()?;
    programs::install_npm_packages().await?;
    let program = setup.program(Program::FACILITATOR).await?;
    let folder = setup.scratch().await?;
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
    setup.print(&report)
}
