//! Choosing pages to visit, and recording what a visit found.

use std::collections::BTreeSet;

use stellar_agent_database::{DatabaseError, Row, Transaction, params};
use stellar_agent_protocol::verification::Level;

use super::query::{self, Words};
use super::schedule::{self, NEVER};
use crate::Offer;

type Result<T> = std::result::Result<T, DatabaseError>;

const COLUMNS: &str = "seq, version, failures, quick_tries, kind, name, uri, read_ms IS NULL";

#[derive(Debug, Clone)]
pub(super) enum Target {
    /// `uri` is `None` until the registry has been asked, and empty if there is none.
    Agent {
        id: u32,
        uri: Option<String>,
    },
    Catalog(String),
    Manifest(String),
}

/// A page as it was when it was chosen.
#[derive(Debug, Clone, Copy)]
pub(super) struct Page {
    pub seq: i64,
    pub version: i64,
    /// It has not been read since it got its URI.
    pub is_unread: bool,
    pub failures: u32,
    quick_tries: u32,
}

/// Why a page could not be read.
#[derive(Debug, Clone)]
pub(super) enum Failure {
    /// The fault is on our side.
    Ours,
    /// No answer, or a server's error.
    Down(String),
    /// No answer within the deadline.
    Hanging(String),
    /// An answer, but not the document.
    Wrong(String),
}

fn read_page(row: &Row<'_>) -> Result<(Page, Target)> {
    let (seq, version, is_unread) = (row.get(0)?, row.get(1)?, row.get(7)?);
    let page = Page { seq, version, is_unread, failures: row.get(2)?, quick_tries: row.get(3)? };
    let target = match row.get(4)? {
        "agent" => Target::Agent { id: row.parse(5)?, uri: row.get(6)? },
        "catalog" => Target::Catalog(row.get(5)?),
        _ => Target::Manifest(row.get(5)?),
    };
    Ok((page, target))
}

/// Empties an index that was made for another `scope`, and applies the wallet's settings.
pub(super) fn configure(
    tx: &Transaction<'_>,
    scope: &str,
    catalogs: &[String],
    validators: &str,
) -> Result<()> {
    if tx.execute("UPDATE state SET scope = ?1 WHERE scope != ?1", params![scope])? > 0 {
        tx.script(
            "DELETE FROM pages;
             UPDATE state SET is_built = 0, agents = 0, ledger = NULL, ledger_closed_ms = NULL,
                cursor = NULL, registry_read_ms = NULL",
        )?;
    }
    let sql = "UPDATE state SET validators = ?1 WHERE validators != ?1";
    if tx.execute(sql, params![validators])? > 0 && !validators.is_empty() {
        tx.script(
            "UPDATE pages SET due_ms = 0 WHERE failures = 0
             AND seq IN (SELECT page FROM manifests WHERE claimed_agent IS NOT NULL)",
        )?;
    }
    let catalogs = serde_json::json!(catalogs).to_string();
    let added = tx.execute(
        "INSERT OR IGNORE INTO pages (kind, name) SELECT 'catalog', value FROM json_each(?1)
         WHERE value NOT IN (SELECT name FROM pages WHERE kind = 'catalog')",
        params![&catalogs],
    )?;
    if added > 0 {
        tx.script("UPDATE state SET is_built = 0")?;
    }
    let removed = tx.execute(
        "DELETE FROM pages
         WHERE kind = 'catalog' AND name NOT IN (SELECT value FROM json_each(?1))",
        params![&catalogs],
    )?;
    if removed > 0 { forget_unlisted(tx) } else { Ok(()) }
}

pub(super) fn forget_unlisted(tx: &Transaction<'_>) -> Result<()> {
    tx.script(
        "DELETE FROM pages WHERE kind = 'manifest'
         AND NOT EXISTS (SELECT 1 FROM links WHERE manifest = pages.seq)",
    )
}

