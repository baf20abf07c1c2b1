//! Books each sale in the transaction that finishes its job.

use stellar_agent_database::{Transaction, params};
use stellar_agent_protocol::{JobStatus, Problem};
use stellar_agent_provider_kit::{Bookkeeper, Payer, PaymentState, Sale};

use super::{
    Account, Entry, Result, Share, Subject, balances::DAY_MS, corrupt, entries_of_sale,
    money::units,
};
use crate::{
    credits::{Purchase, Spender, accounts},
    routing::Delivery,
};

/// The network's [`Bookkeeper`].
#[derive(Clone, Copy, Debug)]
pub struct Keeper;

/// Whether a sale's money is the network's to share: it has arrived, and is not to go back.
pub fn is_kept(sale: &Sale) -> bool {
    sale.status == Some(JobStatus::Succeeded)
        && sale.payment == PaymentState::Paid
        && !sale.refund_owed
        && sale.refund.is_none()
}

impl Bookkeeper for Keeper {
    fn reserve(
        &self,
        tx: &Transaction<'_>,
        sale: &Sale,
    ) -> Result<std::result::Result<(), Problem>> {
        let spender = spender(sale)?.ok_or_else(|| corrupt("credit account"))?;
        let reserved = accounts::reserve(tx, spender, units(sale.amount)?)?;
        Ok(reserved.map_err(|refusal| refusal.problem(sale.amount)))
    }

    fn finish(&self, tx: &Transaction<'_>, sale: &Sale) -> Result<()> {
        let reserved = units(sale.amount)?;
        match spender(sale)? {
            _ if is_kept(sale) => post(tx, &entry_for(tx, sale, 0)?, reserved),
            Some(spender) => accounts::change(tx, spender.account, 0, reserved),
            None => Ok(()),
        }
    }

    /// A buyer who brought no token can turn out to have left without one, or to have got it after
    /// all, once its job has finished.
    fn revise(&self, tx: &Transaction<'_>, sale: &Sale) -> Result<()> {
        let mut entries = entries_of_sale(tx, sale.number)?;
        let revision = entries.len() as i64;
        let standing = entries.pop().map(|booked| booked.entry).filter(|entry| entry.amount > 0);
        match (standing, is_kept(sale)) {
            (None, true) => post(tx, &entry_for(tx, sale, revision)?, 0),
            (Some(entry), false) => {
                let subject = Subject::Sale { number: sale.number, revision };
                post(tx, &reversal(entry, subject, tx.now_ms()?), 0)
            }
            (None, false) | (Some(_), true) => Ok(()),
        }
    }
}

fn spender(sale: &Sale) -> Result<Option<Spender>> {
    match &sale.payer {
        Payer::Stellar(_) => Ok(None),
        Payer::Account(name) => Spender::parse(name).map(Some).ok_or_else(|| corrupt("payer")),
    }
}

fn entry_for(tx: &Transaction<'_>, sale: &Sale, revision: i64) -> Result<Entry> {
    let amount = units(sale.amount)?;
    let (credit, share) = match Purchase::of(sale) {
        Some(purchase) => (Account::Credits(accounts::open(tx, purchase.key_hash)?), None),
        None => (Account::Revenue, share(sale, amount)?),
    };
    Ok(Entry {
        subject: Subject::Sale { number: sale.number, revision },
        at: sale.updated_at.as_millisecond(),
        debit: spender(sale)?.map_or(Account::Holdings, |it| Account::Credits(it.account)),
        credit,
        amount,
        share,
        job_id: Some(sale.job_id),
        service: Some(sale.service.clone()),
        transaction: sale.transaction,
    })
}

fn share(sale: &Sale, collected: i64) -> Result<Option<Share>> {
    // Booking it all as revenue would take a provider's share, or a buyer's credits, unseen.
    let delivery = Delivery::from_note(sale.note.as_ref());
    let Delivery { registration, share_bps, price, .. } =
        delivery.ok_or_else(|| corrupt("note of who delivered a sale"))?;
    let Some(registration) = registration else { return Ok(None) };
    Ok(Some(Share::new(registration, share_bps, units(price)?, collected)))
}

fn reversal(entry: Entry, subject: Subject, at: i64) -> Entry {
    let share = entry.share.map(|it| Share { gross: -it.gross, amount: -it.amount, ..it });
    Entry { subject, at, amount: -entry.amount, share, ..entry }
}

/// Appends a sale's entry and moves the balances, ending the reservation of `reserved` if credits
/// paid. Rows are always taken in this order, so that replicas cannot deadlock.
fn post(tx: &Transaction<'_>, entry: &Entry, reserved: i64) -> Result<()> {
    match (entry.debit, entry.credit) {
        (Account::Credits(account), _) => accounts::change(tx, account, -entry.amount, reserved)?,
        (_, Account::Credits(account)) => accounts::change(tx, account, entry.amount, 0)?,
        _ => {}
    }
    if let Some(share) = entry.share {
        tx.execute(
            "INSERT INTO ledger_balances AS kept (registration, accrued) VALUES (?1, ?2) \
             ON CONFLICT (registration) DO UPDATE SET accrued = kept.accrued + ?2",
            params![share.registration, share.amount],
        )?;
        let (day, calls) = (entry.at / DAY_MS, entry.amount.signum());
        tx.execute(
            "INSERT INTO ledger_days AS kept (registration, day, calls, gross, share) \
             VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (registration, day) DO UPDATE \
             SET calls = kept.calls + ?3, gross = kept.gross + ?4, share = kept.share + ?5",
            params![share.registration, day, calls, share.gross, share.amount],
        )?;
    }
    entry.append(tx)
}
