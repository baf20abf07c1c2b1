use crate::{DatabaseError, Transaction, params};

/// The scripts that build one component's tables, oldest first.
///
/// A released script never changes: add another.
#[derive(Clone, Copy, Debug)]
pub struct Migrations {
    /// Names the tables' owner. Components that share a database are versioned apart.
    pub component: &'static str,
    /// The scripts for SQLite.
    pub sqlite: &'static [&'static str],
    /// The scripts for PostgreSQL; empty for a component that only runs on SQLite.
    pub postgres: &'static [&'static str],
}

impl Migrations {
    pub(crate) fn apply(&self, tx: &Transaction<'_>) -> Result<(), DatabaseError> {
        let scripts = if tx.is_sqlite() { self.sqlite } else { self.postgres };
        tx.lock("schema_versions")?;
        if !tx.is_sqlite() {
            // Or each start would log a notice that the table exists.
            tx.script("SET LOCAL client_min_messages = warning")?;
        }
        tx.script(
            "CREATE TABLE IF NOT EXISTS schema_versions \
             (component TEXT PRIMARY KEY, version BIGINT NOT NULL)",
        )?;
        let found = tx
            .one(
                "SELECT version FROM schema_versions WHERE component = ?1",
                params![self.component],
                |row| row.get::<u32>(0),
            )?
            .unwrap_or(0) as usize;
        let known = scripts.len();
        let missing = scripts.get(found..).ok_or(DatabaseError::TooNew {
            component: self.component,
            found,
            known,
        })?;
        for script in missing {
            tx.script(script)?;
        }
        tx.execute(
            "INSERT INTO schema_versions (component, version) VALUES (?1, ?2) \
             ON CONFLICT (component) DO UPDATE SET version = excluded.version",
            params![self.component, known as i64],
        )?;
        Ok(())
    }
}
