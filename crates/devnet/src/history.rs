//! Closed ledgers, for as long as they are kept.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use stellar_xdr::{
    ContractEvent, FeeBumpTransactionInnerTx, GeneralizedTransactionSet, Hash, LedgerCloseMeta,
    LedgerCloseMetaV2, LedgerHeaderHistoryEntry, SorobanTransactionMetaExt, TransactionEnvelope,
    TransactionEventStage, TransactionMeta, TransactionPhase, TransactionResultMetaV1,
    TransactionResultResult as Code, TxSetComponent,
};

use crate::{codec, ledger::state::Ledger};

/// Bytes of XDR kept, however few ledgers that is: about 35,000 payments.
const MAX_HISTORY_BYTES: usize = 256 << 20;
/// Earlier states kept, which is how far the RPC can be made to lag.
pub const MAX_LAG_LEDGERS: usize = 256;

/// Where in the chain's order something happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub ledger: u32,
    /// From 1. Fees are charged at 0, and refunded at the maximum.
    pub transaction: u32,
    pub operation: u32,
    pub event: u32,
}

impl Position {
    const MAX_TRANSACTION: u32 = (1 << 20) - 1;
    const MAX_OPERATION: u32 = (1 << 12) - 1;

    pub fn end_of(ledger: u32) -> Self {
        let (transaction, operation) = (Self::MAX_TRANSACTION, Self::MAX_OPERATION);
        Self { ledger, transaction, operation, event: u32::MAX }
    }

    /// Stellar's total order id.
    pub fn id(self) -> u64 {
        u64::from(self.ledger) << 32 | u64::from(self.transaction << 12 | self.operation)
    }

    pub fn from_id(id: u64, event: u32) -> Self {
        let (ledger, low) = ((id >> 32) as u32, id as u32);
        Self { ledger, transaction: low >> 12, operation: low & Self::MAX_OPERATION, event }
    }
}

pub struct RecordedEvent {
    pub position: Position,
    /// An index into the ledger's transactions.
    pub transaction: usize,
    pub event: ContractEvent,
}

/// A transaction, with its parts kept as XDR, which is far smaller than their decoded form.
pub struct RecordedTransaction {
    pub hash: Hash,
    pub inner_hash: Option<Hash>,
    pub succeeded: bool,
    pub is_soroban: bool,
    /// As `getFeeStats` counts it: per transaction for Soroban, else per operation.
    pub inclusion_fee: i64,
    pub envelope: Vec<u8>,
    pub result: Vec<u8>,
    pub meta: Vec<u8>,
}

pub struct ClosedLedger {
    pub header: LedgerHeaderHistoryEntry,
    /// The `LedgerCloseMeta`.
    pub xdr: Vec<u8>,
    pub transactions: Vec<RecordedTransaction>,
    /// In order of position.
    pub events: Vec<RecordedEvent>,
    /// What the imaginary traffic that filled the ledger paid, under a fee floor.
    pub crowd_fee: Option<i64>,
}

impl ClosedLedger {
    pub fn new(record: LedgerCloseMetaV2, crowd_fee: Option<i64>) -> Self {
        let transactions = envelopes(&record.tx_set)
            .zip(record.tx_processing.iter())
            .map(|(envelope, processed)| RecordedTransaction::new(envelope, processed))
            .collect();
        let (header, events) = (record.ledger_header.clone(), events(&record));
        let xdr = codec::encode(&LedgerCloseMeta::V2(record));
        Self { header, xdr, transactions, events, crowd_fee }
    }

    pub fn sequence(&self) -> u32 {
        self.header.header.ledger_seq
    }

    pub fn close_time(&self) -> u64 {
        self.header.header.scp_value.close_time.0
    }

    /// Each transaction is held twice: in the ledger's record, and on its own.
    fn bytes(&self) -> usize {
        2 * self.xdr.len()
    }

