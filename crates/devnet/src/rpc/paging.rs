//! What the listing methods have in common.

use serde::Deserialize;
use serde_json::{Value, json};

use super::RpcError;
use crate::history::View;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Paging {
    start_ledger: Option<u32>,
    pagination: Option<Pagination>,
}

#[derive(Deserialize)]
struct Pagination {
    cursor: Option<String>,
    limit: Option<usize>,
}

pub enum Start<C> {
    Ledger(u32),
    After(C),
}

impl Paging {
    pub fn limit(&self, default: usize, max: usize) -> Result<usize, RpcError> {
        match self.pagination.as_ref().and_then(|page| page.limit) {
            None | Some(0) => Ok(default),
            Some(limit) if limit <= max => Ok(limit),
            Some(_) => Err(RpcError::invalid_params(format!("limit must not exceed {max}"))),
        }
    }

    pub fn start<C>(&self, read: impl Fn(&str) -> Option<C>) -> Result<Start<C>, RpcError> {
        let cursor = self.pagination.as_ref().and_then(|page| page.cursor.as_deref());
        let ledger = self.start_ledger.filter(|ledger| *ledger > 0);
        let start = match (ledger, cursor.filter(|cursor| !cursor.is_empty())) {
            (Some(ledger), None) => Ok(Start::Ledger(ledger)),
            (None, Some(cursor)) => read(cursor).map(Start::After).ok_or("invalid cursor"),
            (None, None) => Err("startLedger must be positive"),
            (Some(_), Some(_)) => Err("ledger ranges and cursor cannot both be set"),
        };
        start.map_err(RpcError::invalid_params)
    }
}

pub fn check_in_window(view: &View, ledger: u32) -> Result<(), RpcError> {
    let (oldest, latest) = (view.oldest.sequence(), view.latest.sequence());
    if !(oldest..=latest).contains(&ledger) {
        let message = format!("startLedger must be within the ledger range: {oldest} - {latest}");
        return Err(RpcError::invalid_request(message));
    }
    Ok(())
}

/// The ends of the history, with times as strings.
pub fn window(view: &View) -> Value {
    json!({
        "latestLedger": view.latest.sequence(),
        "latestLedgerCloseTime": view.latest.close_time().to_string(),
        "oldestLedger": view.oldest.sequence(),
        "oldestLedgerCloseTime": view.oldest.close_time().to_string(),
    })
}
