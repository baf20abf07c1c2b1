//! The network, its ledgers and their entries.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, json};
use stellar_xdr::LedgerKey;

use super::{
    Answer, RpcError, merge,
    paging::{self, Paging, Start},
};
use crate::{codec, ledger::rules::PROTOCOL, node::Node};

// Stellar RPC's limits.
const MAX_KEYS: usize = 200;
const DEFAULT_LEDGERS: usize = 50;
const MAX_LEDGERS: usize = 200;

pub fn health(node: &Node) -> Answer {
    if *node.halted.borrow() {
        return Err(RpcError::internal(crate::DevnetError::Stopped));
    }
    let view = node.view();
    let health = json!({ "status": "healthy", "ledgerRetentionWindow": view.retention });
    Ok(merge(health, paging::window(&view)))
}

pub fn network(node: &Node, friendbot_url: &str) -> Value {
    json!({
        "passphrase": node.rules.network.passphrase(),
        "protocolVersion": PROTOCOL,
        "friendbotUrl": friendbot_url,
    })
}

pub fn version() -> Value {
    json!({
        "version": concat!("stellar-devnet ", env!("CARGO_PKG_VERSION")),
        "commitHash": "",
        "buildTimestamp": "",
        "captiveCoreVersion": format!("soroban-env-host {}", soroban_env_host::VERSION.pkg),
        "protocolVersion": PROTOCOL,
    })
}

pub fn latest(node: &Node) -> Value {
    let ledger = node.view().latest;
    json!({
        "id": hex::encode(ledger.header.hash.0),
        "protocolVersion": PROTOCOL,
        "sequence": ledger.sequence(),
        "closeTime": ledger.close_time().to_string(),
        "headerXdr": codec::to_base64(&ledger.header.header),
        "metadataXdr": codec::base64(&ledger.xdr),
    })
}

pub fn list(node: &Node, paging: Paging) -> Answer {
    let limit = paging.limit(DEFAULT_LEDGERS, MAX_LEDGERS)?;
    let (named, first) = match paging.start(|cursor| cursor.parse::<u32>().ok())? {
        Start::Ledger(ledger) => (ledger, ledger),
        Start::After(ledger) => (ledger, ledger.saturating_add(1)),
    };
    let (view, ledgers) = node.read(|history, view| {
        history.range(first, view.latest.sequence()).take(limit).cloned().collect::<Vec<_>>()
    });
    paging::check_in_window(&view, named)?;
    let cursor = ledgers.last().map_or(named, |ledger| ledger.sequence());
    let ledgers = ledgers.iter().map(|ledger| {
        json!({
            "hash": hex::encode(ledger.header.hash.0),
            "sequence": ledger.sequence(),
            "ledgerCloseTime": ledger.close_time().to_string(),
            "headerXdr": codec::to_base64(&ledger.header),
            "metadataXdr": codec::base64(&ledger.xdr),
        })
    });
    Ok(json!({
        "ledgers": Value::from_iter(ledgers),
        "latestLedger": view.latest.sequence(),
        "latestLedgerCloseTime": view.latest.close_time(),
        "oldestLedger": view.oldest.sequence(),
        "oldestLedgerCloseTime": view.oldest.close_time(),
        "cursor": cursor.to_string(),
    }))
}

#[derive(Deserialize)]
pub struct Keys {
    keys: Vec<String>,
}

pub fn entries(node: &Node, Keys { keys }: Keys) -> Answer {
    if keys.len() > MAX_KEYS {
        let message = format!("key count ({}) exceeds maximum supported ({MAX_KEYS})", keys.len());
        return Err(RpcError::invalid_params(message));
    }
    // Stellar RPC passes these on to stellar-core, and reports its refusal as an internal error.
    if keys.is_empty() || keys.iter().collect::<HashSet<_>>().len() < keys.len() {
        return Err(RpcError::internal("give at least one key, and no duplicate keys"));
    }
    let state = node.view().state;
    let mut entries = Vec::new();
    for (index, text) in keys.iter().enumerate() {
        let key: LedgerKey = codec::from_base64(text).map_err(|error| {
            RpcError::invalid_params(format!("cannot unmarshal key at index {index}: {error}"))
        })?;
        if matches!(key, LedgerKey::Ttl(_)) {
            return Err(RpcError::invalid_params("ledger ttl entries cannot be queried directly"));
        }
        let Some(stored) = state.entries.get(&key) else { continue };
        let mut entry = json!({
            "key": text,
            "xdr": codec::to_base64(&stored.entry.data),
            "lastModifiedLedgerSeq": stored.entry.last_modified_ledger_seq,
            "extXdr": codec::to_base64(&stored.entry.ext),
        });
        if let Some(live_until) = stored.live_until {
            let is_archived = stored.has_lapsed(state.sequence());
            entry["liveUntilLedgerSeq"] = json!(if is_archived { 0 } else { live_until });
        }
        entries.push(entry);
    }
    Ok(json!({ "latestLedger": state.sequence(), "entries": entries }))
}