    fn hashes(&self) -> impl Iterator<Item = (&Hash, usize)> {
        self.transactions.iter().enumerate().flat_map(|(index, transaction)| {
            transaction.inner_hash.iter().chain([&transaction.hash]).map(move |hash| (hash, index))
        })
    }
}

/// This network lists a ledger's transactions in the order that it applied them.
fn envelopes(set: &GeneralizedTransactionSet) -> impl Iterator<Item = &TransactionEnvelope> {
    let GeneralizedTransactionSet::V1(set) = set;
    let lists = set.phases.iter().flat_map(|phase| match phase {
        TransactionPhase::V0(components) => components
            .iter()
            .map(|TxSetComponent::TxsetCompTxsMaybeDiscountedFee(component)| &component.txs)
            .collect::<Vec<_>>(),
        TransactionPhase::V1(parallel) => {
            let clusters = parallel.execution_stages.iter().flat_map(|stage| stage.0.iter());
            clusters.map(|cluster| &cluster.0).collect()
        }
    });
    lists.flat_map(|list| list.iter())
}

fn events(record: &LedgerCloseMetaV2) -> Vec<RecordedEvent> {
    let ledger = record.ledger_header.header.ledger_seq;
    let (mut charges, mut refunds, mut events) = (0.., 0.., Vec::new());
    for (index, processed) in record.tx_processing.iter().enumerate() {
        let TransactionMeta::V4(meta) = &processed.tx_apply_processing else { continue };
        let mut record = |transaction, operation, event, body: &ContractEvent| {
            let position = Position { ledger, transaction, operation, event };
            events.push(RecordedEvent { position, transaction: index, event: body.clone() });
        };
        for fee in meta.events.iter() {
            let (transaction, counter) = match fee.stage {
                TransactionEventStage::BeforeAllTxs => (0, &mut charges),
                _ => (Position::MAX_TRANSACTION, &mut refunds),
            };
            record(transaction, 0, counter.next().unwrap_or(u32::MAX), &fee.event);
        }
        for (operation, outcome) in (0..).zip(meta.operations.iter()) {
            for (number, event) in (0..).zip(outcome.events.iter()) {
                record(index as u32 + 1, operation, number, event);
            }
        }
    }
    events.sort_by_key(|event| event.position);
    events
}

impl RecordedTransaction {
    fn new(envelope: &TransactionEnvelope, processed: &TransactionResultMetaV1) -> Self {
        let result = &processed.result.result;
        let inner_hash = match &result.result {
            Code::TxFeeBumpInnerSuccess(inner) | Code::TxFeeBumpInnerFailed(inner) => {
                Some(inner.transaction_hash.clone())
            }
            _ => None,
        };
        let operations = match envelope {
            TransactionEnvelope::TxV0(v0) => v0.tx.operations.len(),
            TransactionEnvelope::Tx(v1) => v1.tx.operations.len(),
            TransactionEnvelope::TxFeeBump(bump) => {
                let FeeBumpTransactionInnerTx::Tx(inner) = &bump.tx.inner_tx;
                inner.tx.operations.len()
            }
        };
        let soroban = match &processed.tx_apply_processing {
            TransactionMeta::V4(meta) => meta.soroban_meta.as_ref(),
            _ => None,
        };
        let inclusion_fee = match soroban.map(|meta| &meta.ext) {
            Some(SorobanTransactionMetaExt::V1(fees)) => {
                result.fee_charged
                    - fees.total_non_refundable_resource_fee_charged
                    - fees.total_refundable_resource_fee_charged
            }
            _ => result.fee_charged / operations.max(1) as i64,
        };
        Self {
            hash: processed.result.transaction_hash.clone(),
            inner_hash,
            succeeded: matches!(result.result, Code::TxSuccess(_) | Code::TxFeeBumpInnerSuccess(_)),
            is_soroban: soroban.is_some(),
            inclusion_fee,
            envelope: codec::encode(envelope),
            result: codec::encode(result),
            meta: codec::encode(&processed.tx_apply_processing),
        }
    }
}

