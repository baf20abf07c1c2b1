//! Whether a transaction may enter a ledger.

use ed25519_dalek::{Signature, VerifyingKey};
use stellar_xdr::{
    AccountId, DecoratedSignature, FeeBumpTransactionInnerTx, Hash, InnerTransactionResult,
    InnerTransactionResultExt, InnerTransactionResultPair, InvokeHostFunctionOp, Memo,
    MuxedAccount, Operation, OperationBody, OperationResult, Preconditions, PreconditionsV2,
    SorobanTransactionData, Transaction, TransactionEnvelope, TransactionExt, TransactionResult,
    TransactionResultExt, TransactionResultResult as Code, VecM,
};

use super::{
    accounts, classic, resources,
    rules::{BASE_FEE, Rules},
    state::Entries,
};
use crate::codec;

/// Why a transaction was turned away.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub result: TransactionResult,
    pub reason: Option<String>,
}

/// The ledger that a transaction would enter, and the span in which it may close.
#[derive(Clone, Copy)]
pub struct Moment {
    pub sequence: u32,
    pub earliest: u64,
    pub latest: u64,
}

/// A well-formed transaction, in a fee bump or not.
pub struct Candidate {
    pub envelope: TransactionEnvelope,
    /// The outer hash, for a fee bump.
    pub hash: Hash,
    pub inner_hash: Option<Hash>,
    pub transaction: Transaction,
    pub source: AccountId,
    pub fee_source: AccountId,
    /// The most that the fee source pays, resource fee included.
    pub max_fee: i64,
    pub non_refundable_fee: i64,
    /// No account can gain signers here, so signatures are judged once, without the ledger.
    authorization: Result<(), Refusal>,
}

/// The transaction inside any kind of envelope, and its own signatures.
pub fn open(envelope: &TransactionEnvelope) -> (Transaction, &[DecoratedSignature]) {
    match envelope {
        TransactionEnvelope::TxV0(v0) => ((&v0.tx).into(), &v0.signatures),
        TransactionEnvelope::Tx(v1) => (v1.tx.clone(), &v1.signatures),
        TransactionEnvelope::TxFeeBump(bump) => {
            let FeeBumpTransactionInnerTx::Tx(v1) = &bump.tx.inner_tx;
            (v1.tx.clone(), &v1.signatures)
        }
    }
}

impl Candidate {
    /// Makes every check that needs no ledger. `hash` is the envelope's.
    pub fn new(rules: &Rules, envelope: TransactionEnvelope, hash: Hash) -> Result<Self, Refusal> {
        let (transaction, _) = open(&envelope);
        let source = transaction.source_account.clone().account_id();
        let (fee_source, max_fee, inner_hash, inner_bytes) = match &envelope {
            TransactionEnvelope::TxFeeBump(bump) => (
                bump.tx.fee_source.clone().account_id(),
                bump.tx.fee,
                transaction.hash(rules.network_id).ok().map(Hash),
                codec::encode(&bump.tx.inner_tx).len(),
            ),
            plain => (source.clone(), transaction.fee.into(), None, codec::encode(plain).len()),
        };
        let mut candidate = Self {
            envelope,
            hash,
            inner_hash,
            transaction,
            source,
            fee_source,
            max_fee,
            non_refundable_fee: 0,
            authorization: Ok(()),
        };
        let results = candidate.check_operations()?;
        candidate.non_refundable_fee = candidate.check_soroban(rules, inner_bytes)?;
        candidate.check_bid()?;
        candidate.authorization = candidate.check_signatures(results);
        Ok(candidate)
    }

    pub fn soroban(&self) -> Option<(&InvokeHostFunctionOp, &SorobanTransactionData)> {
        match (&self.transaction.operations.first()?.body, &self.transaction.ext) {
            (OperationBody::InvokeHostFunction(op), TransactionExt::V1(data)) => Some((op, data)),
            _ => None,
        }
    }

    pub fn resource_fee(&self) -> i64 {
        self.soroban().map_or(0, |(_, data)| data.resource_fee)
    }

    /// A fee bump counts as one more operation.
    pub fn billed_operations(&self) -> i64 {
        self.transaction.operations.len() as i64 + i64::from(self.inner_hash.is_some())
    }

    /// The inclusion bid, in stroops per operation.
    pub fn bid(&self) -> i64 {
        self.max_fee.saturating_sub(self.resource_fee()) / self.billed_operations()
    }

    /// The fee before any refund, where a place costs `price` per operation.
    pub fn fee_at(&self, price: i64) -> i64 {
        price.saturating_mul(self.billed_operations()).saturating_add(self.resource_fee())
    }

