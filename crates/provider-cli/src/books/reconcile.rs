//! `reconcile`: the books against the chain.

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use futures_util::TryStreamExt;
use serde::Serialize;
use serde_json::json;
use stellar_agent_chain::{PaymentFate, RefundDoubt, Rpc, Statement, Uncertainty, find_payment};
use stellar_agent_protocol::flags::trimmed;
use stellar_agent_protocol::{Address, Digest, JobId};
use stellar_agent_provider_kit::{Books, PaymentState, Sale};

use super::{BooksArgs, Sales, resolve};
use crate::output::{fields, log, print, print_json, table};

const EXAMPLES: &str = "\
Examples:
  provider-kit reconcile
  provider-kit reconcile --job ID --payment HASH   # end a payment_uncertain job
  provider-kit reconcile --job ID --refund HASH    # record a refund that you sent yourself

Exits with 1 if the chain contradicts the books, or cannot decide a payment.";

/// Compare the books with the chain, and decide the payments that are in doubt
#[derive(Args)]
#[command(after_help = EXAMPLES, group(ArgGroup::new("named").requires("job")))]
pub struct Reconcile {
    /// The job that --payment or --refund is about
    #[arg(long, value_name = "ID", value_parser = trimmed::<JobId>, requires = "named")]
    job: Option<JobId>,
    /// The transaction that paid for the job; it is checked on the chain
    #[arg(long, value_name = "HASH", value_parser = trimmed::<Digest>, group = "named")]
    payment: Option<Digest>,
    /// The transaction that refunded the job; it is checked on the chain
    #[arg(long, value_name = "HASH", value_parser = trimmed::<Digest>, group = "named")]
    refund: Option<Digest>,
    #[command(flatten)]
    books: BooksArgs,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    first_ledger: u32,
    last_ledger: u32,
    payments_confirmed: u64,
    refunds_confirmed: u64,
    too_old_to_check: u64,
    decided: u64,
    still_open: u64,
    refunds_owed: u64,
    problems: Vec<Problem>,
    other_transfers: Vec<OtherTransfer>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Problem {
    job_id: JobId,
    code: &'static str,
    detail: String,
}

/// USDC that reached the payee and paid for no job in the books.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OtherTransfer {
    transaction: Digest,
    from: Address,
    amount_usdc: String,
}

struct Audit<'a> {
    books: &'a Books,
    rpc: &'a Rpc,
    statement: Statement,
    report: Report,
}

impl Reconcile {
    /// Writes to the books only what the chain shows.
    pub async fn run(self, json: bool) -> Result<()> {
        let (project, books) = self.books.open().await?;
        let rpc = project.rpc().await?;
        if let Some(job) = self.job {
            let sale =
                books.sale(job).await?.with_context(|| format!("the store has no job {job}"))?;
            let (what, hash) = match (self.payment, self.refund) {
                (Some(hash), _) => ("payment", resolve::payment(&books, &rpc, &sale, hash).await?),
                (None, hash) => {
                    let hash = hash.context("give --payment or --refund")?;
                    ("refund", resolve::refund(&books, &rpc, &sale, hash).await?)
                }
            };
            return match json {
                true => print_json(&json!({ "jobId": job, what: hash })),
                false => print(format!("The {what} of job {job} is transaction {hash}.")),
            };
        }

        // The chain is read first, so each transfer on the statement already has its sale.
        let statement = Statement::read(&rpc, project.pay_to, 0).await?;
        let audit = Audit { books: &books, rpc: &rpc, statement, report: Report::default() };
        let report = audit.run().await?;
        if json { print_json(&report) } else { report.print() }?;
        if report.refunds_owed > 0 {
            log(format!(
                "Refunds are owed. Run `{}`.",
                self.books.command_line(&project, "refund")
            ));
        }
        let count = report.problems.len();
        ensure!(count == 0, "the chain does not bear out the books; problems listed: {count}");
        Ok(())
    }
}

