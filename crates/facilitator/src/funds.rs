//! What each payer has on its way out.
//!
//! A simulation sees one payment alone, so fifty that spend the same dollar all pass it, and
//! forty-nine would fail at our expense. A payment is sent only if the balance covers it together
//! with those that its simulation could not see.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use stellar_agent_chain::Transfer;
use stellar_agent_protocol::{Address, Amount};
use tokio::sync::{Mutex, watch};

/// Ledgers that a landed payment is remembered for: more than a node that answers can lag.
const LAG_LEDGERS: u32 = 64;
/// Ledgers for which a payer whose transaction failed is served one payment at a time: an hour.
/// Something other than its balance may be in the way, such as its account's policy.
const PROBATION_LEDGERS: u32 = 720;

/// By payer and asset.
#[derive(Default)]
pub(crate) struct Funds(HashMap<(Address, Address), Book>);

#[derive(Default)]
struct Book {
    in_flight: u32,
    in_flight_units: i128,
    /// Units paid, by ledger.
    landed: BTreeMap<u32, i128>,
    failed_in: Option<u32>,
    released: watch::Sender<()>,
    line: Line,
}

/// One payer's payments that must wait, first come first served. Only the one that holds the lock
/// simulates again, so the work grows with the line and not with its square.
pub(crate) type Line = Arc<Mutex<()>>;

/// Counts the payments that wait in any [`Line`].
#[derive(Default)]
pub(crate) struct Waiters(AtomicUsize);

pub(crate) struct Waiter<'a>(&'a Waiters);

impl Waiters {
    pub fn count(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    /// Counts one more, until the result is dropped.
    pub fn enter(&self) -> Waiter<'_> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Waiter(self)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Book {
    fn has_line(&self) -> bool {
        Arc::strong_count(&self.line) > 1
    }
}

/// What a payment that is not covered must wait for.
pub(crate) enum Wait {
    /// The outcome of one of the payer's others.
    Release(watch::Receiver<()>),
    /// A node that has seen those that landed.
    Ledger,
}

impl Funds {
    /// Holds the amount, if the payer's `balance` at `ledger` is enough. With an unknown balance,
    /// only a payment that is alone is.
    pub fn hold(
        &mut self,
        transfer: &Transfer,
        balance: Option<Amount>,
        ledger: u32,
    ) -> Result<(), Wait> {
        let book = self.book(transfer);
        let unseen = book.landed.range(ledger.saturating_add(1)..);
        let others =
            unseen.fold(book.in_flight_units, |sum, (_, units)| sum.saturating_add(*units));
        let needed = others.saturating_add(transfer.amount.units());
        let is_covered = book.failed_in.is_none() && balance.is_some_and(|it| it.units() >= needed);
        if others == 0 || is_covered {
            self.resume(transfer);
            Ok(())
        } else if book.in_flight > 0 {
            Err(Wait::Release(book.released.subscribe()))
        } else {
            Err(Wait::Ledger)
        }
    }

    pub fn line(&mut self, transfer: &Transfer) -> Line {
        Arc::clone(&self.book(transfer).line)
    }

    /// The payer's line, if a new payment must join it before it takes a channel.
    pub fn line_to_join(&mut self, transfer: &Transfer) -> Option<Line> {
        let book = self.book(transfer);
        (book.has_line() || book.failed_in.is_some()).then(|| Arc::clone(&book.line))
    }

    /// Holds the amount of a payment that is already out.
    pub fn resume(&mut self, transfer: &Transfer) {
        let book = self.book(transfer);
        book.in_flight += 1;
        book.in_flight_units = book.in_flight_units.saturating_add(transfer.amount.units());
    }

    pub fn landed(&mut self, transfer: &Transfer, ledger: u32) {
        let units = self.book(transfer).landed.entry(ledger).or_default();
        *units = units.saturating_add(transfer.amount.units());
    }

    pub fn failed(&mut self, transfer: &Transfer, ledger: u32) {
        self.book(transfer).failed_in = Some(ledger);
    }

    pub fn release(&mut self, transfer: &Transfer) {
        let book = self.book(transfer);
        book.in_flight = book.in_flight.saturating_sub(1);
        book.in_flight_units = book.in_flight_units.saturating_sub(transfer.amount.units()).max(0);
        book.released.send_replace(());
    }

    pub fn prune(&mut self, ledger: u32) {
        self.0.retain(|_, book| {
            book.landed.retain(|&at, _| ledger.saturating_sub(at) < LAG_LEDGERS);
            book.failed_in.take_if(|at| ledger.saturating_sub(*at) >= PROBATION_LEDGERS);
            book.in_flight > 0
                || !book.landed.is_empty()
                || book.failed_in.is_some()
                || book.has_line()
        });
    }

    fn book(&mut self, transfer: &Transfer) -> &mut Book {
        self.0.entry((transfer.from, transfer.asset)).or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEN: Transfer = Transfer {
        asset: Address::Contract([1; 32]),
        from: Address::Account([2; 32]),
        to: Address::Account([3; 32]),
        amount: Amount::from_units(10),
    };

    #[test]
    fn a_payment_counts_until_the_simulating_node_has_seen_it() {
        let (mut funds, balance) = (Funds::default(), Some(Amount::from_units(19)));
        assert!(funds.hold(&TEN, balance, 5).is_ok());
        assert!(matches!(funds.hold(&TEN, balance, 5), Err(Wait::Release(_))));
        funds.landed(&TEN, 6);
        funds.release(&TEN);
        assert!(matches!(funds.hold(&TEN, balance, 5), Err(Wait::Ledger)));
        assert!(funds.hold(&TEN, balance, 6).is_ok());
    }

    #[test]
    fn a_payer_who_cost_a_fee_for_nothing_goes_one_at_a_time_for_a_while() {
        let (mut funds, plenty) = (Funds::default(), Some(Amount::from_units(1_000)));
        funds.failed(&TEN, 5);
        assert!(funds.hold(&TEN, plenty, 5).is_ok());
        assert!(funds.hold(&TEN, plenty, 5).is_err());
        funds.prune(5 + PROBATION_LEDGERS);
        assert!(funds.hold(&TEN, plenty, 5).is_ok());
    }
}