pub(super) fn make_all_due(tx: &Transaction<'_>) -> Result<()> {
    tx.execute("UPDATE pages SET due_ms = 0 WHERE due_ms != ?1", params![NEVER]).map(drop)
}

/// The pages that were due at `time`, the most overdue first.
pub(super) fn due(tx: &Transaction<'_>, time: i64, limit: u32) -> Result<Vec<(Page, Target)>> {
    let sql = format!("SELECT {COLUMNS} FROM pages WHERE due_ms <= ?1 ORDER BY due_ms LIMIT ?2");
    tx.all(&sql, params![time, limit], read_page)
}

pub(super) fn count_due(tx: &Transaction<'_>, time: i64) -> Result<u64> {
    let sql = "SELECT count(*) FROM pages WHERE due_ms <= ?1";
    Ok(tx.one(sql, params![time], |row| row.get(0))?.unwrap_or_default())
}

/// The due pages that a quick refresh may try: those behind the best matches for `words`, then
/// catalogs, then those that answered last time.
pub(super) fn due_for_quick(
    tx: &Transaction<'_>,
    words: &Words,
    limit: u32,
) -> Result<Vec<(Page, Target)>> {
    let best = serde_json::json!(query::best_pages(tx, words, limit / 2)?).to_string();
    let sql = format!(
        "SELECT {COLUMNS} FROM pages WHERE due_ms <= ?1 AND quick_after_ms <= ?1
         ORDER BY seq NOT IN (SELECT value FROM json_each(?2)), kind != 'catalog', failures > 0,
            quick_tries, due_ms, kind = 'agent'
         LIMIT ?3"
    );
    tx.all(&sql, params![tx.now_ms()?, &best, limit], read_page)
}

impl Page {
    /// Whether the page is still the one that was chosen.
    pub(super) fn is_current(self, tx: &Transaction<'_>) -> Result<bool> {
        let sql = "SELECT 1 FROM pages WHERE seq = ?1 AND version = ?2";
        Ok(tx.one(sql, params![self.seq, self.version], |_| Ok(()))?.is_some())
    }

    /// Noted beforehand, because a visit that runs out of time is dropped and records nothing.
    pub(super) fn note_quick_try(self, tx: &Transaction<'_>) -> Result<()> {
        let after = tx.now_ms()? + schedule::after_quick_try(self.quick_tries);
        let sql = "UPDATE pages SET quick_tries = ?2 + 1, quick_after_ms = ?3 WHERE seq = ?1";
        tx.execute(sql, params![self.seq, self.quick_tries, after]).map(drop)
    }

    /// Ends a visit that went well. The next is due after `wait`.
    pub(super) fn rest(self, tx: &Transaction<'_>, wait: i64) -> Result<()> {
        self.note_read(tx)?;
        let sql =
            "UPDATE pages SET due_ms = ?2, quick_tries = 0, quick_after_ms = 0 WHERE seq = ?1";
        tx.execute(sql, params![self.seq, tx.now_ms()?.saturating_add(wait)]).map(drop)
    }

    fn note_read(self, tx: &Transaction<'_>) -> Result<()> {
        let sql = "UPDATE pages SET read_ms = ?2, failures = 0, problem = NULL WHERE seq = ?1";
        tx.execute(sql, params![self.seq, tx.now_ms()?]).map(drop)
    }

    pub(super) fn fail(self, tx: &Transaction<'_>, failure: &Failure) -> Result<()> {
        let (problem, quick_after) = match failure {
            Failure::Ours => {
                let sql = "UPDATE pages SET due_ms = ?2 WHERE seq = ?1";
                return tx.execute(sql, params![self.seq, tx.now_ms()? + schedule::SOON]).map(drop);
            }
            Failure::Hanging(problem) => (problem, NEVER),
            Failure::Down(problem) => (problem, 0),
            Failure::Wrong(problem) => {
                tx.execute("DELETE FROM manifests WHERE page = ?1", params![self.seq])?;
                (problem, 0)
            }
        };
        let due = tx.now_ms()? + schedule::after_failure(self.failures);
        let sql = "UPDATE pages SET failures = ?2 + 1, due_ms = ?3, problem = ?4, quick_tries = 0,
                   quick_after_ms = ?5 WHERE seq = ?1";
        tx.execute(sql, params![self.seq, self.failures, due, problem, quick_after]).map(drop)
    }

