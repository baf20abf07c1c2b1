//! How `try` and `status` find the `dev` that is running in a project's folder.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use stellar_agent_protocol::{Address, Digest};
use tokio::time::{Instant, sleep};

use super::network::Endpoints;
use super::sandbox::{POLL, START_PATIENCE};
use super::upstreams::Upstreams;
use crate::state_folder::StateFolder;

/// Whoever only looks at the lock holds it for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// A running sandbox.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub manifest_url: String,
    pub pay_to: Address,
    #[serde(flatten)]
    pub endpoints: Endpoints,
    pub upstreams: Upstreams,
}

/// What a project's `dev` is doing.
pub enum Presence {
    Absent,
    Starting,
    Running(Session),
}

/// The place of one config's `dev`. The system frees the lock however the process ends, so a
/// record that a killed one left is never believed.
pub struct Slot {
    folder: StateFolder,
    lock: PathBuf,
    record: PathBuf,
}

/// Being the `dev` of a [`Slot`], until dropped.
pub struct Claim {
    slot: Slot,
    _lock: File,
}

impl Slot {
    pub fn of(config: &Path) -> Self {
        let folder = StateFolder::beside(Some(config));
        let name = Digest::of(config.file_name().unwrap_or_default().as_encoded_bytes());
        let path = folder.path().join(format!("dev-{}", &name.to_string()[..8]));
        Self { lock: path.with_extension("lock"), record: path.with_extension("json"), folder }
    }

    pub async fn claim(self) -> Result<Claim> {
        let unusable = || format!("cannot write in {}", self.folder.path().display());
        let lock = self.folder.create_lock(&self.lock).with_context(unusable)?;
        let deadline = Instant::now() + LOCK_PATIENCE;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => sleep(POLL).await,
                Err(TryLockError::WouldBlock) => {
                    bail!("`provider-kit dev` is already running here; stop that one first")
                }
                Err(TryLockError::Error(error)) => return Err(error).with_context(unusable),
            }
        }
        fs::write(&self.record, "").with_context(unusable)?;
        Ok(Claim { slot: self, _lock: lock })
    }

    pub fn presence(&self) -> Result<Presence> {
        let unreadable = || format!("cannot read {}", self.lock.display());
        let lock = match File::open(&self.lock) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Presence::Absent),
            opened => opened.with_context(unreadable)?,
        };
        match lock.try_lock_shared() {
            Ok(()) => Ok(Presence::Absent),
            Err(TryLockError::Error(error)) => Err(error).with_context(unreadable),
            Err(TryLockError::WouldBlock) => {
                let record = fs::read(&self.record).unwrap_or_default();
                Ok(serde_json::from_slice(&record).map_or(Presence::Starting, Presence::Running))
            }
        }
    }

    /// The running sandbox, after waiting for one that is starting.
    pub async fn session(&self) -> Result<Option<Session>> {
        let deadline = Instant::now() + START_PATIENCE;
        loop {
            match self.presence()? {
                Presence::Absent => return Ok(None),
                Presence::Running(session) => return Ok(Some(session)),
                Presence::Starting if Instant::now() < deadline => sleep(POLL).await,
                Presence::Starting => bail!("`provider-kit dev` is still starting; see its output"),
            }
        }
    }
}

impl Claim {
    /// Only the owner can read the record, since an RPC URL may hold an API key.
    pub fn announce(&self, session: &Session) -> Result<()> {
        let Slot { folder, record, .. } = &self.slot;
        folder.write(record, session).with_context(|| format!("cannot write {}", record.display()))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        drop(fs::remove_file(&self.slot.record));
    }
}
