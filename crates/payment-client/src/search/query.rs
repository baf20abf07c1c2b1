//! Reading the index.

use stellar_agent_database::{DatabaseError, Row, Transaction, params};
use stellar_agent_protocol::Timestamp;
use stellar_agent_protocol::verification::Level;

use super::schedule::{FAILURES_TO_HIDE, LEVEL_LIFE};
use super::{FailingCatalog, Freshness, Hit};

type Result<T> = std::result::Result<T, DatabaseError>;

/// Each word is a pass over part of the index. This is a paragraph's worth.
const MAX_WORDS: usize = 64;
/// A word counts most in a name or title, then in tags, a description and the provider's name.
const RANK: &str = "bm25(words, 4.0, 4.0, 2.0, 0.5, 1.0)";

/// What a person typed, as FTS5 strings.
#[derive(Debug, Clone, Default)]
pub(super) struct Words(Vec<String>);

impl Words {
    /// Splitting at ASCII punctuation leaves no quote that could end a string.
    pub(super) fn of(text: &str) -> Self {
        let is_gap = |c: char| c.is_whitespace() || c.is_control() || c.is_ascii_punctuation();
        let words = text.split(is_gap).filter(|word| word.contains(char::is_alphanumeric));
        Self(words.take(MAX_WORDS).map(|word| format!("\"{word}\"")).collect())
    }

    /// The rows for all the words, or else for any.
    fn find<T>(&self, rows: impl Fn(&str) -> Result<Vec<T>>) -> Result<Vec<T>> {
        if self.0.is_empty() {
            return Ok(Vec::new());
        }
        match rows(&self.0.join(" AND "))? {
            none if none.is_empty() && self.0.len() > 1 => rows(&self.0.join(" OR ")),
            found => Ok(found),
        }
    }
}

/// Of equal matches the cheapest comes first. A level counts only while the agent that the
/// manifest claims to be lists that manifest.
pub(super) fn hits(
    tx: &Transaction<'_>,
    words: &Words,
    limit: usize,
    validators: &str,
) -> Result<Vec<Hit>> {
    let sql = format!(
        "WITH best AS MATERIALIZED (
            SELECT s.seq, pages.failures, {RANK} AS score, CAST(s.price AS INTEGER) AS cost
            FROM words CROSS JOIN services s ON s.seq = words.rowid
                CROSS JOIN pages ON pages.seq = s.page
            WHERE words MATCH ?1 AND pages.failures < {FAILURES_TO_HIDE}
            ORDER BY pages.failures, score, cost, s.seq LIMIT ?2
        )
        SELECT p.name, s.provider, s.name, s.title, s.description, s.price, s.charge, m.pay_to,
            (SELECT m.claimed_agent FROM pages agent JOIN links ON links.source = agent.seq
             WHERE agent.kind = 'agent' AND agent.name = CAST(m.claimed_agent AS TEXT)
                AND links.manifest = p.seq),
            CASE WHEN m.validators = ?3 AND m.audited_ms > ?4 THEN m.level ELSE 0 END,
            p.read_ms, p.failures = 0
        FROM best JOIN services s USING (seq) JOIN manifests m USING (page)
            JOIN pages p ON p.seq = s.page
        ORDER BY best.failures, score, cost, best.seq"
    );
    let (limit, since) = (i64::try_from(limit).unwrap_or(i64::MAX), tx.now_ms()? - LEVEL_LIFE);
    words.find(|query| tx.all(&sql, params![query, limit, validators, since], read_hit))
}

/// The manifests behind the best matches, hidden ones too.
pub(super) fn best_pages(tx: &Transaction<'_>, words: &Words, limit: u32) -> Result<Vec<i64>> {
    let sql = format!(
        "SELECT s.page FROM words CROSS JOIN services s ON s.seq = words.rowid
         WHERE words MATCH ?1 ORDER BY {RANK}, CAST(s.price AS INTEGER), s.seq LIMIT ?2"
    );
    words.find(|query| tx.all(&sql, params![query, limit], |row| row.get(0)))
}

fn read_hit(row: &Row<'_>) -> Result<Hit> {
    let agent_id: Option<u32> = row.get(8)?;
    let level = match (agent_id, row.get::<u32>(9)?) {
        (Some(_), 1) => Level::Described,
        (Some(_), 2) => Level::Payable,
        (Some(_), 3) => Level::Recoverable,
        _ => Level::None,
    };
    Ok(Hit {
        manifest_url: row.get(0)?,
        provider: row.get(1)?,
        service: row.get(2)?,
        title: row.get(3)?,
        description: row.get(4)?,
        price: row.parse(5)?,
        charge: row.parse(6)?,
        pay_to: row.parse(7)?,
        agent_id,
        level,
        read_at: time(row, 10)?.unwrap_or_default(),
        is_answering: row.get(11)?,
    })
}

pub(super) fn freshness(tx: &Transaction<'_>) -> Result<Freshness> {
    let failing_catalogs = tx.all(
        "SELECT name, problem FROM pages WHERE kind = 'catalog' AND failures > 0",
        params![],
        |row| Ok(FailingCatalog { url: row.get(0)?, problem: row.get(1)? }),
    )?;
    let sql = format!(
        "SELECT is_built, registry_read_ms, agents,
            (SELECT min(read_ms) FROM pages WHERE kind = 'manifest' AND failures = 0),
            (SELECT count(*) FROM services JOIN pages ON pages.seq = page
             WHERE failures < {FAILURES_TO_HIDE}),
            (SELECT count(*) FROM pages WHERE read_ms IS NULL AND failures = 0),
            (SELECT count(*) FROM pages WHERE failures > 0)
        FROM state"
    );
    let found = tx.one(&sql, params![], |row| {
        Ok(Freshness {
            is_built: row.get(0)?,
            registry_read_at: time(row, 1)?,
            agents: row.get(2)?,
            oldest_read_at: time(row, 3)?,
            services: row.get(4)?,
            unread: row.get(5)?,
            failing: row.get(6)?,
            failing_catalogs: failing_catalogs.clone(),
        })
    })?;
    found.ok_or_else(|| corrupt("the state"))
}

fn time(row: &Row<'_>, column: usize) -> Result<Option<Timestamp>> {
    let time = row.get::<Option<i64>>(column)?.map(Timestamp::from_millisecond);
    time.transpose().map_err(|_| corrupt("a time"))
}

pub(super) fn corrupt(what: &str) -> DatabaseError {
    DatabaseError::Corrupt(format!("{what} in the search index"))
}
