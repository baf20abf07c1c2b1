//! What the RPC, the closer and the library handle share.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, SystemTime},
};

use parking_lot::{Mutex, RwLock};
use stellar_xdr::{Hash, TransactionEnvelope};
use tokio::sync::watch;

use crate::{
    Faults, Transfer,
    history::{ClosedLedger, History, View},
    ledger::{
        queue::{Admission, Queue},
        rules::Rules,
        state::Ledger,
        transaction::{Candidate, Moment},
    },
    transfers,
};

/// Transfers remembered for tests, whatever the history: about 130 MB at most.
const MAX_TRANSFERS: usize = 1_000_000;

/// Seconds since 1970.
pub fn wall_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// Where both are locked, `queue` is locked before `history`.
pub struct Node {
    pub rules: Rules,
    pub faults: Faults,
    pub queue: Mutex<Queue>,
    pub history: RwLock<History>,
    pub transfers: Mutex<VecDeque<Transfer>>,
    pub latest: watch::Sender<u32>,
    pub pending: watch::Sender<usize>,
    /// Set once ledgers no longer close.
    pub halted: watch::Sender<bool>,
    pub rpc_requests: AtomicU64,
    seconds_ahead: AtomicU64,
}

impl Node {
    pub fn new(rules: Rules, history: History) -> Self {
        let node = Self {
            rules,
            faults: Faults::default(),
            queue: Mutex::default(),
            transfers: Mutex::default(),
            latest: watch::Sender::new(history.state().sequence()),
            pending: watch::Sender::new(0),
            halted: watch::Sender::new(false),
            rpc_requests: AtomicU64::new(0),
            seconds_ahead: AtomicU64::new(0),
            history: RwLock::new(history),
        };
        node.history.read().range(0, u32::MAX).for_each(|ledger| node.note_transfers(ledger));
        node
    }

    /// The true latest state, whatever the faults.
    pub fn state(&self) -> Arc<Ledger> {
        self.history.read().state()
    }

    /// What the RPC shows, and something read from the same instant of history.
    pub fn read<T>(&self, read: impl FnOnce(&History, &View) -> T) -> (View, T) {
        let (lag, window) = {
            let faults = self.faults.active();
            (faults.lag, faults.history)
        };
        let history = self.history.read();
        let view = history.view(lag, window);
        let value = read(&history, &view);
        (view, value)
    }

    pub fn view(&self) -> View {
        self.read(|_, _| ()).0
    }

    /// The close time of a ledger that followed `previous` now. Ledgers may share a second.
    pub fn time_after(&self, previous: &Ledger) -> u64 {
        let now = wall_clock().saturating_add(self.seconds_ahead.load(Ordering::Relaxed));
        now.max(previous.close_time())
    }

    pub fn advance_time(&self, by: Duration) {
        let seconds = by.as_secs().saturating_add(u64::from(by.subsec_nanos() > 0));
        self.seconds_ahead.fetch_add(seconds, Ordering::Relaxed);
    }

    pub fn submit(&self, envelope: TransactionEnvelope, hash: Hash) -> Admission {
        let candidate = match Candidate::new(&self.rules, envelope, hash) {
            Ok(candidate) => candidate,
            Err(refusal) => return Admission::Refused(refusal),
        };
        let mut queue = self.queue.lock();
        let state = self.state();
        let next = state.sequence() + 1;
        let at = Moment {
            sequence: next,
            earliest: state.close_time(),
            latest: self.time_after(&state).saturating_add(self.rules.time_margin),
        };
        let admission = queue.judge(&candidate, &state.entries, at);
        if matches!(admission, Admission::Pending) {
            let mut faults = self.faults.active();
            if faults.deferrals.strikes() {
                return Admission::TryAgainLater;
            }
            if !faults.drops.strikes() {
                let delay = if faults.delays.strikes() { faults.delay_ledgers } else { 0 };
                queue.push(candidate, next.saturating_add(delay));
                self.pending.send_replace(queue.len());
            }
        }
        admission
    }

    pub fn note_transfers(&self, ledger: &ClosedLedger) {
        let mut known = self.transfers.lock();
        known.extend(transfers::in_ledger(&self.rules, ledger));
        let excess = known.len().saturating_sub(MAX_TRANSFERS);
        known.drain(..excess);
    }
}
