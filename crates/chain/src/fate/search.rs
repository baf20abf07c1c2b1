//! Fetching the evidence that `decide` asks for, in few requests.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use stellar_agent_protocol::Digest;
use stellar_agent_transport::Causes;

use super::decide::{NonceReading, Search, Step, decide, shown_by};
use super::spend::{Effects, Nonce, Spend};
use super::{PaymentFate, PaymentQuery, Uncertainty};

use crate::rpc::{
    EventFilter, MAX_KEYS_PER_REQUEST, MAX_TRANSACTIONS_PER_PAGE, Start, TopicSegment,
    TransactionRecord,
};
use crate::{Authorization, Rpc, RpcError, Transfer, xdr};

/// Transactions that are looked up one by one, and at once. For more in one ledger, reading the
/// whole ledger is cheaper.
const FEW_TRANSACTIONS: usize = 16;
/// Pages of one ledger's transactions: several times what a ledger holds.
const MAX_LEDGER_PAGES: usize = 50;
const EVENTS_PER_PAGE: u32 = 1000;
/// Pages of one payer's transfers to one payee.
const MAX_EVENT_PAGES: usize = 20;
/// Transfers equal to the payment whose transactions are looked up for it.
const MAX_CANDIDATES: usize = 5000;

/// The payments whose nonces one request reads. It also reads a network setting.
pub const PAYMENTS_PER_REQUEST: usize = MAX_KEYS_PER_REQUEST - 1;

/// What the chain says of one payment. See [`PaymentQuery`] for the arguments.
pub async fn find_payment(
    rpc: &Rpc,
    authorization: &Authorization,
    since_ledger: u32,
    hint: Option<Digest>,
) -> Result<PaymentFate, RpcError> {
    let query = PaymentQuery { authorization: *authorization, since_ledger, hint };
    Ok(find_payments(rpc, &[query]).await?[0])
}

/// What the chain says of each payment, in order.
///
/// It takes one request for every [`PAYMENTS_PER_REQUEST`], and about one more for every 200
/// transactions in the ledgers where they landed. It fails only if the nonces cannot be read; trouble
/// with one payment's ledger leaves that payment [`Unknown`](PaymentFate::Unknown).
pub async fn find_payments(
    rpc: &Rpc,
    queries: &[PaymentQuery],
) -> Result<Vec<PaymentFate>, RpcError> {
    weigh(Evidence::new(rpc), queries).await
}

/// Like [`find_payments`], but only a transfer after `since_ledger` counts as paid.
///
/// Use it for payments that nobody has verified. They can name any nonce that was ever spent, and
/// this reads no old ledger for them.
pub async fn find_new_payments(
    rpc: &Rpc,
    queries: &[PaymentQuery],
) -> Result<Vec<PaymentFate>, RpcError> {
    weigh(Evidence { only_new: true, ..Evidence::new(rpc) }, queries).await
}

async fn weigh(
    mut evidence: Evidence<'_>,
    queries: &[PaymentQuery],
) -> Result<Vec<PaymentFate>, RpcError> {
    let rpc = evidence.rpc;
    let hints: Vec<_> = queries.iter().filter_map(|query| query.hint).collect();
    if hints.len() <= FEW_TRANSACTIONS {
        evidence.look_up(&hints).await;
    }
    let shown = queries.iter().map(|query| shown_by(&evidence.spends(query)));
    let mut fates: Vec<_> = shown.collect();

    let (places, open): (Vec<_>, Vec<_>) =
        queries.iter().enumerate().filter(|&(place, _)| fates[place].is_none()).unzip();
    let nonces = read_nonces(rpc, &open).await?;
    let mut by_ledger = BTreeMap::<_, Vec<_>>::new();
    for (&query, nonce) in open.iter().zip(&nonces) {
        if let Step::ReadLedger(ledger) = evidence.decide(query, nonce) {
            by_ledger.entry(ledger).or_default().push(query);
        }
    }
    for (ledger, queries) in by_ledger {
        evidence.explain_spends(ledger, &queries).await;
    }

    for ((place, query), nonce) in places.into_iter().zip(open).zip(&nonces) {
        let fate = match evidence.decide(query, nonce) {
            Step::Decided(fate) => Ok(fate),
            Step::ReadLedger(ledger) => evidence.why_unread(ledger).await,
            Step::Search(search) => evidence.search(query, &search).await,
        };
        fates[place] = Some(fate.unwrap_or_else(|error| {
            missed(&error);
            PaymentFate::Unknown(Uncertainty::NodeBehind)
        }));
    }
    Ok(fates.into_iter().flatten().collect())
}

