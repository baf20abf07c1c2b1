//! The facilitator, and the devnet's faucet.

use anyhow::Result;
use serde_json::{Value, json};
use stellar_agent_chain::Keypair;
use stellar_agent_protocol::Amount;
use stellar_agent_transport::http::Request;
use tokio::process::{Child, Command};

use super::echo_at;
use crate::{
    features::{
        Table,
        inputs::*,
        probe::{self, Checked, Timed, time},
        world::{World, many},
    },
    local,
};

#[rustfmt::skip]
pub async fn routes_and_commands(t: &mut Table<'_>) {
    t.interface = "Facilitator and devnet";
    t.row("`/supported`", None, async |w| {
        w.get(&w.devnet.facilitator_url(), "/supported").await?.has("/kinds/0/scheme", "exact")
    }).await;
    t.row("`/verify`", PAYMENTS, async |w| facilitate(w, "verify", "isValid").await).await;
    t.row("`/settle` †", PAYMENTS, async |w| facilitate(w, "settle", "success").await).await;
    t.row("`stellar-facilitator`, first start †", CHANNELS, async |w| {
        start(w).await?.0.check(|(_, ready)| ready["channels"] == w.count(CHANNELS))
    }).await;
    t.row("`stellar-facilitator merge` †", CHANNELS, async |w| {
        let (mut started, mut merge) = start(w).await?;
        started.result.0.kill().await?;
        probe::run(&mut merge).await?.has("/merged", w.count(CHANNELS))
    }).await;
    t.row("`/faucet`", None, async |w| {
        let account = Keypair::random().account();
        let funded = w.get(&w.devnet.url(), &format!("/faucet?addr={account}&amount=1")).await?;
        funded.check(|_| w.devnet.usdc_balance(account) == Amount::from_units(10_000_000))
    }).await;
}

/// Starts one with a new key. Also gives the command that takes its channels back.
async fn start(w: &World<'_>) -> Result<(Timed<(Child, Value)>, Command)> {
    let (source, folder) = (local::payee(w.devnet).await?, w.new_folder()?);
    let command = |line: &str| {
        let mut command =
            w.command(&format!("stellar-facilitator {line} --source env:KEY --dev --json"));
        command.current_dir(&folder).env("KEY", &*source.expose_secret());
        command
    };
    let mut serve = command(&format!("--port 0 --channels {}", w.count(CHANNELS)));
    Ok((w.start(&mut serve).await?, command("merge")))
}

/// Sends the payments at once. `verdict` must be true in each answer.
async fn facilitate(w: &World<'_>, route: &str, verdict: &str) -> Result<Checked> {
    let challenge = w.ask_price(&echo_at(&w.url), "{}".into()).await?.result;
    let payments = many((0..w.count(PAYMENTS)).map(|_| w.payer.pay(&challenge))).await?;
    let url = format!("{}/{route}", w.devnet.facilitator_url());
    let send = async |payment| {
        let asked = &challenge.accepts[0];
        let body =
            json!({ "x402Version": 2, "paymentPayload": payment, "paymentRequirements": asked });
        w.send(Request::post(&url), body.to_string().into()).await?.json()
    };
    let answers = time(async || many(payments.iter().map(send)).await).await?;
    answers.check(|all| all.iter().all(|it| it[verdict] == true))
}
