//! Opens, migrates and group-commits the databases of Stellar Agent Services.
//!
//! A write is a closure that runs in a transaction. When [`Database::write`] returns `Ok`, the
//! change is on disk; when the closure returns `Err`, nothing of it is kept.
//!
//! ```
//! use stellar_agent_database::{Database, DatabaseError, Location, Migrations, params};
//!
//! const NOTES: Migrations = Migrations {
//!     component: "notes",
//!     sqlite: &["CREATE TABLE notes (body TEXT NOT NULL) STRICT"],
//!     postgres: &["CREATE TABLE notes (body TEXT NOT NULL)"],
//! };
//!
//! # #[tokio::main] async fn main() -> Result<(), DatabaseError> {
//! let database = Database::open(&Location::Memory, &NOTES).await?;
//! database.write(|tx| tx.execute("INSERT INTO notes VALUES (?1)", params!["hello"])).await?;
//!
//! let notes: Vec<String> =
//!     database.read(|tx| tx.all("SELECT body FROM notes", params![], |row| row.get(0))).await?;
//! assert_eq!(notes, ["hello"]);
//! # Ok(()) }
//! ```

mod error;
mod location;
mod migrate;
#[cfg(feature = "postgres")]
mod postgres;
mod sqlite;
#[cfg(feature = "testing")]
mod testing;
mod transaction;
mod value;

pub use error::DatabaseError;
pub use location::Location;
pub use migrate::Migrations;
pub use transaction::{Row, Transaction};
pub use value::{FromColumn, Value};

/// A handle to one database. Clones share its connections.
#[derive(Clone)]
pub struct Database(Backend);

#[derive(Clone)]
enum Backend {
    Sqlite(sqlite::Sqlite),
    #[cfg(feature = "postgres")]
    Postgres(postgres::Postgres),
}

impl Database {
    /// Opens the database and applies the `migrations` that it lacks.
    ///
    /// A missing SQLite file is created, readable by its owner alone.
    pub async fn open(location: &Location, migrations: &Migrations) -> Result<Self, DatabaseError> {
        let database = Self(match location {
            Location::Memory => Backend::Sqlite(sqlite::Sqlite::in_memory()?),
            Location::File(path) => Backend::Sqlite(sqlite::Sqlite::open(path.clone()).await?),
            #[cfg(feature = "postgres")]
            Location::Url(url) => Backend::Postgres(postgres::Postgres::connect(url).await?),
            #[cfg(not(feature = "postgres"))]
            Location::Url(_) => {
                let cause = "this program was built without the `postgres` feature";
                return Err(DatabaseError::Connect(error::shared(cause)));
            }
        });
        database.migrate(migrations).await?;
        Ok(database)
    }

    /// Applies another component's migrations to this database.
    pub async fn migrate(&self, migrations: &Migrations) -> Result<(), DatabaseError> {
        let migrations = *migrations;
        self.write(move |tx| migrations.apply(tx)).await
    }

    /// Runs `work` atomically and returns once it is durable.
    ///
    /// `work` may run twice, the first time to no effect, so it must change nothing but the
    /// database. An `Err` slows the writes that share its commit: return a common refusal as `Ok`.
    ///
    /// If this future is dropped, or the commit itself fails, it is unknown whether the change
    /// was kept.
    pub async fn write<T, E, F>(&self, work: F) -> Result<T, E>
    where
        F: Fn(&Transaction<'_>) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<DatabaseError> + Send + 'static,
    {
        match &self.0 {
            Backend::Sqlite(sqlite) => sqlite.write(work).await,
            #[cfg(feature = "postgres")]
            Backend::Postgres(postgres) => Box::pin(postgres.write(work)).await,
        }
    }

    /// Runs `work`, which sees every write that returned before this call. On PostgreSQL, each of
    /// its statements also sees what was committed since the one before.
    pub async fn read<T, E, F>(&self, work: F) -> Result<T, E>
    where
        F: Fn(&Transaction<'_>) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<DatabaseError> + Send + 'static,
    {
        match &self.0 {
            Backend::Sqlite(sqlite) => sqlite.read(work).await,
            #[cfg(feature = "postgres")]
            Backend::Postgres(postgres) => Box::pin(postgres.read(work)).await,
        }
    }

    /// Empties SQLite's write-ahead log, the last place where deleted data lingers.
    ///
    /// Returns `false` if a reader was in the way; try again later. PostgreSQL reclaims deleted
    /// rows when it vacuums, so there this does nothing.
    pub async fn scrub(&self) -> Result<bool, DatabaseError> {
        match &self.0 {
            Backend::Sqlite(sqlite) => sqlite.scrub().await,
            #[cfg(feature = "postgres")]
            Backend::Postgres(_) => Ok(true),
        }
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Database").finish_non_exhaustive()
    }
}