/// The chain as one RPC reply sees it.
pub struct View {
    pub state: Arc<Ledger>,
    pub latest: Arc<ClosedLedger>,
    pub oldest: Arc<ClosedLedger>,
    /// Ledgers that the node says it keeps.
    pub retention: u32,
}

/// Consecutive ledgers and the latest states. Neither list is ever empty.
pub struct History {
    retention: u32,
    ledgers: VecDeque<Arc<ClosedLedger>>,
    states: VecDeque<Arc<Ledger>>,
    by_hash: HashMap<Hash, (u32, usize)>,
    bytes: usize,
}

impl History {
    /// `ledgers` must end with the one that produced `state`.
    pub fn new(retention: u32, ledgers: Vec<Arc<ClosedLedger>>, state: Ledger) -> Self {
        let states = VecDeque::from([Arc::new(state)]);
        let mut history =
            Self { retention, ledgers: VecDeque::new(), states, by_hash: HashMap::new(), bytes: 0 };
        ledgers.into_iter().for_each(|ledger| history.record(ledger));
        history
    }

    pub fn push(&mut self, ledger: Arc<ClosedLedger>, state: Ledger) {
        self.record(ledger);
        self.states.push_back(Arc::new(state));
        while self.states.len() > self.ledgers.len().min(MAX_LAG_LEDGERS + 1) {
            self.states.pop_front();
        }
    }

    /// Replaces the latest state, after a gift.
    pub fn amend(&mut self, state: Ledger) {
        self.states.pop_back();
        self.states.push_back(Arc::new(state));
    }

    pub fn state(&self) -> Arc<Ledger> {
        self.states[self.states.len() - 1].clone()
    }

    pub fn oldest_sequence(&self) -> u32 {
        self.ledgers[0].sequence()
    }

    /// The chain as a node sees it that is `lag` ledgers behind and keeps at most `window`.
    pub fn view(&self, lag: u32, window: Option<u32>) -> View {
        let lag = (lag as usize).min(self.states.len() - 1);
        let retention = window.map_or(self.retention, |window| window.clamp(1, self.retention));
        let latest = self.ledgers.len() - 1 - lag;
        View {
            state: self.states[self.states.len() - 1 - lag].clone(),
            latest: self.ledgers[latest].clone(),
            oldest: self.ledgers[latest.saturating_sub(retention as usize - 1)].clone(),
            retention,
        }
    }

    /// The kept ledgers from `first` to `last`, both included.
    pub fn range(&self, first: u32, last: u32) -> impl Iterator<Item = &Arc<ClosedLedger>> {
        let skipped = first.saturating_sub(self.oldest_sequence()) as usize;
        let rest = self.ledgers.range(skipped.min(self.ledgers.len())..);
        rest.take_while(move |ledger| ledger.sequence() <= last)
    }

    /// A transaction's ledger and index, by its own hash or its fee bump's.
    pub fn find(&self, hash: &Hash) -> Option<(Arc<ClosedLedger>, usize)> {
        let &(sequence, index) = self.by_hash.get(hash)?;
        Some((self.range(sequence, sequence).next()?.clone(), index))
    }

    fn record(&mut self, ledger: Arc<ClosedLedger>) {
        let places =
            ledger.hashes().map(|(hash, index)| (hash.clone(), (ledger.sequence(), index)));
        self.by_hash.extend(places);
        self.bytes += ledger.bytes();
        self.ledgers.push_back(ledger);
        while self.ledgers.len() > 1
            && (self.ledgers.len() > self.retention as usize || self.bytes > MAX_HISTORY_BYTES)
            && let Some(forgotten) = self.ledgers.pop_front()
        {
            self.bytes -= forgotten.bytes();
            for (hash, _) in forgotten.hashes() {
                self.by_hash.remove(hash);
            }
        }
    }
}
