//! Closes a ledger: charges every fee, applies every transaction, then refunds.

use soroban_env_host::LedgerInfo;
use stellar_xdr::{
    DependentTxCluster, ExtensionPoint, GeneralizedTransactionSet, InvokeHostFunctionOp,
    LedgerCloseMetaV2, LedgerHeader, LedgerHeaderHistoryEntry, LedgerKey, OperationMetaV2,
    OperationResult, OperationResultTr, ParallelTxExecutionStage, ParallelTxsComponent,
    SorobanTransactionData, SorobanTransactionMetaExt, SorobanTransactionMetaExtV1,
    SorobanTransactionMetaV2, StellarValue, TimePoint, TransactionMeta, TransactionMetaV4,
    TransactionPhase, TransactionResultMetaV1, TransactionResultPair,
    TransactionResultResult as Code, TransactionResultSet, TransactionSetV1, TxSetComponent,
    TxSetComponentTxsMaybeDiscountedFee,
};

use super::{
    accounts, classic, events,
    host::{Invocation, Modules},
    queue::{Lane, Selection},
    rules::Rules,
    state::{Draft, Ledger},
    transaction::Candidate,
};
use crate::codec::{self, list};

/// A transaction's outcome, before its refund.
struct Applied {
    code: Code,
    meta: TransactionMetaV4,
    refund: i64,
}

struct Closing<'a> {
    rules: &'a Rules,
    modules: &'a Modules,
    info: LedgerInfo,
    draft: Draft,
}

/// Returns the next ledger's entries and record. `lapsed` are temporary entries to delete.
pub fn close(
    rules: &Rules,
    modules: &Modules,
    previous: &Ledger,
    close_time: u64,
    selection: &Selection,
    lapsed: Vec<LedgerKey>,
) -> (Draft, LedgerCloseMetaV2) {
    let sequence = previous.sequence() + 1;
    let mut draft = Draft::new(previous.entries.clone(), sequence);
    lapsed.iter().for_each(|key| draft.remove(key));
    draft.take_changes();
    let mut closing =
        Closing { rules, modules, info: rules.ledger_info(sequence, close_time), draft };
    let tx_processing = closing.process(selection);

    let previous_ledger_hash = codec::hash(&previous.header);
    let tx_set = GeneralizedTransactionSet::V1(TransactionSetV1 {
        previous_ledger_hash: previous_ledger_hash.clone(),
        phases: list([classic_phase(&selection.classic), soroban_phase(&selection.soroban)]),
    });
    let results = list(tx_processing.iter().map(|processed| processed.result.clone()));
    let fees = results.iter().map(|pair| pair.result.fee_charged);
    let header = LedgerHeader {
        ledger_seq: sequence,
        previous_ledger_hash,
        scp_value: StellarValue {
            tx_set_hash: codec::hash(&tx_set),
            close_time: TimePoint(close_time),
            ..StellarValue::default()
        },
        fee_pool: fees.fold(previous.header.fee_pool, i64::saturating_add),
        tx_set_result_hash: codec::hash(&TransactionResultSet { results }),
        ..previous.header.clone()
    };
    let record = LedgerCloseMetaV2 {
        tx_set,
        tx_processing: list(tx_processing),
        evicted_keys: list(lapsed),
        ..empty_record(header)
    };
    (closing.draft, record)
}

pub fn empty_record(header: LedgerHeader) -> LedgerCloseMetaV2 {
    let ledger_header =
        LedgerHeaderHistoryEntry { hash: codec::hash(&header), header, ext: Default::default() };
    LedgerCloseMetaV2 { ledger_header, ..LedgerCloseMetaV2::default() }
}

fn classic_phase(lane: &Lane) -> TransactionPhase {
    let txs = list(lane.transactions.iter().map(|candidate| candidate.envelope.clone()));
    let component = (!txs.is_empty())
        .then_some(TxSetComponentTxsMaybeDiscountedFee { base_fee: Some(lane.price), txs });
    TransactionPhase::V0(list(component.map(TxSetComponent::TxsetCompTxsMaybeDiscountedFee)))
}

fn soroban_phase(lane: &Lane) -> TransactionPhase {
    let txs = list(lane.transactions.iter().map(|candidate| candidate.envelope.clone()));
    let stage =
        (!txs.is_empty()).then(|| ParallelTxExecutionStage(list([DependentTxCluster(txs)])));
    let execution_stages = list(stage);
    TransactionPhase::V1(ParallelTxsComponent { base_fee: Some(lane.price), execution_stages })
}

