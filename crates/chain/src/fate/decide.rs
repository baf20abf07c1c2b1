//! From evidence to a payment's fate. No I/O.
//!
//! A payment that lands leaves a nonce entry, which lives at least until the payment expires and
//! at least for the network's minimum time. While that entry would still be there, its absence
//! is proof. For the ledgers before that, only the asset's events can tell.

use std::ops::RangeInclusive;

use super::spend::Spend;
use super::{PaymentFate, PaymentQuery, Uncertainty};

/// How far before `since_ledger` to search, in case whoever saw the payment unspent was lagging:
/// six times the longest life that a payment has on a public network.
const LOOK_BACK_LEDGERS: u32 = 360;
/// No transaction is in a chain's first ledger.
const FIRST_USABLE_LEDGER: u32 = 2;

/// The state of a payment's nonce entry.
#[derive(Debug, Clone, Copy)]
pub(super) struct NonceReading {
    /// The ledger that it was read at.
    pub(super) at: u32,
    /// The ledger that created the entry, if there is one.
    pub(super) spent_in: Option<u32>,
    /// The fewest ledgers that such an entry lives; 0 if the node did not say.
    pub(super) min_life: u32,
}

/// Ledgers whose events must be searched.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Search {
    pub(super) ledgers: RangeInclusive<u32>,
    /// Finding nothing proves nothing unless the search began here or earlier.
    pub(super) needed_from: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Step {
    Decided(PaymentFate),
    /// Find the transaction in this ledger that spent the nonce.
    ReadLedger(u32),
    /// The payment is unpaid if it is not in these ledgers.
    Search(Search),
}

/// `spends` is what the transactions seen so far did with the payment's nonce.
pub(super) fn decide(query: &PaymentQuery, nonce: &NonceReading, spends: &[Spend]) -> Step {
    if let Some(fate) = shown_by(spends) {
        return Step::Decided(fate);
    }
    if let Some(ledger) = nonce.spent_in
        && !spends.contains(&Spend::SomethingElse { ledger })
    {
        return Step::ReadLedger(ledger);
    }
    let expiry = query.authorization.expiration_ledger;
    if nonce.at < expiry {
        return Step::Decided(PaymentFate::Open);
    }
    let last_unvouched = match nonce.spent_in {
        // Before that ledger, our own entry would have been in the way; since then, this one is.
        Some(ledger) if ledger <= expiry => return Step::Decided(PaymentFate::Unpaid),
        Some(ledger) => ledger,
        None => nonce.at,
    };
    // One ledger of margin, for nodes that judge an entry's life by the ledger to come.
    let last = last_unvouched.saturating_add(1).saturating_sub(nonce.min_life).min(expiry);

    // A `since_ledger` past the expiry says nothing of the payment's life, and a signature does
    // not say when it was made.
    let unspent_at = if query.since_ledger < expiry { query.since_ledger } else { 0 };
    let first = unspent_at.saturating_sub(LOOK_BACK_LEDGERS).max(FIRST_USABLE_LEDGER);
    if first > last {
        return Step::Decided(PaymentFate::Unpaid);
    }
    Step::Search(Search { ledgers: first..=last, needed_from: (unspent_at + 1).max(first) })
}

/// The fate that transactions show by themselves.
pub(super) fn shown_by(spends: &[Spend]) -> Option<PaymentFate> {
    let paid = spends.iter().find_map(|spend| match spend {
        Spend::ThisPayment(settlement) => Some(PaymentFate::Paid(*settlement)),
        _ => None,
    });
    let is_ambiguous = spends.contains(&Spend::Ambiguous);
    paid.or(is_ambiguous.then_some(PaymentFate::Unknown(Uncertainty::Ambiguous)))
}

impl Search {
    /// The fate of a payment that is not in the part of these ledgers from `searched_from` on.
    pub(super) fn when_absent(&self, searched_from: u32) -> PaymentFate {
        if searched_from <= self.needed_from || self.needed_from > *self.ledgers.end() {
            PaymentFate::Unpaid
        } else {
            PaymentFate::Unknown(Uncertainty::HistoryGone)
        }
    }
}

#[cfg(test)]
mod tests {
    use stellar_agent_protocol::{Address, Amount};

    use super::*;
    use crate::{Authorization, Transfer};

    const UNPAID: Step = Step::Decided(PaymentFate::Unpaid);
    const OPEN: Step = Step::Decided(PaymentFate::Open);

    /// A payment that expires at 10,010, on a network that keeps nonces for 1,000 ledgers.
    fn step(since_ledger: u32, at: u32, spent_in: Option<u32>, spends: &[Spend]) -> Step {
        let anyone = Address::Account([1; 32]);
        let transfer = Transfer { asset: anyone, from: anyone, to: anyone, amount: Amount::ZERO };
        let authorization = Authorization { transfer, nonce: 1, expiration_ledger: 10_010 };
        let query = PaymentQuery { authorization, since_ledger, hint: None };
        decide(&query, &NonceReading { at, spent_in, min_life: 1000 }, spends)
    }

    fn search(ledgers: RangeInclusive<u32>, needed_from: u32) -> Step {
        Step::Search(Search { ledgers, needed_from })
    }

    #[test]
    fn an_absent_nonce_is_proof_from_expiry_until_it_could_have_lapsed() {
        assert_eq!(step(10_000, 10_009, None, &[]), OPEN);
        assert_eq!(step(10_000, 10_010, None, &[]), UNPAID);
        assert_eq!(step(10_000, 11_004, None, &[]), search(9640..=10_005, 10_001));
        assert_eq!(step(10_000, 50_000, None, &[]), search(9640..=10_010, 10_001));
    }

    #[test]
    fn a_spent_nonce_decides_nothing_until_its_transaction_is_seen() {
        assert_eq!(step(10_000, 10_020, Some(10_005), &[]), Step::ReadLedger(10_005));
        assert_eq!(step(10_008, 10_020, Some(10_005), &[]), Step::ReadLedger(10_005));
        let other = [Spend::SomethingElse { ledger: 10_005 }];
        assert_eq!(step(10_000, 10_006, Some(10_005), &other), OPEN);
        assert_eq!(step(10_000, 10_020, Some(10_005), &other), UNPAID);
    }

    #[test]
    fn a_nonce_used_again_after_lapsing_does_not_hide_the_payment() {
        let other = [Spend::SomethingElse { ledger: 12_000 }];
        assert_eq!(step(10_000, 12_001, Some(12_000), &other), search(9640..=10_010, 10_001));
    }

    #[test]
    fn a_late_since_ledger_widens_the_search_to_any_life() {
        assert_eq!(step(20_000, 20_000, None, &[]), search(2..=10_010, 2));
    }

    #[test]
    fn a_search_that_misses_part_of_the_life_proves_nothing() {
        let search = Search { ledgers: 640..=1010, needed_from: 1001 };
        assert_eq!(search.when_absent(1001), PaymentFate::Unpaid);
        assert_eq!(search.when_absent(1002), PaymentFate::Unknown(Uncertainty::HistoryGone));
    }
}
