//! A payout's two steps: its amount is held, then paid or given back.

use stellar_agent_database::{Transaction, params};
use stellar_agent_protocol::Amount;

use super::{Account, Entry, Result, Subject, corrupt, money::units};

/// Sets `amount` aside for the new payout numbered `payout`. False, and nothing changes, if that
/// much is not available or the amount is zero. Holding one payout twice is an error.
pub fn hold_payout(
    tx: &Transaction<'_>,
    registration: i64,
    payout: i64,
    amount: Amount,
) -> Result<bool> {
    let Ok(amount @ 1..) = units(amount) else { return Ok(false) };
    let sql = "UPDATE ledger_balances SET pending = pending + ?2 \
               WHERE registration = ?1 AND accrued - pending - paid >= ?2";
    if tx.execute(sql, params![registration, amount])? == 0 {
        return Ok(false);
    }
    let (debit, credit) = (Account::Earned(registration), Account::Pending(registration));
    append(tx, Subject::PayoutOpened(payout), debit, credit, amount).map(|()| true)
}

/// Books a held payout as paid. False if it was confirmed or released before.
pub fn confirm_payout(tx: &Transaction<'_>, payout: i64) -> Result<bool> {
    close(tx, payout, true)
}

/// Makes a held payout's amount available again. False if it was confirmed or released before.
pub fn release_payout(tx: &Transaction<'_>, payout: i64) -> Result<bool> {
    close(tx, payout, false)
}

fn close(tx: &Transaction<'_>, payout: i64, is_paid: bool) -> Result<bool> {
    tx.lock(format!("ledger payout {payout}"))?;
    let sql = "SELECT registration, amount FROM ledger_entries \
               WHERE subject IN (1, 2) AND reference = ?1";
    let steps = tx.all(sql, params![payout], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let (registration, amount): (i64, i64) = match steps[..] {
        [] => return Err(corrupt("hold for a payout is missing")),
        [held] => held,
        _ => return Ok(false),
    };
    let (credit, paid) =
        if is_paid { (Account::Holdings, amount) } else { (Account::Earned(registration), 0) };
    let sql = "UPDATE ledger_balances SET pending = pending - ?2, paid = paid + ?3 \
               WHERE registration = ?1";
    tx.execute(sql, params![registration, amount, paid])?;
    append(tx, Subject::PayoutClosed(payout), Account::Pending(registration), credit, amount)?;
    Ok(true)
}

fn append(
    tx: &Transaction<'_>,
    subject: Subject,
    debit: Account,
    credit: Account,
    amount: i64,
) -> Result<()> {
    let (at, share, job_id, service, transaction) = (tx.now_ms()?, None, None, None, None);
    Entry { subject, at, debit, credit, amount, share, job_id, service, transaction }.append(tx)
}
