//! The transaction that may be on its way, kept on disk until its effect is known and saved.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use stellar_agent_protocol::{Digest, Network};

use super::plan::Action;
use crate::state_folder::StateFolder;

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
    folder: StateFolder,
    path: PathBuf,
    _lock: File,
}

impl Journal {
    /// Opens the journal of the provider at `manifest_url`.
    pub fn open(config: Option<&Path>, network: Network, manifest_url: &str) -> Result<Self> {
        let folder = StateFolder::beside(config);
        let key = Digest::of(format!("{network} {manifest_url}")).to_string();
        let path = folder.path().join(format!("launch-{}.json", &key[..16]));
        let lock = folder.create_lock(&path.with_extension("lock")).with_context(|| {
            format!("cannot write to {}; make it writable", folder.path().display())
        })?;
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
        self.folder
            .write(&self.path, entry)
            .with_context(|| format!("cannot write {}; nothing was sent", self.path.display()))
    }

    pub fn clear(&self) -> Result<()> {
        fs::remove_file(&self.path)
            .with_context(|| format!("cannot remove {}", self.path.display()))
    }
}
