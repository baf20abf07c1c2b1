//! What each provider has earned, without reading its entries.

use stellar_agent_database::{Row, Transaction, params};
use stellar_agent_protocol::Amount;

use super::{Result, money::at_least_zero};

pub(crate) const DAY_MS: i64 = 24 * 60 * 60 * 1000;

/// A registration's money.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Balance {
    /// All that it has earned.
    pub accrued: Amount,
    /// Held by open payouts.
    pub pending: Amount,
    /// Paid out.
    pub paid: Amount,
}

impl Balance {
    /// Earned and not yet paid.
    pub fn owed(self) -> Amount {
        self.accrued.saturating_sub(self.paid)
    }

    /// What a new payout may take.
    pub fn available(self) -> Amount {
        self.owed().saturating_sub(self.pending)
    }

    fn read(row: &Row<'_>) -> Result<Self> {
        let amount = |index| row.get(index).map(at_least_zero);
        Ok(Self { accrued: amount(0)?, pending: amount(1)?, paid: amount(2)? })
    }
}

/// A registration's sales on one day, in base units and net of reversals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Day {
    /// When the day starts in UTC, in milliseconds since the Unix epoch.
    pub start: i64,
    /// Calls delivered and paid for.
    pub calls: i64,
    /// What its share was worked out on.
    pub gross: i64,
    /// What it earned.
    pub share: i64,
}

impl Day {
    fn read(row: &Row<'_>) -> Result<Self> {
        let start = row.get::<i64>(0)? * DAY_MS;
        Ok(Self { start, calls: row.get(1)?, gross: row.get(2)?, share: row.get(3)? })
    }
}

/// The balance of a registration, even a removed one.
pub fn balance(tx: &Transaction<'_>, registration: i64) -> Result<Balance> {
    let sql = "SELECT accrued, pending, paid FROM ledger_balances WHERE registration = ?1";
    Ok(tx.one(sql, params![registration], Balance::read)?.unwrap_or_default())
}

/// Every registration that has ever earned, in order, with its balance.
pub fn balances(tx: &Transaction<'_>) -> Result<Vec<(i64, Balance)>> {
    let sql = "SELECT accrued, pending, paid, registration FROM ledger_balances \
               ORDER BY registration";
    tx.all(sql, params![], |row| Ok((row.get(3)?, Balance::read(row)?)))
}

/// The days on which a registration sold, from the day of `since` (milliseconds) on.
pub fn days(tx: &Transaction<'_>, registration: i64, since: i64) -> Result<Vec<Day>> {
    let sql = "SELECT day, calls, gross, share FROM ledger_days \
               WHERE registration = ?1 AND day >= ?2 ORDER BY day";
    tx.all(sql, params![registration, since / DAY_MS], Day::read)
}

/// Up to `limit` registrations that sold on the day of `at` (milliseconds), highest share first.
pub fn top_earners(tx: &Transaction<'_>, at: i64, limit: u32) -> Result<Vec<(i64, Day)>> {
    let sql = "SELECT day, calls, gross, share, registration FROM ledger_days \
               WHERE day = ?1 ORDER BY share DESC, registration LIMIT ?2";
    tx.all(sql, params![at / DAY_MS, limit], |row| Ok((row.get(4)?, Day::read(row)?)))
}

/// What providers are owed, and the credits that are not spent, from the kept balances.
pub(crate) fn debts(tx: &Transaction<'_>) -> Result<(i64, i64)> {
    let sql = "SELECT \
               (SELECT CAST(COALESCE(SUM(accrued - paid), 0) AS BIGINT) FROM ledger_balances), \
               (SELECT CAST(COALESCE(SUM(balance), 0) AS BIGINT) FROM credit_accounts)";
    Ok(tx.one(sql, params![], |row| Ok((row.get(0)?, row.get(1)?)))?.unwrap_or_default())
}