    pub(super) fn set_uri(self, tx: &Transaction<'_>, uri: &str) -> Result<()> {
        tx.execute("UPDATE pages SET uri = ?2 WHERE seq = ?1", params![self.seq, uri]).map(drop)
    }

    /// Makes `urls` the manifests that this agent or catalog lists. One that nobody lists goes.
    pub(super) fn link(self, tx: &Transaction<'_>, urls: &[String]) -> Result<()> {
        let sql = "SELECT name, seq FROM links JOIN pages ON seq = manifest WHERE source = ?1";
        let old: Vec<(String, i64)> =
            tx.all(sql, params![self.seq], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut new: BTreeSet<_> = urls.iter().collect();
        for (url, manifest) in old {
            if !new.remove(&url) {
                let sql = "DELETE FROM links WHERE source = ?1 AND manifest = ?2";
                tx.execute(sql, params![self.seq, manifest])?;
                let sql = "DELETE FROM pages WHERE seq = ?1
                           AND NOT EXISTS (SELECT 1 FROM links WHERE manifest = ?1)";
                tx.execute(sql, params![manifest])?;
            }
        }
        for url in new {
            let sql = "INSERT OR IGNORE INTO pages (kind, name) VALUES ('manifest', ?1)";
            tx.execute(sql, params![url])?;
            let sql = "INSERT INTO links
                       SELECT ?1, seq FROM pages WHERE kind = 'manifest' AND name = ?2";
            tx.execute(sql, params![self.seq, url])?;
        }
        Ok(())
    }

    /// Stores a manifest's services. One that has changed loses its level.
    pub(super) fn store(self, tx: &Transaction<'_>, offer: &Offer) -> Result<()> {
        self.note_read(tx)?;
        let (manifest, sha256) = (offer.manifest(), offer.sha256().0);
        let sql = "DELETE FROM manifests WHERE page = ?1 AND sha256 != ?2";
        tx.execute(sql, params![self.seq, &sha256])?;
        let (provider, pay_to) = (&manifest.provider, manifest.payment_option().pay_to.to_string());
        let added = tx.execute(
            "INSERT OR IGNORE INTO manifests (page, sha256, pay_to, claimed_agent)
             VALUES (?1, ?2, ?3, ?4)",
            params![self.seq, &sha256, &pay_to, provider.agent_id],
        )?;
        for service in manifest.services.iter().filter(|_| added > 0) {
            tx.execute(
                "INSERT INTO services (page, price, charge, name, title, tags, provider, description)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
                params![
                    self.seq,
                    &service.price.amount.to_string(),
                    &service.charge.to_string(),
                    &service.name,
                    service.title.as_ref(),
                    &service.tags.join(" "),
                    &provider.name,
                    &service.description,
                ],
            )?;
        }
        Ok(())
    }

    /// Records what `validators` vouch for, unless another process has stored a newer manifest.
    pub(super) fn set_level(
        self,
        tx: &Transaction<'_>,
        offer: &Offer,
        level: Level,
        validators: &str,
    ) -> Result<()> {
        let level = u32::from(u8::from(level));
        let sql = "UPDATE manifests SET level = ?3, validators = ?4, audited_ms = ?5
                   WHERE page = ?1 AND sha256 = ?2";
        tx.execute(sql, params![self.seq, &offer.sha256().0, level, validators, tx.now_ms()?])
            .map(drop)
    }
}
