//! Ledger entries: immutable snapshots, and the draft that makes the next one.

use std::collections::{BTreeMap, HashSet};

use soroban_env_host::ledger_info::get_key_durability;
use stellar_xdr::{
    ContractDataDurability, LedgerEntry, LedgerEntryChange, LedgerEntryChanges, LedgerEntryData,
    LedgerEntryExt, LedgerHeader, LedgerKey, TtlEntry,
};

use crate::codec;

/// A ledger entry, with the last ledger it is live in if it is a contract's.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub entry: LedgerEntry,
    pub live_until: Option<u32>,
}

impl Stored {
    pub fn has_lapsed(&self, sequence: u32) -> bool {
        self.live_until.is_some_and(|last| last < sequence)
    }
}

/// Clones share structure, so every reader has its own snapshot and none waits for a close.
pub type Entries = rpds::HashTrieMapSync<LedgerKey, Stored>;

pub fn is_temporary(key: &LedgerKey) -> bool {
    get_key_durability(key) == Some(ContractDataDurability::Temporary)
}

/// The state after a ledger closed.
#[derive(Clone)]
pub struct Ledger {
    pub header: LedgerHeader,
    pub entries: Entries,
}

impl Ledger {
    pub fn sequence(&self) -> u32 {
        self.header.ledger_seq
    }

    pub fn close_time(&self) -> u64 {
        self.header.scp_value.close_time.0
    }
}

/// Entries being changed, with what is needed to report the changes and to store them.
pub struct Draft {
    pub sequence: u32,
    pub entries: Entries,
    /// Every key written since the draft began.
    pub written: HashSet<LedgerKey>,
    /// Earlier values of the keys written since changes were last taken.
    earlier: BTreeMap<LedgerKey, Option<Stored>>,
}

impl Draft {
    pub fn new(entries: Entries, sequence: u32) -> Self {
        Self { sequence, entries, written: HashSet::new(), earlier: BTreeMap::new() }
    }

    pub fn put(&mut self, data: LedgerEntryData, live_until: Option<u32>) {
        let key = data.to_key();
        let entry =
            LedgerEntry { last_modified_ledger_seq: self.sequence, data, ext: LedgerEntryExt::V0 };
        self.touch(&key);
        self.entries.insert_mut(key, Stored { entry, live_until });
    }

    pub fn extend(&mut self, key: &LedgerKey, live_until: u32) {
        self.touch(key);
        if let Some(stored) = self.entries.get_mut(key) {
            stored.live_until = Some(live_until);
        }
    }

    pub fn remove(&mut self, key: &LedgerKey) {
        self.touch(key);
        self.entries.remove_mut(key);
    }

    /// Goes back to an earlier clone of `entries`.
    pub fn roll_back(&mut self, entries: Entries) {
        self.entries = entries;
        self.earlier.clear();
    }

    /// What changed since the last call, as transaction meta reports it.
    pub fn take_changes(&mut self) -> LedgerEntryChanges {
        let mut changes = Vec::new();
        for (key, before) in std::mem::take(&mut self.earlier) {
            let after = self.entries.get(&key);
            let ttl = |stored: Option<&Stored>| {
                let live_until_ledger_seq = stored?.live_until?;
                let ttl = TtlEntry { key_hash: codec::hash(&key), live_until_ledger_seq };
                Some(LedgerEntry {
                    last_modified_ledger_seq: self.sequence,
                    data: LedgerEntryData::Ttl(ttl),
                    ext: LedgerEntryExt::V0,
                })
            };
            let ttl_change = describe(ttl(before.as_ref()), ttl(after));
            changes.extend(describe(before.map(|it| it.entry), after.map(|it| it.entry.clone())));
            changes.extend(ttl_change);
        }
        LedgerEntryChanges(codec::list(changes))
    }

    fn touch(&mut self, key: &LedgerKey) {
        if !self.earlier.contains_key(key) {
            self.earlier.insert(key.clone(), self.entries.get(key).cloned());
            self.written.insert(key.clone());
        }
    }
}

fn describe(before: Option<LedgerEntry>, after: Option<LedgerEntry>) -> Vec<LedgerEntryChange> {
    use LedgerEntryChange::{Created, Removed, State, Updated};
    match (before, after) {
        (Some(before), Some(after)) if before != after => vec![State(before), Updated(after)],
        (Some(before), None) => {
            let key = before.to_key();
            vec![State(before), Removed(key)]
        }
        (None, Some(after)) => vec![Created(after)],
        _ => Vec::new(),
    }
}
