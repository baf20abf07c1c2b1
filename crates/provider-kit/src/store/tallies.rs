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

/// Adds `price` to a payer's unsettled total, unless that would pass `limit`.
pub(super) fn add_debt(
    tx: &Transaction<'_>,
    payer: Address,
    price: Amount,
    limit: Amount,
) -> Result<bool> {
    let payer = rows::address_bytes(payer);
    tx.lock(payer)?;
    let added = tx.execute(
        "INSERT INTO job_payers (payer, unsettled) VALUES (?1, ?2) ON CONFLICT (payer) \
         DO UPDATE SET unsettled = job_payers.unsettled + ?2 WHERE job_payers.unsettled <= ?3",
        params![&payer, units(price), units(limit) - units(price)],
    )?;
    Ok(added > 0)
}

pub(super) fn remove_debt(tx: &Transaction<'_>, payer: Address, price: Amount) -> Result<()> {
    let payer = rows::address_bytes(payer);
    let values = params![&payer, units(price)];
    tx.lock(payer)?;
    if tx.execute("DELETE FROM job_payers WHERE payer = ?1 AND unsettled <= ?2", values)? == 0 {
        tx.execute("UPDATE job_payers SET unsettled = unsettled - ?2 WHERE payer = ?1", values)?;
    }
    Ok(())
}

fn units(amount: Amount) -> i64 {
    amount.units().try_into().unwrap_or(i64::MAX)
}
