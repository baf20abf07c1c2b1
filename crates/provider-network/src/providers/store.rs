//! The table of providers. Every function runs inside the caller's transaction.

use stellar_agent_database::{Database, DatabaseError, Migrations, Row, Transaction, params};

use super::{Provider, Registration};
use crate::{StartError, secrets::Secrets};

type Result<T> = std::result::Result<T, DatabaseError>;

/// The providers' tables.
pub const MIGRATIONS: Migrations = Migrations {
    component: "network_providers",
    sqlite: &[include_str!("../../migrations/sqlite/providers_1.sql")],
    postgres: &[include_str!("../../migrations/postgres/providers_1.sql")],
};

macro_rules! select {
    ($rest:literal) => {
        concat!("SELECT seq, change_number, record FROM network_providers ", $rest)
    };
}

/// The latest registration under an id, which may have been removed.
pub fn by_id(tx: &Transaction<'_>, provider_id: &str) -> Result<Option<Provider>> {
    tx.one(select!("WHERE provider_id = ?1 ORDER BY seq DESC LIMIT 1"), params![provider_id], read)
}

/// One registration, which may have been removed.
pub fn by_registration(tx: &Transaction<'_>, number: Registration) -> Result<Option<Provider>> {
    tx.one(select!("WHERE seq = ?1"), params![number], read)
}

/// The registration `number` if it was made under the id; without a number, the id's latest.
pub fn find(
    tx: &Transaction<'_>,
    provider_id: &str,
    number: Option<Registration>,
) -> Result<Option<Provider>> {
    let Some(number) = number else { return by_id(tx, provider_id) };
    Ok(by_registration(tx, number)?.filter(|provider| provider.provider_id == provider_id))
}

/// Up to `limit` records that were written after `change`, in that order.
pub fn changed_since(tx: &Transaction<'_>, change: i64, limit: u32) -> Result<Vec<Provider>> {
    let sql = select!("WHERE change_number > ?1 ORDER BY change_number LIMIT ?2");
    tx.all(sql, params![change, limit], read)
}

/// Waits for other writers of providers. Take it before reading a record that you will save.
pub fn lock(tx: &Transaction<'_>) -> Result<()> {
    tx.lock("network_providers")
}

/// Writes a record under the next change number, and numbers it if it is new. Needs the [`lock`].
pub fn save(tx: &Transaction<'_>, provider: &mut Provider) -> Result<()> {
    let sql = "SELECT COALESCE(MAX(change_number), 0) + 1 FROM network_providers";
    provider.change = tx.one(sql, params![], |row| row.get(0))?.unwrap_or(1);
    let record = serde_json::to_string(provider).map_err(corrupt)?;
    let (status, change) = (provider.status.as_str(), provider.change);
    if provider.registration == 0 {
        let sql = "INSERT INTO network_providers (provider_id, status, change_number, record) \
                   VALUES (?1, ?2, ?3, ?4)";
        let number = tx.insert(sql, params![&provider.provider_id, status, change, &record])?;
        provider.registration = number.ok_or_else(|| corrupt("no row was inserted"))?;
    } else {
        let sql = "UPDATE network_providers SET status = ?2, change_number = ?3, record = ?4 \
                   WHERE seq = ?1";
        tx.execute(sql, params![provider.registration, status, change, &record])?;
    }
    Ok(())
}

pub(super) fn count_pending(tx: &Transaction<'_>) -> Result<u32> {
    let sql = "SELECT COUNT(*) FROM network_providers WHERE status = 'pending'";
    Ok(tx.one(sql, params![], |row| row.get(0))?.unwrap_or(0))
}

/// Refuses a secret other than the one that sealed what the store holds.
pub(crate) async fn check_key(
    database: &Database,
    secrets: &Secrets,
) -> std::result::Result<(), StartError> {
    const PURPOSE: &str = "key check";
    let ours = secrets.seal(PURPOSE, b"");
    let stored = database.write(move |tx| {
        let sql = "INSERT INTO network_key_check VALUES (1, ?1) ON CONFLICT DO NOTHING";
        tx.execute(sql, params![&ours])?;
        tx.one("SELECT sealed FROM network_key_check", params![], |row| row.get::<Vec<u8>>(0))
    });
    stored.await?.and_then(|sealed| secrets.open(PURPOSE, &sealed)).map(drop).ok_or_else(|| {
        StartError::Setting(
            "this store was sealed under another secret; set NETWORK_SECRET to the one that it \
             was first started with (the file network.secret in that --data folder)"
                .into(),
        )
    })
}

fn read(row: &Row<'_>) -> Result<Provider> {
    let provider = serde_json::from_str(row.get(2)?).map_err(corrupt)?;
    Ok(Provider { registration: row.get(0)?, change: row.get(1)?, ..provider })
}

fn corrupt(cause: impl std::fmt::Display) -> DatabaseError {
    DatabaseError::Corrupt(format!("a provider's record: {cause}"))
}
