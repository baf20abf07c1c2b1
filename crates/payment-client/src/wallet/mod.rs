//! A folder with a buyer's journal, policy and key, which any number of processes share.

mod fund;
mod keys;
mod send;
mod settings;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use etcetera::BaseStrategy;
use stellar_agent_chain::{Rpc, local_devnet};
use stellar_agent_database::{Transaction, params};
use stellar_agent_protocol::Timestamp;
use stellar_agent_protocol::verification::Level;

pub use self::fund::{FundError, FundStep, Funding};
pub(crate) use self::keys::as_meant;
pub use self::keys::{ImportError, KeyError, KeyStore, Keychain, Keys, WalletSigner, parse_secret};
pub use self::send::{
    Asset, InvalidReceiver, Memo, Receiver, SendError, SendOrder, SendPlan, Sender, Sent,
};
pub use self::settings::Config;
pub(crate) use self::settings::{Node, Settings};
use crate::journal::to_json;
use crate::{Budget, Journal, Owner, PaymentClient, Policy, WalletError};
pub use stellar_agent_chain::Holdings;

/// A buyer's journal, policy and key. Clones share their connections.
///
/// Nothing is cached: each call sees what any process last set.
#[derive(Debug, Clone)]
pub struct Wallet {
    home: PathBuf,
    journal: Journal,
}

/// How one run reaches the chain and providers.
#[derive(Debug, Clone, Default)]
pub struct Connection {
    /// An RPC node in place of the wallet's own. Once the wallet has a passphrase, such a node can
    /// be paid through, but what is signed through it counts as spent at once, and its word frees
    /// no budget, vouches for no level, and closes no payment or send in the wallet's records.
    pub rpc: Option<String>,
    /// Also reaches providers on this machine. With no node named here or in the [`Config`], uses
    /// a devnet on its default port if one is running.
    pub dev: bool,
}

impl Wallet {
    /// `STELLAR_PAY_HOME`, or else `stellar-pay` in the platform's folder for data.
    pub fn default_home() -> Result<PathBuf, WalletError> {
        if let Some(home) = std::env::var_os("STELLAR_PAY_HOME").filter(|home| !home.is_empty()) {
            return Ok(home.into());
        }
        let folders = etcetera::base_strategy::choose_native_strategy();
        Ok(folders.or(Err(WalletError::NoHome))?.data_dir().join("stellar-pay"))
    }

    /// Opens the wallet in the folder `home`. A missing one is created for its owner alone, on
    /// testnet, with the default policy and no key.
    pub async fn open(home: impl AsRef<Path>) -> Result<Self, WalletError> {
        let home = home.as_ref().to_owned();
        let mut folder = tokio::fs::DirBuilder::new();
        #[cfg(unix)]
        folder.mode(0o700);
        let created = folder.recursive(true).create(&home).await;
        created.map_err(|error| WalletError::Home(home.clone(), error))?;
        Ok(Self { journal: Journal::open(home.join("journal.sqlite")).await?, home })
    }

    /// Its folder.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Its jobs, on every network.
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// A client that keeps to this wallet's policy. It has no signer yet.
    pub async fn client(&self, connection: Connection) -> Result<PaymentClient, WalletError> {
        let mut config = self.config().await?;
        config.rpc_url = connection.rpc.or(config.rpc_url);
        if connection.dev
            && config.rpc_url.is_none()
            && let Some(origin) = local_devnet(config.network).await
        {
            tracing::info!("no RPC was given; using the devnet at {origin}");
            config.rpc_url = Some(format!("{origin}/rpc"));
        }
        let node = config.node();
        let url = node.rpc_url.as_ref().ok_or(WalletError::NoRpc(node.network))?;
        let mut client = PaymentClient::new(Rpc::new(url, node.network)?, self.journal.clone());
        client.node = Some(Arc::new(node));
        Ok(if connection.dev { client.development() } else { client })
    }

    /// Where it pays and looks for services.
    pub async fn config(&self) -> Result<Config, WalletError> {
        self.settings().await?.config()
    }

    /// Replaces the configuration. Another network, node or registry could undo any limit, so it
    /// needs the `owner` once a passphrase is set.
    pub async fn set_config(
        &self,
        config: Config,
        owner: Option<&Owner>,
    ) -> Result<(), WalletError> {
        if let Some(url) = &config.rpc_url {
            Rpc::new(url, config.network)?;
        }
        self.keys().check_fit_for(config.network).map_err(Box::new)?;
        let owner = owner.cloned();
        let store = move |tx: &Transaction<'_>| {
            let settings = Settings::read(tx)?;
            if !settings.believes(&config.node()) {
                settings.require_owner(owner.as_ref())?;
            }
            tx.execute("UPDATE wallet SET config = ?1", params![&to_json(&config)])?;
            Ok(())
        };
        self.journal.database.write(store).await
    }

    /// Its limits.
    pub async fn policy(&self) -> Result<Policy, WalletError> {
        self.settings().await?.policy()
    }

    /// Replaces the policy. Once a passphrase is set, [loosening](Policy::loosens) it or replacing
    /// a damaged one needs the `owner`.
    pub async fn set_policy(
        &self,
        policy: Policy,
        owner: Option<&Owner>,
    ) -> Result<(), WalletError> {
        if policy.min_level > Level::None && policy.validators.is_empty() {
            return Err(WalletError::NoValidators);
        }
        let owner = owner.cloned();
        let store = move |tx: &Transaction<'_>| {
            let settings = Settings::read(tx)?;
            if settings.policy().ok().is_none_or(|old| policy.loosens(&old)) {
                settings.require_owner(owner.as_ref())?;
            }
            tx.execute("UPDATE wallet SET policy = ?1", params![&to_json(&policy)])?;
            Ok(())
        };
        self.journal.database.write(store).await
    }

    /// The budget on its network, by this machine's clock and with no node asked.
    /// [`PaymentClient::budget`] gives the one that a payment is held to.
    pub async fn budget(&self) -> Result<Budget, WalletError> {
        let read = |tx: &Transaction<'_>| {
            let settings = Settings::read(tx)?;
            let (limit, network) = (settings.policy()?.max_per_day, settings.config()?.network);
            Ok(Budget::read(tx, limit, network, Timestamp::now())?)
        };
        self.journal.database.read(read).await
    }

    pub(crate) async fn settings(&self) -> Result<Settings, WalletError> {
        Ok(self.journal.database.read(Settings::read).await?)
    }
}
