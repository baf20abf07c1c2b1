//! Judges a run's [evidence](crate::evidence) against the devnet's ledger.
//!
//! It uses none of the product's code and opens none of its stores. Money is what the ledger's
//! events say, and promises are what buyers and proxies were told.

mod charges;
mod handover;
mod jobs;
mod ledger;
mod network;
mod payment;
mod report;
mod results;
mod secrets;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};

pub use self::report::{Finding, Report, Totals, Verdict};
use self::{jobs::Run, ledger::Ledger};
use crate::evidence::Evidence;

/// Reads the ledger and the logs, and checks every promise. An error means that it could not judge.
pub async fn audit(evidence: &Evidence) -> Result<Report> {
    let ledger = Ledger::read(&evidence.rpc_url, &evidence.usdc, evidence.first_ledger).await;
    let mut report = judge(evidence, &ledger.context("cannot read the devnet's ledger")?)?;
    secrets::check(evidence, &mut report)?;
    Ok(report)
}

fn judge(evidence: &Evidence, ledger: &Ledger) -> Result<Report> {
    let run = Run::piece_together(evidence, ledger)?;
    let mut report = Report { seed: evidence.seed, totals: totals(&run), findings: Vec::new() };
    charges::check(&run, &mut report);
    results::check(&run, &mut report);
    network::check(&run, &mut report);
    Ok(report)
}

fn totals(run: &Run<'_>) -> Totals {
    let count = |is: fn(&jobs::Job<'_>) -> bool| run.jobs.values().filter(|job| is(job)).count();
    let network = &run.evidence.network;
    let failed_over = |sale: &&network::Sale<'_>| {
        sale.delivered_by.is_some() && sale.delivered_by != sale.purchase.provider.as_ref()
    };
    Totals {
        purchases: run.evidence.purchases.len(),
        paid_jobs: count(|job| job.is_paid()),
        credit_jobs: count(|job| job.uses_credits() && job.succeeded()),
        expired_payments: count(|job| !job.payments.is_empty() && !job.is_paid()),
        plain_jobs: count(|job| job.is_paid() && job.is_plain()),
        tokens_lost_on_the_way: count(|job| job.is_paid() && job.token_was_lost_on_the_way()),
        failovers: network::sales(run).iter().filter(failed_over).count(),
        refunds: count(|job| !job.refunds.is_empty()),
        payouts: network.providers.iter().flat_map(|it| run.payouts_to(it)).count(),
        transfers: run.ledger.transfers.len(),
    }
}
