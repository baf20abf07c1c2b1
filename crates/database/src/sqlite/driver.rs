use rusqlite::{
    Connection, ToSql, params_from_iter,
    types::{Assign, ValueRef},
};

use crate::{
    DatabaseError, Row, Value,
    transaction::{Columns, Driver},
};

impl Driver for Connection {
    fn is_sqlite(&self) -> bool {
        true
    }

    fn script(&self, sql: &str) -> Result<(), DatabaseError> {
        Ok(self.execute_batch(sql)?)
    }

    fn execute(&self, sql: &str, params: &[Value<'_>]) -> Result<u64, DatabaseError> {
        Ok(self.prepare_cached(sql)?.execute(params_from_iter(params))? as u64)
    }

    fn insert(&self, sql: &str, params: &[Value<'_>]) -> Result<Option<i64>, DatabaseError> {
        Ok((Driver::execute(self, sql, params)? > 0).then(|| self.last_insert_rowid()))
    }

    fn lock(&self, _name: &[u8]) -> Result<(), DatabaseError> {
        Ok(())
    }

    fn now_ms(&self) -> Result<i64, DatabaseError> {
        Ok(self.query_row("SELECT CAST(unixepoch('subsec') * 1000 AS INTEGER)", [], |row| {
            row.get(0)
        })?)
    }

    fn query(
        &self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(&Row<'_>) -> Result<(), DatabaseError>,
    ) -> Result<(), DatabaseError> {
        let mut statement = self.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(params))?;
        while let Some(row) = rows.next()? {
            each(&Row(row))?;
        }
        Ok(())
    }
}

impl Columns for rusqlite::Row<'_> {
    fn column(&self, index: usize) -> Option<Value<'_>> {
        match self.get_ref(index).ok()? {
            ValueRef::Null => Some(Value::Null),
            ValueRef::Integer(integer) => Some(Value::Integer(integer)),
            ValueRef::Text(text) => str::from_utf8(text).ok().map(Value::Text),
            ValueRef::Blob(bytes) => Some(Value::Bytes(bytes)),
            ValueRef::Real(_) => None,
        }
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        let value = match *self {
            Value::Null => ValueRef::Null,
            Value::Integer(integer) => ValueRef::Integer(integer),
            Value::Text(text) => ValueRef::Text(text.as_bytes()),
            Value::Bytes(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(parameter)
    }
}
