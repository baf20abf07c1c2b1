//! `provider-network sweep`.

use std::{
    io::{self, Write},
    num::NonZeroU64,
};

use anyhow::{Context, ensure};
use clap::Args;
use serde_json::json;
use stellar_agent_chain::{EnvelopeSigner, Source};
use stellar_agent_protocol::Digest;
use stellar_agent_transport::shutdown_signal;

use super::{serve::open_source, site::Site, stored::Stored};
use crate::{
    payouts::{
        self, Payout, PayoutStatus, Payouts, Preview, Request, Schedule, Skipped, from_minor,
    },
    providers::{Registration, store},
};

const HELP: &str = "\
It works on the store itself, so the public server needs no key. Give it the --data, --config,
PAY_TO and DATABASE_URL of `serve`. It is safe to kill, and to run beside other sweeps.
It exits with 1 if it could not finish, if the paying account ran short, or if the chain shows
a payment to a provider that the books do not.

Examples:
  provider-network sweep --data ./network --dry-run
  provider-network sweep --data ./network --source treasury
  provider-network sweep --data ./network --source env:PAYOUT_KEY --watch
  provider-network sweep --data ./network --source treasury --provider acme --cents 250";

/// Pay every provider that is due, with a key that this process holds
#[derive(Args)]
#[command(after_help = HELP)]
pub(super) struct Sweep {
    /// The key that pays: a Stellar CLI name, or env:VAR
    #[arg(long, value_name = "KEY", required_unless_present = "dry_run")]
    source: Option<String>,
    /// Show who would be paid, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Keep running, and sweep every payouts.sweep_interval_seconds
    #[arg(long, conflicts_with = "dry_run")]
    watch: bool,
    /// Pay only this provider, whatever the minimum
    #[arg(long, value_name = "ID", conflicts_with_all = ["dry_run", "watch"])]
    provider: Option<String>,
    /// With --provider: how much [default: all that is available]
    #[arg(long, requires = "provider")]
    cents: Option<NonZeroU64>,
    /// With --provider: an earlier, removed registration of that id
    #[arg(long, value_name = "NUMBER", requires = "provider")]
    registration: Option<Registration>,
    /// A transaction to a provider's address that was not a payout; repeatable, and remembered
    #[arg(long, value_name = "HASH", conflicts_with_all = ["dry_run", "watch"])]
    unrelated: Vec<Digest>,
    #[command(flatten)]
    site: Site,
}

impl Sweep {
    pub async fn run(self, json: bool) -> anyhow::Result<()> {
        let source = match &self.source {
            Some(name) => Some(open_source(name).await?),
            None => None,
        };
        let stored = Stored::open(&self.site).await?;
        if let Some(source) = source.as_ref().filter(|_| self.watch) {
            watch(&stored, source, json).await;
            return Ok(());
        }
        let Stored { config, pay_to, database, rpc, .. } = stored;
        let minimum = from_minor(config.payouts.sweep_min_minor);
        let payouts = Payouts::new(database.clone(), rpc, pay_to).await?;
        let source = match source {
            Some(source) if !self.dry_run => source,
            source => {
                let preview = payouts.preview(source.map(|it| it.account()), minimum).await?;
                return Ok(print_preview(&preview, json)?);
            }
        };
        payouts.mark_unrelated(self.unrelated).await?;
        if let Some(id) = self.provider {
            let provider = database.read(move |tx| store::find(tx, &id, self.registration)).await?;
            let registration = provider.context("there is no such provider")?.registration;
            let request = Request { registration, amount_minor: self.cents, ..Request::default() };
            let payout = payouts.execute(&source, request).await?;
            let shown = if json {
                json!({ "ok": true, "payout": payout }).to_string()
            } else {
                line(&payout)
            };
            return Ok(writeln!(io::stdout(), "{shown}")?);
        }
        let sweep = payouts.sweep(&source, minimum).await;
        print_sweep(&sweep, json)?;
        let [short, unbooked] = ["insufficient_funds", "payment_not_booked"]
            .map(|reason| sweep.skipped.iter().any(|skipped| skipped.reason == reason));
        if let Some(error) = sweep.stopped {
            return Err(error).context("the sweep stopped early");
        }
        ensure!(!unbooked, "the chain shows payments that the books do not; see who was skipped");
        ensure!(!short, "{} cannot pay everybody; send it more USDC", source.account());
        Ok(())
    }
}

async fn watch(stored: &Stored, source: &Source, json: bool) {
    let Stored { config, pay_to, database, rpc, .. } = stored;
    let (terms, stop) = (&config.payouts, shutdown_signal());
    tracing::info!("sweeping every {} s from {}", terms.sweep_interval_seconds, source.account());
    let schedule = Schedule { database, rpc, pay_to: *pay_to, terms, signer: Some(source) };
    let report = |sweep: payouts::Sweep| {
        sweep.log();
        // A closed stdout is no reason to stop paying.
        let _ = print_sweep(&sweep, json);
    };
    tokio::select! {
        () = schedule.run_forever(report) => {}
        () = stop => {}
    }
}

fn print_sweep(sweep: &payouts::Sweep, json: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if json {
        return writeln!(out, "{}", sweep.to_json());
    }
    for payout in sweep.recovered.iter().chain(&sweep.paid) {
        writeln!(out, "{}", line(payout))?;
    }
    print_skipped(&mut out, &sweep.skipped)?;
    let (total, count) = (usdc(sweep.paid_minor), sweep.paid.len());
    writeln!(out, "Paid {total} USDC. New payouts: {count}.")
}

fn print_preview(preview: &Preview, json: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if json {
        return writeln!(out, "{}", preview.to_json());
    }
    for it in &preview.payable {
        let amount = it.amount_atomic.usdc();
        writeln!(out, "due      {}  {amount} USDC to {}", it.provider_id, it.payout_address)?;
    }
    print_skipped(&mut out, &preview.skipped)?;
    writeln!(out, "A sweep would pay {} USDC.", usdc(preview.payable_minor))?;
    let signer = &preview.signer;
    let Some(account) = signer.account else { return Ok(()) };
    let (held, fees) = (signer.usdc_atomic.usdc(), signer.spendable_xlm_atomic.usdc());
    writeln!(out, "{account} holds {held} USDC, and {fees} XLM for fees.")
}

fn print_skipped(out: &mut impl Write, skipped: &[Skipped]) -> io::Result<()> {
    skipped.iter().try_for_each(|it| {
        writeln!(out, "skipped  {}  {} USDC: {}", it.provider_id, usdc(it.amount_minor), it.message)
    })
}

fn line(payout: &Payout) -> String {
    let detail = match (&payout.failure, payout.transaction()) {
        (Some(failure), _) => format!(": {failure}"),
        (None, Some(hash)) if payout.status == PayoutStatus::Sending => {
            format!(": the node has forgotten {hash}; use an --rpc with a longer history")
        }
        (None, hash) => hash.map(|hash| format!(" in {hash}")).unwrap_or_default(),
    };
    let (status, amount) = (payout.status.name(), payout.amount.usdc());
    format!("{status:<8} {}  {amount} USDC{detail}", payout.provider_id)
}

fn usdc(cents: i64) -> String {
    from_minor(cents.unsigned_abs()).usdc().to_string()
}
