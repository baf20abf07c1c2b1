//! The one thread that changes the ledger.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    time::{Duration, Instant},
};

use stellar_agent_protocol::{AccountId, Address};
use stellar_xdr::{Hash, LedgerKey};
use tokio::sync::oneshot;

use crate::{
    DevnetError,
    history::{ClosedLedger, History},
    ledger::{
        close,
        genesis::{self, Gift},
        host::Modules,
        queue::Selection,
        registries::{self, RegistryCode},
        rules::{BASE_FEE, Rules},
        state::{Draft, Entries, Ledger, is_temporary},
        transaction::Moment,
    },
    node::{Node, wall_clock},
    store::{Store, StoreError},
};

/// Friendbot calls that may wait for one ledger: bounds that ledger's size.
const MAX_FRIENDBOT_CALLS: usize = 1_000;

type Reply<T> = oneshot::Sender<Result<T, DevnetError>>;
/// A ledger, and the index of a transaction in it.
type Landed = (Arc<ClosedLedger>, usize);

enum Command {
    Close(u32, Sender<()>),
    Give(Vec<Gift>, Reply<()>),
    Register(AccountId, Vec<String>, Reply<Vec<u32>>),
    Friendbot(Address, Reply<Landed>),
    Stop,
}

/// Asks the closer's thread for things.
#[derive(Clone)]
pub struct CloserHandle(Sender<Command>);

impl CloserHandle {
    /// Blocks until the ledgers have closed, or the closer has stopped.
    pub fn close(&self, count: u32) {
        let (done, wait) = mpsc::channel();
        let _ = self.0.send(Command::Close(count, done));
        let _ = wait.recv();
    }

    pub async fn give(&self, gifts: Vec<Gift>) -> Result<(), DevnetError> {
        self.ask(|reply| Command::Give(gifts, reply)).await
    }

    pub async fn register(
        &self,
        owner: AccountId,
        uris: Vec<String>,
    ) -> Result<Vec<u32>, DevnetError> {
        self.ask(|reply| Command::Register(owner, uris, reply)).await
    }

    /// Waits for the ledger that holds friendbot's transaction.
    pub async fn friendbot(&self, to: Address) -> Result<Landed, DevnetError> {
        self.ask(|reply| Command::Friendbot(to, reply)).await
    }

    pub fn stop(&self) {
        let _ = self.0.send(Command::Stop);
    }

    async fn ask<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<T, DevnetError> {
        let (reply, answer) = oneshot::channel();
        self.0.send(command(reply)).map_err(|_| DevnetError::Stopped)?;
        answer.await.map_err(|_| DevnetError::Stopped)?
    }
}

pub struct Closer {
    pub node: Arc<Node>,
    commands: Receiver<Command>,
    store: Option<Store>,
    modules: Modules,
    /// Temporary entries, by the last ledger they were known to live in.
    expiries: BTreeSet<(u32, LedgerKey)>,
    friendbot_calls: Vec<(Address, Reply<Landed>)>,
}

impl Closer {
    /// Continues the chain in `folder`, or starts a new one.
    pub fn open(
        rules: Rules,
        code: &RegistryCode,
        retention: u32,
        folder: Option<&Path>,
    ) -> Result<(Self, CloserHandle), DevnetError> {
        let unusable =
            |source| DevnetError::Data { path: folder.unwrap_or(Path::new("")).into(), source };
        let open = |folder| Store::open(folder, rules.network);
        let mut store = folder.map(open).transpose().map_err(unusable)?;
        let stored = store.as_ref().map(Store::load).transpose().map_err(unusable)?;
        let (entries, mut ledgers) = stored.unwrap_or_default();

        let (header, mut draft) = match ledgers.last() {
            Some(last) => (last.header.header.clone(), Draft::new(entries, last.sequence())),
            None => {
                let (header, draft) =
                    genesis::genesis(&rules, wall_clock()).map_err(DevnetError::start)?;
                let first = ClosedLedger::new(close::empty_record(header.clone()), None);
                if let Some(store) = &mut store {
                    store.save(&draft, Some(&first), 0).map_err(unusable)?;
                }
                ledgers.push(Arc::new(first));
                (header, draft)
            }
        };
        // Apart from genesis, so that a stored chain without them gains them too.
        registries::install(&rules, code, &mut draft)?;
        if let Some(store) = &mut store {
            store.save(&draft, None, 0).map_err(unusable)?;
        }
        genesis::publish_settings(&rules, &mut draft);

        let entries = draft.entries;
        let expiries = expiries(&entries, entries.keys()).collect();
        let history = History::new(retention, ledgers, Ledger { header, entries });
        let node = Arc::new(Node::new(rules, history));
        let (handle, commands) = mpsc::channel();
        let (modules, friendbot_calls) = Default::default();
        Ok((
            Self { node, commands, store, modules, expiries, friendbot_calls },
            CloserHandle(handle),
        ))
    }

    /// Serves commands, and closes a ledger every `interval` if there is one, until stopped.
    pub fn run(mut self, interval: Option<Duration>) {
        if let Err(error) = self.serve(interval) {
            tracing::error!(%error, "cannot write to the data folder, so no more ledgers close");
        }
    }

