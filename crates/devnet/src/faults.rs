use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

/// Makes a running devnet misbehave as the real network sometimes does.
///
/// Each call replaces the earlier setting of that fault. The built-in facilitator uses the same
/// RPC, so it suffers them too. [`Devnet`](crate::Devnet)'s own methods always tell the truth.
#[derive(Clone, Debug, Default)]
pub struct Faults(Arc<Mutex<Active>>);

#[derive(Debug, Default)]
pub(crate) struct Active {
    pub rpc_down: bool,
    pub lag: u32,
    pub history: Option<u32>,
    pub page_size: Option<usize>,
    pub fee_floor: u32,
    pub drops: Countdown,
    pub delays: Countdown,
    pub delay_ledgers: u32,
    pub deferrals: Countdown,
    pub lost_replies: Countdown,
}

#[derive(Debug, Default)]
pub(crate) struct Countdown(u32);

impl Countdown {
    /// Uses up one occurrence, if any is left.
    pub fn strikes(&mut self) -> bool {
        self.0.checked_sub(1).map(|left| self.0 = left).is_some()
    }
}

impl Faults {
    /// While set, `/rpc` answers 503. Ledgers go on closing.
    pub fn rpc_down(&self, down: bool) {
        self.active().rpc_down = down;
    }

    /// The RPC answers from this many ledgers ago: at most 256, and not from before its history
    /// or its start. Transactions are still judged against the true state.
    pub fn rpc_behind(&self, ledgers: u32) {
        self.active().lag = ledgers;
    }

    /// The RPC shows only this many ledgers of history. `None` brings the rest back.
    pub fn history(&self, ledgers: impl Into<Option<u32>>) {
        self.active().history = ledgers.into();
    }

    /// Pages of transactions and events end after this many (at least one), whatever limit was
    /// asked for, as at a node's limit on bytes.
    pub fn short_pages(&self, items: usize) {
        self.active().page_size = Some(items.max(1));
    }

    /// Ledgers fill up with other people's transactions at this many stroops per operation.
    /// Lower bids are `PENDING` but never land, and `getFeeStats` shows the price as soon as one
    /// such ledger has closed. 0 ends it.
    pub fn fee_floor(&self, stroops: u32) {
        self.active().fee_floor = stroops;
    }

    /// The next `count` valid transactions are answered `PENDING` and then vanish.
    pub fn drop_next_transactions(&self, count: u32) {
        self.active().drops = Countdown(count);
    }

    /// The next `count` queued transactions miss `ledgers` ledgers, holding their source account.
    pub fn delay_next_transactions(&self, count: u32, ledgers: u32) {
        let mut active = self.active();
        (active.delays, active.delay_ledgers) = (Countdown(count), ledgers);
    }

    /// The next `count` valid transactions are answered `TRY_AGAIN_LATER`.
    pub fn try_again_later(&self, count: u32) {
        self.active().deferrals = Countdown(count);
    }

    /// The next `count` `sendTransaction` calls take effect, but are answered with HTTP 504.
    pub fn lose_next_send_replies(&self, count: u32) {
        self.active().lost_replies = Countdown(count);
    }

    /// Ends every fault.
    pub fn clear(&self) {
        *self.active() = Active::default();
    }

    pub(crate) fn page_limit(&self, asked: usize) -> usize {
        self.active().page_size.map_or(asked, |size| size.min(asked))
    }

    pub(crate) fn active(&self) -> MutexGuard<'_, Active> {
        self.0.lock()
    }
}
