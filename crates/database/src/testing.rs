use std::path::Path;

use crate::{DatabaseError, Location, postgres::Postgres};

impl Location {
    /// An empty database for one test, so that a suite can run on both kinds: a new schema on the
    /// PostgreSQL server in `TEST_DATABASE_URL` if that is set, and otherwise `sqlite_file`.
    pub async fn for_test(sqlite_file: &Path) -> Result<Self, DatabaseError> {
        match std::env::var("TEST_DATABASE_URL") {
            Ok(server) => Self::new_schema(&server).await.map(Self::Url),
            Err(_) => Ok(sqlite_file.into()),
        }
    }

    /// Creates a schema on a PostgreSQL server, and returns the URL that selects it.
    pub async fn new_schema(server: &str) -> Result<String, DatabaseError> {
        let schema = format!("test_{:016x}", fastrand::u64(..));
        let create = format!("CREATE SCHEMA {schema}");
        Postgres::connect(server).await?.write(move |tx| tx.script(&create)).await?;
        let separator = if server.contains('?') { '&' } else { '?' };
        Ok(format!("{server}{separator}options=-csearch_path%3D{schema}"))
    }
}
