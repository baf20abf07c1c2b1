//! Sums over the whole ledger, for audits and reports. Each is one statement, so it sees one
//! moment even while sales go on.

use std::ops::Range;

use stellar_agent_database::{Transaction, params};

use super::{Account, Result};

/// How much each kind of account moved, in base units. Over all time, these are their balances.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Taken in over x402, for calls and for credits.
    pub collected: i64,
    /// Paid to providers.
    pub paid_out: i64,
    /// The operator's.
    pub revenue: i64,
    /// Bought and not spent.
    pub credits: i64,
    /// Providers', and in no payout.
    pub earned: i64,
    /// Held by open payouts.
    pub pending: i64,
    /// The shares that providers accrued.
    pub accrued: i64,
    /// Calls that were delivered and paid for.
    pub calls: i64,
}

impl Totals {
    fn credit(&mut self, account: Account, amount: i64) {
        *match account {
            Account::Holdings => &mut self.paid_out,
            Account::Revenue => &mut self.revenue,
            Account::Credits(_) => &mut self.credits,
            Account::Earned(_) => &mut self.earned,
            Account::Pending(_) => &mut self.pending,
        } += amount;
    }
}

/// Adds up the entries made during `period`, in milliseconds: `0..i64::MAX` for all.
pub fn totals(tx: &Transaction<'_>, period: Range<i64>) -> Result<Totals> {
    let sql = "SELECT debit, credit, CAST(SUM(amount) AS BIGINT), CAST(SUM(share) AS BIGINT), \
               CAST(SUM(1 - 2 * (revision % 2)) AS BIGINT) \
               FROM ledger_entries WHERE at >= ?1 AND at < ?2 GROUP BY debit, credit";
    let mut totals = Totals::default();
    tx.all(sql, params![period.start, period.end], |row| {
        let kind = |index| Account::read(row.get(index)?, Some(0), Some(0));
        let (debit, credit) = (kind(0)?, kind(1)?);
        let (amount, share): (i64, i64) = (row.get(2)?, row.get(3)?);
        match debit {
            Account::Holdings => totals.collected += amount,
            account => totals.credit(account, -amount),
        }
        totals.credit(credit, amount - share);
        totals.earned += share;
        totals.accrued += share;
        if credit == Account::Revenue {
            totals.calls += row.get::<i64>(4)?;
        }
        Ok(())
    })?;
    Ok(totals)
}

/// Each kept balance: what it is, and a query for its owners' kept amounts less their entries.
const KEPT: [(&str, &str); 5] = [
    (
        "the accrued balance of registration",
        "SELECT registration AS owner, accrued AS units FROM ledger_balances UNION ALL \
         SELECT registration, -share FROM ledger_entries WHERE share <> 0",
    ),
    (
        "the pending balance of registration",
        "SELECT registration AS owner, pending AS units FROM ledger_balances UNION ALL \
         SELECT registration, CASE subject WHEN 1 THEN -amount ELSE amount END \
         FROM ledger_entries WHERE subject > 0",
    ),
    (
        "the paid balance of registration",
        "SELECT registration AS owner, paid AS units FROM ledger_balances UNION ALL \
         SELECT registration, -amount FROM ledger_entries WHERE subject = 2 AND credit = 0",
    ),
    (
        "the sum of daily totals of registration",
        "SELECT registration AS owner, share AS units FROM ledger_days UNION ALL \
         SELECT registration, -share FROM ledger_entries WHERE share <> 0",
    ),
    (
        "the balance of credit account",
        "SELECT seq AS owner, balance AS units FROM credit_accounts UNION ALL \
         SELECT credit_account, CASE debit WHEN 2 THEN amount ELSE -amount END \
         FROM ledger_entries WHERE credit_account IS NOT NULL",
    ),
];

/// Says, in words, where a kept balance differs from the sum of its entries: up to 100 of a kind.
pub fn discrepancies(tx: &Transaction<'_>) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for (what, amounts) in KEPT {
        let sql = format!(
            "SELECT owner, CAST(SUM(units) AS BIGINT) FROM ({amounts}) AS amounts \
             GROUP BY owner HAVING SUM(units) <> 0 ORDER BY owner LIMIT 100"
        );
        found.extend(tx.all(&sql, params![], |row| {
            let (owner, excess): (i64, i64) = (row.get(0)?, row.get(1)?);
            Ok(format!("{what} {owner} differs from its entries by {excess:+} base units"))
        })?);
    }
    Ok(found)
}
