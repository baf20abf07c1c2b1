//! `jobs`: listing and exporting the journal.

use anyhow::Result;
use clap::Args;
use stellar_agent_payment_client::{Job, Journal, Payment};
use stellar_agent_protocol::printable;
use stellar_agent_transport::cli::UsageError;

use super::output::{self, JsonList, log, one_line, print, table, usdc, write_stdout};
use super::{Session, outcome};

/// A screenful.
const LISTED: usize = 20;
/// Jobs in memory at once. Each comes with its output, which may be megabytes.
const PAGE: u32 = 16;

const COLUMNS: [&str; 14] = [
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
];

const EXAMPLES: &str = "\
Examples:
  stellar-pay jobs
  stellar-pay jobs --unfinished
  stellar-pay jobs --csv > jobs.csv
  stellar-pay jobs --json > journal.json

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
}

impl Jobs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let wallet = session.wallet().await?;
        output::until_reader_leaves(match (self.csv, session.json) {
            (true, true) => Err(UsageError::new("give --csv or --json, not both").into()),
            (true, false) => self.export_csv(wallet.journal()).await,
            (false, true) => self.export_json(wallet.journal()).await,
            (false, false) => self.list(wallet.journal()).await,
        })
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
        outcome::state(job).to_owned(),
        usdc(job.terms.price),
        job.payment.name().replace('_', " "),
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
        text_cell(&terms.provider),
        text_cell(&terms.manifest_url),
        text_cell(&terms.service),
        outcome::state(job).to_owned(),
        job.payment.name().to_owned(),
        terms.price.usdc().to_string(),
        paid,
        terms.network.to_string(),
        job.authorization.payer().to_string(),
        terms.pay_to.to_string(),
        receipt.map(|receipt| receipt.transaction.to_string()).unwrap_or_default(),
        receipt.map(|receipt| receipt.settled_at.to_string()).unwrap_or_default(),
    ]
}

/// A stranger's text, marked as text wherever a spreadsheet could start a formula. In much of
/// Europe that is after each `;` too, whatever the quotes say.
fn text_cell(text: &str) -> String {
    let mark = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    printable(text).split(';').map(mark).collect::<Vec<_>>().join(";")
}

fn write_csv(records: impl IntoIterator<Item = [String; COLUMNS.len()]>) -> Result<()> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    records.into_iter().try_for_each(|record| csv.write_record(record))?;
    let bytes = csv.into_inner()?;
    write_stdout(|out| out.write_all(&bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_starts_a_formula() {
        for (text, cell) in [
            ("A-1 tools; tested", "A-1 tools; tested"),
            (" =1+1", "' =1+1"),
            ("\t@SUM(A1)", r"\t@SUM(A1)"),
            ("a;\"-2;+3", "a;'\"-2;'+3"),
        ] {
            assert_eq!(text_cell(text), cell);
        }
    }
}
