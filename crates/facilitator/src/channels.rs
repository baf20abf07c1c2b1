//! The accounts that send settlements. Each is lent to one payment at a time, soonest expiry first.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use stellar_agent_chain::rpc::MAX_KEYS_PER_REQUEST;
use stellar_agent_chain::{Keypair, Rpc};
use stellar_agent_protocol::AccountId;
use tokio::sync::oneshot;

use crate::StartError;
use crate::refusal::{Failure, Refusal};

/// A payment's last ledger, then its order of arrival.
type Place = (u32, u64);

pub(crate) struct Channels {
    keys: Vec<Keypair>,
    indices: HashMap<AccountId, usize>,
    pool: Mutex<Pool>,
    /// The number of each channel's last transaction, where it is known.
    sequences: Mutex<Vec<Option<i64>>>,
    /// Held while sequence numbers are read, so that one request serves all who need them.
    reading: tokio::sync::Mutex<()>,
}

struct Pool {
    /// Longest idle first, so that a lagging node has time to catch up.
    idle: VecDeque<usize>,
    waiting: BTreeMap<Place, oneshot::Sender<Lease>>,
    arrivals: u64,
}

impl Channels {
    pub fn new(keys: Vec<Keypair>) -> Result<Arc<Self>, StartError> {
        let mut indices = HashMap::new();
        for (index, key) in keys.iter().enumerate() {
            if indices.insert(key.account(), index).is_some() {
                return Err(StartError::RepeatedChannel(key.account()));
            }
        }
        if keys.is_empty() {
            return Err(StartError::NoChannels);
        }
        let pool = Pool { idle: (0..keys.len()).collect(), waiting: BTreeMap::new(), arrivals: 0 };
        let sequences = Mutex::new(vec![None; keys.len()]);
        Ok(Arc::new(Self {
            keys,
            indices,
            pool: pool.into(),
            sequences,
            reading: Default::default(),
        }))
    }

    pub fn accounts(&self) -> impl ExactSizeIterator<Item = AccountId> {
        self.keys.iter().map(Keypair::account)
    }

    pub fn contains(&self, account: AccountId) -> bool {
        self.indices.contains_key(&account)
    }

    /// Idle channels, and payments that wait for one.
    pub fn census(&self) -> (usize, usize) {
        let pool = self.pool.lock();
        (pool.idle.len(), pool.waiting.len())
    }

    /// Waits for a channel, behind the payments that expire sooner.
    pub async fn lease(self: &Arc<Self>, expiration_ledger: u32) -> Lease {
        let (sender, turn) = oneshot::channel();
        let _queued = {
            let mut pool = self.pool.lock();
            if let Some(index) = pool.idle.pop_front() {
                return Lease { channels: Arc::clone(self), index };
            }
            pool.arrivals += 1;
            let place = (expiration_ledger, pool.arrivals);
            pool.waiting.insert(place, sender);
            Queued { channels: self, place }
        };
        turn.await.expect("a place is given up only by its owner, or for a lease")
    }

    /// Leases this very channel, if it is one of ours and idle.
    pub fn take(self: &Arc<Self>, account: AccountId) -> Option<Lease> {
        let index = *self.indices.get(&account)?;
        let idle = &mut self.pool.lock().idle;
        idle.remove(idle.iter().position(|&it| it == index)?);
        Some(Lease { channels: Arc::clone(self), index })
    }

    /// Reads as many unknown sequence numbers as one request takes, `first` among them.
    async fn read_sequences(&self, rpc: &Rpc, first: usize) -> Result<(), Failure> {
        let unknown: Vec<_> = {
            let sequences = self.sequences.lock();
            let indices = (first..sequences.len()).chain(0..first);
            indices.filter(|&index| sequences[index].is_none()).take(MAX_KEYS_PER_REQUEST).collect()
        };
        let accounts: Vec<_> = unknown.iter().map(|&index| self.keys[index].account()).collect();
        let accounts = rpc.accounts(&accounts).await?;
        let mut sequences = self.sequences.lock();
        for (index, account) in unknown.into_iter().zip(accounts) {
            // What a ledger showed meanwhile is newer.
            sequences[index] = sequences[index].or(account.map(|account| account.sequence));
        }
        Ok(())
    }
}

/// Gives up a place in the queue when its payment stops waiting.
struct Queued<'a> {
    channels: &'a Channels,
    place: Place,
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.channels.pool.lock().waiting.remove(&self.place);
    }
}

/// The sole use of one channel. Keep it until its transaction is final or can never land.
pub(crate) struct Lease {
    channels: Arc<Channels>,
    index: usize,
}

impl Lease {
    pub fn key(&self) -> &Keypair {
        &self.channels.keys[self.index]
    }

    /// The number for the channel's next transaction.
    pub async fn next_sequence(&self, rpc: &Rpc) -> Result<i64, Failure> {
        let known = || self.channels.sequences.lock()[self.index];
        if known().is_none() {
            let _reading = self.channels.reading.lock().await;
            if known().is_none() {
                self.channels.read_sequences(rpc, self.index).await?;
            }
        }
        Ok(known().ok_or(Refusal::MissingChannel(self.key().account()))?.saturating_add(1))
    }

    /// Notes the number of its last transaction in a ledger. `None` has it read from the node.
    pub fn set_sequence(&self, sequence: Option<i64>) {
        self.channels.sequences.lock()[self.index] = sequence;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut pool = self.channels.pool.lock();
        let Some((_, next)) = pool.waiting.pop_first() else {
            return pool.idle.push_back(self.index);
        };
        drop(pool);
        // If that payment has just left, the lease is dropped again and moves on.
        drop(next.send(Self { channels: Arc::clone(&self.channels), index: self.index }));
    }
}
