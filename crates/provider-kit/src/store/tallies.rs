//! Running totals that spare a claim from counting rows: each pool's load and each payer's debt.

use stellar_agent_database::{Transaction, params};
use stellar_agent_protocol::{Address, Amount};

use super::{Result, rows};
use crate::{capacity::Load, terms::Terms};

pub(super) fn lock_pool(tx: &Transaction<'_>, terms: &Terms) -> Result<()> {
    tx.lock(terms.pool_name())
}

pub(super) fn write_load(tx: &Transaction<'_>, pool: i64, load: Load) -> Result<()> {
    tx.execute(
        "UPDATE job_pools SET reserved = ?2, queued = ?3, running = ?4, mean_run_us = ?5 \
         WHERE seq = ?1",
        params![pool, load.reserved, load.queued, load.running, rows::micros(load.mean_run)],
    )
    .map(drop)
}

/// A payer's unsettled total, locked until the transaction ends.
pub(super) struct Debt {
    payer: [u8; 33],
    pub unsettled: Amount,
}

impl Debt {
    pub fn lock(tx: &Transaction<'_>, payer: Address) -> Result<Self> {
        let payer = rows::address_bytes(payer);
        tx.lock(payer)?;
        let sql = "SELECT unsettled FROM job_payers WHERE payer = ?1";
        let units = tx.one(sql, params![&payer], |row| row.get(0))?;
        Ok(Self { payer, unsettled: Amount::from_units(units.unwrap_or(0)) })
    }

    pub fn set(self, tx: &Transaction<'_>, unsettled: Amount) -> Result<()> {
        if unsettled == Amount::ZERO {
            tx.execute("DELETE FROM job_payers WHERE payer = ?1", params![&self.payer])?;
        } else {
            tx.execute(
                "INSERT INTO job_payers (payer, unsettled) VALUES (?1, ?2) \
                 ON CONFLICT (payer) DO UPDATE SET unsettled = excluded.unsettled",
                params![&self.payer, i64::try_from(unsettled.units()).unwrap_or(i64::MAX)],
            )?;
        }
        Ok(())
    }
}
