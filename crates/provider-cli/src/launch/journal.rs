//! The transaction that may be on its way, kept on disk until its effect is known and saved.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use stellar_agent_protocol::{Digest, Network};
use tempfile::NamedTempFile;

use super::plan::Action;

const FOLDER: &str = ".provider-kit";

/// A signed transaction, stored before it is first sent.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    pub action: Action,
    pub transaction: String,
    /// A ledger that closed before it was sent.
    pub since_ledger: u32,
    /// The document of a validation request.
    pub request: Option<String>,
}

/// One provider's journal. Only one process has it open at a time.
pub(super) struct Journal {
    folder: PathBuf,
    path: PathBuf,
    _lock: File,
}

impl Journal {
    /// Opens the journal in `directory` of the provider at `manifest_url`.
    pub fn open(directory: &Path, network: Network, manifest_url: &str) -> Result<Self> {
        let folder = directory.join(FOLDER);
        let key = Digest::of(format!("{network} {manifest_url}")).to_string();
        let path = folder.join(format!("launch-{}.json", &key[..16]));
        let lock = fs::create_dir_all(&folder)
            .and_then(|()| fs::write(folder.join(".gitignore"), "*\n"))
            .and_then(|()| File::create(path.with_extension("lock")))
            .with_context(|| format!("cannot write to {}; make it writable", folder.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { folder, path, _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!("another provider-kit is launching this provider; let it finish or stop it")
            }
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the launch journal"),
        }
    }

    pub fn read(&self) -> Result<Option<Entry>> {
        let read = match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read,
        };
        read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)).with_context(|| {
            format!(
                "cannot read {}; wait 10 minutes for any transaction in it to expire, then delete it",
                self.path.display()
            )
        })
    }

    pub fn write(&self, entry: &Entry) -> Result<()> {
        let write = || -> io::Result<()> {
            let mut file = NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec(entry)?)?;
            file.as_file().sync_all()?;
            file.persist(&self.path)?;
            #[cfg(unix)]
            File::open(&self.folder)?.sync_all()?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}; nothing was sent", self.path.display()))
    }

    pub fn clear(&self) -> Result<()> {
        fs::remove_file(&self.path)
            .with_context(|| format!("cannot remove {}", self.path.display()))
    }
}
