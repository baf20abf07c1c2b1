//! Turns away, on a read, the calls of a key that has just been refused.
//!
//! A refusal by the ledger undoes a job's writes, and with them SQLite's whole batch, so a flood
//! would slow those who pay. This only ever refuses: the ledger decides what may be spent.

use std::{collections::HashMap, time::Duration};

use http::HeaderMap;
use parking_lot::RwLock;
use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::{JobId, Problem, header::IDEMPOTENCY_KEY};
use tokio::time::Instant;

use super::{
    Spender,
    accounts::{self, Refusal},
};
use crate::{Network, ledger::at_least_zero};

/// How long a refused key's calls cost a read more.
const WATCH: Duration = Duration::from_secs(60);
/// About 5 MB. Only funded keys get this far.
const MAX_WATCHED: usize = 100_000;

/// When the ledger last refused each key.
#[derive(Default)]
pub(super) struct Screen(RwLock<HashMap<Spender, Instant>>);

impl Screen {
    pub fn watch(&self, spender: Spender) {
        let mut watched = self.0.write();
        if watched.len() >= MAX_WATCHED {
            watched.clear();
        }
        watched.insert(spender, Instant::now());
    }

    /// The refusal that the ledger would give a call of `listing` now, if the key is watched.
    pub async fn refusal(
        &self,
        network: &Network,
        spender: Spender,
        (listing, service): (&str, &str),
        headers: &HeaderMap,
    ) -> Result<Option<Problem>, DatabaseError> {
        if self.0.read().get(&spender).is_none_or(|since| since.elapsed() > WATCH) {
            return Ok(None);
        }
        let Some(item) = network.shop.item(listing).filter(|item| item.service == service) else {
            return Ok(None);
        };
        let refusal = match network.database.read(move |tx| accounts::funds(tx, spender)).await? {
            Some(funds) if at_least_zero(funds.available()) >= item.credit_price => {
                return Ok(None);
            }
            Some(funds) => Refusal::Short(funds),
            None => Refusal::Key,
        };
        // A repeat gets its job. Read after the funds, so that a job that took them is found.
        if let Some(id) = job_id(headers)
            && network.engine.books().sale(id).await?.is_some()
        {
            return Ok(None);
        }
        Ok(Some(refusal.problem(item.credit_price)))
    }
}

fn job_id(headers: &HeaderMap) -> Option<JobId> {
    headers.get(IDEMPOTENCY_KEY)?.to_str().ok()?.parse().ok()
}
