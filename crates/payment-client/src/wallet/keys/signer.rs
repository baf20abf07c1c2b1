//! Signing with the wallet's key.

use std::fmt;
use std::sync::Arc;

use stellar_agent_chain::{EnvelopeSigner, Keypair, PaymentSigner, SignerError, async_trait, xdr};
use stellar_agent_protocol::{AccountId, Address, Network};
use tokio::sync::OnceCell;

use super::{KeyError, KeyStore, Keys};

/// Signs with the wallet's key, which it loads when it first needs it. Clones share that.
#[derive(Clone)]
pub struct WalletSigner {
    keys: Keys,
    account: AccountId,
    /// With whether it came from a plain file.
    loaded: Arc<OnceCell<(Keypair, bool)>>,
}

impl WalletSigner {
    pub(super) fn new(keys: Keys, account: AccountId) -> Self {
        Self { keys, account, loaded: Arc::default() }
    }

    /// Loads the key now, to learn of a locked keychain or a wrong passphrase before a payment
    /// takes its share of the budget.
    pub async fn load(&self, network: Network) -> Result<(), KeyError> {
        self.key(network).await.map(drop)
    }

    async fn key(&self, network: Network) -> Result<&Keypair, KeyError> {
        let load = || async {
            match self.keys.overriding()? {
                Some(key) => Ok((key, false)),
                None => {
                    let (key, store) = self.keys.load().await?;
                    let is_same = key.account() == self.account;
                    let loaded = is_same.then_some((key, store == KeyStore::File));
                    loaded.ok_or_else(|| KeyError::Damaged(self.keys.path()))
                }
            }
        };
        match self.loaded.get_or_try_init(load).await? {
            (_, true) if network == Network::Pubnet => Err(KeyError::ClearOnPubnet),
            (key, _) => Ok(key),
        }
    }
}

#[async_trait]
impl PaymentSigner for WalletSigner {
    fn address(&self) -> Address {
        self.account.into()
    }

    async fn sign_authorization(
        &self,
        preimage: &xdr::HashIdPreimage,
    ) -> Result<xdr::ScVal, SignerError> {
        let network_id = match preimage {
            xdr::HashIdPreimage::SorobanAuthorization(it) => &it.network_id,
            xdr::HashIdPreimage::SorobanAuthorizationWithAddress(it) => &it.network_id,
            _ => return Err(SignerError::new("a wallet signs only authorizations")),
        };
        let is_testnet = network_id.0 == Network::Testnet.id();
        let network = if is_testnet { Network::Testnet } else { Network::Pubnet };
        self.key(network).await.map_err(SignerError::new)?.sign_authorization(preimage).await
    }
}

#[async_trait]
impl EnvelopeSigner for WalletSigner {
    fn account(&self) -> AccountId {
        self.account
    }

    async fn sign_envelope(
        &self,
        network: Network,
        envelope: &xdr::TransactionEnvelope,
    ) -> Result<xdr::DecoratedSignature, SignerError> {
        self.key(network).await.map_err(SignerError::new)?.sign_envelope(network, envelope).await
    }
}

impl fmt::Debug for WalletSigner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WalletSigner({})", self.account)
    }
}