impl Closing<'_> {
    fn process(&mut self, selection: &Selection) -> Vec<TransactionResultMetaV1> {
        let mut charged = Vec::new();
        for lane in [&selection.classic, &selection.soroban] {
            for candidate in &lane.transactions {
                let mut fee = candidate.fee_at(lane.price);
                self.draft.update_account(&candidate.fee_source, |payer| {
                    fee = fee.min(payer.balance);
                    payer.balance -= fee;
                });
                charged.push((candidate, fee, self.draft.take_changes()));
            }
        }
        let applied: Vec<_> = charged.iter().map(|(candidate, ..)| self.apply(candidate)).collect();
        let mut processed = Vec::new();
        for ((candidate, fee, fee_processing), applied) in charged.into_iter().zip(applied) {
            let (payer, refund) = (&candidate.fee_source, applied.refund.min(fee));
            if refund > 0 {
                self.draft
                    .update_account(payer, |it| it.balance = it.balance.saturating_add(refund));
            }
            let movements = [fee, -refund].into_iter().filter(|stroops| *stroops != 0);
            let events = list(movements.map(|stroops| events::fee(self.rules, payer, stroops)));
            processed.push(TransactionResultMetaV1 {
                ext: ExtensionPoint::V0,
                result: TransactionResultPair {
                    transaction_hash: candidate.hash.clone(),
                    result: candidate.result(applied.code, fee - refund),
                },
                fee_processing,
                tx_apply_processing: TransactionMeta::V4(TransactionMetaV4 {
                    events,
                    ..applied.meta
                }),
                post_tx_apply_fee_processing: self.draft.take_changes(),
            });
        }
        processed
    }

    /// A transaction that fails keeps its fee and its sequence number, and nothing else.
    fn apply(&mut self, candidate: &Candidate) -> Applied {
        // An earlier transaction of this ledger may have merged the source away, or made it anew.
        let sequence = candidate.transaction.seq_num.clone();
        let obstacle = match accounts::account(&self.draft.entries, &candidate.source) {
            None => Some(Code::TxNoAccount),
            Some(source) => (source.seq_num >= sequence).then_some(Code::TxBadSeq),
        };
        if let Some(code) = obstacle {
            let refund = candidate.resource_fee() - candidate.non_refundable_fee;
            return Applied { code, meta: TransactionMetaV4::default(), refund };
        }
        self.draft.update_account(&candidate.source, |source| source.seq_num = sequence);
        let tx_changes_before = self.draft.take_changes();
        let savepoint = self.draft.entries.clone();
        let mut applied = match candidate.soroban() {
            Some((operation, data)) => self.apply_soroban(candidate, operation, data),
            None => self.apply_classic(candidate),
        };
        if !matches!(applied.code, Code::TxSuccess(_)) {
            self.draft.roll_back(savepoint);
            applied.meta.operations = list([]);
        }
        applied.meta.tx_changes_before = tx_changes_before;
        applied
    }

    fn apply_classic(&mut self, candidate: &Candidate) -> Applied {
        let (mut results, mut operations) = (Vec::new(), Vec::new());
        for operation in candidate.transaction.operations.iter() {
            let source = &candidate.source_of(operation);
            if accounts::account(&self.draft.entries, source).is_none() {
                results.push(OperationResult::OpNoAccount);
                continue;
            }
            let savepoint = self.draft.entries.clone();
            let mut application = classic::Application {
                rules: self.rules,
                draft: &mut self.draft,
                source,
                memo: &candidate.transaction.memo,
                events: Vec::new(),
            };
            let result = application.run(&operation.body);
            let events = list(application.events);
            if result.is_ok() {
                let changes = self.draft.take_changes();
                operations.push(OperationMetaV2 { ext: ExtensionPoint::V0, changes, events });
            } else {
                self.draft.roll_back(savepoint);
            }
            results.push(result.unwrap_or_else(|failure| failure));
        }
        let outcome =
            if operations.len() == results.len() { Code::TxSuccess } else { Code::TxFailed };
        let meta = TransactionMetaV4 { operations: list(operations), ..Default::default() };
        Applied { code: outcome(list(results)), meta, refund: 0 }
    }

    fn apply_soroban(
        &mut self,
        candidate: &Candidate,
        operation: &InvokeHostFunctionOp,
        data: &SorobanTransactionData,
    ) -> Applied {
        let source = &candidate.source_of(&candidate.transaction.operations[0]);
        let refundable_fee = data.resource_fee - candidate.non_refundable_fee;
        let mut diagnostics = Vec::new();
        let result = |code| OperationResult::OpInner(OperationResultTr::InvokeHostFunction(code));
        let outcome = if accounts::account(&self.draft.entries, source).is_some() {
            let Self { rules, modules, info: ledger, draft } = self;
            let seed = candidate.hash.0;
            Invocation { rules, modules, ledger, source, operation, data, refundable_fee, seed }
                .run(draft, &mut diagnostics)
                .map_err(result)
        } else {
            Err(OperationResult::OpNoAccount)
        };

        let mut meta =
            TransactionMetaV4 { diagnostic_events: list(diagnostics), ..Default::default() };
        let mut fees = SorobanTransactionMetaExtV1 {
            total_non_refundable_resource_fee_charged: candidate.non_refundable_fee,
            ..Default::default()
        };
        let (code, return_value) = match outcome {
            Ok(success) => {
                fees.total_refundable_resource_fee_charged = success.refundable_fee;
                fees.rent_fee_charged = success.rent_fee;
                let (changes, events) = (self.draft.take_changes(), list(success.events));
                meta.operations =
                    list([OperationMetaV2 { ext: ExtensionPoint::V0, changes, events }]);
                (Code::TxSuccess(list([result(success.code)])), Some(success.return_value))
            }
            Err(failure) => (Code::TxFailed(list([failure])), None),
        };
        let refund = refundable_fee - fees.total_refundable_resource_fee_charged;
        let ext = SorobanTransactionMetaExt::V1(fees);
        meta.soroban_meta = Some(SorobanTransactionMetaV2 { ext, return_value });
        Applied { code, meta, refund }
    }
}
