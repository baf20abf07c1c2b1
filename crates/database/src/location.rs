use std::path::{Path, PathBuf};

/// Where a database lives.
///
/// Text converts into a [`Url`](Self::Url) if it has a scheme, and into a [`File`](Self::File)
/// otherwise.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    /// SQLite in this process's memory. Everything is lost when the process ends.
    Memory,
    /// A SQLite file on a local disk. Several processes may share it.
    File(PathBuf),
    /// A PostgreSQL server, as `postgres://user:password@host/database`.
    ///
    /// TLS is used if the server offers it, or demanded with `?sslmode=require`. Either way the
    /// certificate is checked, against the platform's roots or `SSL_CERT_FILE`. A server on this
    /// machine is spoken to in the clear unless TLS is demanded.
    Url(String),
}

/// A URL is left out: it holds the password.
impl std::fmt::Debug for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Memory => f.write_str("Memory"),
            Self::File(path) => f.debug_tuple("File").field(path).finish(),
            Self::Url(_) => f.write_str("Url(..)"),
        }
    }
}

impl From<PathBuf> for Location {
    fn from(path: PathBuf) -> Self {
        Self::File(path)
    }
}

impl From<&Path> for Location {
    fn from(path: &Path) -> Self {
        Self::File(path.to_owned())
    }
}

impl From<&str> for Location {
    fn from(text: &str) -> Self {
        if text.contains("://") { Self::Url(text.into()) } else { Self::File(text.into()) }
    }
}

impl From<String> for Location {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}
