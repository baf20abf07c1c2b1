//! Why a key could not be stored or used.

use std::io;
use std::path::PathBuf;

use stellar_agent_protocol::AccountId;

use super::{MIN_KEY_PASSPHRASE_CHARS, PASSPHRASE_FILE_VARIABLE, SECRET_VARIABLE};
use crate::WalletError;

/// A key could not be stored or used. No message holds any part of a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// None is stored, and none is in the environment.
    #[error("the wallet has no key; run `stellar-pay setup`, or `stellar-pay wallet import`")]
    NoKey,
    /// A stored key is never replaced by another.
    #[error(
        "the wallet already holds the key of {0}, and never replaces it; \
         for another key, point STELLAR_PAY_HOME at a new folder"
    )]
    Exists(AccountId),
    /// The environment's key is malformed.
    #[error("{SECRET_VARIABLE} is not a Stellar secret key (56 characters, starting with S)")]
    InvalidOverride,
    /// Other users of this machine can reach a secret.
    #[error(
        "other users can read or change {0}; run `chmod 600` on it, \
         and move the funds to a new key if anyone may have read it"
    )]
    Exposed(PathBuf),
    /// The key file is not what was written.
    #[error(
        "{0} is damaged or from a newer version; restore it from a backup, \
         or move it aside and run `stellar-pay wallet import`"
    )]
    Damaged(PathBuf),
    /// A file could not be read or written.
    #[error("cannot use {path}")]
    File {
        /// Which.
        path: PathBuf,
        /// Why.
        source: io::Error,
    },
    /// The keychain is absent or locked.
    #[error("cannot use the OS keychain; unlock it, or keep the key in an encrypted file")]
    Keychain(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The keychain has lost the key.
    #[error("the OS keychain has no key for {0}; restore it with `stellar-pay wallet import`")]
    NotInKeychain(AccountId),
    /// A key that guards real money would be readable on disk.
    #[error(
        "a pubnet key is never kept in a plain file; use `--store keychain` or \
         `--store encrypted` (`stellar-pay wallet protect` moves a stored key)"
    )]
    ClearOnPubnet,
    /// The file is encrypted, and nothing gives its passphrase.
    #[error(
        "the key needs its key passphrase; set {PASSPHRASE_FILE_VARIABLE} to a file that holds it"
    )]
    PassphraseNeeded,
    /// The passphrase does not decrypt the file.
    #[error("that is not the key passphrase (which differs from the owner passphrase)")]
    WrongPassphrase,
    /// The passphrase could be guessed from a copy of the file.
    #[error("a key passphrase needs at least {MIN_KEY_PASSPHRASE_CHARS} characters")]
    ShortPassphrase,
    /// Whoever runs a headless bridge would hold the owner's power.
    #[error("the key passphrase and the owner passphrase must differ, as a bridge knows the first")]
    SamePassphrases,
    /// The wallet refused, or could not be read.
    #[error(transparent)]
    Wallet(#[from] WalletError),
}

impl KeyError {
    pub(super) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { path: path.into(), source }
    }
}
