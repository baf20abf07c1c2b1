//! Sending transactions and looking them up.

use serde::Deserialize;
use serde_json::json;
use serde_with::{DefaultOnNull, serde_as};
use stellar_agent_protocol::{Digest, Timestamp};

use super::nodes::SEND_TRANSACTION;
use super::wire::{Encoded, Number, Seconds, Xdr};
use super::{History, Rpc, RpcError, Start};
use crate::convert::to_base64;
use crate::xdr;

/// The most transactions that a node puts in one page of `getTransactions`.
pub const MAX_TRANSACTIONS_PER_PAGE: u32 = 200;

/// The answer to `sendTransaction`.
#[serde_as]
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    /// What the node did with it.
    pub status: SendStatus,
    /// The hash of the outermost envelope.
    pub hash: Digest,
    /// The node's newest ledger.
    #[serde_as(as = "Number")]
    pub latest_ledger: u32,
    /// Why, when the status is [`SendStatus::Error`].
    #[serde(rename = "errorResultXdr")]
    #[serde_as(as = "Option<Xdr>")]
    pub error: Option<xdr::TransactionResult>,
}

/// What a node did with a transaction that it was sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum SendStatus {
    /// Queued it. It may still be dropped without trace.
    Pending,
    /// Had it queued already.
    Duplicate,
    /// Did not queue it: its source has another queued, or it landed or was dropped within the
    /// last ten ledgers.
    TryAgainLater,
    /// Refused it.
    Error,
}

/// A transaction that is in a ledger.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TransactionRecord {
    /// Whether it succeeded. A failed one still took its fee and sequence number.
    pub succeeded: bool,
    /// The ledger.
    pub ledger: u32,
    /// When that ledger closed.
    pub closed_at: Timestamp,
    /// The outermost envelope.
    pub envelope: Encoded<xdr::TransactionEnvelope>,
    /// The result and the fee charged.
    pub result: Encoded<xdr::TransactionResult>,
    /// What it changed and published.
    pub meta: Encoded<xdr::TransactionMeta>,
}

impl TransactionRecord {
    /// What its contract call returned, if it made one.
    pub fn return_value(&self) -> Option<xdr::ScVal> {
        match self.meta.decode().ok()? {
            xdr::TransactionMeta::V3(meta) => Some(meta.soroban_meta?.return_value),
            xdr::TransactionMeta::V4(meta) => meta.soroban_meta?.return_value,
            _ => None,
        }
    }
}

/// The answer to `getTransaction`.
#[derive(Debug, Clone)]
pub struct TransactionLookup {
    /// The ledgers that were searched.
    pub history: History,
    /// The transaction, if it is in one of them.
    pub found: Option<TransactionRecord>,
}

/// The answer to `getTransactions`. A node limits a page's bytes too, so a short one is not the end.
#[derive(Debug, Clone)]
pub struct TransactionPage {
    /// In the order of the chain.
    pub transactions: Vec<TransactionRecord>,
    /// Where the next page starts.
    pub cursor: String,
    /// The node's newest ledger.
    pub latest_ledger: u32,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Status {
    Success,
    Failed,
    NotFound,
}

#[serde_as]
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireRecord {
    status: Status,
    #[serde_as(as = "Option<Number>")]
    ledger: Option<u32>,
    #[serde_as(as = "Option<Seconds>")]
    created_at: Option<Timestamp>,
    envelope_xdr: Option<Encoded<xdr::TransactionEnvelope>>,
    result_xdr: Option<Encoded<xdr::TransactionResult>>,
    result_meta_xdr: Option<Encoded<xdr::TransactionMeta>>,
}

impl WireRecord {
    fn complete(self, method: &'static str) -> Result<TransactionRecord, RpcError> {
        let missing = |field| RpcError::malformed(method, format_args!("{field} is missing"));
        Ok(TransactionRecord {
            succeeded: self.status == Status::Success,
            ledger: self.ledger.ok_or_else(|| missing("ledger"))?,
            closed_at: self.created_at.ok_or_else(|| missing("createdAt"))?,
            envelope: self.envelope_xdr.ok_or_else(|| missing("envelopeXdr"))?,
            result: self.result_xdr.ok_or_else(|| missing("resultXdr"))?,
            meta: self.result_meta_xdr.ok_or_else(|| missing("resultMetaXdr"))?,
        })
    }
}

impl Rpc {
    /// `sendTransaction`. [`submit`](crate::submit) also sees the transaction through.
    pub async fn send_transaction(
        &self,
        envelope: &xdr::TransactionEnvelope,
    ) -> Result<Sent, RpcError> {
        self.call(SEND_TRANSACTION, Some(json!({"transaction": to_base64(envelope)}))).await
    }

    /// `getTransaction`. A fee bump is found by its own hash and by its inner transaction's.
    pub async fn get_transaction(&self, hash: Digest) -> Result<TransactionLookup, RpcError> {
        const METHOD: &str = "getTransaction";
        #[derive(Deserialize)]
        struct Answer {
            #[serde(flatten)]
            history: History,
            #[serde(flatten)]
            record: WireRecord,
        }

        let Answer { history, record } = self.call(METHOD, Some(json!({"hash": hash}))).await?;
        let found = (record.status != Status::NotFound).then(|| record.complete(METHOD));
        Ok(TransactionLookup { history, found: found.transpose()? })
    }

    /// `getTransactions`: up to `limit` of them, at most [`MAX_TRANSACTIONS_PER_PAGE`].
    pub async fn get_transactions(
        &self,
        start: &Start,
        limit: u32,
    ) -> Result<TransactionPage, RpcError> {
        const METHOD: &str = "getTransactions";
        #[serde_as]
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Answer {
            #[serde(default)]
            #[serde_as(as = "DefaultOnNull")]
            transactions: Vec<WireRecord>,
            #[serde(default)]
            #[serde_as(as = "DefaultOnNull")]
            cursor: String,
            #[serde_as(as = "Number")]
            latest_ledger: u32,
        }

        let answer: Answer = self.call(METHOD, Some(start.params(limit))).await?;
        let records = answer.transactions.into_iter().map(|record| record.complete(METHOD));
        Ok(TransactionPage {
            transactions: records.collect::<Result<_, _>>()?,
            cursor: answer.cursor,
            latest_ledger: answer.latest_ledger,
        })
    }
}
