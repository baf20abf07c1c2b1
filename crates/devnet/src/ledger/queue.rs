//! Transactions waiting for a ledger, and the auction for its places.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use stellar_xdr::{AccountId, Hash, TransactionResultResult as Code};

use super::{
    rules::BASE_FEE,
    state::Entries,
    transaction::{Candidate, Moment, Refusal},
};

/// Ledgers that a transaction may be outbid for before it is dropped, as in stellar-core.
const MAX_AGE_LEDGERS: u32 = 4;
/// Ledgers for which a dropped or applied transaction is then turned away, as in stellar-core.
const BAN_LEDGERS: u32 = 10;
/// How many times the queued bid a fee bump must offer to replace it.
const REPLACEMENT_FACTOR: i64 = 10;
/// Transactions that may wait at once: bounds memory, and is far more than four ledgers take.
const MAX_QUEUED: usize = 20_000;

/// The answer to a submission.
pub enum Admission {
    Pending,
    Duplicate,
    TryAgainLater,
    Refused(Refusal),
}

struct Queued {
    candidate: Arc<Candidate>,
    arrival: u64,
    /// The first ledger it may enter.
    due: u32,
}

/// The winners among transactions of one kind, in order of arrival, and what each pays.
pub struct Lane {
    pub transactions: Vec<Arc<Candidate>>,
    /// Stroops per operation.
    pub price: i64,
}

pub struct Selection {
    pub classic: Lane,
    pub soroban: Lane,
}

#[derive(Default)]
pub struct Queue {
    by_source: HashMap<AccountId, Queued>,
    /// What each fee source has promised to queued transactions.
    committed: HashMap<AccountId, i64>,
    banned_until: HashMap<Hash, u32>,
    arrivals: u64,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.by_source.len()
    }

    /// Decides whether a transaction may join. `Pending` means that it may.
    pub fn judge(&self, new: &Candidate, entries: &Entries, at: Moment) -> Admission {
        if self.banned_until.contains_key(&new.hash) {
            return Admission::TryAgainLater;
        }
        let mut committed = self.committed.get(&new.fee_source).copied().unwrap_or(0);
        if let Some(Queued { candidate: old, .. }) = self.by_source.get(&new.source) {
            let order = new.transaction.seq_num.cmp(&old.transaction.seq_num);
            if new.hash == old.hash || old.inner_hash.as_ref() == Some(&new.hash) {
                return Admission::Duplicate;
            } else if order.is_lt() {
                return Admission::Refused(new.refusal(Code::TxBadSeq, None));
            } else if order.is_gt() || new.inner_hash.is_none() {
                return Admission::TryAgainLater;
            }
            let lowest = old.bid().saturating_mul(REPLACEMENT_FACTOR);
            if new.bid() < lowest {
                let refusal = new.fee_refusal(Code::TxInsufficientFee, new.fee_at(lowest));
                return Admission::Refused(refusal);
            }
            if old.fee_source == new.fee_source {
                committed -= old.max_fee;
            }
        } else if self.len() >= MAX_QUEUED {
            return Admission::TryAgainLater;
        }
        new.check(entries, at, committed).map_or_else(Admission::Refused, |()| Admission::Pending)
    }

    /// Queues a transaction that was judged fit, in place of its source's earlier one.
    pub fn push(&mut self, candidate: Candidate, due: u32) {
        self.remove(&candidate.source);
        *self.committed.entry(candidate.fee_source.clone()).or_default() += candidate.max_fee;
        self.arrivals += 1;
        let source = candidate.source.clone();
        let queued = Queued { candidate: Arc::new(candidate), arrival: self.arrivals, due };
        self.by_source.insert(source, queued);
    }

    /// Picks a ledger's transactions. They stay queued until that ledger is public, so that
    /// their sources stay taken. No bid under `floor` wins.
    pub fn select(&mut self, entries: &Entries, at: Moment, room: usize, floor: i64) -> Selection {
        self.ban_where(at.sequence, |queued| queued.candidate.check(entries, at, 0).is_err());
        let mut bidders: Vec<_> = self.by_source.values().collect();
        bidders.retain(|queued| queued.due <= at.sequence && queued.candidate.bid() >= floor);
        let (soroban, classic) =
            bidders.into_iter().partition(|queued| queued.candidate.soroban().is_some());
        Selection { classic: auction(classic, room, floor), soroban: auction(soroban, room, floor) }
    }

    /// Forgets what ledger `sequence` applied, and what has waited too long.
    pub fn ledger_closed(&mut self, sequence: u32, applied: &Selection) {
        for candidate in applied.classic.transactions.iter().chain(&applied.soroban.transactions) {
            self.ban(sequence, candidate);
        }
        self.banned_until.retain(|_, until| *until > sequence);
        self.ban_where(sequence, |queued| {
            queued.due.saturating_add(MAX_AGE_LEDGERS - 1) <= sequence
        });
    }

    fn ban_where(&mut self, sequence: u32, is_out: impl Fn(&Queued) -> bool) {
        let out = self.by_source.values().filter(|queued| is_out(queued));
        let out: Vec<_> = out.map(|queued| queued.candidate.clone()).collect();
        for candidate in &out {
            self.ban(sequence, candidate);
        }
    }

    fn ban(&mut self, sequence: u32, candidate: &Candidate) {
        self.remove(&candidate.source);
        self.banned_until.insert(candidate.hash.clone(), sequence + BAN_LEDGERS);
    }

    fn remove(&mut self, source: &AccountId) {
        let Some(Queued { candidate, .. }) = self.by_source.remove(source) else { return };
        if let Some(committed) = self.committed.get_mut(&candidate.fee_source) {
            *committed -= candidate.max_fee;
            if *committed == 0 {
                self.committed.remove(&candidate.fee_source);
            }
        }
    }
}

/// With room for all, everyone pays the minimum. Otherwise everyone pays the lowest winning bid.
fn auction(mut bidders: Vec<&Queued>, room: usize, floor: i64) -> Lane {
    let mut price = BASE_FEE.max(floor);
    if bidders.len() > room {
        bidders.sort_by_key(|queued| (Reverse(queued.candidate.bid()), queued.arrival));
        bidders.truncate(room);
        price = bidders.last().map_or(price, |queued| queued.candidate.bid());
    }
    bidders.sort_by_key(|queued| queued.arrival);
    Lane { transactions: bidders.iter().map(|queued| queued.candidate.clone()).collect(), price }
}