    pub fn source_of(&self, operation: &Operation) -> AccountId {
        operation.source_account.clone().map_or(self.source.clone(), MuxedAccount::account_id)
    }

    /// Makes the checks that need the ledger. `committed` is what the fee source has promised
    /// to other transactions.
    pub fn check(&self, entries: &Entries, at: Moment, committed: i64) -> Result<(), Refusal> {
        let refuse = |code| Err(self.refusal(code, None));
        let conditions = self.conditions();
        let time = conditions.time_bounds.unwrap_or_default();
        let ledgers = conditions.ledger_bounds.unwrap_or_default();
        if time.min_time.0 > at.earliest || ledgers.min_ledger > at.sequence {
            return refuse(Code::TxTooEarly);
        }
        if (1..at.latest).contains(&time.max_time.0)
            || (1..=at.sequence).contains(&ledgers.max_ledger)
        {
            return refuse(Code::TxTooLate);
        }
        let Some(payer) = accounts::account(entries, &self.fee_source) else {
            return Err(self.fee_refusal(Code::TxNoAccount, self.fee_at(BASE_FEE)));
        };
        let Some(source) = accounts::account(entries, &self.source) else {
            return refuse(Code::TxNoAccount);
        };
        let sequence = self.transaction.seq_num.0;
        let lowest = conditions.min_seq_num.map_or(sequence.saturating_sub(1), |min| min.0);
        if !(lowest..sequence).contains(&source.seq_num.0) {
            return refuse(Code::TxBadSeq);
        }
        self.authorization.clone()?;
        if accounts::spendable(payer).saturating_sub(committed) < self.max_fee {
            return Err(self.fee_refusal(Code::TxInsufficientBalance, self.fee_at(BASE_FEE)));
        }
        Ok(())
    }

    /// The result as the network reports it: a fee bump wraps its inner transaction's.
    pub fn result(&self, code: Code, fee_charged: i64) -> TransactionResult {
        let result = match &self.inner_hash {
            None => code,
            Some(inner_hash) => {
                // The inner result type has the same codes and encoding, less the fee bump's.
                let inner = codec::decode(&codec::encode(&code));
                let pair = InnerTransactionResultPair {
                    transaction_hash: inner_hash.clone(),
                    result: InnerTransactionResult {
                        fee_charged: 0,
                        result: inner.expect("fee bumps do not nest"),
                        ext: InnerTransactionResultExt::V0,
                    },
                };
                match code {
                    Code::TxSuccess(_) => Code::TxFeeBumpInnerSuccess(pair),
                    _ => Code::TxFeeBumpInnerFailed(pair),
                }
            }
        };
        TransactionResult { fee_charged, result, ext: TransactionResultExt::V0 }
    }

    /// Refuses the transaction itself.
    pub fn refusal(&self, code: Code, reason: Option<String>) -> Refusal {
        Refusal { result: self.result(code, self.fee_at(BASE_FEE)), reason }
    }

    /// Refuses whoever pays: the fee bump, if there is one. `fee` is what would be needed.
    pub fn fee_refusal(&self, result: Code, fee: i64) -> Refusal {
        let result = TransactionResult { fee_charged: fee, result, ext: TransactionResultExt::V0 };
        Refusal { result, reason: None }
    }

    fn conditions(&self) -> PreconditionsV2 {
        let time_bounds = match &self.transaction.cond {
            Preconditions::V2(conditions) => return conditions.clone(),
            Preconditions::Time(bounds) => Some(bounds.clone()),
            Preconditions::None => None,
        };
        PreconditionsV2 { time_bounds, ..PreconditionsV2::default() }
    }

    fn check_operations(&self) -> Result<Vec<OperationResult>, Refusal> {
        let operations = &self.transaction.operations;
        if operations.is_empty() {
            return Err(self.refusal(Code::TxMissingOperation, None));
        }
        let conditions = self.conditions();
        let lacking = [
            (conditions.min_seq_age.0 != 0, "minSeqAge"),
            (conditions.min_seq_ledger_gap != 0, "minSeqLedgerGap"),
            (!conditions.extra_signers.is_empty(), "extraSigners"),
        ];
        if let Some((_, name)) = lacking.iter().find(|(is_used, _)| *is_used) {
            let reason = format!("the devnet does not support the precondition {name}");
            return Err(self.refusal(Code::TxNotSupported, Some(reason)));
        }
        let (mut results, mut is_valid, mut reason) = (Vec::new(), true, None);
        for operation in operations.iter() {
            let verdict = classic::check(&operation.body, &self.source_of(operation));
            if verdict == Err(OperationResult::OpNotSupported) {
                reason.get_or_insert_with(|| classic::unsupported(&operation.body));
            }
            is_valid &= verdict.is_ok();
            results.push(verdict.unwrap_or_else(|failure| failure));
        }
        if !is_valid {
            return Err(self.refusal(Code::TxFailed(codec::list(results)), reason));
        }
        Ok(results)
    }

