//! `jobs`: listing and exporting the journal.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use futures_util::{StreamExt, stream};
use stellar_agent_payment_client::{Job, Journal, Payment, Refund, Wallet};
use stellar_agent_protocol::{Timestamp, spreadsheet_text};
use stellar_agent_transport::{Causes, cli::UsageError};
use tokio::time::timeout;

use super::Session;
use super::output::{self, JsonList, log, one_line, print, table, usdc, write_stdout};

/// A screenful.
const LISTED: usize = 20;
/// Jobs in memory at once. Each comes with its output, which may be megabytes.
const PAGE: u32 = 16;
/// Refunds checked at once, and how long a listing waits for all of them.
const REFUND_CHECKS: usize = 8;
const REFUND_WAIT: Duration = Duration::from_secs(15);

const COLUMNS: [&str; 16] = [
    "job_id",
    "created_at",
    "provider",
    "url",
    "service",
    "state",
    "payment",
    "price_usdc",
    "paid_usdc",
    "network",
    "payer",
    "payee",
    "transaction",
    "settled_at",
    "refunded_usdc",
    "refund_transaction",
];

const EXAMPLES: &str = "\
Examples:
  stellar-pay jobs
  stellar-pay jobs --unfinished
  stellar-pay jobs --csv > jobs.csv
  stellar-pay jobs --json > journal.json

For a paid job that failed, the provider is asked whether it sent a refund, and the chain
confirms it.
No form holds a job's token or its signed payment.";

/// List your jobs, newest first, or export them
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Jobs {
    /// Only the latest N [default: 20 in the table, and all with --csv or --json]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Only those that `recover` would collect
    #[arg(long)]
    unfinished: bool,
    /// Print CSV, for a spreadsheet
    #[arg(long)]
    csv: bool,
    /// Do not ask providers whether they have refunded failed jobs
    #[arg(long)]
    offline: bool,
}

impl Jobs {
    pub async fn run(self, session: &Session) -> Result<()> {
        if self.csv && session.json {
            return Err(UsageError::new("give --csv or --json, not both").into());
        }
        let wallet = session.wallet().await?;
        // An unfinished job has not failed, so it awaits no refund.
        if !self.offline
            && !self.unfinished
            && let Err(error) = self.check_refunds(session, &wallet).await
        {
            log(format!("Refunds were not checked: {error:#}"));
        }
        output::until_reader_leaves(match (self.csv, session.json) {
            (true, _) => self.export_csv(wallet.journal()).await,
            (false, true) => self.export_json(wallet.journal()).await,
            (false, false) => self.list(wallet.journal()).await,
        })
    }

    async fn check_refunds(&self, session: &Session, wallet: &Wallet) -> Result<()> {
        let shown =
            self.limit.unwrap_or(if self.csv || session.json { usize::MAX } else { LISTED });
        let mut awaiting = wallet.journal().awaiting_refund(shown, Timestamp::now()).await?;
        if awaiting.is_empty() {
            return Ok(());
        }
        let client = &session.client(wallet).await?;
        awaiting.retain(|job| job.terms.network == client.rpc().network());
        let checks = stream::iter(awaiting).for_each_concurrent(REFUND_CHECKS, async |job| {
            let id = job.id;
            let remark = match client.check_refund(id).await {
                Ok(Refund::Unasked) => "its provider could not be asked about a refund".to_owned(),
                Ok(Refund::Doubted(hash, doubt)) => {
                    format!("its provider names the refund {hash}, but {doubt}")
                }
                Ok(Refund::Reused(hash)) => {
                    format!("its provider names the refund {hash}, which was another job's")
                }
                Ok(Refund::OtherNode(hash)) => {
                    format!("the refund {hash} is recorded once this runs on the wallet's own node")
                }
                Ok(_) => return,
                Err(error) => format!("its refund was not checked: {}", Causes(&error)),
            };
            log(format!("Job {id}: {remark}."));
        });
        timeout(REFUND_WAIT, checks).await.context("some providers are too slow")
    }

    async fn export_csv(&self, journal: &Journal) -> Result<()> {
        write_csv([COLUMNS.map(str::to_owned)])?;
        self.pages(journal, usize::MAX, |jobs| write_csv(jobs.iter().map(record))).await
    }

    async fn export_json(&self, journal: &Journal) -> Result<()> {
        let mut list = JsonList::default();
        self.pages(journal, usize::MAX, |jobs| jobs.iter().try_for_each(|job| list.push(job)))
            .await?;
        list.end()
    }

    async fn list(&self, journal: &Journal) -> Result<()> {
        let mut rows = Vec::new();
        let add = |jobs: &[Job]| {
            rows.extend(jobs.iter().map(row));
            Ok(())
        };
        self.pages(journal, LISTED, add).await?;
        if rows.is_empty() {
            log("No job to list.");
            return Ok(());
        }
        print(table(["JOB", "TIME (UTC)", "STATE", "PRICE", "PAYMENT", "SERVICE", "HOST"], rows))
    }

    async fn pages(
        &self,
        journal: &Journal,
        default_limit: usize,
        mut take: impl FnMut(&[Job]) -> Result<()>,
    ) -> Result<()> {
        let mut left = self.limit.unwrap_or(default_limit);
        if self.unfinished {
            let jobs = journal.unfinished().await?;
            return take(&jobs.into_iter().rev().take(left).collect::<Vec<_>>());
        }
        let mut before = None;
        while left > 0 {
            let mut jobs = journal.page(before, PAGE).await?;
            jobs.truncate(left);
            let Some(last) = jobs.last() else { break };
            (before, left) = (Some(last.id), left - jobs.len());
            take(&jobs)?;
        }
        Ok(())
    }
}

fn row(job: &Job) -> [String; 7] {
    [
        job.id.to_string(),
        job.created_at.strftime("%F %R").to_string(),
        job.state().to_owned(),
        usdc(job.terms.price),
        job.refund.map_or(job.payment.name(), |_| "refunded").replace('_', " "),
        one_line(&job.terms.service, 30),
        output::host(&job.terms.manifest_url),
    ]
}

fn record(job: &Job) -> [String; COLUMNS.len()] {
    let (terms, receipt) = (&job.terms, job.receipt());
    let paid = match job.payment {
        Payment::Paid(_) => terms.price.usdc().to_string(),
        Payment::NotCharged => "0".to_owned(),
        Payment::Pending | Payment::Unknown(_) => String::new(),
    };
    [
        job.id.to_string(),
        format!("{:.0}", job.created_at),
        spreadsheet_text(&terms.provider),
        spreadsheet_text(&terms.manifest_url),
        spreadsheet_text(&terms.service),
        job.state().to_owned(),
        job.payment.name().to_owned(),
        terms.price.usdc().to_string(),
        paid,
        terms.network.to_string(),
        job.authorization.payer().to_string(),
        terms.pay_to.to_string(),
        receipt.map(|receipt| receipt.transaction.to_string()).unwrap_or_default(),
        receipt.map(|receipt| receipt.settled_at.to_string()).unwrap_or_default(),
        job.refund.map(|_| terms.price.usdc().to_string()).unwrap_or_default(),
        job.refund.map(|refund| refund.transaction.to_string()).unwrap_or_default(),
    ]
}

fn write_csv(records: impl IntoIterator<Item = [String; COLUMNS.len()]>) -> Result<()> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    records.into_iter().try_for_each(|record| csv.write_record(record))?;
    let bytes = csv.into_inner()?;
    write_stdout(|out| out.write_all(&bytes))
}
