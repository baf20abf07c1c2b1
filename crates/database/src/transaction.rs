use std::str::FromStr;

use crate::{DatabaseError, FromColumn, Value};

type Result<T> = std::result::Result<T, DatabaseError>;

/// What each database provides to [`Transaction`].
pub(crate) trait Driver {
    fn is_sqlite(&self) -> bool;
    fn script(&self, sql: &str) -> Result<()>;
    fn execute(&self, sql: &str, params: &[Value<'_>]) -> Result<u64>;
    fn insert(&self, sql: &str, params: &[Value<'_>]) -> Result<Option<i64>>;
    fn lock(&self, name: &[u8]) -> Result<()>;
    fn now_ms(&self) -> Result<i64>;
    fn query(
        &self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()>;
}

pub(crate) trait Columns {
    fn column(&self, index: usize) -> Option<Value<'_>>;
}

/// One row of a result.
pub struct Row<'a>(pub(crate) &'a dyn Columns);

impl<'a> Row<'a> {
    /// Reads the column at `index`, counted from 0.
    pub fn get<T: FromColumn<'a>>(&self, index: usize) -> Result<T> {
        self.0.column(index).and_then(T::from_column).ok_or_else(|| unreadable::<T>(index))
    }

    /// Reads the text at `index` as a `T`. The error leaves the text out: it may be a secret.
    pub fn parse<T: FromStr>(&self, index: usize) -> Result<T> {
        self.get::<&str>(index)?.parse().map_err(|_| unreadable::<T>(index))
    }
}

fn unreadable<T>(index: usize) -> DatabaseError {
    DatabaseError::Corrupt(format!("column {index} is no {}", std::any::type_name::<T>()))
}

/// Runs SQL that SQLite and PostgreSQL share. Parameters are written `?1`, `?2`, …
///
/// Statements are prepared once per connection. Return a statement's error rather than carrying
/// on: PostgreSQL accepts nothing more in that transaction.
pub struct Transaction<'a>(pub(crate) &'a dyn Driver);

impl Transaction<'_> {
    /// Runs a statement and returns how many rows it changed.
    pub fn execute(&self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        self.0.execute(sql, params)
    }

    /// Runs an `INSERT` into a table whose integer primary key is named `seq`, and returns that
    /// key. `None` means that `ON CONFLICT DO NOTHING` inserted nothing.
    pub fn insert(&self, sql: &str, params: &[Value<'_>]) -> Result<Option<i64>> {
        self.0.insert(sql, params)
    }

    /// Runs a query that gives at most one row.
    pub fn one<T>(
        &self,
        sql: &str,
        params: &[Value<'_>],
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.pop())
    }

    /// Runs a query and reads every row.
    pub fn all<T>(
        &self,
        sql: &str,
        params: &[Value<'_>],
        mut read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.0.query(sql, params, &mut |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// Waits until no other write holds `name`, and holds it until this write ends.
    ///
    /// Take it before reading what you will change. SQLite has one writer, so there it is free.
    pub fn lock(&self, name: impl AsRef<[u8]>) -> Result<()> {
        self.0.lock(name.as_ref())
    }

    /// Milliseconds since the Unix epoch by the database's clock, which every process shares.
    pub fn now_ms(&self) -> Result<i64> {
        self.0.now_ms()
    }

    /// Runs several statements without parameters.
    pub fn script(&self, sql: &str) -> Result<()> {
        self.0.script(sql)
    }

    pub(crate) fn is_sqlite(&self) -> bool {
        self.0.is_sqlite()
    }
}
