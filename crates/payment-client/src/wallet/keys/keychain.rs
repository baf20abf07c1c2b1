//! The operating system's store of secrets.

use std::error::Error;

use stellar_agent_protocol::AccountId;
use zeroize::Zeroizing;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// A store of `S…` keys outside the wallet's folder. Calls may block.
///
/// Each key is filed under its own address, so that one can never take another's place.
pub trait Keychain: Send + Sync {
    /// The key of `account`, if it is there.
    fn get(&self, account: AccountId) -> Result<Option<Zeroizing<String>>>;

    /// Stores the key of `account`.
    fn set(&self, account: AccountId, secret: &str) -> Result<()>;
}

/// Keychain Services, the Windows Credential Manager or the Secret Service.
pub(super) struct OsKeychain;

#[cfg(feature = "keychain")]
impl OsKeychain {
    fn entry(account: AccountId) -> Result<keyring::Entry> {
        keyring::Entry::store_status().as_ref().map_err(ToString::to_string)?;
        Ok(keyring::Entry::new("stellar-pay", &account.to_string())?)
    }
}

#[cfg(feature = "keychain")]
impl Keychain for OsKeychain {
    fn get(&self, account: AccountId) -> Result<Option<Zeroizing<String>>> {
        match Self::entry(account)?.get_password() {
            Ok(secret) => Ok(Some(Zeroizing::new(secret))),
            Err(keyring::Error::NoEntry) => Ok(None),
            // Some of these errors carry the stored bytes, which their text leaves out.
            Err(error) => Err(error.to_string().into()),
        }
    }

    fn set(&self, account: AccountId, secret: &str) -> Result<()> {
        Ok(Self::entry(account)?.set_password(secret)?)
    }
}

#[cfg(not(feature = "keychain"))]
const NOT_BUILT: &str = "this program was built without the `keychain` feature";

#[cfg(not(feature = "keychain"))]
impl Keychain for OsKeychain {
    fn get(&self, _: AccountId) -> Result<Option<Zeroizing<String>>> {
        Err(NOT_BUILT.into())
    }

    fn set(&self, _: AccountId, _: &str) -> Result<()> {
        Err(NOT_BUILT.into())
    }
}
