//! Reading and filling a network's SQLite file. All that the benchmark knows of its tables is here.

use std::path::Path;

use anyhow::Result;
use rusqlite::Connection;

/// The provider that was really registered. Its copies have their numbers in place of this suffix.
pub const FIRST_PROVIDER: &str = "provider.original";
pub const FIRST_TOOL: &str = "text_stats.original";

/// The money in a store, in base units.
#[derive(Debug, PartialEq)]
pub struct Books {
    pub credits_left: i64,
    pub credits_reserved: i64,
    pub shares_accrued: i64,
    pub entries_with_a_share: i64,
    pub providers_that_earned: i64,
}

pub fn books(path: &Path) -> Result<Books> {
    let sql = "SELECT sum(balance), sum(reserved), \
               (SELECT coalesce(sum(accrued), 0) FROM ledger_balances), \
               (SELECT count(*) FROM ledger_entries WHERE share > 0), \
               (SELECT count(*) FROM ledger_balances WHERE accrued > 0) FROM credit_accounts";
    let books = Connection::open(path)?.query_row(sql, [], |row| {
        Ok(Books {
            credits_left: row.get(0)?,
            credits_reserved: row.get(1)?,
            shares_accrued: row.get(2)?,
            entries_with_a_share: row.get(3)?,
            providers_that_earned: row.get(4)?,
        })
    });
    Ok(books?)
}

/// Copies the one provider until there are `total`, each with an id and a tool of its own.
pub fn fill(path: &Path, total: u32) -> Result<()> {
    let sql = "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies LIMIT ?1) \
               INSERT INTO network_providers (provider_id, status, change_number, record) \
               SELECT replace(provider_id, '.original', '.' || n), status, change_number + n, \
               replace(record, '.original', '.' || n) FROM network_providers, copies";
    Connection::open(path)?.execute(sql, [total - 1])?;
    Ok(())
}
