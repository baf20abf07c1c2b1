//! The methods that read the network's present state.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;
use serde_json::json;
use serde_with::{DefaultOnNull, serde_as};
use stellar_agent_protocol::{Digest, Timestamp};

use super::wire::{Number, Seconds, Xdr};
use super::{Rpc, RpcError};
use crate::convert::to_base64;
use crate::xdr;

/// The most keys that a node takes in one `getLedgerEntries`.
pub const MAX_KEYS_PER_REQUEST: usize = 200;

/// The answer to `getNetwork`.
#[serde_as]
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NetworkInfo {
    /// The network's passphrase.
    pub passphrase: String,
    /// The protocol version in force.
    #[serde_as(as = "Number")]
    pub protocol_version: u32,
    /// Where test accounts get XLM.
    pub friendbot_url: Option<String>,
}

/// The answer to `getHealth`.
#[serde_as]
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    /// The newest ledger that the node has.
    #[serde_as(as = "Number")]
    pub latest_ledger: u32,
    /// The oldest ledger that it still has.
    #[serde_as(as = "Number")]
    pub oldest_ledger: u32,
    /// When the newest closed. Nodes before version 27.1 do not say.
    #[serde_as(as = "Option<Seconds>")]
    pub latest_ledger_close_time: Option<Timestamp>,
    /// When the oldest closed. Nodes before version 27.1 do not say.
    #[serde_as(as = "Option<Seconds>")]
    pub oldest_ledger_close_time: Option<Timestamp>,
}

/// The ledgers that a node had when it answered.
#[serde_as]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// The newest.
    #[serde_as(as = "Number")]
    pub latest_ledger: u32,
    /// When it closed.
    #[serde_as(as = "Seconds")]
    pub latest_ledger_close_time: Timestamp,
    /// The oldest.
    #[serde_as(as = "Number")]
    pub oldest_ledger: u32,
    /// When it closed.
    #[serde_as(as = "Seconds")]
    pub oldest_ledger_close_time: Timestamp,
}

/// The answer to `getLatestLedger`.
#[serde_as]
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LatestLedger {
    /// The ledger's hash.
    pub id: Digest,
    /// Its number.
    #[serde_as(as = "Number")]
    pub sequence: u32,
    /// The protocol version in force.
    #[serde_as(as = "Number")]
    pub protocol_version: u32,
    /// When it closed. Older nodes do not say.
    #[serde_as(as = "Option<Seconds>")]
    pub close_time: Option<Timestamp>,
}

/// The answer to `getLedgerEntries`.
#[derive(Debug, Clone)]
pub struct LedgerEntries {
    /// The ledger that the entries were read at.
    pub latest_ledger: u32,
    entries: HashMap<xdr::LedgerKey, LedgerEntry>,
}

impl LedgerEntries {
    /// The entry under `key`, if it was asked for and exists.
    pub fn get(&self, key: &xdr::LedgerKey) -> Option<&LedgerEntry> {
        self.entries.get(key)
    }
}

/// One entry of the ledger.
#[serde_as]
#[derive(Debug, Clone, Deserialize)]
pub struct LedgerEntry {
    /// Its key.
    #[serde_as(as = "Xdr")]
    pub key: xdr::LedgerKey,
    /// Its value.
    #[serde(rename = "xdr")]
    #[serde_as(as = "Xdr")]
    pub data: xdr::LedgerEntryData,
    /// The ledger that last wrote it.
    #[serde(rename = "lastModifiedLedgerSeq")]
    #[serde_as(as = "Number")]
    pub last_modified_ledger: u32,
    /// The last ledger in which a contract's entry lives; 0 once it is archived.
    #[serde(rename = "liveUntilLedgerSeq")]
    #[serde_as(as = "Option<Number>")]
    pub live_until_ledger: Option<u32>,
}

/// The answer to `getFeeStats`.
#[serde_as]
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FeeStats {
    /// The ledger that the figures end at.
    #[serde_as(as = "Number")]
    pub latest_ledger: u32,
    /// What contract calls paid to be included.
    pub soroban_inclusion_fee: FeeDistribution,
    /// What classic transactions paid for each operation.
    pub inclusion_fee: FeeDistribution,
}

/// Inclusion fees of recent ledgers, in stroops.
#[serde_as]
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FeeDistribution {
    /// The lowest.
    #[serde_as(as = "Number")]
    pub min: u64,
    /// The median.
    #[serde_as(as = "Number")]
    pub p50: u64,
    /// The 90th percentile.
    #[serde_as(as = "Number")]
    pub p90: u64,
    /// The 99th percentile.
    #[serde_as(as = "Number")]
    pub p99: u64,
    /// The highest.
    #[serde_as(as = "Number")]
    pub max: u64,
    /// How many transactions were counted.
    #[serde_as(as = "Number")]
    pub transaction_count: u64,
}

impl Rpc {
    /// `getNetwork`.
    pub async fn get_network(&self) -> Result<NetworkInfo, RpcError> {
        self.call("getNetwork", None).await
    }

    /// `getHealth`. A node that lags by 30 seconds answers with an error.
    pub async fn get_health(&self) -> Result<Health, RpcError> {
        self.call("getHealth", None).await
    }

    /// The ledgers that a healthy node has, with their close times.
    pub async fn history(&self) -> Result<History, RpcError> {
        let health = self.get_health().await?;
        match (health.latest_ledger_close_time, health.oldest_ledger_close_time) {
            (Some(latest_ledger_close_time), Some(oldest_ledger_close_time)) => Ok(History {
                latest_ledger: health.latest_ledger,
                latest_ledger_close_time,
                oldest_ledger: health.oldest_ledger,
                oldest_ledger_close_time,
            }),
            // Every version gives the times with a transaction that it cannot find.
            _ => Ok(self.get_transaction(Digest([0; 32])).await?.history),
        }
    }

    /// `getLatestLedger`. The node sends the whole ledger along: to follow the chain, use a
    /// [`LedgerClock`](crate::LedgerClock).
    pub async fn get_latest_ledger(&self) -> Result<LatestLedger, RpcError> {
        self.call("getLatestLedger", None).await
    }

    /// `getLedgerEntries`, for one to [`MAX_KEYS_PER_REQUEST`] keys.
    pub async fn get_ledger_entries(
        &self,
        keys: &[xdr::LedgerKey],
    ) -> Result<LedgerEntries, RpcError> {
        #[serde_as]
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Answer {
            #[serde_as(as = "Number")]
            latest_ledger: u32,
            #[serde(default)]
            #[serde_as(as = "DefaultOnNull")]
            entries: Vec<LedgerEntry>,
        }

        // A node fails the whole request for a key that is given twice.
        let keys: BTreeSet<_> = keys.iter().map(to_base64).collect();
        let answer: Answer = self.call("getLedgerEntries", Some(json!({"keys": keys}))).await?;
        let entries = answer.entries.into_iter().map(|entry| (entry.key.clone(), entry)).collect();
        Ok(LedgerEntries { latest_ledger: answer.latest_ledger, entries })
    }

    /// `getFeeStats`.
    pub async fn get_fee_stats(&self) -> Result<FeeStats, RpcError> {
        self.call("getFeeStats", None).await
    }
}
