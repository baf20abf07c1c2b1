use std::{cell::Cell, error::Error, fmt, time::Duration};

use bytes::BytesMut;
use deadpool_postgres::{Object, PoolError};
use tokio::runtime::Handle;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use crate::{
    DatabaseError, Row, Value,
    transaction::{Columns, Driver},
};

/// Longer than any lock is held, so a statement that takes this long has lost its server.
const STATEMENT_DEADLINE: Duration = Duration::from_secs(15);
/// A migration may rewrite a large table.
const SCRIPT_DEADLINE: Duration = Duration::from_secs(60 * 60);

type Result<T> = std::result::Result<T, DatabaseError>;

/// A pooled connection, for blocking use. After a failure or a panic it is closed, not reused.
pub(super) struct Connection {
    client: Option<Object>,
    runtime: Handle,
    has_failed: Cell<bool>,
}

impl Connection {
    pub fn new(client: Object, runtime: Handle) -> Self {
        Self { client: Some(client), runtime, has_failed: Cell::new(false) }
    }

    /// Begins or ends a transaction.
    pub fn control(&self, sql: &str) -> Result<()> {
        self.call(STATEMENT_DEADLINE, async |client| client.batch_execute(sql).await)
    }

    /// Refuses everything after a failure. PostgreSQL would take a `COMMIT` then, and roll back.
    fn call<T>(
        &self,
        deadline: Duration,
        call: impl AsyncFnOnce(&Object) -> std::result::Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let client = self.client.as_ref().filter(|_| !self.has_failed.get());
        let client = client.ok_or_else(|| DatabaseError::failed("an earlier statement failed"))?;
        let answer =
            self.runtime.block_on(async { tokio::time::timeout(deadline, call(client)).await });
        let cause = match answer {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => describe(&error),
            Err(_) => format!("no answer in {deadline:?}"),
        };
        self.has_failed.set(true);
        Err(DatabaseError::failed(cause))
    }

    fn rows(&self, sql: &str, params: &[Value<'_>]) -> Result<Vec<tokio_postgres::Row>> {
        let params: Vec<_> = params.iter().copied().map(Parameter).collect();
        let params: Vec<_> = params.iter().map(|param| param as &(dyn ToSql + Sync)).collect();
        self.call(STATEMENT_DEADLINE, async |client| {
            client.query(&client.prepare_cached(&sql.replace('?', "$")).await?, &params).await
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.has_failed.get() || std::thread::panicking() {
            drop(self.client.take().map(Object::take));
        }
    }
}

impl Driver for Connection {
    fn is_sqlite(&self) -> bool {
        false
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.call(SCRIPT_DEADLINE, async |client| client.batch_execute(sql).await)
    }

    fn execute(&self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        self.call(STATEMENT_DEADLINE, async |client| {
            let statement = client.prepare_cached(&sql.replace('?', "$")).await?;
            client.execute_raw(&statement, params.iter().copied().map(Parameter)).await
        })
    }

    fn insert(&self, sql: &str, params: &[Value<'_>]) -> Result<Option<i64>> {
        let rows = self.rows(&format!("{sql} RETURNING seq"), params)?;
        rows.first().map(|row| Row(row).get(0)).transpose()
    }

    fn lock(&self, name: &[u8]) -> Result<()> {
        let sql = "SELECT pg_advisory_xact_lock(\
                   hashtextextended(current_schema() || encode(?1, 'hex'), 0))";
        self.execute(sql, &[Value::Bytes(name)]).map(drop)
    }

    fn now_ms(&self) -> Result<i64> {
        let sql = "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)";
        self.call(STATEMENT_DEADLINE, async |client| client.query_one(sql, &[]).await?.try_get(0))
    }

    fn query(
        &self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.rows(sql, params)?.iter().try_for_each(|row| each(&Row(row)))
    }
}

impl Columns for tokio_postgres::Row {
    fn column(&self, index: usize) -> Option<Value<'_>> {
        match *self.columns().get(index)?.type_() {
            Type::INT8 => self.try_get::<_, Option<i64>>(index).map(Into::into),
            Type::BYTEA => self.try_get::<_, Option<&[u8]>>(index).map(Into::into),
            _ => self.try_get::<_, Option<&str>>(index).map(Into::into),
        }
        .ok()
    }
}

struct Parameter<'a>(Value<'a>);

impl fmt::Debug for Parameter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl ToSql for Parameter<'_> {
    fn to_sql(
        &self,
        column: &Type,
        out: &mut BytesMut,
    ) -> std::result::Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self.0 {
            Value::Null => Ok(IsNull::Yes),
            Value::Integer(integer) => integer.to_sql_checked(column, out),
            Value::Text(text) => text.to_sql_checked(column, out),
            Value::Bytes(bytes) => bytes.to_sql_checked(column, out),
        }
    }

    fn accepts(_column: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

/// Leaves out the server's detail, which quotes the row.
fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

pub(super) fn describe_pool(error: PoolError) -> String {
    match error {
        PoolError::Backend(error) => describe(&error),
        other => other.to_string(),
    }
}
