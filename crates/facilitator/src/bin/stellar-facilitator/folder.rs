//! The `--data` folder, which one process uses at a time.

use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::{Context, bail};
use stellar_agent_database::Location;

pub struct DataFolder {
    pub store: Location,
    /// The operating system releases it however the process ends.
    _lock: File,
}

impl DataFolder {
    pub fn lock(path: &Path) -> anyhow::Result<Self> {
        let unusable =
            || format!("cannot use the folder {}; choose another --data", path.display());
        std::fs::create_dir_all(path).with_context(unusable)?;
        let lock = File::create(path.join("lock")).with_context(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { store: path.join("facilitator.sqlite").into(), _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!("a running stellar-facilitator is using {}; stop it first", path.display())
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(unusable),
        }
    }
}
