//! `provider-kit` and `stellar-gateway`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use stellar_agent_chain::{Keypair, registry::Registration};
use stellar_agent_protocol::{Amount, manifest::DEFAULT_PATH};
use stellar_agent_provider_kit::{Listing, Service, ServiceError};
use tokio::sync::OnceCell;

use crate::{
    features::{
        Table,
        candidate::Candidate,
        inputs::*,
        probe::{self, Checked},
        stall::{STORE, Stall},
        world::{World, many},
    },
    local,
};

const CONFIG: &str = "provider.config.json";
/// As many as `launch` searches for an earlier registration.
const AGENTS: usize = 1000;

#[rustfmt::skip]
pub async fn commands(t: &mut Table<'_>) {
    t.interface = "`provider-kit` and `stellar-gateway`";
    t.row("`init --openapi`", OPERATIONS, async |w| {
        let folder = tempfile::tempdir_in(&w.folder)?;
        let config = folder.path().strip_prefix(&w.folder)?.join("config.json");
        let options = format!("--upstream {} --config {}", w.upstream, config.display());
        let init = w.cli(&format!("provider-kit init --openapi openapi.json --json {options}")).await?;
        init.mentions("\"op-", w.count(OPERATIONS))
    }).await;
    t.row("`stellar-gateway check`", SERVICES, async |w| {
        w.cli("stellar-gateway check --json").await?.names(&w.services)
    }).await;
    t.row("`stellar-gateway serve`, start", SERVICES, async |w| {
        let mut config = w.read(CONFIG)?;
        config["listen"]["port"] = 0.into();
        let folder = w.new_folder()?;
        w.write(folder.join(CONFIG), &config)?;
        let started = w.start(w.command("stellar-gateway serve --json").current_dir(folder)).await?;
        let origin = started.result.1["listening"].as_str().unwrap_or_default();
        let manifest = w.get(origin, DEFAULT_PATH).await?.result;
        started.map(|_| manifest).names(&w.services)
    }).await;
    for (feature, line) in [("`check`", "check --dev"), ("`status`", "status --dev")] {
        t.row(feature, SERVICES, async |w| {
            w.cli(&format!("provider-kit {line}")).await?.mentions(&w.gateway, 1)
        }).await;
    }
    t.row("`dev`, start with its own devnet", SERVICES, async |w| {
        let mut dev = w.start(&mut w.command("provider-kit dev --port 0 --devnet-port 0 --json")).await?;
        dev.result.0.kill().await?;
        dev.check(|(_, ready)| ready["services"] == json!(w.services))
    }).await;
    t.row("`try`, with its own devnet †", RECORDS, async |w| {
        w.cli("provider-kit try echo @input.json --json").await?.has("/output", &w.input)
    }).await;
    t.row("`earnings`", JOBS, async |w| {
        let earnings = w.cli("provider-kit earnings --store copies.sqlite --json").await?;
        earnings.has("/total/paidJobs", w.count(JOBS))
    }).await;
    t.row("`reconcile`", SALES, async |w| {
        let books = format!("--dev --json --store sales.sqlite --manifest {}{DEFAULT_PATH}", w.url);
        let report = w.cli(&format!("provider-kit reconcile {books}")).await?;
        report.has("/paymentsConfirmed", w.count(SALES))
    }).await;
    t.row("`refund` †", REFUNDS, refund).await;
    t.row("`request-validation` †", SERVICES, async |w| {
        let candidate = Candidate::open(w).await?;
        let asked = candidate.request().await?;
        let score = candidate.score(asked.result).await?;
        asked.check(|_| score.is_none())
    }).await;
    let crowd = OnceCell::new();
    t.row("`launch`, among 1000 agents †", None, async |w| {
        let agent = Registration::new("Other", w.provider.manifest_url(), &w.url).data_uri();
        crowd.get_or_try_init(|| w.devnet.register_agents(w.payout_address, vec![agent; AGENTS])).await?;
        launch(w).await
    }).await;
}

/// Pays back the buyer of an `upfront` service that always fails.
async fn refund(w: &World<'_>) -> Result<Checked> {
    let (seller, server, folder) =
        (local::payee(w.devnet).await?, local::server().await?, w.new_folder()?);
    let fail = async |_: Value, _job| Err::<Value, _>(ServiceError::public("Out of order."));
    let anything = json!({ "type": "object" });
    let broken = Service::new("broken", "Fails.", "0.01", fail)
        .input_schema(anything.clone())
        .output_schema(anything);
    let listing = Listing::new("Broken", server.url(), seller.account()).service(broken);
    let stall = Stall::open(w, &folder, server, listing).await?;
    many((0..w.count(REFUNDS)).map(async |_| {
        let quote = w.client.quote(&stall.manifest_url, "broken", json!({})).await?;
        Ok(w.client.pay(quote.approve()).await?)
    }))
    .await?;

    let takings = || w.devnet.usdc_balance(seller.account());
    ensure!(takings().units() == w.count(REFUNDS) as i128 * 100_000, "not every job was paid");
    let books = format!("--store {STORE} --manifest {}", stall.manifest_url);
    let mut refund = w.command(&format!("provider-kit refund {books} --source env:KEY --dev"));
    let refunded =
        probe::run(refund.current_dir(folder).env("KEY", &*seller.expose_secret())).await?;
    refunded.check(|_| takings() == Amount::ZERO)
}

/// Adds a new account's trustline, registers it and asks a validator.
async fn launch(w: &World<'_>) -> Result<Checked> {
    let (site, owner, folder) = (Candidate::open(w).await?, Keypair::random(), w.new_folder()?);
    w.devnet.create_account(owner.account()).await?;
    let mut config = w.read(CONFIG)?;
    (config["baseUrl"], config["payTo"]) = (json!(site.origin), json!(owner.account()));
    w.write(folder.join(CONFIG), &config)?;
    let mut launch =
        site.command("provider-kit launch --validator VALIDATOR --source env:KEY --dev --json");
    let launched =
        probe::run(launch.current_dir(folder).env("KEY", &*owner.expose_secret())).await?;
    let score = site.score(launched.text("/requestHash")?.parse()?).await?;
    let is_three_steps = launched.json()?["steps"].as_array().is_some_and(|it| it.len() == 3);
    launched.check(|_| is_three_steps && score.is_none())
}
