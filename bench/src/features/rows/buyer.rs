//! `stellar-pay`.

use std::{
    fs::{self, File},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use serde_json::json;
use stellar_agent_chain::Keypair;
use stellar_agent_protocol::Amount;
use tokio::process::Command;

use super::job_in_wallet;
use crate::{
    features::{
        Table,
        inputs::*,
        probe::{self, Timed},
        world::World,
    },
    local,
};

const SETUP: &str = "setup --store file --max-per-day 5 --passphrase-file owner.txt --json";

#[rustfmt::skip]
pub async fn purchases(t: &mut Table<'_>) {
    t.interface = "`stellar-pay`";
    let cli = async |w: &World, line: &str| {
        w.cli(&format!("stellar-pay {}", line.replace("URL", &w.url))).await
    };
    let history = async |w: &World, line: &str| cli(w, &format!("--home history {line}")).await;
    t.row("`services`", SERVICES, async |w| cli(w, "services URL").await?.names(&w.services)).await;
    t.row("`quote`", RECORDS, async |w| {
        cli(w, "quote URL echo @input.json --json").await?.has("/input", &w.input)
    }).await;
    t.row("`pay` †", RECORDS, async |w| {
        cli(w, "pay URL echo @input.json --json").await?.has("/output", &w.input)
    }).await;
    t.row("`pay --out` †", FILE, async |w| {
        let paid = cli(w, "pay URL file {} --out saved").await?;
        let saved = fs::read(w.folder.join("saved/a.png"))?;
        fs::remove_dir_all(w.folder.join("saved"))?;
        paid.check(|_| saved == w.file)
    }).await;
    t.row("`request` †", RECORDS, async |w| {
        cli(w, "request URL/services/echo/jobs --data @input.json").await?.has("/output", &w.input)
    }).await;
    t.row("`recover ID`", RECORDS, async |w| {
        cli(w, &format!("recover {} --json", job_in_wallet(w).await?)).await?.has("/output", &w.input)
    }).await;
    t.row("`recover`, with none unfinished", JOBS, async |w| {
        history(w, "recover --json").await?.has("", json!([]))
    }).await;
    t.row("`jobs`", JOBS, async |w| history(w, "jobs").await?.mentions("succeeded", 20)).await;
    for (feature, line) in [("`jobs --csv`", "jobs --csv"), ("`jobs --json`", "jobs --json")] {
        t.row(feature, JOBS, async |w| history(w, line).await?.mentions("succeeded", w.count(JOBS))).await;
    }
    t.row("`policy`", JOBS, async |w| {
        let policy = history(w, "policy --json").await?;
        let spent: usize = policy.text("/budget/spent")?.parse()?;
        policy.check(|_| spent > w.count(JOBS) / 2 * 100_000)
    }).await;
    t.row("`policy set`", JOBS, async |w| {
        history(w, "policy set --max-per-payment 0.5").await?.mentions("0.5", 1)
    }).await;
    t.row("`catalog add`", PROVIDERS, async |w| {
        let added = Newcomer::of(w)?.cli(&format!("catalog add {} --json", w.network)).await?;
        added.mentions(&w.network, 1)
    }).await;
    for (feature, flag) in [("`search`", ""), ("`search --refresh`", " --refresh")] {
        t.row(feature, PROVIDERS, async |w| {
            cli(w, &format!("search sorting --json{flag}")).await?.mentions("Sorts ", 10)
        }).await;
    }
}

#[rustfmt::skip]
pub async fn wallet(t: &mut Table<'_>) {
    t.row("`setup` †", None, async |w| Newcomer::of(w)?.cli(SETUP).await?.has("/funding/ready", true)).await;
    t.row("`wallet create`", None, async |w| {
        Newcomer::of(w)?.cli("wallet create --store file --json").await?.has("/store", "file")
    }).await;
    t.row("`wallet import`", None, async |w| {
        let (buyer, key) = (Newcomer::of(w)?, Keypair::random());
        let secret = buyer.folder.join("secret.txt");
        fs::write(&secret, &*key.expose_secret())?;
        let mut import = buyer.command("wallet import --store file --json");
        probe::run(import.stdin(File::open(secret)?)).await?.has("/address", key.account())
    }).await;
    for (feature, line, pointer, expected) in [
        ("`wallet protect`", "wallet protect --store encrypted", "/store", json!("encrypted")),
        ("`wallet fund` †", "wallet fund", "/ready", json!(true)),
        ("`passphrase`", "passphrase --new-passphrase-file owner.txt", "/hasPassphrase", json!(true)),
    ] {
        t.row(feature, None, async |w| {
            let buyer = Newcomer::of(w)?;
            buyer.cli("wallet create --store file").await?;
            buyer.cli(&format!("{line} --json")).await?.has(pointer, &expected)
        }).await;
    }
    t.row("`wallet show`", None, async |w| {
        w.cli("stellar-pay wallet show --json").await?.has("/balances/trustline", true)
    }).await;
    t.row("`wallet send` †", None, async |w| {
        let to = local::payee(w.devnet).await?.account();
        let sent = w.cli(&format!("stellar-pay wallet send {to} 1 --yes")).await?;
        sent.check(|_| w.devnet.usdc_balance(to) == Amount::from_units(10_000_000))
    }).await;
    t.row("`approve`", None, async |w| {
        let buyer = Newcomer::of(w)?;
        buyer.cli(SETUP).await?;
        let unapproved = buyer.cli(&format!("pay {} echo {{}}", w.url)).await;
        ensure!(unapproved.is_err(), "it paid without asking");
        let id = buyer.cli("approve --json").await?.text("/0/id")?;
        let approve = format!("approve {id} --yes --passphrase-file owner.txt --json");
        buyer.cli(&approve).await?.has("/isGranted", true)
    }).await;
}

/// A buyer with no wallet yet.
struct Newcomer<'a> {
    world: &'a World<'a>,
    folder: PathBuf,
}

impl<'a> Newcomer<'a> {
    fn of(world: &'a World<'a>) -> Result<Self> {
        let folder = world.new_folder()?;
        fs::write(folder.join("owner.txt"), "the passphrase of the owner")?;
        Ok(Self { world, folder })
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.world.command(&format!("stellar-pay --home wallet {line}"));
        command.current_dir(&self.folder).env_remove("STELLAR_PAY_SECRET");
        command.env("STELLAR_PAY_KEY_PASSPHRASE", "the passphrase of the key");
        command
    }

    async fn cli(&self, line: &str) -> Result<Timed> {
        probe::run(&mut self.command(line)).await
    }
}
