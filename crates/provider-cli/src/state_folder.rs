//! `.provider-kit`, where the commands keep their locks and records beside a config.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::NamedTempFile;

pub struct StateFolder(PathBuf);

impl StateFolder {
    /// The one beside `config`, or else in the current directory. It need not exist yet.
    pub fn beside(config: Option<&Path>) -> Self {
        Self(config.and_then(Path::parent).unwrap_or(Path::new(".")).join(".provider-kit"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Creates the folder, hidden from git, and in it a file to lock.
    pub fn create_lock(&self, lock: &Path) -> io::Result<File> {
        fs::create_dir_all(&self.0)?;
        fs::write(self.0.join(".gitignore"), "*\n")?;
        File::create(lock)
    }

    /// Puts the whole record on disk or none of it, for its owner alone to read.
    pub fn write(&self, path: &Path, record: &impl Serialize) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(&self.0)?;
        file.write_all(&serde_json::to_vec(record)?)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        #[cfg(unix)]
        File::open(&self.0)?.sync_all()?;
        Ok(())
    }
}
