//! What must outlive the process: transactions in flight, who was told of a success, and fees paid.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use stellar_agent_chain::{SignedPayment, SignedTransaction};
use stellar_agent_database::{Database, DatabaseError, Location, Migrations, params};
use stellar_agent_protocol::{Digest, Network};
use stellar_agent_transport::Causes;
use tokio::time::{Instant, sleep};

use crate::StartError;
use crate::claims::Identity;

/// How long a caller has to come back for its `success`: a day, in milliseconds. Afterwards the
/// spent nonce refuses the payment.
const RETENTION_MS: i64 = 86_400_000;
/// Days of fee totals to keep, for the operator's books.
const FEE_DAYS: i64 = 400;
/// How long a process that is just ending gets to let go of the store.
const LOCK_WAIT: Duration = Duration::from_secs(2);
const LOCK_PAUSE: Duration = Duration::from_millis(20);

const MIGRATIONS: Migrations = Migrations {
    component: "facilitator",
    sqlite: &["
        CREATE TABLE settlements (
            network TEXT NOT NULL,
            payer TEXT NOT NULL,
            nonce INTEGER NOT NULL,
            call BLOB NOT NULL,
            state TEXT NOT NULL CHECK (state IN ('sent', 'landed', 'answered', 'unknown')),
            hash BLOB NOT NULL,
            since_ledger INTEGER NOT NULL,
            envelope TEXT CHECK ((envelope IS NOT NULL) = (state = 'sent')),
            ended_at INTEGER CHECK ((ended_at IS NULL) = (state = 'sent')),
            PRIMARY KEY (network, payer, nonce)
        ) STRICT;
        CREATE INDEX settlements_by_end ON settlements (ended_at);
        CREATE TABLE fees (
            network TEXT NOT NULL,
            day INTEGER NOT NULL,
            stroops INTEGER NOT NULL,
            PRIMARY KEY (network, day)
        ) STRICT;"],
    postgres: &[],
};

/// How many transactions in the store have no outcome yet, and so may still use their channels.
///
/// Fails with [`StartError::StoreInUse`] while a facilitator runs on it.
pub async fn unresolved(location: &Location) -> Result<usize, StartError> {
    let (database, _lock) = open(location).await?;
    let sql = "SELECT count(*) FROM settlements WHERE ended_at IS NULL";
    let count = database.read(move |tx| tx.one(sql, params![], |row| row.get::<u32>(0))).await?;
    Ok(count.unwrap_or(0) as usize)
}

async fn open(location: &Location) -> Result<(Database, Option<File>), StartError> {
    let lock = match location {
        Location::Memory => None,
        Location::File(path) => Some(lock(path).await?),
        Location::Url(_) => return Err(StartError::Setting("the store must be a file, not a URL")),
    };
    Ok((Database::open(location, &MIGRATIONS).await?, lock))
}

/// The system releases the lock however the process ends.
async fn lock(store: &Path) -> Result<File, StartError> {
    let path: PathBuf = store.with_added_extension("lock");
    let failed = |source| StartError::Lock { path: path.clone(), source };
    path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(failed)?;
    let file = File::create(&path).map_err(failed)?;
    let deadline = Instant::now() + LOCK_WAIT;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => sleep(LOCK_PAUSE).await,
            Err(TryLockError::WouldBlock) => return Err(StartError::StoreInUse(store.into())),
            Err(TryLockError::Error(error)) => return Err(failed(error)),
        }
    }
}

/// How a transaction ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ending {
    Landed(Digest),
    /// The node has forgotten the ledgers in question.
    Unknown(Digest),
    Unpaid,
}

/// A payment that landed, or may have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    pub call: Digest,
    pub transaction: Digest,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// The node had forgotten the ledgers in question.
    Unknown,
    /// It landed, and its one `success` is still to be given.
    Owed,
    Answered,
}

/// A transaction that an earlier process may have sent.
pub(crate) struct Unfinished {
    pub payment: SignedPayment,
    pub transaction: SignedTransaction,
    pub since_ledger: u32,
}

pub(crate) struct Store {
    database: Database,
    network: Network,
    _lock: Option<File>,
}

impl Store {
    pub async fn open(location: &Location, network: Network) -> Result<Self, StartError> {
        let (database, lock) = open(location).await?;
        Ok(Self { database, network, _lock: lock })
    }

    fn key(&self, identity: &Identity) -> (&'static str, String, i64) {
        (self.network.as_str(), identity.payer.to_string(), identity.nonce)
    }

    /// Records a transaction before it is sent. It replaces one whose own write was in doubt, and
    /// which therefore never left.
    pub async fn begin(
        &self,
        identity: &Identity,
        transaction: &SignedTransaction,
        since_ledger: u32,
    ) -> Result<(), DatabaseError> {
        let ((network, payer, nonce), call) = (self.key(identity), identity.call);
        let (hash, envelope) = (transaction.hash(), transaction.to_base64());
        self.database
            .write(move |tx| {
                tx.execute(
                    "DELETE FROM settlements \
                 WHERE network = ?1 AND payer = ?2 AND nonce = ?3 AND state = 'sent'",
                    params![network, &payer, nonce],
                )?;
                tx.execute(
                    "INSERT INTO settlements VALUES (?1, ?2, ?3, ?4, 'sent', ?5, ?6, ?7, NULL)",
                    params![network, &payer, nonce, &call.0, &hash.0, since_ledger, &envelope],
                )
                .map(drop)
            })
            .await
    }

