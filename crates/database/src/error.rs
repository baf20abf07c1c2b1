use std::{error::Error, path::PathBuf, sync::Arc};

/// One failed commit answers every write that shared it, so causes are shared too.
type Cause = Arc<dyn Error + Send + Sync>;

/// Why the database could not do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DatabaseError {
    /// The file cannot be created, or is not a database.
    #[error("cannot open the database {}; check the path and its permissions", path.display())]
    Open {
        /// The SQLite file.
        path: PathBuf,
        /// What the system said.
        #[source]
        cause: Cause,
    },
    /// The URL is malformed, or the server cannot be reached or refuses the login.
    #[error("cannot connect to PostgreSQL; check the server and its URL (DATABASE_URL)")]
    Connect(#[source] Cause),
    /// A later release has already migrated the database.
    #[error(
        "the {component} tables are at version {found}, but this program knows versions up to \
         {known}; upgrade the program"
    )]
    TooNew {
        /// Whose tables.
        component: &'static str,
        /// The version in the database.
        found: usize,
        /// The last version that this program has a migration for.
        known: usize,
    },
    /// A stored value is not what the schema promises.
    #[error("the database holds an unreadable value: {0}")]
    Corrupt(String),
    /// A statement or commit failed: a full disk, a lost connection, a broken constraint.
    #[error("the database failed: {0}")]
    Failed(Cause),
}

impl DatabaseError {
    pub(crate) fn failed(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Failed(shared(cause))
    }
}

pub(crate) fn shared(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Cause {
    cause.into().into()
}

impl From<rusqlite::Error> for DatabaseError {
    fn from(cause: rusqlite::Error) -> Self {
        Self::failed(cause)
    }
}
