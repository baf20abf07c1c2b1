//! The owner's passphrase, which stands between an agent with a shell and the wallet's limits.

use std::fmt;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use stellar_agent_database::{Transaction, params};
use stellar_agent_transport::off_runtime;

use crate::journal::corrupt;
use crate::wallet::{Settings, as_meant};
use crate::{Wallet, WalletError};

/// Whoever can run the command can guess as fast as Argon2 allows.
const MIN_PASSPHRASE_CHARS: usize = 8;

/// Proof that the caller knew one wallet's passphrase. A new passphrase voids it.
#[derive(Clone)]
pub struct Owner {
    /// Salted, so no other wallet has it.
    pub(crate) passphrase_hash: String,
}

impl fmt::Debug for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Owner").finish_non_exhaustive()
    }
}

impl Wallet {
    /// Whether an owner passphrase is set.
    pub async fn has_passphrase(&self) -> Result<bool, WalletError> {
        Ok(self.settings().await?.passphrase_hash.is_some())
    }

    /// Checks the passphrase. Spaces and line ends around it are not part of it.
    pub async fn unlock(&self, passphrase: &str) -> Result<Owner, WalletError> {
        let stored = self.settings().await?.passphrase_hash;
        let passphrase_hash = stored.ok_or(WalletError::NoPassphrase)?;
        let passphrase = as_meant(passphrase);
        off_runtime(move || {
            let hash =
                PasswordHash::new(&passphrase_hash).map_err(|_| corrupt("the passphrase"))?;
            let verdict = Argon2::default().verify_password(passphrase.as_bytes(), &hash);
            verdict.or(Err(WalletError::WrongPassphrase))?;
            Ok(Owner { passphrase_hash })
        })
        .await
    }

    /// Sets the passphrase, and gives the proof of it. Changing one needs the `owner`. Approvals
    /// that were granted before are withdrawn.
    pub async fn set_passphrase(
        &self,
        new: &str,
        owner: Option<&Owner>,
    ) -> Result<Owner, WalletError> {
        let (new, owner) = (as_meant(new), owner.cloned());
        if new.chars().count() < MIN_PASSPHRASE_CHARS {
            return Err(WalletError::ShortPassphrase(MIN_PASSPHRASE_CHARS));
        }
        self.keys().check_not_encrypted_under(&new).await.map_err(Box::new)?;
        let passphrase_hash = off_runtime(move || {
            let hash = Argon2::default().hash_password(new.as_bytes());
            hash.expect("Argon2's defaults take any passphrase").to_string()
        })
        .await;
        let store = move |tx: &Transaction<'_>| {
            Settings::read(tx)?.require_owner(owner.as_ref())?;
            tx.execute("UPDATE wallet SET passphrase_hash = ?1", params![&passphrase_hash])?;
            tx.execute("UPDATE approvals SET is_granted = 0", params![])?;
            Ok(Owner { passphrase_hash: passphrase_hash.clone() })
        };
        self.journal().database.write(store).await
    }

    /// Fails if the wallet has a passphrase and `owner` is no proof of it.
    pub async fn require_owner(&self, owner: Option<&Owner>) -> Result<(), WalletError> {
        self.settings().await?.require_owner(owner)
    }
}
