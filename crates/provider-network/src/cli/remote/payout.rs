//! `provider-network payout`: payouts through a running network.

use std::num::NonZeroU64;

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Value, json};
use stellar_agent_payment_client::terminal::{fields, table};
use stellar_agent_protocol::Digest;

use super::{
    answer::{items, present, text, usdc},
    client::{Client, Remote, provider_id},
    describe,
};
use crate::payouts::from_minor;

#[derive(Subcommand)]
pub enum Payout {
    /// Pay one provider now, with the server's key
    #[command(
        after_help = "Example:\n  provider-network payout send acme --cents 250 --key january"
    )]
    Send(Order),
    /// Pay every provider that is due, with the server's key
    #[command(after_help = "Example:\n  provider-network payout sweep --dry-run")]
    Sweep {
        /// Show who would be paid, and send nothing
        #[arg(long)]
        dry_run: bool,
        /// A transaction to a provider's address that was not a payout; repeatable, and remembered
        #[arg(long, value_name = "HASH", conflicts_with = "dry_run")]
        unrelated: Vec<Digest>,
        #[command(flatten)]
        remote: Remote,
    },
    /// Hold an amount that you will pay from your own wallet
    #[command(after_help = "Example:\n  provider-network payout create acme")]
    Create(Order),
    /// Book your own payment, once the chain shows it
    #[command(after_help = "Example:\n  provider-network payout confirm 7 5f1c…")]
    Confirm {
        /// The payout's number
        payout: u64,
        /// The hash of the transaction that paid it
        transaction: Digest,
        /// Accept a transaction that is older than the payout
        #[arg(long)]
        paid_earlier: bool,
        #[command(flatten)]
        remote: Remote,
    },
    /// Release an amount that you did not pay
    #[command(after_help = "Example:\n  provider-network payout cancel 7")]
    Cancel {
        /// The payout's number
        payout: u64,
        /// A transaction that looks like its payment and is not; repeatable
        #[arg(long, value_name = "HASH")]
        unrelated: Vec<Digest>,
        #[command(flatten)]
        remote: Remote,
    },
    /// List payouts, oldest first, a page at a time
    #[command(after_help = "Example:\n  provider-network payout list --after 200")]
    List {
        /// Start after this payout
        #[arg(long, value_name = "NUMBER", default_value_t = 0)]
        after: u64,
        #[command(flatten)]
        remote: Remote,
    },
}

#[derive(Args, Serialize)]
pub struct Order {
    /// The provider's id
    #[arg(value_parser = provider_id)]
    #[serde(skip)]
    provider: String,
    /// How much [default: all the whole cents that are available]
    #[arg(long = "cents", value_name = "N")]
    amount_minor: Option<NonZeroU64>,
    /// A name for this payout. Repeated with the same one, the command pays once
    #[arg(long = "key", value_name = "TEXT")]
    idempotency_key: Option<String>,
    /// The address that the provider asks for, if you have not activated it with that one
    #[arg(long, value_name = "ADDRESS")]
    payout_address: Option<String>,
    /// An earlier, removed registration of that id
    #[arg(long, value_name = "NUMBER")]
    registration: Option<u64>,
    #[command(flatten)]
    #[serde(skip)]
    remote: Remote,
}

impl Order {
    async fn place(&self, action: &str) -> Result<Value> {
        let path = format!("providers/{}/payouts{action}", self.provider);
        self.remote.operator()?.post(&path, &json!(self)).await
    }
}

impl Payout {
    pub async fn run(self, json: bool) -> Result<()> {
        let answer = match self {
            Self::Send(order) => order.place("/execute").await?,
            Self::Create(order) => order.place("").await?,
            Self::Confirm { payout, transaction, paid_earlier, remote } => {
                let proof = json!({ "tx_hash": transaction, "paid_earlier": paid_earlier });
                remote.operator()?.post(&format!("payouts/{payout}/confirm"), &proof).await?
            }
            Self::Cancel { payout, unrelated, remote } => {
                let body = json!({ "unrelated_tx_hashes": unrelated });
                remote.operator()?.post(&format!("payouts/{payout}/cancel"), &body).await?
            }
            Self::Sweep { dry_run, unrelated, remote } => {
                return sweep(remote.operator()?, dry_run, &unrelated, json).await;
            }
            Self::List { after, remote } => return list(remote.operator()?, after, json).await,
        };
        check_ended(&answer)?;
        present(json, &answer, || words(&answer["payout"]))
    }
}

fn check_ended(answer: &Value) -> Result<()> {
    let advice = "the network is still paying; `provider-network payout list` shows how it ends";
    ensure!(answer["running"] != true, advice);
    Ok(())
}

fn words(payout: &Value) -> String {
    let id = text(&payout["payout_id"]);
    let next = format!("pay exactly that, then `provider-network payout confirm {id} HASH`");
    fields([
        ("Payout", id),
        ("Provider", text(&payout["provider_id"])),
        ("Amount", format!("{} USDC", usdc(&payout["amount_atomic"]))),
        ("To", text(&payout["payout_address"])),
        ("Status", text(&payout["status"])),
        match payout["status"] == "pending" {
            true => ("Next", next),
            false => ("Transaction", text(&payout["tx_hash"])),
        },
    ])
}

async fn list(client: Client, after: u64, json: bool) -> Result<()> {
    let page = client.get(&format!("payouts?after={after}")).await?;
    let more = page["next_after"].as_u64().map(|next| format!("\nFor more, add --after {next}"));
    present(json, &page, || match items(&page["payouts"]) {
        [] => "No payouts.".into(),
        payouts => describe::payouts(payouts) + &more.unwrap_or_default(),
    })
}

async fn sweep(client: Client, dry_run: bool, unrelated: &[Digest], json: bool) -> Result<()> {
    let body = json!({ "dry_run": dry_run, "unrelated_tx_hashes": unrelated });
    let sweep = client.post("payouts/sweep", &body).await?;
    check_ended(&sweep)?;
    let row = |it: &Value, detail: &str| {
        let amount = from_minor(it["amount_minor"].as_u64().unwrap_or_default());
        [text(&it["provider_id"]), amount.usdc().to_string(), text(&it[detail])]
    };
    let section = |key: &str, header, detail| {
        let rows = items(&sweep[key]);
        (!rows.is_empty()).then(|| table(header, rows.iter().map(|it| row(it, detail))))
    };
    let sections = [
        section("recovered", ["EARLIER", "USDC", "STATUS"], "status"),
        section("payable", ["DUE", "USDC", "TO"], "payout_address"),
        section("paid", ["PAID", "USDC", "TRANSACTION"], "tx_hash"),
        section("skipped", ["SKIPPED", "USDC", "WHY"], "message"),
    ];
    let words = sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
    present(json, &sweep, || if words.is_empty() { "Nobody is due.".into() } else { words })?;
    if sweep["ok"] != true {
        bail!("the sweep stopped early: {}", text(&sweep["message"]));
    }
    let [is_short, is_unbooked] = ["insufficient_funds", "payment_not_booked"]
        .map(|reason| items(&sweep["skipped"]).iter().any(|it| it["reason"] == reason));
    ensure!(!is_unbooked, "the chain shows payments that the books do not; see who was skipped");
    ensure!(!is_short, "the paying account cannot pay everybody; send it more USDC");
    Ok(())
}
