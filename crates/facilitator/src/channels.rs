//! The accounts that send settlements, each lent to one at a time.

use std::collections::{HashSet, VecDeque};

use parking_lot::Mutex;
use stellar_agent_chain::{Keypair, Rpc};
use stellar_agent_protocol::AccountId;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::SetupError;
use crate::refusal::{Failure, Refusal};

pub(crate) struct Channels {
    accounts: HashSet<AccountId>,
    /// Longest idle first, so that fees spread evenly and a lagging node has time to catch up.
    idle: Mutex<VecDeque<Channel>>,
    /// One permit for each idle channel, handed out first come, first served.
    turns: Semaphore,
}

#[derive(Clone)]
struct Channel {
    key: Keypair,
    /// The sequence number of its last transaction, if we saw that reach a ledger.
    last_sequence: Option<i64>,
}

impl Channels {
    pub fn new(keys: impl IntoIterator<Item = Keypair>) -> Result<Self, SetupError> {
        let (mut accounts, mut idle) = (HashSet::new(), VecDeque::new());
        for key in keys {
            if !accounts.insert(key.account()) {
                return Err(SetupError::RepeatedChannel(key.account()));
            }
            idle.push_back(Channel { key, last_sequence: None });
        }
        if idle.is_empty() {
            return Err(SetupError::NoChannels);
        }
        Ok(Self { accounts, turns: Semaphore::new(idle.len()), idle: Mutex::new(idle) })
    }

    pub fn accounts(&self) -> &HashSet<AccountId> {
        &self.accounts
    }

    pub async fn lease(&self) -> Lease<'_> {
        let turn = self.turns.acquire().await.expect("the semaphore is never closed");
        let channel = self.idle.lock().pop_front().expect("each permit stands for an idle channel");
        Lease { channel, pool: self, _turn: turn }
    }
}

/// The sole use of one channel. Keep it until its transaction is final or can never land.
pub(crate) struct Lease<'a> {
    channel: Channel,
    pool: &'a Channels,
    _turn: SemaphorePermit<'a>,
}

impl Lease<'_> {
    pub fn key(&self) -> &Keypair {
        &self.channel.key
    }

    /// The number for the next transaction. Unless [`used`](Self::used) follows, the next lease
    /// reads it from the node again.
    pub async fn take_sequence(&mut self, rpc: &Rpc) -> Result<i64, Failure> {
        if let Some(last) = self.channel.last_sequence.take() {
            return Ok(last.saturating_add(1));
        }
        let account = self.key().account();
        Ok(rpc.account(account).await?.ok_or(Refusal::MissingChannel(account))?.next_sequence())
    }

    /// Notes that the transaction numbered `sequence` is in a ledger.
    pub fn used(&mut self, sequence: i64) {
        self.channel.last_sequence = Some(sequence);
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // The permit is a field, so it is released after this.
        self.pool.idle.lock().push_back(self.channel.clone());
    }
}
