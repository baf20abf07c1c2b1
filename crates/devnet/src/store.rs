//! The `--data` folder: one SQLite file, written once per ledger before that ledger is public.

use std::{error::Error, path::Path, sync::Arc, time::Duration};

use rusqlite::{Connection, ErrorCode, params};
use stellar_agent_protocol::Network;
use stellar_xdr::{LedgerCloseMeta, LedgerEntry};

use crate::{
    codec,
    history::ClosedLedger,
    ledger::state::{Draft, Entries, Stored},
};

const FILE: &str = "devnet.sqlite";
/// Kept in SQLite's `user_version`.
const FORMAT: u32 = 1;
const SCHEMA: &str = "
    CREATE TABLE network (name TEXT NOT NULL) STRICT;
    CREATE TABLE entries (key BLOB PRIMARY KEY, entry BLOB NOT NULL, live_until INTEGER) STRICT;
    CREATE TABLE ledgers (sequence INTEGER PRIMARY KEY, meta BLOB NOT NULL) STRICT;
";

pub type StoreError = Box<dyn Error + Send + Sync>;

pub struct Store(Connection);

impl Store {
    pub fn open(folder: &Path, network: Network) -> Result<Self, StoreError> {
        std::fs::create_dir_all(folder)?;
        let mut connection = Connection::open(folder.join(FILE))?;
        connection.busy_timeout(Duration::ZERO)?;
        // The exclusive lock lasts as long as the process, and keeps a second devnet out.
        let settings = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;
                        PRAGMA synchronous = FULL; BEGIN EXCLUSIVE; COMMIT;";
        connection.execute_batch(settings).map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => "another devnet is using it; stop that one".into(),
            _ => StoreError::from(error),
        })?;

        let setup = connection.transaction()?;
        match setup.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? {
            0 => {
                setup.execute_batch(SCHEMA)?;
                setup.execute("INSERT INTO network VALUES (?1)", [network.to_string()])?;
                setup.pragma_update(None, "user_version", FORMAT)?;
            }
            FORMAT => {}
            other => {
                let advice = "upgrade stellar-devnet, or use a new folder";
                return Err(format!("it has format {other}, not {FORMAT}; {advice}").into());
            }
        }
        let stored: String = setup.query_row("SELECT name FROM network", [], |row| row.get(0))?;
        if stored != network.to_string() {
            return Err(format!("it holds {stored}, not {network}; use a new folder").into());
        }
        setup.commit()?;
        Ok(Self(connection))
    }

    /// The latest entries, and the kept ledgers in order. Both are empty in a new folder.
    pub fn load(&self) -> Result<(Entries, Vec<Arc<ClosedLedger>>), StoreError> {
        let mut entries = Entries::default();
        let mut query = self.0.prepare("SELECT entry, live_until FROM entries")?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let entry: LedgerEntry = codec::decode(row.get_ref(0)?.as_blob()?)?;
            entries.insert_mut(entry.to_key(), Stored { entry, live_until: row.get(1)? });
        }
        let mut ledgers = Vec::new();
        let mut query = self.0.prepare("SELECT meta FROM ledgers ORDER BY sequence")?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let LedgerCloseMeta::V2(record) = codec::decode(row.get_ref(0)?.as_blob()?)? else {
                return Err("a stored ledger is damaged; use a new folder".into());
            };
            ledgers.push(Arc::new(ClosedLedger::new(record, None)));
        }
        Ok((entries, ledgers))
    }

    /// Writes a draft's changes and its ledger, if it closed one, all or nothing.
    pub fn save(
        &mut self,
        draft: &Draft,
        ledger: Option<&ClosedLedger>,
        oldest_kept: u32,
    ) -> Result<(), StoreError> {
        let write = self.0.transaction()?;
        for key in &draft.written {
            let encoded_key = codec::encode(key);
            match draft.entries.get(key) {
                Some(Stored { entry, live_until }) => write
                    .prepare_cached("INSERT OR REPLACE INTO entries VALUES (?1, ?2, ?3)")?
                    .execute(params![encoded_key, codec::encode(entry), live_until])?,
                None => write
                    .prepare_cached("DELETE FROM entries WHERE key = ?1")?
                    .execute([encoded_key])?,
            };
        }
        if let Some(ledger) = ledger {
            let row = params![ledger.sequence(), ledger.xdr];
            write.execute("INSERT INTO ledgers VALUES (?1, ?2)", row)?;
            write.execute("DELETE FROM ledgers WHERE sequence < ?1", [oldest_kept])?;
        }
        Ok(write.commit()?)
    }
}
