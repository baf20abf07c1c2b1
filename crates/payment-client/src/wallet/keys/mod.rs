//! The wallet's one key: where it is kept, and who may have it.

mod error;
mod file;
mod import;
mod keychain;
mod seal;
mod signer;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fmt};

use serde::Serialize;
use stellar_agent_chain::Keypair;
use stellar_agent_protocol::{AccountId, Network};
use stellar_agent_transport::off_runtime;
use zeroize::Zeroizing;

pub use self::error::KeyError;
use self::file::{Kept, Record};
pub use self::import::{ImportError, parse_secret};
pub use self::keychain::Keychain;
use self::seal::Sealed;
pub use self::signer::WalletSigner;
use crate::{Owner, Wallet, WalletError};

const SECRET_VARIABLE: &str = "STELLAR_PAY_SECRET";
const PASSPHRASE_VARIABLE: &str = "STELLAR_PAY_KEY_PASSPHRASE";
const PASSPHRASE_FILE_VARIABLE: &str = "STELLAR_PAY_KEY_PASSPHRASE_FILE";
/// Whoever copies the file can guess at it for ever.
const MIN_KEY_PASSPHRASE_CHARS: usize = 12;

/// Where a key is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum KeyStore {
    /// In the operating system's keychain.
    Keychain,
    /// In a file, encrypted under a key passphrase.
    Encrypted,
    /// In a plain file that only its owner can read. Not for pubnet.
    File,
}

/// The key of a [`Wallet`].
///
/// `STELLAR_PAY_SECRET` overrides the stored key for [`address`](Self::address) and
/// [`signer`](Self::signer). An encrypted file opens with `STELLAR_PAY_KEY_PASSPHRASE`, or the
/// contents of `STELLAR_PAY_KEY_PASSPHRASE_FILE`.
#[derive(Clone)]
pub struct Keys {
    wallet: Wallet,
    keychain: Arc<dyn Keychain>,
    passphrase: Option<Zeroizing<String>>,
}

impl Wallet {
    /// This wallet's key. Nothing is read yet.
    pub fn keys(&self) -> Keys {
        Keys { wallet: self.clone(), keychain: Arc::new(keychain::OsKeychain), passphrase: None }
    }
}

impl Keys {
    /// Uses this key passphrase instead of the environment's. Space around it is ignored.
    #[must_use]
    pub fn with_passphrase(self, passphrase: &str) -> Self {
        Self { passphrase: Some(as_meant(passphrase)), ..self }
    }

    /// Uses `keychain` instead of the operating system's.
    #[must_use]
    pub fn with_keychain(self, keychain: Arc<dyn Keychain>) -> Self {
        Self { keychain, ..self }
    }

    /// The file that names the key.
    pub fn path(&self) -> PathBuf {
        self.wallet.home().join("key.json")
    }

    /// The address of the stored key and where that is kept, whatever the environment says.
    pub fn stored(&self) -> Result<Option<(AccountId, KeyStore)>, KeyError> {
        Ok(Record::read(&self.path())?.map(|record| (record.address, record.store())))
    }

    /// Whether `STELLAR_PAY_SECRET` takes the stored key's place.
    pub fn is_overridden(&self) -> bool {
        variable(SECRET_VARIABLE).is_some()
    }

    /// Whether a key passphrase was given, right or wrong.
    pub fn has_passphrase(&self) -> bool {
        !matches!(self.passphrase(), Err(KeyError::PassphraseNeeded))
    }

    /// The account that pays. Neither the keychain nor a passphrase is needed.
    pub fn address(&self) -> Result<AccountId, KeyError> {
        match self.overriding()? {
            Some(key) => Ok(key.account()),
            None => Ok(self.record()?.address),
        }
    }

    /// The signer for [`address`](Self::address). It loads the key when it first signs.
    pub fn signer(&self) -> Result<WalletSigner, KeyError> {
        if !self.is_overridden() && self.record()?.store() == KeyStore::Encrypted {
            self.passphrase()?;
        }
        Ok(WalletSigner::new(self.clone(), self.address()?))
    }

    /// Makes and stores a new key, unless one is stored already.
    pub async fn create(
        &self,
        store: KeyStore,
        owner: Option<&Owner>,
    ) -> Result<AccountId, KeyError> {
        self.import(Keypair::random(), store, owner).await
    }

