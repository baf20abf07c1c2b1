//! From a bearer key to its account.

use std::{collections::HashMap, sync::LazyLock};

use http::HeaderMap;
use parking_lot::RwLock;
use stellar_agent_database::{Database, DatabaseError};
use stellar_agent_protocol::Digest;

use super::{Spender, accounts};
use crate::api::bearer;

/// About 10 MB. Only funded keys are remembered, so filling it costs money.
const MAX_REMEMBERED: usize = 100_000;

/// The keys that this process has seen, so that a call needs no read of its own.
///
/// A key never changes its account. Whether it is still current is asked where it is used.
#[derive(Default)]
pub(super) struct Keys(RwLock<HashMap<Digest, Spender>>);

impl Keys {
    pub async fn find(
        &self,
        database: &Database,
        headers: &HeaderMap,
    ) -> Result<Option<Spender>, DatabaseError> {
        let Some(hash) = bearer(headers).map(|key| key.hash()) else { return Ok(None) };
        if let Some(&spender) = self.0.read().get(&hash) {
            return Ok(Some(spender));
        }
        let Some(spender) = database.read(move |tx| accounts::find(tx, hash)).await? else {
            return Ok(None);
        };
        let mut remembered = self.0.write();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(hash, spender);
        Ok(Some(spender))
    }
}

/// Refuses what a script sends when the variable with its key is not set.
pub(super) fn check_hash(key_hash: Digest) -> Result<(), &'static str> {
    static OF_NOTHING: LazyLock<[Digest; 3]> = LazyLock::new(|| ["", "\n", "\r\n"].map(Digest::of));
    if OF_NOTHING.contains(&key_hash) {
        return Err("this is the hash of an empty key; make a key, and hash that");
    }
    Ok(())
}
