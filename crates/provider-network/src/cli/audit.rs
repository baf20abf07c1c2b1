//! `provider-network audit`.

use std::io::{self, Write};

use anyhow::{Context, ensure};
use clap::Args;
use serde_json::json;
use stellar_agent_protocol::{Address, Digest};

use super::{site::Site, stored::Stored};
use crate::audit::{self, Report};

const HELP: &str = "\
It needs no key, changes no books, and can run beside the servers. Give it the --data, --config,
PAY_TO and DATABASE_URL of `serve`. It exits with 1 if anything is wrong.

Examples:
  provider-network audit --data ./network
  provider-network audit --data ./network --reserve G… --json";

/// Prove that the books balance, agree with the chain, and are covered by the USDC held
#[derive(Args)]
#[command(after_help = HELP)]
pub(super) struct Audit {
    /// Another address whose USDC is the network's, such as a cold wallet; repeatable
    #[arg(long, value_name = "ADDRESS")]
    reserve: Vec<Address>,
    /// A transaction to a provider's address that was not a payout; repeatable
    #[arg(long, value_name = "HASH")]
    unrelated: Vec<Digest>,
    #[command(flatten)]
    site: Site,
}

impl Audit {
    pub async fn run(self, json: bool) -> anyhow::Result<()> {
        let Stored { pay_to, database, books, rpc, .. } = &Stored::open(&self.site).await?;
        let (reserves, unrelated) = (&self.reserve, &self.unrelated);
        let audit = audit::Audit { database, books, rpc, pay_to: *pay_to, reserves, unrelated };
        let report = audit.run().await.context("the audit could not be finished")?;
        if json { writeln!(io::stdout(), "{}", json!(report)) } else { print(&report) }?;
        ensure!(report.ok, "the audit failed; problems found: {}", report.problem_count);
        Ok(())
    }
}

fn print(report: &Report) -> io::Result<()> {
    let (mut out, money) = (io::stdout().lock(), &report.solvency);
    let counts = [
        ("Ledger entries", report.entries),
        ("Sales", report.sales),
        ("Payments on chain", report.payments_confirmed),
        ("Payouts on chain", report.payouts_confirmed),
        ("Too old for this node", report.too_old_to_check),
    ];
    for (what, count) in counts {
        writeln!(out, "{what:<23}{count}")?;
    }
    writeln!(out)?;
    for held in &money.accounts {
        writeln!(out, "{:<23}{} USDC in {}", "Held", held.usdc_atomic.usdc(), held.address)?;
    }
    let amounts = [
        ("Owed to providers", money.owed_to_providers_atomic),
        ("Unspent credits", money.unspent_credits_atomic),
        ("Refunds owed", money.refunds_owed_atomic),
        ("Surplus", money.surplus_atomic),
    ];
    for (what, amount) in amounts {
        writeln!(out, "{what:<23}{} USDC", amount.usdc())?;
    }
    writeln!(out)?;
    for problem in &report.problems {
        writeln!(out, "{}: {}", problem.code, problem.message)?;
    }
    if report.ok {
        writeln!(out, "The books balance, agree with the chain, and are covered.")?;
    }
    Ok(())
}