    /// Stores `key`, unless another is stored already. Importing the same key again restores it
    /// after a lost keychain or a forgotten key passphrase.
    pub async fn import(
        &self,
        key: Keypair,
        store: KeyStore,
        owner: Option<&Owner>,
    ) -> Result<AccountId, KeyError> {
        self.wallet.require_owner(owner).await?;
        let (address, path) = (key.account(), self.path());
        let existing = self.stored()?.map(|(address, _)| address);
        if let Some(other) = existing.filter(|&existing| existing != address) {
            return Err(KeyError::Exists(other));
        }
        let record = Record { address, kept: self.keep(key, store).await? };
        let target = path.clone();
        match off_runtime(move || record.write(&target, existing.is_some())).await {
            Ok(()) => Ok(address),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(KeyError::Exists(self.record()?.address))
            }
            Err(source) => Err(KeyError::File { path, source }),
        }
    }

    /// The stored key itself.
    pub async fn export(&self, owner: Option<&Owner>) -> Result<Keypair, KeyError> {
        self.wallet.require_owner(owner).await?;
        Ok(self.load().await?.0)
    }

    pub(crate) fn check_fit_for(&self, network: Network) -> Result<(), KeyError> {
        if network == Network::Pubnet && matches!(self.stored()?, Some((_, KeyStore::File))) {
            return Err(KeyError::ClearOnPubnet);
        }
        Ok(())
    }

    pub(crate) async fn check_not_encrypted_under(&self, passphrase: &str) -> Result<(), KeyError> {
        if !matches!(self.stored()?, Some((_, KeyStore::Encrypted))) {
            return Ok(());
        }
        match self.clone().with_passphrase(passphrase).load().await {
            Err(KeyError::WrongPassphrase) => Ok(()),
            opened => opened.and(Err(KeyError::SamePassphrases)),
        }
    }

    async fn keep(&self, key: Keypair, store: KeyStore) -> Result<Kept, KeyError> {
        match store {
            KeyStore::File if self.wallet.config().await?.network == Network::Pubnet => {
                Err(KeyError::ClearOnPubnet)
            }
            KeyStore::File => Ok(Kept::File { secret: key.expose_secret() }),
            KeyStore::Encrypted => {
                let passphrase = self.passphrase()?;
                if passphrase.chars().count() < MIN_KEY_PASSPHRASE_CHARS {
                    return Err(KeyError::ShortPassphrase);
                }
                match self.wallet.unlock(&passphrase).await {
                    Ok(_) => return Err(KeyError::SamePassphrases),
                    Err(WalletError::NoPassphrase | WalletError::WrongPassphrase) => {}
                    Err(error) => return Err(error.into()),
                }
                Ok(Kept::Encrypted(off_runtime(move || Sealed::new(&key, &passphrase)).await))
            }
            KeyStore::Keychain => {
                let keychain = Arc::clone(&self.keychain);
                // The file may be about to lose the only other copy.
                let store_and_read_back = move || {
                    let secret = key.expose_secret();
                    keychain.set(key.account(), &secret)?;
                    let is_kept = keychain.get(key.account())? == Some(secret);
                    is_kept.then_some(Kept::Keychain).ok_or("it did not keep the key".into())
                };
                off_runtime(store_and_read_back).await.map_err(KeyError::Keychain)
            }
        }
    }

    async fn load(&self) -> Result<(Keypair, KeyStore), KeyError> {
        let record = self.record()?;
        let (address, store) = (record.address, record.store());
        let key = match record.kept {
            Kept::File { secret } => secret.parse().ok(),
            Kept::Encrypted(sealed) => {
                let passphrase = self.passphrase()?;
                let opened = off_runtime(move || sealed.open(&passphrase)).await;
                Some(opened.ok_or(KeyError::WrongPassphrase)?)
            }
            Kept::Keychain => {
                let keychain = Arc::clone(&self.keychain);
                let found = off_runtime(move || keychain.get(address)).await;
                let key = found.map_err(KeyError::Keychain)?.and_then(|text| text.parse().ok());
                Some(key.ok_or(KeyError::NotInKeychain(address))?)
            }
        };
        let key = key.filter(|key: &Keypair| key.account() == address);
        Ok((key.ok_or_else(|| KeyError::Damaged(self.path()))?, store))
    }

    fn record(&self) -> Result<Record, KeyError> {
        Record::read(&self.path())?.ok_or(KeyError::NoKey)
    }

    fn overriding(&self) -> Result<Option<Keypair>, KeyError> {
        let key = variable(SECRET_VARIABLE).map(|secret| secret.parse());
        key.transpose().or(Err(KeyError::InvalidOverride))
    }

    fn passphrase(&self) -> Result<Zeroizing<String>, KeyError> {
        if let Some(given) = self.passphrase.clone().or_else(|| variable(PASSPHRASE_VARIABLE)) {
            return Ok(given);
        }
        let path = env::var_os(PASSPHRASE_FILE_VARIABLE).filter(|path| !path.is_empty());
        let text = file::read_private(path.ok_or(KeyError::PassphraseNeeded)?.as_ref())?;
        Ok(as_meant(&text))
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").field("path", &self.path()).finish_non_exhaustive()
    }
}

/// A variable that is set to nothing counts as unset, as MCP hosts' forms leave it.
fn variable(name: &str) -> Option<Zeroizing<String>> {
    let value = Zeroizing::new(env::var_os(name)?.to_string_lossy().into_owned());
    Some(as_meant(&value)).filter(|value| !value.is_empty())
}

/// A secret without what an editor or a pipe puts around it.
pub(crate) fn as_meant(text: &str) -> Zeroizing<String> {
    Zeroizing::new(text.trim_start_matches('\u{feff}').trim().to_owned())
}
