//! The watcher's durable state: requests, whose turn it is, and what was signed for.

use std::str::FromStr;
use std::time::Duration;

use stellar_agent_database::{
    Database, DatabaseError, Location, Migrations, Row, Transaction, params,
};
use stellar_agent_protocol::{Address, Amount, Digest, Timestamp};

use super::request::{Request, Sent, Stage};
use super::screen::Payee;

type Result<T> = std::result::Result<T, DatabaseError>;

/// The span that the daily limit covers. It rolls, so that midnight does not double it.
const DAY: Duration = Duration::from_secs(86_400);

const MIGRATIONS: Migrations = Migrations {
    component: "watcher",
    sqlite: &["
        CREATE TABLE watched (id INTEGER PRIMARY KEY CHECK (id = 1), list TEXT NOT NULL) STRICT;
        CREATE TABLE requests (
            position INTEGER PRIMARY KEY,
            hash BLOB NOT NULL UNIQUE,
            agent_id INTEGER,
            owner TEXT,
            stage TEXT NOT NULL CHECK (stage IN ('waiting', 'publishing', 'answered', 'refused')),
            found_at INTEGER NOT NULL,
            next_try INTEGER NOT NULL,
            tries INTEGER NOT NULL,
            runs INTEGER NOT NULL,
            asked_url TEXT,
            reason TEXT,
            receipt BLOB CHECK (receipt IS NOT NULL OR stage <> 'publishing'),
            envelope TEXT CHECK (envelope IS NULL OR stage = 'publishing'),
            since_ledger INTEGER CHECK ((since_ledger IS NULL) = (envelope IS NULL))
        ) STRICT;
        CREATE INDEX requests_due ON requests (stage, next_try);
        CREATE INDEX requests_by_receipt ON requests (receipt);
        CREATE TABLE turns (owner TEXT PRIMARY KEY, ended_at INTEGER NOT NULL) STRICT;
        CREATE TABLE spends (
            signed_at INTEGER NOT NULL,
            request BLOB NOT NULL,
            payee TEXT NOT NULL,
            is_wallet INTEGER NOT NULL,
            amount INTEGER NOT NULL CHECK (amount >= 0)
        ) STRICT;
        CREATE INDEX spends_by_time ON spends (signed_at);
        CREATE INDEX spends_by_payee ON spends (payee, signed_at);"],
    postgres: &[],
};

const COLUMNS: &str = "hash, agent_id, owner, stage, found_at, next_try, tries, runs, asked_url, \
                       reason, receipt, envelope, since_ledger";

#[derive(Debug, Clone)]
pub(super) struct Store(Database);

impl Store {
    pub async fn open(location: &Location) -> Result<Self> {
        Database::open(location, &MIGRATIONS).await.map(Self)
    }

    /// Ties a new store to `list`, and returns the list that the store is tied to.
    pub async fn bind(&self, list: String) -> Result<String> {
        let bind = move |tx: &Transaction<'_>| {
            tx.execute(
                "INSERT INTO watched VALUES (1, ?1) ON CONFLICT DO NOTHING",
                params![&list],
            )?;
            let bound = tx.one("SELECT list FROM watched", params![], |row| row.get(0))?;
            Ok(bound.unwrap_or_default())
        };
        self.0.write(bind).await
    }

    /// How much of the registry's list has been read.
    pub async fn next_position(&self) -> Result<u32> {
        let sql = "SELECT coalesce(max(position) + 1, 0) FROM requests";
        let next = self.0.read(move |tx| tx.one(sql, params![], |row| row.get(0))).await?;
        Ok(next.unwrap_or(0))
    }

    pub async fn insert(&self, position: u32, request: Request) -> Result<()> {
        let insert = move |tx: &Transaction<'_>| {
            let owner = request.owner.map(|owner| owner.to_string());
            tx.execute(
                "INSERT INTO requests (position, hash, owner, found_at, stage, next_try, tries, runs)
                 VALUES (?1, ?2, ?3, ?4, 'waiting', 0, 0, 0)",
                params![position, &request.hash.0, owner.as_ref(), request.found_at.as_millisecond()],
            )?;
            update(tx, &request)
        };
        self.0.write(insert).await
    }

    pub async fn save(&self, request: &Request) -> Result<()> {
        let request = request.clone();
        self.0.write(move |tx| update(tx, &request)).await
    }

    /// Saves a request that was examined, and sends its owner to the back of the line.
    pub async fn end_turn(&self, request: &Request, now: Timestamp) -> Result<()> {
        let request = request.clone();
        let end = move |tx: &Transaction<'_>| {
            let owner = request.owner.map(|owner| owner.to_string()).unwrap_or_default();
            tx.execute(
                "INSERT INTO turns VALUES (?1, ?2)
                 ON CONFLICT (owner) DO UPDATE SET ended_at = excluded.ended_at",
                params![&owner, now.as_millisecond()],
            )?;
            update(tx, &request)
        };
        self.0.write(end).await
    }

    pub async fn get(&self, hash: Digest) -> Result<Option<Request>> {
        let sql = format!("SELECT {COLUMNS} FROM requests WHERE hash = ?1");
        self.0.read(move |tx| tx.one(&sql, params![&hash.0], request)).await
    }

    /// Each owner's oldest request that is due a check. It joins the line when it falls due or
    /// when its owner's last turn ends, whichever is later, so nobody waits behind a flood.
    pub async fn line(&self, now: Timestamp, limit: u32) -> Result<Vec<Request>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM requests WHERE position IN (
                 SELECT min(position) FROM requests
                 WHERE stage = 'waiting' AND next_try <= ?1 GROUP BY owner)
             ORDER BY max(next_try, coalesce((
                 SELECT ended_at FROM turns WHERE owner = coalesce(requests.owner, '')), 0)), position
             LIMIT ?2"
        );
        self.0.read(move |tx| tx.all(&sql, params![now.as_millisecond(), limit], request)).await
    }

    /// The receipt that has been due on chain for longest.
    pub async fn next_to_publish(&self, now: Timestamp) -> Result<Option<Request>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM requests WHERE stage = 'publishing' AND next_try <= ?1
             ORDER BY next_try, position LIMIT 1"
        );
        self.0.read(move |tx| tx.one(&sql, params![now.as_millisecond()], request)).await
    }

    pub async fn is_anchored(&self, receipt: Digest) -> Result<bool> {
        let sql = "SELECT 1 FROM requests WHERE receipt = ?1 AND stage = 'answered' LIMIT 1";
        let found = self.0.read(move |tx| tx.one(sql, params![&receipt.0], |_| Ok(()))).await?;
        Ok(found.is_some())
    }

    pub async fn spent_in_day(&self, now: Timestamp) -> Result<Amount> {
        self.0.read(move |tx| spent_in_day(tx, now)).await
    }

    /// The last payment, for any request but this one, that `payee` [waits for](Payee::waits_for).
    pub async fn last_paid(&self, payee: Payee, except: Digest) -> Result<Option<Timestamp>> {
        let sql =
            "SELECT signed_at FROM spends WHERE payee = ?1 AND request <> ?2 AND is_wallet >= ?3
                   ORDER BY signed_at DESC LIMIT 1";
        let address = payee.address.to_string();
        self.0
            .read(move |tx| {
                tx.one(sql, params![&address, &except.0, payee.is_wallet], |row| time(row, 0))
            })
            .await
    }

    /// Books a payment that is about to be signed, unless it would take the day past `limit`.
    pub async fn reserve(&self, spend: Spend, limit: Amount, now: Timestamp) -> Result<bool> {
        let reserve = move |tx: &Transaction<'_>| {
            let fits = spend.amount <= limit.saturating_sub(spent_in_day(tx, now)?);
            let Some(units) = i64::try_from(spend.amount.units()).ok().filter(|_| fits) else {
                return Ok(false);
            };
            let address = spend.payee.address.to_string();
            tx.execute(
                "INSERT INTO spends VALUES (?1, ?2, ?3, ?4, ?5)",
                params![
                    now.as_millisecond(),
                    &spend.request.0,
                    &address,
                    spend.payee.is_wallet,
                    units
                ],
            )?;
            Ok(true)
        };
        self.0.write(reserve).await
    }
}

