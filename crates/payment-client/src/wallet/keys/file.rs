//! `key.json`: the wallet's address, and its key or where that is.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use stellar_agent_protocol::AccountId;
use tempfile::NamedTempFile;
use zeroize::Zeroizing;

use super::seal::Sealed;
use super::{KeyError, KeyStore};

/// Far more than any key file or passphrase, and allocated once so that it can be wiped.
const MAX_SECRET_FILE_BYTES: usize = 4096;
const DRAFT_PREFIX: &str = ".key-draft-";

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) address: AccountId,
    #[serde(flatten)]
    pub(super) kept: Kept,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "store", rename_all = "lowercase")]
pub(super) enum Kept {
    Keychain,
    Encrypted(Sealed),
    File { secret: Zeroizing<String> },
}

impl Record {
    pub(super) fn read(path: &Path) -> Result<Option<Self>, KeyError> {
        match read_private(path) {
            // A parser's complaint could quote the secret.
            Ok(text) => serde_json::from_str(&super::as_meant(&text))
                .map(Some)
                .map_err(|_| KeyError::Damaged(path.into())),
            Err(KeyError::File { source, .. }) if source.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Puts the whole record on disk or none of it. Without `replace`, an existing file wins.
    pub(super) fn write(&self, path: &Path, replace: bool) -> io::Result<()> {
        let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
        // A temporary file is its owner's alone from the start.
        let mut draft = NamedTempFile::with_prefix_in(DRAFT_PREFIX, folder)?;
        serde_json::to_writer_pretty(&mut draft, self)?;
        draft.write_all(b"\n")?;
        draft.as_file().sync_all()?;
        if replace { draft.persist(path) } else { draft.persist_noclobber(path) }?;
        if !matches!(self.kept, Kept::File { .. }) {
            remove_drafts(folder)?;
        }
        #[cfg(unix)]
        File::open(folder)?.sync_all()?;
        Ok(())
    }

    pub(super) fn store(&self) -> KeyStore {
        match self.kept {
            Kept::Keychain => KeyStore::Keychain,
            Kept::Encrypted(_) => KeyStore::Encrypted,
            Kept::File { .. } => KeyStore::File,
        }
    }
}

/// A process that was killed while it wrote may have left the key in the clear.
fn remove_drafts(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX) {
            match fs::remove_file(entry.path()) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => removed?,
            }
        }
    }
    Ok(())
}

/// The text of a small file, unless other users could read or replace it too.
pub(super) fn read_private(path: &Path) -> Result<Zeroizing<String>, KeyError> {
    let file = File::open(path).map_err(KeyError::file(path))?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        if file.metadata().map_err(KeyError::file(path))?.permissions().mode() & 0o066 != 0 {
            return Err(KeyError::Exposed(path.into()));
        }
    }
    let mut text = Zeroizing::new(String::with_capacity(MAX_SECRET_FILE_BYTES + 1));
    let mut start = file.take(MAX_SECRET_FILE_BYTES as u64 + 1);
    if start.read_to_string(&mut text).map_err(KeyError::file(path))? > MAX_SECRET_FILE_BYTES {
        return Err(KeyError::file(path)(ErrorKind::FileTooLarge.into()));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use stellar_agent_chain::Keypair;

    use super::Record;

    #[test]
    fn the_stored_format_is_read_and_written_as_it_stands() {
        let key = Keypair::random();
        let in_the_clear =
            json!({ "address": key.account(), "store": "file", "secret": *key.expose_secret() });
        let encrypted = json!({
            "address": key.account(),
            "store": "encrypted",
            "argon2id": { "memoryKib": 65536, "passes": 3, "lanes": 4 },
            "salt": "0a".repeat(16),
            "nonce": "1b".repeat(24),
            "ciphertext": "2c".repeat(48),
        });
        for stored in [in_the_clear, encrypted] {
            let record: Record = serde_json::from_str(&stored.to_string()).unwrap();
            assert_eq!(json!(record), stored);
        }
    }
}
