//! The USDC that an address received or sent, as far back as the node remembers.

use std::collections::HashMap;

use stellar_agent_protocol::{Address, Digest, Timestamp};

use crate::rpc::{EventFilter, Start, TopicSegment};
use crate::{Rpc, RpcError, Transfer};

const EVENTS_PER_PAGE: u32 = 1000;
/// Bounds memory, at a million transfers, and the time that a broken node can take.
const MAX_PAGES: u32 = 1000;
/// A node forgets a ledger at each close, so its oldest may be gone by the time it is asked for.
const MARGIN_LEDGERS: u32 = 12;
/// In a shorter history the margin would hide too much.
const LONG_HISTORY_LEDGERS: u32 = 1000;

/// Why a statement could not be read.
#[derive(Debug, thiserror::Error)]
pub enum StatementError {
    /// It is over the limit.
    #[error("{0} has over a million transfers, too many to compare")]
    TooLong(Address),
    /// The node could not be asked.
    #[error(transparent)]
    Rpc(#[from] RpcError),
}

/// One address's USDC transfers in one direction.
#[derive(Debug)]
pub struct Statement {
    /// The first ledger that it covers.
    pub first_ledger: u32,
    /// The last.
    pub last_ledger: u32,
    /// The node knows nothing from before this.
    pub since: Timestamp,
    /// How often each transaction made each transfer, less those taken.
    transfers: HashMap<(Digest, Transfer), u32>,
}

impl Statement {
    /// What `holder` received, from `since_ledger` on.
    pub async fn read(
        rpc: &Rpc,
        holder: Address,
        since_ledger: u32,
    ) -> Result<Self, StatementError> {
        Self::scan(rpc, holder, since_ledger, |holder| [TopicSegment::Any, holder]).await
    }

    /// What `holder` sent, from `since_ledger` on.
    pub async fn sent(
        rpc: &Rpc,
        holder: Address,
        since_ledger: u32,
    ) -> Result<Self, StatementError> {
        Self::scan(rpc, holder, since_ledger, |holder| [holder, TopicSegment::Any]).await
    }

    async fn scan(
        rpc: &Rpc,
        holder: Address,
        since_ledger: u32,
        parties: fn(TopicSegment) -> [TopicSegment; 2],
    ) -> Result<Self, StatementError> {
        let history = rpc.history().await?;
        let (oldest, last_ledger) = (history.oldest_ledger, history.latest_ledger);
        let is_long = last_ledger.saturating_sub(oldest) >= LONG_HISTORY_LEDGERS;
        let remembered = oldest + if is_long { MARGIN_LEDGERS } else { 1 };
        let first_ledger = remembered.max(since_ledger).min(last_ledger);
        let [from, to] = parties(TopicSegment::holder(holder));
        let pattern = vec![TopicSegment::named("transfer"), from, to, TopicSegment::Rest];
        let filter =
            [EventFilter { contract_ids: vec![rpc.network().usdc()], topics: vec![pattern] }];

        let (mut start, mut transfers) = (Start::Ledger(first_ledger), HashMap::new());
        for number in 1.. {
            if number > MAX_PAGES {
                return Err(StatementError::TooLong(holder));
            }
            let page = rpc.get_events(&start, Some(last_ledger), &filter, EVENTS_PER_PAGE).await?;
            for event in page.events.iter().filter(|event| event.ledger <= last_ledger) {
                if let Some(transfer) = event.transfer() {
                    *transfers.entry((event.tx_hash, transfer)).or_default() += 1;
                }
            }
            let scanned = page.scanned_through(EVENTS_PER_PAGE);
            let unreadable = || RpcError::malformed("getEvents", "its cursor is unreadable");
            if scanned.ok_or_else(unreadable)? >= last_ledger {
                break;
            }
            start = Start::Cursor(page.cursor);
        }
        Ok(Self { first_ledger, last_ledger, since: history.oldest_ledger_close_time, transfers })
    }

    /// Takes one such transfer off the statement, if it has one left.
    pub fn take(&mut self, transaction: Digest, transfer: Transfer) -> bool {
        let count = self.transfers.get_mut(&(transaction, transfer)).filter(|count| **count > 0);
        count.map(|count| *count -= 1).is_some()
    }

    /// The transfers that were not taken.
    pub fn rest(&self) -> Vec<(Digest, Transfer)> {
        let each = self.transfers.iter().flat_map(|(key, &count)| (0..count).map(|_| *key));
        let mut rest: Vec<_> = each.collect();
        rest.sort_by_key(|(transaction, transfer)| (transfer.from, transaction.0));
        rest
    }
}