    fn serve(&mut self, interval: Option<Duration>) -> Result<(), StoreError> {
        let mut due = interval.map(|interval| Instant::now() + interval);
        loop {
            if let (Some(due), Some(interval)) = (&mut due, interval)
                && *due <= Instant::now()
            {
                self.close()?;
                // A late ledger is not made up for with a burst of them.
                *due = (*due + interval).max(Instant::now() + interval / 2);
            }
            let wait =
                due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
            match self.commands.recv_timeout(wait) {
                Ok(Command::Close(count, _done)) => (0..count).try_for_each(|_| self.close())?,
                Ok(Command::Give(gifts, reply)) => {
                    drop(reply.send(self.amend(|rules, draft| {
                        gifts.iter().try_for_each(|gift| gift.give(rules, draft))
                    })?))
                }
                Ok(Command::Register(owner, uris, reply)) => {
                    drop(reply.send(self.amend(|rules, draft| {
                        uris.iter()
                            .map(|uri| registries::register(rules, draft, owner, uri))
                            .collect()
                    })?))
                }
                Ok(Command::Friendbot(_, reply))
                    if self.friendbot_calls.len() >= MAX_FRIENDBOT_CALLS =>
                {
                    drop(reply.send(Err(DevnetError::Busy)));
                }
                Ok(Command::Friendbot(to, reply)) => {
                    self.friendbot_calls.push((to, reply));
                    if interval.is_none() {
                        self.close()?;
                    }
                }
                Ok(Command::Stop) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    /// Changes the latest ledger in place, all or nothing. The outer error stops the devnet; the
    /// inner one is the caller's.
    fn amend<T>(
        &mut self,
        change: impl FnOnce(&Rules, &mut Draft) -> Result<T, DevnetError>,
    ) -> Result<Result<T, DevnetError>, StoreError> {
        let state = self.node.state();
        let mut draft = Draft::new(state.entries.clone(), state.sequence());
        let outcome = change(&self.node.rules, &mut draft);
        if outcome.is_ok() {
            self.save(&draft, None)?;
            let amended = Ledger { header: state.header.clone(), entries: draft.entries };
            self.node.history.write().amend(amended);
        }
        Ok(outcome)
    }

    fn close(&mut self) -> Result<(), StoreError> {
        let node = self.node.clone();
        let previous = node.state();
        let (sequence, time) = (previous.sequence() + 1, node.time_after(&previous));
        let floor = i64::from(node.faults.active().fee_floor);
        let latest = time.max(previous.close_time().saturating_add(node.rules.time_margin));
        let at = Moment { sequence, earliest: time, latest };
        let mut selection =
            node.queue.lock().select(&previous.entries, at, node.rules.capacity, floor);
        let friendbot_replies = self.add_friendbot_calls(&previous, &mut selection);

        let lapsed = self.lapsed(&previous.entries, sequence);
        let (draft, record) =
            close::close(&node.rules, &self.modules, &previous, time, &selection, lapsed);
        let ledger = Arc::new(ClosedLedger::new(record, (floor > BASE_FEE).then_some(floor)));
        self.save(&draft, Some(&ledger))?;
        self.expiries.extend(expiries(&draft.entries, draft.written.iter()));

        node.note_transfers(&ledger);
        {
            // One step to a submitter: a source is free exactly when its new sequence shows.
            let mut queue = node.queue.lock();
            let state = Ledger { header: ledger.header.header.clone(), entries: draft.entries };
            node.history.write().push(ledger.clone(), state);
            queue.ledger_closed(sequence, &selection);
            node.pending.send_replace(queue.len());
        }
        node.latest.send_replace(sequence);
        tracing::debug!(sequence, transactions = ledger.transactions.len(), "ledger closed");
        for (hash, reply) in friendbot_replies {
            let landed = node.history.read().find(&hash);
            drop(reply.send(landed.ok_or(DevnetError::Stopped)));
        }
        Ok(())
    }

    /// Friendbot skips the queue, so that it can serve many callers in one ledger.
    fn add_friendbot_calls(
        &mut self,
        previous: &Ledger,
        selection: &mut Selection,
    ) -> Vec<(Hash, Reply<Landed>)> {
        // Classic transactions are applied first, so they take the lower sequence numbers.
        self.friendbot_calls.sort_by_key(|(to, _)| matches!(to, Address::Contract(_)));
        let mut replies = Vec::new();
        for (to, reply) in self.friendbot_calls.drain(..) {
            let nth = replies.len() as i64 + 1;
            match genesis::friendbot_transaction(&self.node.rules, previous, to, nth) {
                Ok(candidate) => {
                    replies.push((candidate.hash.clone(), reply));
                    let lane = match to {
                        Address::Account(_) => &mut selection.classic,
                        Address::Contract(_) => &mut selection.soroban,
                    };
                    lane.transactions.push(Arc::new(candidate));
                }
                Err(cause) => drop(reply.send(Err(DevnetError::Friendbot(cause.to_string())))),
            }
        }
        replies
    }

    fn lapsed(&mut self, entries: &Entries, sequence: u32) -> Vec<LedgerKey> {
        let mut lapsed = Vec::new();
        while self.expiries.first().is_some_and(|(last, _)| *last < sequence)
            && let Some((last, key)) = self.expiries.pop_first()
        {
            // An entry that was extended since is listed again, further on.
            if entries.get(&key).is_some_and(|stored| stored.live_until == Some(last)) {
                lapsed.push(key);
            }
        }
        lapsed
    }

    fn save(&mut self, draft: &Draft, ledger: Option<&ClosedLedger>) -> Result<(), StoreError> {
        let Some(store) = &mut self.store else { return Ok(()) };
        let oldest_kept = self.node.history.read().oldest_sequence();
        store.save(draft, ledger, oldest_kept)
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        self.node.halted.send_replace(true);
    }
}

fn expiries<'a>(
    entries: &'a Entries,
    keys: impl Iterator<Item = &'a LedgerKey>,
) -> impl Iterator<Item = (u32, LedgerKey)> {
    keys.filter(|key| is_temporary(key))
        .filter_map(|key| Some((entries.get(key)?.live_until?, key.clone())))
}