    /// Returns the non-refundable resource fee.
    fn check_soroban(&self, rules: &Rules, envelope_bytes: usize) -> Result<i64, Refusal> {
        let Transaction { operations, ext, memo, source_account, fee, .. } = &self.transaction;
        let refuse = |code, reason: &str| Err(self.refusal(code, Some(reason.to_owned())));
        let invokes = |op: &Operation| matches!(op.body, OperationBody::InvokeHostFunction(_));
        if !operations.iter().any(invokes) && *ext == TransactionExt::V0 {
            return Ok(0);
        }
        let Some((op, data)) = self.soroban().filter(|_| operations.len() == 1) else {
            let reason = "a Soroban transaction is one InvokeHostFunction and its simulated data";
            return refuse(Code::TxMalformed, reason);
        };
        let sources = operations.iter().filter_map(|op| op.source_account.as_ref());
        let is_muxed = |account| matches!(account, &MuxedAccount::MuxedEd25519(_));
        if *memo != Memo::None || sources.chain([source_account]).any(is_muxed) {
            let reason = "a Soroban transaction cannot have a memo or a muxed source";
            return refuse(Code::TxSorobanInvalid, reason);
        }
        if self.inner_hash.is_none() && data.resource_fee > i64::from(*fee) {
            return refuse(Code::TxSorobanInvalid, "the resource fee is more than the whole fee");
        }
        resources::check(rules, data, &op.host_function, resources::size(envelope_bytes))
            .map_err(|reason| self.refusal(Code::TxSorobanInvalid, Some(reason)))
    }

    /// A fee bump may not bid less than the transaction inside it.
    fn check_bid(&self) -> Result<(), Refusal> {
        let inner_fee = i64::from(self.transaction.fee) - self.resource_fee();
        let lowest = BASE_FEE.max(inner_fee / self.transaction.operations.len() as i64);
        if self.bid() < lowest {
            return Err(self.fee_refusal(Code::TxInsufficientFee, self.fee_at(lowest)));
        }
        Ok(())
    }

    fn check_signatures(&self, mut results: Vec<OperationResult>) -> Result<(), Refusal> {
        let signatures: &VecM<DecoratedSignature, 20> = match &self.envelope {
            TransactionEnvelope::TxV0(v0) => &v0.signatures,
            TransactionEnvelope::Tx(v1) => &v1.signatures,
            TransactionEnvelope::TxFeeBump(bump) => {
                let refuse = |code| Err(self.fee_refusal(code, self.fee_at(BASE_FEE)));
                if !has_signed(&self.fee_source, &self.hash, &bump.signatures) {
                    return refuse(Code::TxBadAuth);
                }
                if bump.signatures.len() > 1 {
                    return refuse(Code::TxBadAuthExtra);
                }
                let FeeBumpTransactionInnerTx::Tx(inner) = &bump.tx.inner_tx;
                &inner.signatures
            }
        };
        let hash = self.inner_hash.as_ref().unwrap_or(&self.hash);
        if !has_signed(&self.source, hash, signatures) {
            return Err(self.refusal(Code::TxBadAuth, None));
        }
        let mut signers = vec![self.source.clone()];
        for (index, operation) in self.transaction.operations.iter().enumerate() {
            let source = self.source_of(operation);
            if signers.contains(&source) {
                continue;
            }
            if !has_signed(&source, hash, signatures) {
                results[index] = OperationResult::OpBadAuth;
                return Err(self.refusal(Code::TxFailed(codec::list(results)), None));
            }
            signers.push(source);
        }
        if signatures.len() > signers.len() {
            return Err(self.refusal(Code::TxBadAuthExtra, None));
        }
        Ok(())
    }
}

fn has_signed(account: &AccountId, hash: &Hash, signatures: &[DecoratedSignature]) -> bool {
    let key = codec::public_key(account);
    let Ok(verifier) = VerifyingKey::from_bytes(&key) else { return false };
    signatures
        .iter()
        .filter(|signature| key.ends_with(&signature.hint.0))
        .filter_map(|signature| Signature::from_slice(&signature.signature.0).ok())
        .any(|signature| verifier.verify_strict(&hash.0, &signature).is_ok())
}