async fn read_nonces(rpc: &Rpc, queries: &[&PaymentQuery]) -> Result<Vec<NonceReading>, RpcError> {
    let settings = xdr::LedgerKey::ConfigSetting(xdr::LedgerKeyConfigSetting {
        config_setting_id: xdr::ConfigSettingId::StateArchival,
    });
    let mut readings = Vec::with_capacity(queries.len());
    for batch in queries.chunks(PAYMENTS_PER_REQUEST) {
        let nonces: Vec<_> = batch.iter().map(|query| query.authorization.nonce_key()).collect();
        let keys: Vec<_> = nonces.iter().chain([&settings]).cloned().collect();
        let entries = rpc.get_ledger_entries(&keys).await?;
        let min_life = match entries.get(&settings).map(|entry| &entry.data) {
            Some(xdr::LedgerEntryData::ConfigSetting(xdr::ConfigSettingEntry::StateArchival(
                archival,
            ))) => archival.min_temporary_ttl,
            _ => 0,
        };
        readings.extend(nonces.iter().map(|key| NonceReading {
            at: entries.latest_ledger,
            spent_in: entries.get(key).map(|entry| entry.last_modified_ledger),
            min_life,
        }));
    }
    Ok(readings)
}

/// The transactions read so far, shared by all the payments of one call.
struct Evidence<'a> {
    rpc: &'a Rpc,
    /// A nonce that was spent by `since_ledger` was spent on something else.
    only_new: bool,
    asked: HashSet<Digest>,
    /// Those of `asked` that were found successful and understood.
    understood: HashSet<Digest>,
    spenders: HashMap<Nonce, Vec<Arc<Effects>>>,
    oldest_ledger: Option<u32>,
}

impl<'a> Evidence<'a> {
    fn new(rpc: &'a Rpc) -> Self {
        let (asked, understood, spenders) = Default::default();
        Self { rpc, only_new: false, asked, understood, spenders, oldest_ledger: None }
    }

    fn spends(&self, query: &PaymentQuery) -> Vec<Spend> {
        let payment = &query.authorization;
        let spenders = self.spenders.get(&(payment.payer(), payment.nonce)).into_iter().flatten();
        let is_old = |spend: &Spend| matches!(spend, Spend::ThisPayment(paid) if self.is_old(query, paid.ledger));
        let spends = spenders.filter_map(|effects| effects.spend_of(payment));
        spends.filter(|spend| !is_old(spend)).collect()
    }

    fn is_old(&self, query: &PaymentQuery, ledger: u32) -> bool {
        self.only_new && ledger <= query.since_ledger
    }

    fn decide(&self, query: &PaymentQuery, nonce: &NonceReading) -> Step {
        match nonce.spent_in.filter(|&ledger| self.is_old(query, ledger)) {
            Some(ledger) => decide(query, nonce, &[Spend::SomethingElse { ledger }]),
            None => decide(query, nonce, &self.spends(query)),
        }
    }

    /// Says whether the transaction succeeded and was understood.
    fn add(&mut self, record: &TransactionRecord) -> bool {
        let Some(effects) = Effects::of(record, self.rpc.network()) else { return false };
        let effects = Arc::new(effects);
        for &nonce in effects.spent() {
            self.spenders.entry(nonce).or_default().push(Arc::clone(&effects));
        }
        true
    }

    async fn look_up(&mut self, hashes: &[Digest]) {
        let rpc = self.rpc;
        let new: Vec<_> = hashes.iter().copied().filter(|&hash| self.asked.insert(hash)).collect();
        let mut lookups = stream::iter(new)
            .map(|hash| async move { (hash, rpc.get_transaction(hash).await) })
            .buffer_unordered(FEW_TRANSACTIONS);
        while let Some((hash, lookup)) = lookups.next().await {
            match lookup.map(|lookup| lookup.found) {
                Ok(Some(record)) if self.add(&record) => drop(self.understood.insert(hash)),
                Ok(_) => {}
                Err(error) => missed(&error),
            }
        }
    }

    /// Looks for the transactions in `ledger` that spent the nonces of `queries`.
    async fn explain_spends(&mut self, ledger: u32, queries: &[&PaymentQuery]) {
        let hints: Option<Vec<_>> = queries.iter().map(|query| query.hint).collect();
        if let Some(hints) = hints.filter(|hints| hints.len() <= FEW_TRANSACTIONS) {
            self.look_up(&hints).await;
        }
        let mut start = Start::Ledger(ledger);
        for _ in 0..MAX_LEDGER_PAGES {
            if queries.iter().all(|query| self.is_explained(query, ledger)) {
                return;
            }
            let page = match self.rpc.get_transactions(&start, MAX_TRANSACTIONS_PER_PAGE).await {
                Ok(page) => page,
                Err(error) => return missed(&error),
            };
            let inside = page.transactions.iter().take_while(|record| record.ledger <= ledger);
            let read = inside.map(|record| self.add(record)).count();
            if read == 0 || read < page.transactions.len() {
                return;
            }
            start = Start::Cursor(page.cursor);
        }
    }

    fn is_explained(&self, query: &PaymentQuery, ledger: u32) -> bool {
        let spends = self.spends(query);
        shown_by(&spends).is_some() || spends.contains(&Spend::SomethingElse { ledger })
    }

