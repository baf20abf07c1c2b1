//! The provider network's routes and commands.

use std::fs;

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};
use stellar_agent_transport::http::Request;

use super::paid_call;
use crate::features::{
    Table,
    inputs::*,
    probe::{Checked, Timed},
    world::{EARNER, World},
};

const SWEEP: &str = "sweep --config network.json --source env:KEY --dev";

#[rustfmt::skip]
pub async fn routes(t: &mut Table<'_>) {
    t.interface = "HTTP, network";
    t.row("Catalog", PROVIDERS, async |w| {
        w.get(&w.network, "/v1/catalog").await?.mentions("credit_call_url", w.count(PROVIDERS))
    }).await;
    t.row("Catalog page, searched", PROVIDERS, async |w| {
        w.get(&w.network, "/catalog?q=sorts").await?.mentions("Sorts ", 25)
    }).await;
    t.row("Earnings", CALLS, async |w| {
        let path = format!("/v1/provider-network/providers/{EARNER}/earnings");
        // The share is 70% of 0.002 USDC for each call, and for the one in `job.json`.
        let accrued = ((w.count(CALLS) + 1) * 14_000).to_string();
        w.get(&w.network, &path).await?.has("/payout_state/accrued_atomic", accrued)
    }).await;
    t.row("Contract", None, async |w| {
        w.get(&w.network, "/v1/provider-network/contract").await?.mentions("provider-network/v1", 1)
    }).await;
    t.row("Register", PROVIDERS, async |w| {
        on_applicant(w, async |_, registered| registered.has("/status", "pending")).await
    }).await;
    t.row("Activate", PROVIDERS, async |w| {
        on_applicant(w, async |id, _| w.activate(id).await?.has("/status", "active")).await
    }).await;
    t.row("Earnings page", PROVIDERS, async |w| {
        on_applicant(w, async |id, registered| {
            let form = format!("provider_id={id}&owner_secret={}", registered.text("/owner_secret")?);
            w.send(Request::post(format!("{}/earnings", w.network)), form.into()).await?.mentions(id, 1)
        }).await
    }).await;
    t.row("Buy credits †", CALLS, async |w| w.top_up().await?.has("/status", "succeeded")).await;
    t.row("Credit call", RECORDS, async |w| {
        w.spend_credits(w.input_text.clone()).await?.has("/output", &w.input)
    }).await;
    t.row("Paid call †", RECORDS, async |w| paid_call(w, &w.offer_url()).await).await;
}

#[rustfmt::skip]
pub async fn commands(t: &mut Table<'_>) {
    t.interface = "`provider-network`";
    t.row("`register`", PROVIDERS, async |w| {
        let (id, application) = applicant(w);
        w.write("application.json", &application)?;
        let registered = cli(w, "register --file application.json --json").await?;
        w.remove(&id).await?;
        registered.has("/provider_id", id)
    }).await;
    for (feature, line, text) in [
        ("`pending`", "pending", "activate ID"),
        ("`show`", "show ID", "/execute"),
        ("`self-test`", "self-test ID --json", "self_test"),
        ("`rotate-secret`", "rotate-secret ID --secret-file owner.secret", "is in owner.secret"),
        ("`activate`", "activate ID", "active"),
        ("`suspend`", "suspend ID", "suspended"),
    ] {
        t.row(feature, PROVIDERS, async |w| {
            on_applicant(w, async |id, registered| {
                fs::write(w.folder.join("owner.secret"), registered.text("/owner_secret")?)?;
                cli(w, &line.replace("ID", id)).await?.mentions(&text.replace("ID", id), 1)
            }).await
        }).await;
    }
    t.row("`remove`", PROVIDERS, async |w| {
        let (id, application) = applicant(w);
        w.operate("register", &application).await?;
        cli(w, &format!("remove {id} --yes")).await?.mentions("removed", 1)
    }).await;
    t.row("`list`", PROVIDERS, async |w| {
        cli(w, "list").await?.mentions("provider-", w.count(PROVIDERS))
    }).await;
    t.row("`earnings --csv`", CALLS, async |w| {
        cli(w, &format!("earnings {EARNER} --csv")).await?.mentions("\n", w.count(CALLS))
    }).await;
    t.row("`report`", CALLS, async |w| cli(w, "report").await?.mentions(EARNER, 1)).await;
    t.row("`audit`", CALLS, async |w| {
        cli(w, "audit --dev --json").await?.has("/problems", json!([]))
    }).await;
    t.row("`receipt verify`", RECORDS, async |w| {
        let line = "receipt verify job.json --keys keys.json --input input.json";
        cli(w, line).await?.mentions(EARNER, 1)
    }).await;
    t.row("`rotate-keys`", None, async |w| {
        let rotated = cli(w, "rotate-keys --json").await?;
        let keys = w.get(&w.network, "/.well-known/delivery-receipt-keys").await?;
        keys.mentions(&rotated.text("/key_id")?, 1)?;
        rotated.has("/ok", true)
    }).await;
    t.row("`credits key`", None, async |w| new_key(w).await?.1.mentions("credits-100000", 1)).await;
    for (feature, action) in [("`credits balance`", "balance"), ("`credits rotate`", "rotate")] {
        t.row(feature, CALLS, async |w| {
            let (file, key) = new_key(w).await?;
            w.buy_credits(key.text("/key_hash")?.parse()?).await?;
            cli(w, &format!("credits {action} {file} --json")).await?.has("/credits", 100_000)
        }).await;
    }
}

