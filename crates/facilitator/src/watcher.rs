//! One task that reads each new ledger for all transactions in flight.
//!
//! Reading whole ledgers only ever finds a transaction. That one never landed is decided by a
//! lookup of its own, whose answer says which ledgers it covers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use stellar_agent_chain::rpc::{MAX_TRANSACTIONS_PER_PAGE, Start, TransactionRecord};
use stellar_agent_chain::xdr::TransactionResultResult::{
    TxFeeBumpInnerFailed, TxFeeBumpInnerSuccess,
};
use stellar_agent_chain::{LedgerTime, Outcome, Rpc, RpcError, SignedTransaction};
use stellar_agent_protocol::Digest;
use stellar_agent_transport::Causes;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use crate::verify::Node;

/// Up to this many transactions are looked up by hash. A public ledger takes as many pages.
const FEW: usize = 2;
/// A transaction with more unread ledgers than this, as after a restart, is looked up by hash.
const MAX_UNREAD_LEDGERS: u32 = 30;
/// Pages read in one go: those ledgers, at a thousand transactions each.
const MAX_PAGES: usize = 150;
const LOOKUPS_AT_ONCE: usize = 16;
/// The pause after a round that a failing or lagging node left unfinished. It doubles.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// What is known of one transaction.
#[derive(Clone)]
pub(crate) struct News {
    /// It was not seen in any ledger up to this one.
    pub searched: u32,
    pub outcome: Option<Outcome>,
}

struct Watched {
    transaction: SignedTransaction,
    /// It was first sent after this ledger closed.
    since_ledger: u32,
    last_ledger: u32,
    news: watch::Sender<News>,
}

impl Watched {
    fn searched(&self) -> u32 {
        self.news.borrow().searched
    }

    fn is_open(&self) -> bool {
        !self.news.is_closed() && self.news.borrow().outcome.is_none()
    }

    fn needs_lookup(&self, now: &LedgerTime) -> bool {
        now.closed_at > self.transaction.valid_until()
            || now.sequence >= self.last_ledger
            || now.sequence.saturating_sub(self.searched()) > MAX_UNREAD_LEDGERS
    }

    fn report(&self, searched: u32, outcome: Option<Outcome>) {
        self.news.send_modify(|news| {
            news.searched = news.searched.max(searched);
            news.outcome = news.outcome.take().or(outcome);
        });
    }

    async fn look_up(&self, rpc: &Rpc, now: u32) -> Result<(), RpcError> {
        // Anyone can wrap our transaction in a fee bump of their own.
        let lookup = rpc.get_transaction(self.transaction.inner_hash()).await?;
        let (history, valid_until) = (lookup.history, self.transaction.valid_until());
        let mut outcome = match lookup.found {
            Some(record) => Some(Outcome::recorded(rpc.network(), record)?),
            None => Outcome::when_absent(
                &history,
                self.since_ledger,
                valid_until,
                Some(self.last_ledger),
            ),
        };
        if outcome == Some(Outcome::Unknown) {
            // An unused sequence number is proof that needs no history.
            match rpc.account(self.transaction.source()).await? {
                Some(account) if account.latest_ledger < history.latest_ledger => return Ok(()),
                Some(account) if account.sequence < self.transaction.sequence() => {
                    outcome = Some(Outcome::NeverLands);
                }
                _ => {}
            }
        }
        self.report(history.latest_ledger.min(now), outcome);
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Watcher {
    watched: Mutex<Vec<Arc<Watched>>>,
    added: Notify,
}

impl Watcher {
    /// Follows a transaction that no ledger after `last_ledger` can include.
    pub fn watch(
        &self,
        transaction: &SignedTransaction,
        since_ledger: u32,
        last_ledger: u32,
    ) -> watch::Receiver<News> {
        let (news, receiver) = watch::channel(News { searched: since_ledger, outcome: None });
        let watched = Watched { transaction: transaction.clone(), since_ledger, last_ledger, news };
        self.watched.lock().push(Arc::new(watched));
        self.added.notify_one();
        receiver
    }

    pub async fn run(&self, node: &Node) {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.round(node).await {
                Ok(true) => {
                    pause = FIRST_PAUSE;
                    continue;
                }
                Ok(false) => tracing::debug!("the RPC node lags"),
                Err(error) => tracing::warn!(error = %Causes(&error), "cannot read the ledger"),
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Waits for an unread ledger and reads it. `false` if the node has not shown it.
    async fn round(&self, node: &Node) -> Result<bool, RpcError> {
        let searched = {
            let mut watched = self.watched.lock();
            watched.retain(|it| it.is_open());
            watched.iter().map(|it| it.searched()).min()
        };
        let Some(searched) = searched else {
            self.added.notified().await;
            return Ok(true);
        };
        let clock = node.clock().await?;
        let now = tokio::select! {
            biased;
            now = clock.wait_for(searched.saturating_add(1)) => now,
            () = self.added.notified() => return Ok(true),
        };
        let is_due = |it: &&Arc<Watched>| it.is_open() && it.searched() < now.sequence;
        let due: Vec<_> = self.watched.lock().iter().filter(is_due).cloned().collect();
        let (by_hash, by_ledger): (Vec<_>, Vec<_>) =
            due.iter().partition(|it| due.len() <= FEW || it.needs_lookup(&now));

        let lookups: Vec<_> =
            by_hash.iter().map(|it| it.look_up(&node.rpc, now.sequence)).collect();
        let lookups = stream::iter(lookups).buffer_unordered(LOOKUPS_AT_ONCE).collect::<Vec<_>>();
        let (read, lookups) =
            tokio::join!(read_ledgers(&node.rpc, &by_ledger, now.sequence), lookups);
        lookups.into_iter().chain([read]).collect::<Result<(), _>>()?;
        Ok(!due.iter().any(|it| is_due(&it)))
    }
}

async fn read_ledgers(rpc: &Rpc, watched: &[&Arc<Watched>], now: u32) -> Result<(), RpcError> {
    let Some(searched) = watched.iter().map(|it| it.searched()).min() else { return Ok(()) };
    let mut sought: HashMap<_, _> =
        watched.iter().map(|it| (it.transaction.inner_hash(), *it)).collect();
    let mut start = Start::Ledger(searched.saturating_add(1));
    for _ in 0..MAX_PAGES {
        let page = rpc.get_transactions(&start, MAX_TRANSACTIONS_PER_PAGE).await?;
        let is_last = page.transactions.last().is_none_or(|record| record.ledger > now);
        for record in page.transactions {
            if let Some(found) = inner_hash(&record).and_then(|hash| sought.remove(&hash)) {
                found.report(record.ledger, Some(Outcome::recorded(rpc.network(), record)?));
            }
        }
        if is_last || sought.is_empty() {
            sought.values().for_each(|it| it.report(page.latest_ledger.min(now), None));
            break;
        }
        start = Start::Cursor(page.cursor);
    }
    Ok(())
}

/// The hash of the transaction inside a fee bump.
fn inner_hash(record: &TransactionRecord) -> Option<Digest> {
    match record.result.decode().ok()?.result {
        TxFeeBumpInnerSuccess(inner) | TxFeeBumpInnerFailed(inner) => {
            Some(Digest(inner.transaction_hash.0))
        }
        _ => None,
    }
}
