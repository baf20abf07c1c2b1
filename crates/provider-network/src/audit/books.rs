//! The ledger against itself.

use stellar_agent_database::{Transaction, params};

use super::{Audit, AuditError, PAGE, Report, usdc};
use crate::ledger::{self, Booked, Share, Subject};

/// The payouts and the balances that disagree on what is held or paid, at one moment.
const PAYOUTS_AGAINST_BALANCES: &str = "
    SELECT registration, CAST(SUM(pending) AS BIGINT), CAST(SUM(paid) AS BIGINT) FROM (
        SELECT registration, pending, paid FROM ledger_balances UNION ALL
        SELECT registration, CASE WHEN closed_at IS NULL THEN -amount ELSE 0 END,
               CASE status WHEN 'paid' THEN -amount ELSE 0 END FROM payouts
    ) AS amounts GROUP BY registration HAVING SUM(pending) <> 0 OR SUM(paid) <> 0";

impl Audit<'_> {
    /// `sales` are the numbers of the engine's sales, in order.
    pub(super) async fn check_books(
        &self,
        report: &mut Report,
        sales: &[i64],
    ) -> Result<(), AuditError> {
        for message in self.database.read(ledger::discrepancies).await? {
            report.problem("balance_mismatch", message);
        }
        let read = |tx: &Transaction<'_>| {
            tx.all(PAYOUTS_AGAINST_BALANCES, params![], |row| {
                Ok((row.get::<i64>(0)?, usdc(row.get(1)?), usdc(row.get(2)?)))
            })
        };
        for (registration, held, paid) in self.database.read(read).await? {
            let message = format!(
                "the ledger holds {held} and has paid {paid} more than the payouts of \
                 registration {registration} say"
            );
            report.problem("payout_mismatch", message);
        }
        for (registration, balance) in self.database.read(ledger::balances).await? {
            if balance.paid > balance.accrued {
                let excess = balance.paid.saturating_sub(balance.accrued).usdc();
                let message = format!(
                    "registration {registration} was paid {excess} USDC more than it earned"
                );
                report.problem("overpaid", message);
            }
        }
        let mut after = 0;
        loop {
            let page = self.database.read(move |tx| ledger::entries(tx, after, PAGE)).await?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.seq;
            for booked in &page {
                self.check_entry(report, booked, sales).await?;
            }
        }
    }

    async fn check_entry(
        &self,
        report: &mut Report,
        Booked { seq, entry }: &Booked,
        sales: &[i64],
    ) -> Result<(), AuditError> {
        report.entries += 1;
        if let Some(share) = entry.share {
            let due = Share::new(share.registration, share.bps, share.price, entry.amount.abs());
            let due = due.amount * entry.amount.signum();
            if share.amount != due {
                let (booked, due) = (usdc(share.amount), usdc(due));
                let message =
                    format!("entry {seq} books a share of {booked}; its terms give {due}");
                report.problem("share_wrong", message);
            }
        }
        if let Subject::Sale { number, .. } = entry.subject
            && sales.binary_search(&number).is_err()
        {
            // It may have been made since the sales were read.
            let sale = match entry.job_id {
                Some(job) => self.books.sale(job).await?,
                None => None,
            };
            if sale.is_none_or(|sale| sale.number != number) {
                let message = format!("entry {seq} books sale {number}, which was never made");
                report.problem("entry_without_sale", message);
            }
        }
        Ok(())
    }
}