#[rustfmt::skip]
pub async fn payouts(t: &mut Table<'_>) {
    t.row("`sweep --dry-run`", PAYEES, async |w| {
        w.earn(w.count(PAYEES)).await?;
        cli(w, &format!("{SWEEP} --dry-run")).await?.mentions("due ", w.count(PAYEES))
    }).await;
    for (feature, line) in [("`sweep` †", SWEEP), ("`payout sweep` †", "payout sweep")] {
        t.row(feature, PAYEES, async |w| pay(w, w.count(PAYEES), line).await).await;
    }
    t.row("`payout send` †", CALLS, async |w| pay(w, 1, &format!("payout send {EARNER}")).await).await;
    t.row("`payout create`", CALLS, async |w| hold(w).await?.1.has("/payout/status", "pending")).await;
    t.row("`payout cancel`", CALLS, async |w| {
        cli(w, &format!("payout cancel {}", hold(w).await?.0)).await?.mentions("cancelled", 1)
    }).await;
    t.row("`payout confirm`", CALLS, async |w| {
        let (payout, to) = (hold(w).await?.0, w.payout_address);
        let sent = w.cli(&format!("stellar-pay wallet send {to} 0.01 --yes --again --json")).await?;
        let confirm = format!("payout confirm {payout} {} --json", sent.text("/transaction")?);
        cli(w, &confirm).await?.has("/payout/status", "paid")
    }).await;
    t.row("`payout list`", None, async |w| {
        hold(w).await?;
        cli(w, "payout list").await?.mentions(EARNER, 1)
    }).await;
}

async fn cli(w: &World<'_>, line: &str) -> Result<Timed> {
    w.cli(&format!("provider-network {line}")).await
}

/// A new provider's id and application.
fn applicant(w: &World<'_>) -> (String, Value) {
    let mut inputs = Inputs(Rng::new());
    let id = inputs.word();
    let application = w.application(&id, &mut inputs);
    (id, application)
}

/// Gives `step` a new provider's id and the answer to its registration, and then removes it.
async fn on_applicant(
    w: &World<'_>,
    step: impl AsyncFnOnce(&str, Timed) -> Result<Checked>,
) -> Result<Checked> {
    let (id, application) = applicant(w);
    let checked = step(&id, w.operate("register", &application).await?).await?;
    w.remove(&id).await?;
    Ok(checked)
}

/// A new credit key's file, and what `credits key` said.
async fn new_key(w: &World<'_>) -> Result<(String, Timed)> {
    let file = format!("{}.key", fastrand::u64(..));
    let answer = cli(w, &format!("credits key {file} --json")).await?;
    Ok((file, answer))
}

/// `line` must pay each of `payees` the cent that it has just earned.
async fn pay(w: &World<'_>, payees: usize, line: &str) -> Result<Checked> {
    w.earn(payees).await?;
    let cents = || w.devnet.usdc_balance(w.payout_address).units() / 100_000;
    let due = cents() + payees as i128;
    cli(w, line).await?.check(|_| cents() >= due)
}

/// A payout of one cent, to be sent by hand: its number, and what `payout create` said.
async fn hold(w: &World<'_>) -> Result<(Value, Timed)> {
    w.earn(1).await?;
    let held = cli(w, &format!("payout create {EARNER} --cents 1 --json")).await?;
    Ok((held.json()?["payout"]["payout_id"].take(), held))
}
