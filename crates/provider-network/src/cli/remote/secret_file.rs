//! Secrets in files, since other users of a machine can read a command's arguments.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use stellar_agent_payment_client::terminal::input;
use tempfile::NamedTempFile;

use crate::secrets::Secret;

pub(super) fn read(path: &Path) -> Result<Secret> {
    let text = input::secret_file(path)?;
    ensure!(!text.trim().is_empty(), "{} is empty; name the file with the secret", path.display());
    Ok(text.trim().into())
}

/// A private file beside `path`. It is made before a secret is asked for, so that a folder which
/// cannot be written costs no secret.
pub(super) struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    pub fn beside(path: &Path) -> Result<Self> {
        // A link keeps pointing at the current secret.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let file = NamedTempFile::new_in(path.parent().unwrap_or(&path))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { file, path })
    }

    /// Puts the secret in place of whatever was there.
    pub fn keep(mut self, secret: &str) -> Result<()> {
        writeln!(self.file, "{secret}")?;
        self.file.as_file().sync_all()?;
        self.file.persist(&self.path)?;
        // The old secret is void by now, so a power cut must not bring it back.
        #[cfg(unix)]
        std::fs::File::open(self.path.parent().unwrap_or(&self.path))?.sync_all()?;
        Ok(())
    }
}
