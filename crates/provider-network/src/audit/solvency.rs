//! What the network holds against what it owes.

use serde::Serialize;
use stellar_agent_database::{Transaction, params};
use stellar_agent_protocol::{Address, Amount, Digest};

use super::{Audit, AuditError, PAGE, Report, usdc};
use crate::ledger::{self, at_least_zero, units};

/// What is paid, and what each signed transaction is still to pay, at one moment.
const PAID_OR_SENDING: &str = "
    SELECT t.hash, CAST(SUM(amount) AS BIGINT) FROM payouts p
    LEFT JOIN payout_transfers t ON t.seq = p.transfer AND p.status = 'sending'
    WHERE p.status IN ('paid', 'sending') GROUP BY t.hash";

/// The network's USDC and its debts, in base units.
#[derive(Debug, Default, Serialize)]
pub struct Solvency {
    /// Each account that was counted.
    pub accounts: Vec<Holding>,
    /// Their sum.
    pub holdings_atomic: Amount,
    /// Earned by providers and not yet paid.
    pub owed_to_providers_atomic: Amount,
    /// Bought and not spent.
    pub unspent_credits_atomic: Amount,
    /// Paid by buyers who got no result.
    pub refunds_owed_atomic: Amount,
    /// What is left over, which the operator may take out.
    pub surplus_atomic: Amount,
}

/// One account's USDC.
#[derive(Debug, Serialize)]
pub struct Holding {
    /// The account.
    pub address: Address,
    /// What it holds.
    pub usdc_atomic: Amount,
}

impl Audit<'_> {
    /// The debts are read first: a later sale then only adds to the holdings, and a later payout
    /// is taken off the debts.
    pub(super) async fn check_solvency(
        &self,
        report: &mut Report,
        addresses: &[Address],
    ) -> Result<(), AuditError> {
        let totals = self.database.read(|tx| ledger::totals(tx, 0..i64::MAX)).await?;
        let refunds = self.refunds_owed().await?;
        let (mut accounts, mut holdings) = (Vec::new(), 0_i64);
        for &address in addresses {
            let usdc_atomic = self.rpc.usdc_balance(address).await?;
            holdings = holdings.saturating_add(units(usdc_atomic)?);
            accounts.push(Holding { address, usdc_atomic });
        }
        let paid_since = (self.paid_on_chain().await? - totals.paid_out).max(0);
        let owed = totals.earned + totals.pending - paid_since;
        let debts = owed + totals.credits + refunds;
        if holdings < debts {
            let (held, short) = (usdc(holdings), usdc(debts - holdings));
            let message = format!(
                "the network holds {held}, which is {short} less than it owes; send it that much, \
                 or name its other accounts with --reserve"
            );
            report.problem("holdings_short", message);
        }
        report.solvency = Solvency {
            accounts,
            holdings_atomic: at_least_zero(holdings),
            owed_to_providers_atomic: at_least_zero(owed),
            unspent_credits_atomic: at_least_zero(totals.credits),
            refunds_owed_atomic: at_least_zero(refunds),
            surplus_atomic: at_least_zero(holdings.saturating_sub(debts)),
        };
        Ok(())
    }

    async fn refunds_owed(&self) -> Result<i64, AuditError> {
        let (mut after, mut sum) = (0, 0);
        loop {
            let page = self.books.refunds_owed(after, PAGE).await?;
            let Some(last) = page.last() else { return Ok(sum) };
            after = last.number;
            for sale in &page {
                sum += units(sale.amount)?;
            }
        }
    }

    /// All payouts that have landed, whether or not the books know yet.
    async fn paid_on_chain(&self) -> Result<i64, AuditError> {
        let read = |tx: &Transaction<'_>| {
            tx.all(PAID_OR_SENDING, params![], |row| {
                Ok((row.get::<Option<_>>(0)?.map(Digest), row.get::<i64>(1)?))
            })
        };
        let mut sum = 0;
        for (sending, amount) in self.database.read(read).await? {
            let has_landed = match sending {
                Some(hash) => {
                    self.rpc.get_transaction(hash).await?.found.is_some_and(|it| it.succeeded)
                }
                None => true,
            };
            sum += if has_landed { amount } else { 0 };
        }
        Ok(sum)
    }
}
