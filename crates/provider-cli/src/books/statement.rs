//! The USDC that an address received, as far back as the node remembers.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use stellar_agent_chain::convert::sc_address;
use stellar_agent_chain::rpc::{EventFilter, Start, TopicSegment};
use stellar_agent_chain::xdr::{ScSymbol, ScVal};
use stellar_agent_chain::{Rpc, Transfer};
use stellar_agent_protocol::{Address, Digest, Timestamp};

const EVENTS_PER_PAGE: u32 = 1000;
/// Bounds memory, at a million transfers, and the time that a broken node can take.
const MAX_PAGES: u32 = 1000;
/// A node forgets a ledger at each close, so its oldest may be gone by the time it is asked for.
const MARGIN_LEDGERS: u32 = 12;
/// In a shorter history the margin would hide too much.
const LONG_HISTORY_LEDGERS: u32 = 1000;

pub(super) struct Statement {
    pub first_ledger: u32,
    pub last_ledger: u32,
    /// The node knows nothing from before this.
    pub since: Timestamp,
    /// How often each transaction made each transfer, less those that a sale has taken.
    transfers: HashMap<(Digest, Transfer), u32>,
}

impl Statement {
    pub async fn read(rpc: &Rpc, holder: Address, since_ledger: u32) -> Result<Self> {
        let history = rpc.history().await?;
        let (oldest, last_ledger) = (history.oldest_ledger, history.latest_ledger);
        let is_long = last_ledger.saturating_sub(oldest) >= LONG_HISTORY_LEDGERS;
        let remembered = oldest + if is_long { MARGIN_LEDGERS } else { 1 };
        let first_ledger = remembered.max(since_ledger).min(last_ledger);
        let pattern = vec![
            TopicSegment::Is(ScVal::Symbol(ScSymbol("transfer".try_into()?))),
            TopicSegment::Any,
            TopicSegment::Is(ScVal::Address(sc_address(holder))),
            TopicSegment::Rest,
        ];
        let filter =
            [EventFilter { contract_ids: vec![rpc.network().usdc()], topics: vec![pattern] }];

        let (mut start, mut transfers) = (Start::Ledger(first_ledger), HashMap::new());
        for number in 1.. {
            ensure!(
                number <= MAX_PAGES,
                "{holder} has over a million transfers, too many to compare"
            );
            let page = rpc.get_events(&start, Some(last_ledger), &filter, EVENTS_PER_PAGE).await?;
            for event in page.events.iter().filter(|event| event.ledger <= last_ledger) {
                if let Some(transfer) = event.transfer() {
                    *transfers.entry((event.tx_hash, transfer)).or_default() += 1;
                }
            }
            let scanned = page.scanned_through(EVENTS_PER_PAGE);
            if scanned.context("the RPC node's cursor is unreadable; try another")? >= last_ledger {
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

    /// The transfers that no sale took.
    pub fn rest(&self) -> Vec<(Digest, Transfer)> {
        let each = self.transfers.iter().flat_map(|(key, &count)| (0..count).map(|_| *key));
        let mut rest: Vec<_> = each.collect();
        rest.sort_by_key(|(transaction, transfer)| (transfer.from, transaction.0));
        rest
    }
}
