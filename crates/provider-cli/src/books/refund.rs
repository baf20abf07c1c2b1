//! `refund`: paying back the buyers who paid and got no result.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use futures_util::TryStreamExt;
use serde::Serialize;
use serde_json::json;
use stellar_agent_chain::LedgerClock;
use stellar_agent_protocol::flags::trimmed;
use stellar_agent_protocol::{AccountId, Digest, JobId};
use stellar_agent_provider_kit::{Books, Payer, Sale};

use super::refunder::{Refunder, State};
use super::{BooksArgs, Sales};
use crate::approval::{ApprovalArgs, Approver};
use crate::output::{log, print, print_json, table};

const EXAMPLES: &str = "\
Examples:
  provider-kit refund --dry-run        # what is owed, and whether it can be sent
  provider-kit refund                  # approve each in your wallet
  provider-kit refund --source owner   # sign with a Stellar CLI key

Each job is refunded once, however often this is interrupted or repeated.";

/// Pay back the buyers who paid and got no result
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Refund {
    /// Only this job; repeatable
    #[arg(long, value_name = "ID", value_parser = trimmed::<JobId>)]
    job: Vec<JobId>,
    /// Show what would be sent, and sign nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    approval: ApprovalArgs,
    #[command(flatten)]
    books: BooksArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    job_id: JobId,
    service: String,
    payer: Payer,
    amount_usdc: String,
    state: &'static str,
    transaction: Option<Digest>,
    reason: Option<String>,
    #[serde(skip)]
    is_stuck: bool,
}

impl Refund {
    /// Fails if a refund could not be sent, after trying all the others.
    pub async fn run(self, json: bool) -> Result<()> {
        let (project, books) = self.books.open().await?;
        let sales = self.chosen(&books).await?;
        let mut lines = Vec::new();
        if sales.is_empty() {
            log("No refund is owed.");
            return self.report(&lines, json);
        }
        let clock = LedgerClock::start(project.rpc().await?).await?;
        let approver = Approver::new(&self.approval, project.network).await?;
        let refunder = Refunder { books: &books, clock: &clock, approver: &approver };
        let mut ended = if self.dry_run {
            let from = approver.known_account().or(project.pay_to.account());
            let from = from.context("payTo is a contract; name the paying account with --owner")?;
            rehearse_all(&refunder, &sales, from, &mut lines).await
        } else {
            refund_all(&refunder, &sales, &mut lines).await
        };

        let stuck = lines.iter().filter(|line| line.is_stuck).count();
        if ended.is_ok() && stuck > 0 {
            let again = self.books.command_line(&project, "refund");
            ended = Err(anyhow!(
                "{stuck} of {} refunds cannot be finished now; mend the reason shown, then run `{again}`",
                lines.len()
            ));
        }
        let failure = ended.as_ref().err().map(ToString::to_string);
        approver.finish(failure.as_deref().map_or(Ok("The refunds are sent."), Err)).await;
        self.report(&lines, json)?;
        ended
    }

    /// Refunds that were begun come first, since they hold the account's next sequence number.
    async fn chosen(&self, books: &Books) -> Result<Vec<Sale>> {
        let mut sales = books.being_refunded().await?;
        let mut owed = BTreeMap::new();
        if self.job.is_empty() {
            let all = Sales::OwedARefund.of(books).map_ok(|sale| (sale.number, sale));
            owed = all.try_collect().await?;
        } else {
            sales.retain(|sale| self.job.contains(&sale.job_id));
        }
        for &id in &self.job {
            let Some(sale) = books.sale(id).await? else { bail!("the store has no job {id}") };
            let is_begun = sales.iter().any(|begun| begun.job_id == id);
            ensure!(
                sale.refund_owed || sale.refund.is_some() || is_begun,
                "job {id} is owed no refund: it is unpaid, unfinished or delivered"
            );
            owed.insert(sale.number, sale);
        }
        for begun in &sales {
            owed.remove(&begun.number);
        }
        sales.extend(owed.into_values());
        Ok(sales)
    }

    fn report(&self, lines: &[Line], json: bool) -> Result<()> {
        if json {
            return print_json(&json!({ "dryRun": self.dry_run, "refunds": lines }));
        }
        if lines.is_empty() {
            return Ok(());
        }
        print(table(["JOB", "SERVICE", "USDC", "STATE", "DETAIL"], lines.iter().map(Line::row)))
    }
}

/// `lines` keeps what was done before an error.
async fn refund_all(refunder: &Refunder<'_>, sales: &[Sale], lines: &mut Vec<Line>) -> Result<()> {
    for sale in sales {
        lines.push(Line::new(sale, refunder.refund(sale).await?));
    }
    Ok(())
}

async fn rehearse_all(
    refunder: &Refunder<'_>,
    sales: &[Sale],
    from: AccountId,
    lines: &mut Vec<Line>,
) -> Result<()> {
    let mut left = refunder.clock.rpc().usdc_balance(from.into()).await?;
    for sale in sales {
        let state = match (refunder.rehearse(sale, from).await?, left.checked_sub(sale.amount)) {
            (State::Ready, Some(after)) => {
                left = after;
                State::Ready
            }
            (State::Ready, None) => {
                State::Blocked(format!("{from} would have too little USDC left; send it more"))
            }
            (state, _) => state,
        };
        lines.push(Line::new(sale, state));
    }
    Ok(())
}

impl Line {
    fn new(sale: &Sale, state: State) -> Self {
        let (state, transaction, reason) = match state {
            State::Refunded(hash) => ("refunded", Some(hash), None),
            State::Pending(hash, reason) => ("pending", Some(hash), Some(reason.to_owned())),
            State::Ready => ("ready", None, None),
            State::Blocked(reason) => ("blocked", None, Some(reason)),
            State::NotOwed => ("not_owed", None, None),
        };
        Self {
            job_id: sale.job_id,
            service: sale.service.clone(),
            payer: sale.payer.clone(),
            amount_usdc: sale.amount.usdc().to_string(),
            state,
            transaction,
            is_stuck: reason.is_some(),
            reason,
        }
    }

    fn row(&self) -> [String; 5] {
        let detail = match (self.transaction, &self.reason) {
            (Some(hash), Some(reason)) => format!("{hash}: {reason}"),
            (Some(hash), None) => hash.to_string(),
            (None, Some(reason)) => reason.clone(),
            (None, None) => format!("to {}", self.payer),
        };
        let (job, service) = (self.job_id.to_string(), self.service.clone());
        [job, service, self.amount_usdc.clone(), self.state.replace('_', " "), detail]
    }
}