    async fn oldest_ledger(&mut self) -> Result<u32, RpcError> {
        match self.oldest_ledger {
            Some(ledger) => Ok(ledger),
            None => Ok(*self.oldest_ledger.insert(self.rpc.get_health().await?.oldest_ledger)),
        }
    }

    async fn why_unread(&mut self, ledger: u32) -> Result<PaymentFate, RpcError> {
        let is_gone = ledger < self.oldest_ledger().await?;
        let reason = if is_gone { Uncertainty::HistoryGone } else { Uncertainty::NodeBehind };
        Ok(PaymentFate::Unknown(reason))
    }

    /// Checks the transaction of every transfer in `search` that equals the payment's.
    async fn search(
        &mut self,
        query: &PaymentQuery,
        search: &Search,
    ) -> Result<PaymentFate, RpcError> {
        self.look_up(query.hint.as_slice()).await;
        if let Some(fate) = shown_by(&self.spends(query)) {
            return Ok(fate);
        }
        let (rpc, transfer, last) =
            (self.rpc, &query.authorization.transfer, *search.ledgers.end());
        let mut first = self.oldest_ledger().await?.max(*search.ledgers.start());
        let mut listing = equal_transfers(rpc, transfer, first, last).await;
        // The node may have dropped its oldest ledger since it named it.
        if matches!(listing, Err(RpcError::Refused { .. })) && first < search.needed_from {
            first = search.needed_from;
            listing = equal_transfers(rpc, transfer, first, last).await;
        }
        let Listing { mut candidates, cut_short } = listing?;

        // The likeliest come first: those from the payment's known life.
        candidates.sort_by_key(|&(ledger, _)| ledger < search.needed_from);
        let hashes: Vec<_> = candidates.iter().map(|&(_, hash)| hash).collect();
        for batch in hashes.chunks(FEW_TRANSACTIONS).take(MAX_CANDIDATES / FEW_TRANSACTIONS) {
            self.look_up(batch).await;
            if let Some(fate) = shown_by(&self.spends(query)) {
                return Ok(fate);
            }
        }
        let doubt = if hashes.iter().all(|hash| self.understood.contains(hash)) {
            cut_short
        } else if hashes.iter().all(|hash| self.asked.contains(hash)) {
            Some(Uncertainty::NodeBehind)
        } else {
            Some(Uncertainty::TooManyCandidates)
        };
        Ok(doubt.map_or_else(|| search.when_absent(first), PaymentFate::Unknown))
    }
}

struct Listing {
    /// The ledger and the transaction of each transfer.
    candidates: Vec<(u32, Digest)>,
    /// Why there may be more.
    cut_short: Option<Uncertainty>,
}

/// Lists the transfers equal to `transfer` in the ledgers from `first` to `last`.
async fn equal_transfers(
    rpc: &Rpc,
    transfer: &Transfer,
    first: u32,
    last: u32,
) -> Result<Listing, RpcError> {
    let mut candidates = Vec::new();
    if first > last {
        return Ok(Listing { candidates, cut_short: None });
    }
    let filters = [transfer_filter(transfer)];
    let (mut start, mut next_unscanned) = (Start::Ledger(first), first);
    for _ in 0..MAX_EVENT_PAGES {
        let page = rpc.get_events(&start, Some(last), &filters, EVENTS_PER_PAGE).await?;
        let equal = page.events.iter().filter(|event| event.transfer() == Some(*transfer));
        let inside = equal.filter(|event| event.ledger <= last);
        candidates.extend(inside.map(|event| (event.ledger, event.tx_hash)));

        // Each page may come from another node, with another history.
        let has_all = page.oldest_ledger <= next_unscanned && page.latest_ledger >= last;
        match page.scanned_through(EVENTS_PER_PAGE).filter(|_| has_all) {
            None => return Ok(Listing { candidates, cut_short: Some(Uncertainty::NodeBehind) }),
            Some(scanned) if scanned >= last => return Ok(Listing { candidates, cut_short: None }),
            Some(scanned) => next_unscanned = scanned + 1,
        }
        start = Start::Cursor(page.cursor);
    }
    Ok(Listing { candidates, cut_short: Some(Uncertainty::TooManyCandidates) })
}

fn transfer_filter(transfer: &Transfer) -> EventFilter {
    let (name, holder) = (TopicSegment::named, TopicSegment::holder);
    EventFilter {
        contract_ids: vec![transfer.asset],
        topics: vec![
            vec![name("transfer"), holder(transfer.from), holder(transfer.to), TopicSegment::Rest],
            vec![name("burn"), holder(transfer.from), TopicSegment::Any],
            vec![name("mint"), holder(transfer.to), TopicSegment::Any],
        ],
    }
}

fn missed(error: &RpcError) {
    tracing::debug!(error = %Causes(error), "part of the search for a payment failed");
}
