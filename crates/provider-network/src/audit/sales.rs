//! Each sale against its entries, and against the chain.

use std::collections::HashSet;

use stellar_agent_chain::{PaymentFate, Statement, Uncertainty, find_payment};
use stellar_agent_database::{DatabaseError, Transaction};
use stellar_agent_protocol::{Digest, JobStatus};
use stellar_agent_provider_kit::{PaymentState, Sale};

use super::{Audit, AuditError, PAGE, Report, usdc};
use crate::ledger;

/// A live sale can change between the reads of it and of its entries, but only a few times.
const REREADS: usize = 3;

/// What the other checks need of the sales.
#[derive(Default)]
pub(super) struct Seen {
    pub numbers: Vec<i64>,
    pub refunds: HashSet<Digest>,
}

impl Audit<'_> {
    pub(super) async fn check_sales(
        &self,
        report: &mut Report,
        mut received: Statement,
    ) -> Result<Seen, AuditError> {
        let mut seen = Seen::default();
        loop {
            let page = self.books.sales(seen.numbers.last().copied().unwrap_or(0), PAGE).await?;
            if page.is_empty() {
                return Ok(seen);
            }
            let numbers: Vec<_> = page.iter().map(|sale| sale.number).collect();
            seen.numbers.extend(&numbers);
            let read = move |tx: &Transaction<'_>| {
                numbers.iter().map(|number| booked(tx, *number)).collect::<Result<Vec<_>, _>>()
            };
            for (sale, booked) in page.iter().zip(self.database.read(read).await?) {
                report.sales += 1;
                seen.refunds.extend(sale.refund);
                if i128::from(booked) != kept(sale) {
                    self.check_again(report, sale).await?;
                }
                self.check_payment(report, sale, &mut received).await?;
            }
        }
    }

    async fn check_again(&self, report: &mut Report, sale: &Sale) -> Result<(), AuditError> {
        let (job, number) = (sale.job_id, sale.number);
        let mut excess = 0;
        for _ in 0..REREADS {
            let due = self.books.sale(job).await?.as_ref().map_or(0, kept);
            excess = i128::from(self.database.read(move |tx| booked(tx, number)).await?) - due;
            if excess == 0 {
                return Ok(());
            }
        }
        let difference = usdc(excess.abs().try_into().unwrap_or(i64::MAX));
        let way = if excess > 0 { "more" } else { "less" };
        let message = format!("the ledger books {difference} {way} for job {job} than it brought");
        report.problem("sale_mismatch", message);
        Ok(())
    }

    async fn check_payment(
        &self,
        report: &mut Report,
        sale: &Sale,
        received: &mut Statement,
    ) -> Result<(), AuditError> {
        let (Some(query), Some(hash)) = (sale.query, sale.transaction) else { return Ok(()) };
        if received.take(hash, query.authorization.transfer) {
            report.payments_confirmed += 1;
        } else if sale.settled_at.is_some_and(|time| time < received.since) {
            report.too_old_to_check += 1;
        } else {
            // It may be newer than the statement, or have been paid to an earlier payee.
            match find_payment(self.rpc, &query.authorization, query.since_ledger, query.hint)
                .await?
            {
                PaymentFate::Paid(_) => report.payments_confirmed += 1,
                PaymentFate::Unknown(Uncertainty::HistoryGone) => report.too_old_to_check += 1,
                _ => {
                    let job = sale.job_id;
                    let message = format!(
                        "job {job} is booked as paid by {hash}, but the chain shows no such payment"
                    );
                    report.problem("payment_missing", message);
                }
            }
        }
        Ok(())
    }
}

fn booked(tx: &Transaction<'_>, number: i64) -> Result<i64, DatabaseError> {
    Ok(ledger::entries_of_sale(tx, number)?.iter().map(|booked| booked.entry.amount).sum())
}

/// What the network may keep of a sale. The bookkeeper has the same rule; an audit that called it
/// would share its faults.
fn kept(sale: &Sale) -> i128 {
    let is_earned = sale.payment == PaymentState::Paid && sale.status == Some(JobStatus::Succeeded);
    let is_returned = sale.refund_owed || sale.refund.is_some();
    if is_earned && !is_returned { sale.amount.units() } else { 0 }
}
