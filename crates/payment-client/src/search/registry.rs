//! Following the identity registry: which agents there are, and which have another URI.

use stellar_agent_chain::registry::{AgentChanges, Registries, RegistryError};
use stellar_agent_chain::rpc::{History, Start};
use stellar_agent_database::{Database, DatabaseError, Transaction, params};

use super::query::corrupt;
use super::{IndexError, pages};

/// A node's word must not fill the disk.
const MAX_AGENTS: u32 = 1_000_000;

/// How far the registry has been followed.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Place {
    /// A ledger that was seen, and when it closed.
    ledger: u32,
    closed_ms: i64,
    /// Where its events go on; at `ledger` if no page has been read.
    cursor: Option<String>,
}

impl Place {
    fn read(tx: &Transaction<'_>) -> Result<Option<Self>, DatabaseError> {
        let sql = "SELECT ledger, ledger_closed_ms, cursor FROM state WHERE ledger IS NOT NULL";
        tx.one(sql, params![], |row| {
            Ok(Self { ledger: row.get(0)?, closed_ms: row.get(1)?, cursor: row.get(2)? })
        })
    }

    fn at(history: &History, cursor: Option<String>) -> Self {
        let closed_ms = history.latest_ledger_close_time.as_millisecond();
        Self { ledger: history.latest_ledger, closed_ms, cursor }
    }

    fn write(&self, tx: &Transaction<'_>) -> Result<(), DatabaseError> {
        let sql = "UPDATE state SET ledger = ?1, ledger_closed_ms = ?2, cursor = ?3";
        tx.execute(sql, params![self.ledger, self.closed_ms, self.cursor.as_ref()]).map(drop)
    }

    fn start(&self) -> Start {
        self.cursor.clone().map_or(Start::Ledger(self.ledger), Start::Cursor)
    }

    /// After a reset of testnet, or on a new devnet, an earlier ledger has closed later.
    fn is_on_another_chain(&self, history: &History) -> bool {
        let ends = [
            (history.oldest_ledger, history.oldest_ledger_close_time),
            (history.latest_ledger, history.latest_ledger_close_time),
        ];
        ends.iter()
            .any(|(ledger, time)| *ledger <= self.ledger && time.as_millisecond() > self.closed_ms)
    }
}

/// Reads what is new in the registry. With nothing new, that is one round trip.
pub(super) async fn follow(database: &Database, registries: &Registries) -> Result<(), IndexError> {
    let (rpc, identity) = (registries.rpc(), registries.identity());
    loop {
        let place = database.read(Place::read).await?;
        let chain = async { tokio::try_join!(rpc.check_network(), rpc.history()) };
        let changes = async { Some(identity.changes(&place.as_ref()?.start()).await) };
        let (chain, total, changes) = tokio::join!(chain, identity.total_agents(), changes);
        let history = chain.map_err(RegistryError::from)?.1;
        let total = total?.min(MAX_AGENTS);

        let is_same_chain = place.as_ref().is_some_and(|it| !it.is_on_another_chain(&history));
        let news = match changes.filter(|_| is_same_chain) {
            Some(Ok(changes)) => Some(changes),
            Some(Err(RegistryError::Behind(_))) => return Ok(()),
            Some(Err(RegistryError::Forgotten { .. })) | None => None,
            Some(Err(error)) => return Err(error.into()),
        };
        let record = move |tx: &Transaction<'_>| {
            // Another process got here first, and its events may be later than ours.
            if Place::read(tx)? != place {
                return Ok(false);
            }
            let cursor = match &news {
                Some(news) => Some(apply(tx, news)?),
                None => start_over(tx, is_same_chain).map(|()| None)?,
            };
            Place::at(&history, cursor).write(tx)?;
            add_agents(tx, total)?;
            let is_caught_up = news.as_ref().is_none_or(|news| news.is_caught_up);
            if is_caught_up {
                tx.execute("UPDATE state SET registry_read_ms = ?1", params![tx.now_ms()?])?;
            }
            Ok::<_, DatabaseError>(is_caught_up)
        };
        if database.write(record).await? {
            return Ok(());
        }
    }
}

/// Gives the cursor to go on from.
fn apply(tx: &Transaction<'_>, news: &AgentChanges) -> Result<String, DatabaseError> {
    for change in news.changes.iter().filter(|change| change.agent_id < MAX_AGENTS) {
        tx.execute(
            "INSERT INTO pages (kind, name, uri) VALUES ('agent', ?1, ?2)
             ON CONFLICT DO UPDATE SET uri = ?2, version = version + 1, due_ms = 0, read_ms = NULL,
                failures = 0, quick_tries = 0, quick_after_ms = 0",
            params![&change.agent_id.to_string(), &change.uri],
        )?;
    }
    match &news.next {
        Start::Cursor(cursor) => Ok(cursor.clone()),
        Start::Ledger(_) => Err(corrupt("a cursor")),
    }
}

/// No events say what has changed, so every agent's URI is read again. On the same chain, what
/// they listed stays until then.
fn start_over(tx: &Transaction<'_>, is_same_chain: bool) -> Result<(), DatabaseError> {
    tx.script("UPDATE state SET is_built = 0")?;
    if is_same_chain {
        return tx.script(
            "UPDATE pages SET uri = NULL, version = version + 1, due_ms = 0, read_ms = NULL,
                quick_tries = 0, quick_after_ms = 0 WHERE kind = 'agent'",
        );
    }
    tx.script(
        "DELETE FROM pages WHERE kind = 'agent';
         UPDATE manifests SET level = 0;
         UPDATE state SET agents = 0",
    )?;
    pages::forget_unlisted(tx)
}

fn add_agents(tx: &Transaction<'_>, total: u32) -> Result<(), DatabaseError> {
    tx.execute(
        "WITH RECURSIVE ids (id) AS (
            SELECT agents FROM state WHERE agents < ?1
            UNION ALL SELECT id + 1 FROM ids WHERE id + 1 < ?1
         )
         INSERT OR IGNORE INTO pages (kind, name) SELECT 'agent', CAST(id AS TEXT) FROM ids",
        params![total],
    )?;
    tx.execute("UPDATE state SET agents = ?1 WHERE agents < ?1", params![total]).map(drop)
}
