//! The gateway benchmark: `stellar-gateway` beside the library that it is built on.

mod memory;

use std::{
    fmt, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::value_parser;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    NETWORK, Scenario,
    market::Market,
    report,
    sellers::{Running, Seller},
};
use crate::{machine, programs};

#[derive(clap::Args)]
pub struct Options {
    /// How often each side takes a turn
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// Timed seconds of each load; at most 30, because one signed payment must outlast it
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..=30))]
    seconds: u64,
    /// Untimed seconds before that
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u64).range(0..=5))]
    warm_up: u64,
    /// Use this paid-service binary instead of building one
    #[arg(long, value_name = "FILE")]
    paid_service: Option<PathBuf>,
    /// Use this stellar-gateway binary instead of building one
    #[arg(long, value_name = "FILE")]
    gateway: Option<PathBuf>,
    /// Where the stores are kept during the run; it must be on a disk [default: Cargo's target]
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// Print JSON, with every round, instead of Markdown
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    #[serde(flatten)]
    calls: report::Report<'a>,
    large_inputs: memory::Report,
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.calls, self.large_inputs)
    }
}

pub async fn run(options: Options) -> Result<()> {
    let Options { rounds, seconds, warm_up, paid_service, gateway, data_dir, json } = options;
    let options = super::Options {
        sellers: vec![Seller::Confirming, Seller::Gateway],
        scenarios: vec![Scenario::Paid],
        stored_jobs: 0,
        queued_jobs: 0,
        providers: 0,
        provider_network: None,
        rounds,
        seconds,
        warm_up,
        paid_service,
        gateway,
        data_dir,
        json,
    };
    let hardware = machine::hardware()?;
    let (folder, prepared) = super::prepare(&options).await?;
    let gateway = prepared.iter().find(|(seller, _)| *seller == Seller::Gateway);
    let (_, program) = gateway.context("the gateway was not built")?.clone();
    let market = Market::open().await?;
    let samples = super::take_turns(prepared, &options, &market, folder.path()).await?;
    let large_inputs = memory::measure(&program, &market, folder.path()).await?;
    super::print(
        &Report { calls: report::Report::new(hardware, &options, &samples), large_inputs },
        json,
    )
}

/// A gateway that sells `paid-service`'s text-stats on the same terms.
pub(super) async fn start(
    program: &Path,
    market: &Market,
    store: &Path,
    log: &Path,
) -> Result<Running> {
    let listing =
        paid_service::listing("http://localhost", market.terms.pay_to, Duration::from_secs(1));
    let (_, manifest) = listing.check(NETWORK)?;
    let mut service = json!(manifest.service("text-stats").context("it sells no text-stats")?);
    service["price"] = market.terms.amount.usdc().to_string().into();
    service["capacity"]["maxQueued"] = 1000.into();
    service["upstream"] =
        json!({ "url": format!("{}/text-stats", market.stub_url), "idempotent": true });
    sell(service, program, market, store, log).await
}

async fn sell(
    service: Value,
    program: &Path,
    market: &Market,
    store: &Path,
    log: &Path,
) -> Result<Running> {
    let config = json!({
        "baseUrl": "http://localhost",
        "network": NETWORK,
        "payTo": market.terms.pay_to,
        "facilitator": market.stub_url,
        "rpcUrl": format!("{}/rpc", market.stub_url),
        "provider": { "name": "Example text tools" },
        "store": std::path::absolute(store)?,
        "listen": { "host": "127.0.0.1", "port": 0 },
        "services": [service],
    });
    let path = store.with_file_name("provider.config.json");
    fs::write(&path, config.to_string())?;
    let mut command = programs::isolated(program);
    command.args(["serve", "--json", "--config"]).arg(path);
    Running::native(command, log).await
}