    /// Records the ending and its fee together. Repeating it changes nothing.
    pub async fn end(
        &self,
        identity: &Identity,
        ending: Ending,
        fee: u64,
        day: i64,
    ) -> Result<(), DatabaseError> {
        let (network, payer, nonce) = self.key(identity);
        let fee = i64::try_from(fee).unwrap_or(i64::MAX);
        self.database
            .write(move |tx| {
                let keep = |state: &str, hash: Digest| {
                    tx.execute(
                "UPDATE settlements SET state = ?4, hash = ?5, envelope = NULL, ended_at = ?6 \
                 WHERE network = ?1 AND payer = ?2 AND nonce = ?3 AND state = 'sent'",
                params![network, &payer, nonce, state, &hash.0, tx.now_ms()?],
            )
                };
                let changed = match ending {
                    Ending::Landed(hash) => keep("landed", hash)?,
                    Ending::Unknown(hash) => keep("unknown", hash)?,
                    Ending::Unpaid => tx.execute(
                        "DELETE FROM settlements \
                     WHERE network = ?1 AND payer = ?2 AND nonce = ?3 AND state = 'sent'",
                        params![network, &payer, nonce],
                    )?,
                };
                if changed > 0 && fee > 0 {
                    tx.execute(
                        "INSERT INTO fees VALUES (?1, ?2, ?3) \
                     ON CONFLICT (network, day) DO UPDATE SET stroops = stroops + ?3",
                        params![network, day, fee],
                    )?;
                }
                Ok(())
            })
            .await
    }

    /// The ended settlement of this payer and nonce.
    pub async fn find(&self, identity: &Identity) -> Result<Option<Record>, DatabaseError> {
        let (network, payer, nonce) = self.key(identity);
        self.database
            .read(move |tx| {
                tx.one(
                    "SELECT call, hash, state = 'landed', state = 'answered' FROM settlements \
                 WHERE network = ?1 AND payer = ?2 AND nonce = ?3 AND state != 'sent'",
                    params![network, &payer, nonce],
                    |row| {
                        let (call, transaction) = (Digest(row.get(0)?), Digest(row.get(1)?));
                        let standing = match (row.get(2)?, row.get(3)?) {
                            (true, _) => Standing::Owed,
                            (_, true) => Standing::Answered,
                            _ => Standing::Unknown,
                        };
                        Ok(Record { call, transaction, standing })
                    },
                )
            })
            .await
    }

    /// Records what became of a transaction whose outcome was unknown. Its fee stays as counted.
    pub async fn resolve(
        &self,
        identity: &Identity,
        transaction: Digest,
        has_landed: bool,
    ) -> Result<(), DatabaseError> {
        let (network, payer, nonce) = self.key(identity);
        let sql = if has_landed {
            "UPDATE settlements SET state = 'landed' \
             WHERE network = ?1 AND payer = ?2 AND nonce = ?3 AND hash = ?4 AND state = 'unknown'"
        } else {
            "DELETE FROM settlements \
             WHERE network = ?1 AND payer = ?2 AND nonce = ?3 AND hash = ?4 AND state = 'unknown'"
        };
        self.database
            .write(move |tx| {
                tx.execute(sql, params![network, &payer, nonce, &transaction.0]).map(drop)
            })
            .await
    }

    /// Takes the one `success` of a landed payment, if it is still there.
    pub async fn take_success(&self, identity: &Identity) -> Result<bool, DatabaseError> {
        let (network, payer, nonce) = self.key(identity);
        let sql = "UPDATE settlements SET state = 'answered' \
                   WHERE network = ?1 AND payer = ?2 AND nonce = ?3 AND state = 'landed'";
        let taking =
            self.database.write(move |tx| tx.execute(sql, params![network, &payer, nonce]));
        Ok(taking.await? > 0)
    }

    pub async fn unfinished(&self) -> Result<Vec<Unfinished>, DatabaseError> {
        let network = self.network;
        let corrupt =
            |why: Causes<'_>| DatabaseError::Corrupt(format!("a settlement's envelope: {why}"));
        self.database
            .read(move |tx| {
                tx.all(
                    "SELECT envelope, since_ledger FROM settlements \
                 WHERE ended_at IS NULL AND network = ?1",
                    params![network.as_str()],
                    |row| {
                        let transaction = SignedTransaction::from_base64(network, row.get(0)?);
                        let transaction = transaction.map_err(|error| corrupt(Causes(&error)))?;
                        let payment = SignedPayment::sent_in(&transaction)
                            .map_err(|error| corrupt(Causes(&error)))?;
                        Ok(Unfinished { payment, transaction, since_ledger: row.get(1)? })
                    },
                )
            })
            .await
    }

    pub async fn fees_paid(&self, day: i64) -> Result<u64, DatabaseError> {
        let network = self.network.as_str();
        let sql = "SELECT stroops FROM fees WHERE network = ?1 AND day = ?2";
        let paid =
            self.database.read(move |tx| tx.one(sql, params![network, day], |row| row.get(0)));
        Ok(paid.await?.unwrap_or(0))
    }

    pub async fn prune(&self, day: i64) -> Result<(), DatabaseError> {
        self.database
            .write(move |tx| {
                let oldest = tx.now_ms()? - RETENTION_MS;
                tx.execute("DELETE FROM settlements WHERE ended_at < ?1", params![oldest])?;
                tx.execute("DELETE FROM fees WHERE day < ?1", params![day - FEE_DAYS]).map(drop)
            })
            .await
    }
}