/// A payment for one request's run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Spend {
    pub request: Digest,
    pub payee: Payee,
    pub amount: Amount,
}

fn spent_in_day(tx: &Transaction<'_>, now: Timestamp) -> Result<Amount> {
    let since = now.checked_sub(DAY).unwrap_or(Timestamp::MIN).as_millisecond();
    let sql = "SELECT coalesce(sum(amount), 0) FROM spends WHERE signed_at > ?1";
    Ok(Amount::from_units(tx.one(sql, params![since], |row| row.get(0))?.unwrap_or(0)))
}

/// An answered or refused request never changes again.
fn update(tx: &Transaction<'_>, request: &Request) -> Result<()> {
    let sent = request.sent.as_ref();
    tx.execute(
        "UPDATE requests SET agent_id = ?2, stage = ?3, next_try = ?4, tries = ?5, runs = ?6,
             asked_url = ?7, reason = ?8, receipt = ?9, envelope = ?10, since_ledger = ?11
         WHERE hash = ?1 AND stage IN ('waiting', 'publishing')",
        params![
            &request.hash.0,
            request.agent_id,
            request.stage.as_str(),
            request.next_try.as_millisecond(),
            request.tries,
            request.runs,
            request.asked_url.as_ref(),
            request.reason.as_ref(),
            request.receipt.as_ref().map(|receipt| &receipt.0),
            sent.map(|sent| &sent.envelope),
            sent.map(|sent| sent.since_ledger),
        ],
    )?;
    Ok(())
}

fn request(row: &Row<'_>) -> Result<Request> {
    let corrupt = |what: &str| DatabaseError::Corrupt(format!("a request's {what}"));
    let owner = row.get::<Option<&str>>(2)?.map(Address::from_str).transpose();
    let stage = row.get::<&str>(3)?;
    let stage = Stage::ALL.into_iter().find(|known| known.as_str() == stage);
    let sent = row.get::<Option<String>>(11)?.zip(row.get::<Option<u32>>(12)?);
    Ok(Request {
        hash: Digest(row.get(0)?),
        agent_id: row.get(1)?,
        owner: owner.map_err(|_| corrupt("owner"))?,
        stage: stage.ok_or_else(|| corrupt("stage"))?,
        found_at: time(row, 4)?,
        next_try: time(row, 5)?,
        tries: row.get(6)?,
        runs: row.get(7)?,
        asked_url: row.get(8)?,
        reason: row.get(9)?,
        receipt: row.get::<Option<[u8; 32]>>(10)?.map(Digest),
        sent: sent.map(|(envelope, since_ledger)| Sent { envelope, since_ledger }),
    })
}

fn time(row: &Row<'_>, index: usize) -> Result<Timestamp> {
    Timestamp::from_millisecond(row.get(index)?)
        .map_err(|error| DatabaseError::Corrupt(error.to_string()))
}

#[cfg(test)]
mod tests;
