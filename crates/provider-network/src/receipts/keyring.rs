//! The signing keys in the store. One is current; the others are kept without their secrets.

use ed25519_dalek::SigningKey;
use stellar_agent_database::{DatabaseError, Migrations, Transaction, params};
use stellar_agent_protocol::Timestamp;
use zeroize::Zeroizing;

use super::{KeySet, PublishedKey, published::key_id};
use crate::secrets::{Secrets, random};

type Result<T> = std::result::Result<T, DatabaseError>;

pub(super) const MIGRATIONS: Migrations = Migrations {
    component: "network_receipts",
    sqlite: &[include_str!("../../migrations/sqlite/receipts_1.sql")],
    postgres: &[include_str!("../../migrations/postgres/receipts_1.sql")],
};
const PURPOSE: &str = "delivery receipt key";

/// The key that signs.
pub(super) struct CurrentKey {
    pub id: String,
    pub secret: SigningKey,
}

/// The current key, made now if the store has none.
pub(super) fn first_use(tx: &Transaction<'_>, secrets: &Secrets) -> Result<CurrentKey> {
    tx.lock(MIGRATIONS.component)?;
    if published(tx)?.keys.is_empty() {
        add(tx, secrets)?;
    }
    current(tx, secrets)
}

pub(super) fn current(tx: &Transaction<'_>, secrets: &Secrets) -> Result<CurrentKey> {
    let sql = "SELECT key_id, sealed_secret FROM receipt_keys WHERE retired_at IS NULL";
    let stored =
        tx.one(sql, params![], |row| Ok((row.get(0)?, secrets.open(PURPOSE, row.get(1)?))))?;
    let key =
        stored.and_then(|(id, seed)| Some(CurrentKey { id, secret: seed?[..].try_into().ok()? }));
    key.ok_or_else(|| DatabaseError::Corrupt("the key that signs delivery receipts".into()))
}

/// Replaces the current key. Changes nothing and returns false if there is no key to `revoke`.
pub(super) fn rotate(
    tx: &Transaction<'_>,
    secrets: &Secrets,
    revoke: Option<&str>,
) -> Result<bool> {
    tx.lock(MIGRATIONS.component)?;
    if let Some(id) = revoke {
        if !published(tx)?.keys.iter().any(|key| key.kid == id) {
            return Ok(false);
        }
        tx.execute("UPDATE receipt_keys SET revoked = 1 WHERE key_id = ?1", params![id])?;
    }
    let sql =
        "UPDATE receipt_keys SET retired_at = ?1, sealed_secret = NULL WHERE retired_at IS NULL";
    tx.execute(sql, params![tx.now_ms()?])?;
    add(tx, secrets).map(|()| true)
}

pub(super) fn published(tx: &Transaction<'_>) -> Result<KeySet> {
    let time = |ms| {
        Timestamp::from_millisecond(ms).map_err(|_| DatabaseError::Corrupt("a key's time".into()))
    };
    let sql =
        "SELECT public_key, created_at, retired_at, revoked FROM receipt_keys ORDER BY seq DESC";
    let keys = tx.all(sql, params![], |row| {
        let mut key = PublishedKey::new(&row.get(0)?, time(row.get(1)?)?);
        key.retired_at = row.get::<Option<i64>>(2)?.map(time).transpose()?;
        key.revoked = row.get(3)?;
        Ok(key)
    })?;
    Ok(KeySet { keys })
}

fn add(tx: &Transaction<'_>, secrets: &Secrets) -> Result<()> {
    let seed = Zeroizing::new(random::<32>());
    let public_key = SigningKey::from_bytes(&seed).verifying_key().to_bytes();
    let sql = "INSERT INTO receipt_keys (key_id, public_key, sealed_secret, created_at) \
               VALUES (?1, ?2, ?3, ?4)";
    let (id, sealed) = (key_id(&public_key), secrets.seal(PURPOSE, &*seed));
    tx.execute(sql, params![&id, &public_key, &sealed, tx.now_ms()?]).map(drop)
}
