//! Sending transactions, and finding them afterwards.

use serde::Deserialize;
use serde_json::{Value, json};
use stellar_xdr::{Hash, TransactionEnvelope, TransactionMeta, WriteXdr};

use super::{
    Answer, RpcError, merge,
    paging::{self, Paging, Start},
};
use crate::{
    codec,
    history::{ClosedLedger, Position},
    ledger::{events, queue::Admission},
    node::Node,
};

// Stellar RPC's page sizes.
const DEFAULT_TRANSACTIONS: usize = 50;
const MAX_TRANSACTIONS: usize = 200;

#[derive(Deserialize)]
pub struct Submission {
    transaction: String,
}

pub fn send(node: &Node, Submission { transaction }: Submission) -> Answer {
    let invalid = |_| RpcError::invalid_params("invalid_xdr");
    let envelope: TransactionEnvelope = codec::from_base64(&transaction).map_err(invalid)?;
    let hash = envelope.hash(node.rules.network_id).map_err(invalid)?;
    let latest = node.view().latest;
    let mut reply = json!({
        "hash": hex::encode(hash),
        "latestLedger": latest.sequence(),
        "latestLedgerCloseTime": latest.close_time().to_string(),
    });
    let status = match node.submit(envelope, Hash(hash)) {
        Admission::Pending => "PENDING",
        Admission::Duplicate => "DUPLICATE",
        Admission::TryAgainLater => "TRY_AGAIN_LATER",
        Admission::Refused(refusal) => {
            let code = refusal.result.result.name();
            tracing::info!(code, reason = refusal.reason, "transaction refused");
            reply["errorResultXdr"] = codec::to_base64(&refusal.result).into();
            if let Some(reason) = refusal.reason {
                reply["diagnosticEventsXdr"] = encode_all([&events::diagnostic(&reason)]);
            }
            "ERROR"
        }
    };
    reply["status"] = status.into();
    Ok(reply)
}

#[derive(Deserialize)]
pub struct Lookup {
    hash: String,
}

pub fn get(node: &Node, Lookup { hash: text }: Lookup) -> Answer {
    let mut hash = Hash([0; 32]);
    hex::decode_to_slice(&text, &mut hash.0)
        .map_err(|_| RpcError::invalid_params("hash must be 64 hexadecimal digits"))?;
    let (view, found) = node.read(|history, _| history.find(&hash));
    let visible = view.oldest.sequence()..=view.latest.sequence();
    let mut reply = match found.filter(|(ledger, _)| visible.contains(&ledger.sequence())) {
        Some((ledger, index)) => merge(
            describe(&ledger, index)?,
            json!({ "createdAt": ledger.close_time().to_string() }),
        ),
        None => json!({ "status": "NOT_FOUND" }),
    };
    reply["txHash"] = text.into();
    Ok(merge(reply, paging::window(&view)))
}

pub fn list(node: &Node, paging: Paging) -> Answer {
    let limit = node.faults.page_limit(paging.limit(DEFAULT_TRANSACTIONS, MAX_TRANSACTIONS)?);
    let after = match paging.start(|cursor| cursor.parse().ok())? {
        Start::Ledger(ledger) => Position { ledger, ..Position::default() },
        Start::After(id) => Position::from_id(id, 0),
    };
    let (view, page) = node.read(|history, view| {
        let transactions = history.range(after.ledger, view.latest.sequence()).flat_map(|ledger| {
            let seen = if ledger.sequence() == after.ledger { after.transaction } else { 0 };
            (seen as usize..ledger.transactions.len()).map(|index| (ledger.clone(), index))
        });
        transactions.take(limit).collect::<Vec<_>>()
    });
    paging::check_in_window(&view, after.ledger)?;
    let (ledger, transaction) = match page.last().filter(|_| page.len() == limit) {
        Some((ledger, index)) => (ledger.sequence(), index + 1),
        None => (view.latest.sequence(), view.latest.transactions.len()),
    };
    let cursor = Position { ledger, transaction: transaction as u32, operation: 1, event: 0 };
    let transactions = page.iter().map(|(ledger, index)| describe(ledger, *index));
    // Unlike `getTransaction`, this method gives times as numbers, and under other names.
    Ok(json!({
        "transactions": transactions.collect::<Result<Value, _>>()?,
        "latestLedger": view.latest.sequence(),
        "latestLedgerCloseTimestamp": view.latest.close_time(),
        "oldestLedger": view.oldest.sequence(),
        "oldestLedgerCloseTimestamp": view.oldest.close_time(),
        "cursor": cursor.id().to_string(),
    }))
}

fn describe(ledger: &ClosedLedger, index: usize) -> Answer {
    let transaction = &ledger.transactions[index];
    let Ok(TransactionMeta::V4(meta)) = codec::decode(&transaction.meta) else {
        return Err(RpcError::internal("the stored transaction is damaged"));
    };
    let contract_events = meta.operations.iter().map(|it| encode_all(it.events.iter()));
    Ok(json!({
        "status": if transaction.succeeded { "SUCCESS" } else { "FAILED" },
        "txHash": hex::encode(transaction.hash.0),
        "ledger": ledger.sequence(),
        "createdAt": ledger.close_time(),
        "applicationOrder": index + 1,
        "feeBump": transaction.inner_hash.is_some(),
        "envelopeXdr": codec::base64(&transaction.envelope),
        "resultXdr": codec::base64(&transaction.result),
        "resultMetaXdr": codec::base64(&transaction.meta),
        "diagnosticEventsXdr": encode_all(meta.diagnostic_events.iter()),
        "events": {
            "transactionEventsXdr": encode_all(meta.events.iter()),
            "contractEventsXdr": Value::from_iter(contract_events),
        },
    }))
}

pub fn encode_all<'a, T: WriteXdr + 'a>(values: impl IntoIterator<Item = &'a T>) -> Value {
    values.into_iter().map(codec::to_base64).collect()
}