impl Audit<'_> {
    async fn run(mut self) -> Result<Report> {
        let mut sales = Sales::All.of(self.books);
        while let Some(mut sale) = sales.try_next().await? {
            if sale.payment == PaymentState::Open {
                sale = self.decide(sale).await?;
            }
            self.check_payment(&sale).await?;
            self.check_refund(&sale).await?;
            self.report.refunds_owed += u64::from(sale.refund_owed);
        }
        let other_transfers = (self.statement.rest().into_iter())
            .map(|(transaction, it)| OtherTransfer {
                transaction,
                from: it.from,
                amount_usdc: it.amount.usdc().to_string(),
            })
            .collect();
        let Statement { first_ledger, last_ledger, .. } = self.statement;
        Ok(Report { first_ledger, last_ledger, other_transfers, ..self.report })
    }

    async fn fate(&self, sale: &Sale) -> Result<Option<PaymentFate>> {
        let Some(it) = sale.query else { return Ok(None) };
        Ok(Some(find_payment(self.rpc, &it.authorization, it.since_ledger, it.hint).await?))
    }

    async fn decide(&mut self, sale: Sale) -> Result<Sale> {
        let Some(fate) = self.fate(&sale).await? else { return Ok(sale) };
        self.report.decided += u64::from(self.books.decide(sale.job_id, &fate).await?);
        let sale = self.books.sale(sale.job_id).await?.unwrap_or(sale);
        match fate {
            _ if sale.payment != PaymentState::Open => {}
            PaymentFate::Unknown(doubt) => {
                let next = format!("name it with --job {} --payment HASH", sale.job_id);
                self.problem(&sale, "payment_uncertain", format!("{doubt}; or {next}"));
            }
            _ => self.report.still_open += 1,
        }
        Ok(sale)
    }

    async fn check_payment(&mut self, sale: &Sale) -> Result<()> {
        let (Some(query), Some(hash)) = (sale.query, sale.transaction) else { return Ok(()) };
        let transfer = query.authorization.transfer;
        if self.statement.take(hash, transfer) {
            self.report.payments_confirmed += 1;
            return Ok(());
        }
        if self.is_too_old(sale) {
            self.report.too_old_to_check += 1;
            return Ok(());
        }
        // It may be newer than the statement, paid to an earlier payTo, or booked by another hash.
        match self.fate(sale).await? {
            Some(PaymentFate::Paid(paid)) => {
                self.statement.take(paid.transaction, transfer);
                self.report.payments_confirmed += 1;
            }
            Some(PaymentFate::Unknown(Uncertainty::HistoryGone)) => {
                self.report.too_old_to_check += 1
            }
            _ => {
                let detail =
                    format!("booked as paid by {hash}, but the chain shows no such payment");
                self.problem(sale, "payment_missing", detail);
            }
        }
        Ok(())
    }

    async fn check_refund(&mut self, sale: &Sale) -> Result<()> {
        let (Some(hash), Some(query)) = (sale.refund, resolve::refund_query(sale)) else {
            return Ok(());
        };
        match query.confirm(self.rpc, hash).await? {
            Ok(_) => self.report.refunds_confirmed += 1,
            Err(RefundDoubt::NotFound) if self.is_too_old(sale) => {
                self.report.too_old_to_check += 1
            }
            Err(doubt) => {
                self.problem(
                    sale,
                    "refund_missing",
                    format!("booked as refunded by {hash}, but {doubt}"),
                );
            }
        }
        Ok(())
    }

    fn is_too_old(&self, sale: &Sale) -> bool {
        sale.settled_at.is_some_and(|time| time < self.statement.since)
    }

    fn problem(&mut self, sale: &Sale, code: &'static str, detail: String) {
        self.report.problems.push(Problem { job_id: sale.job_id, code, detail });
    }
}

impl Report {
    fn print(&self) -> Result<()> {
        print(fields([
            ("Ledgers", format!("{} to {}", self.first_ledger, self.last_ledger)),
            ("Payments confirmed", self.payments_confirmed.to_string()),
            ("Refunds confirmed", self.refunds_confirmed.to_string()),
            ("Too old to check", self.too_old_to_check.to_string()),
            ("Decided now", self.decided.to_string()),
            ("Still open", self.still_open.to_string()),
            ("Refunds owed", self.refunds_owed.to_string()),
        ]))?;
        if !self.other_transfers.is_empty() {
            let rows = (self.other_transfers.iter()).map(|it| {
                [it.amount_usdc.clone(), it.from.to_string(), it.transaction.to_string()]
            });
            let rows = table(["USDC", "FROM", "TRANSACTION"], rows);
            print(format!("\nReceived, but for no job in this store:\n{rows}"))?;
        }
        if !self.problems.is_empty() {
            let rows = self.problems.iter().map(|it| [it.job_id.to_string(), it.detail.clone()]);
            print(format!("\n{}", table(["JOB", "PROBLEM"], rows)))?;
        }
        Ok(())
    }
}
