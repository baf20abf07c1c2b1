//! The gateway benchmark: `stellar-gateway` beside the library that it is built on.

mod memory;

use std::{fmt, fs, path::Path, time::Duration};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    NETWORK, Options, Turns,
    market::Market,
    report,
    sellers::{Running, Seller},
};
use crate::{
    machine,
    programs::{self, Program},
    setup::Setup,
};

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

pub async fn run(turns: Turns, setup: &Setup) -> Result<()> {
    let options = Options::paid_calls(vec![Seller::Confirming, Seller::Gateway], turns);
    let hardware = machine::hardware()?;
    let (prepared, folder) = (super::prepare(&options, setup).await?, setup.scratch().await?);
    let program = setup.program(Program::GATEWAY).await?;
    let market = Market::open().await?;
    let samples = super::take_turns(prepared, &options, &market, folder.path()).await?;
    let large_inputs = memory::measure(&program, &market, folder.path()).await?;
    setup.print(&Report { calls: report::Report::new(hardware, &options, &samples), large_inputs })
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
