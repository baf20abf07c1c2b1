//! `getFeeStats`: what recent transactions paid for their place.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use crate::{history::ClosedLedger, node::Node};

// Ledgers that Stellar RPC looks back over.
const SOROBAN_WINDOW: u32 = 50;
const CLASSIC_WINDOW: usize = 10;
const PERCENTILES: [usize; 11] = [10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99];

pub fn stats(node: &Node) -> Value {
    let (view, ledgers) = node.read(|history, view| {
        let latest = view.latest.sequence();
        history
            .range(latest.saturating_sub(SOROBAN_WINDOW - 1), latest)
            .cloned()
            .collect::<Vec<_>>()
    });
    let recent = &ledgers[ledgers.len().saturating_sub(CLASSIC_WINDOW)..];
    json!({
        "sorobanInclusionFee": distribution(&ledgers, true, node.rules.capacity),
        "inclusionFee": distribution(recent, false, node.rules.capacity),
        "latestLedger": view.latest.sequence(),
    })
}

/// With no transactions every figure is 0, as it is on Stellar RPC.
fn distribution(ledgers: &[Arc<ClosedLedger>], soroban: bool, capacity: usize) -> Value {
    let mut counts = BTreeMap::<i64, usize>::new();
    for ledger in ledgers {
        let mut room = capacity;
        for transaction in ledger.transactions.iter().filter(|it| it.is_soroban == soroban) {
            *counts.entry(transaction.inclusion_fee).or_default() += 1;
            room = room.saturating_sub(1);
        }
        if let Some(fee) = ledger.crowd_fee.filter(|_| room > 0) {
            *counts.entry(fee).or_default() += room;
        }
    }
    let total: usize = counts.values().sum();
    let text = |entry: Option<(&i64, &usize)>| entry.map_or(0, |(fee, _)| *fee).to_string();
    let mut stats = json!({
        "min": text(counts.first_key_value()),
        "max": text(counts.last_key_value()),
        "mode": text(counts.iter().min_by_key(|(_, count)| Reverse(**count))),
        "transactionCount": total.to_string(),
        "ledgerCount": ledgers.len(),
    });
    for percentile in PERCENTILES {
        let (rank, mut seen) = ((total * percentile).div_ceil(100), 0);
        let reached = counts.iter().find(|(_, count)| {
            seen += **count;
            seen >= rank
        });
        stats[format!("p{percentile}")] = text(reached).into();
    }
    stats
}
