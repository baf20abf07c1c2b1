//! PostgreSQL. A caller's closure runs on a blocking thread, as it does for SQLite.

mod connect;
mod driver;

use deadpool_postgres::Pool;
use tokio::runtime::Handle;

use self::driver::Connection;
use crate::{DatabaseError, Transaction, error::shared};

/// The isolation level is what the locks assume. The timeout frees the locks of a process that was
/// paused or cut off in the middle of a write.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
                     SET LOCAL idle_in_transaction_session_timeout = '5s'";

/// Writers wait for each other's locks, so readers have connections of their own.
#[derive(Clone)]
pub(crate) struct Postgres {
    writers: Pool,
    readers: Pool,
}

impl Postgres {
    pub(crate) async fn connect(url: &str) -> Result<Self, DatabaseError> {
        let failed = |cause| DatabaseError::Connect(shared(cause));
        let [writers, readers] = connect::pools(url).map_err(failed)?;
        drop(writers.get().await.map_err(|error| failed(driver::describe_pool(error).into()))?);
        Ok(Self { writers, readers })
    }

    pub(crate) async fn write<T, E, F>(&self, work: F) -> Result<T, E>
    where
        F: Fn(&Transaction<'_>) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<DatabaseError> + Send + 'static,
    {
        on_thread(&self.writers, move |connection| {
            connection.control(BEGIN)?;
            let result = work(&Transaction(connection));
            match result {
                Ok(_) => connection.control("COMMIT")?,
                // If this fails too, closing the connection rolls back.
                Err(_) => drop(connection.control("ROLLBACK")),
            }
            result
        })
        .await
    }

    pub(crate) async fn read<T, E, F>(&self, work: F) -> Result<T, E>
    where
        F: Fn(&Transaction<'_>) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<DatabaseError> + Send + 'static,
    {
        on_thread(&self.readers, move |connection| work(&Transaction(connection))).await
    }
}

async fn on_thread<T, E>(
    pool: &Pool,
    work: impl FnOnce(&Connection) -> Result<T, E> + Send + 'static,
) -> Result<T, E>
where
    T: Send + 'static,
    E: From<DatabaseError> + Send + 'static,
{
    let client =
        pool.get().await.map_err(|error| DatabaseError::failed(driver::describe_pool(error)))?;
    let connection = Connection::new(client, Handle::current());
    let ended = tokio::task::spawn_blocking(move || work(&connection)).await;
    ended.map_err(|_| DatabaseError::failed("a transaction panicked"))?
}
