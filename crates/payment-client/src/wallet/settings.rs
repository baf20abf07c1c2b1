//! What a wallet's owner has chosen, as the journal stores it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stellar_agent_database::{DatabaseError, Transaction, params};
use stellar_agent_protocol::{Address, Network, Timestamp};

use crate::journal::{corrupt, from_json};
use crate::{Owner, Policy, WalletError};

/// Where a wallet pays and looks for services.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Config {
    /// The default is testnet.
    pub network: Network,
    /// Its RPC node, if not the network's public one.
    pub rpc_url: Option<String>,
    /// The URLs of provider networks' catalogs, for search.
    pub catalogs: Vec<String>,
    /// The identity registry, if not at its usual id.
    pub identity_registry: Option<Address>,
    /// The validation registry, if not at its usual id.
    pub validation_registry: Option<Address>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            network: Network::Testnet,
            rpc_url: None,
            catalogs: Vec::new(),
            identity_registry: None,
            validation_registry: None,
        }
    }
}

/// Whose word a client takes on the time, on expired payments and on levels.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Node {
    pub(crate) network: Network,
    pub(crate) rpc_url: Option<String>,
    pub(crate) identity_registry: Option<Address>,
    pub(crate) validation_registry: Option<Address>,
}

/// Leaves out the URL, which can hold an API key.
impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Node").field("network", &self.network).finish_non_exhaustive()
    }
}

impl Config {
    pub(crate) fn node(&self) -> Node {
        let Self { network, rpc_url, catalogs: _, identity_registry, validation_registry } =
            self.clone();
        let rpc_url = rpc_url.or_else(|| network.default_rpc_url().map(str::to_owned));
        Node { network, rpc_url, identity_registry, validation_registry }
    }
}

/// The `wallet` row. Each part is parsed when it is needed, so a damaged one can be replaced.
pub(crate) struct Settings {
    policy: Option<String>,
    config: Option<String>,
    pub(crate) passphrase_hash: Option<String>,
}

impl Settings {
    pub(crate) fn read(tx: &Transaction<'_>) -> Result<Self, DatabaseError> {
        let row = tx.one("SELECT policy, config, passphrase_hash FROM wallet", params![], |row| {
            Ok(Self { policy: row.get(0)?, config: row.get(1)?, passphrase_hash: row.get(2)? })
        });
        row?.ok_or_else(|| corrupt("the wallet's settings"))
    }

    pub(crate) fn policy(&self) -> Result<Policy, WalletError> {
        parse(self.policy.as_deref()).ok_or(WalletError::DamagedPolicy)
    }

    pub(crate) fn config(&self) -> Result<Config, WalletError> {
        parse(self.config.as_deref()).ok_or(WalletError::DamagedConfig)
    }

    pub(crate) fn require_owner(&self, owner: Option<&Owner>) -> Result<(), WalletError> {
        match &self.passphrase_hash {
            Some(hash) if owner.is_none_or(|owner| owner.passphrase_hash != *hash) => {
                Err(WalletError::OwnerNeeded)
            }
            _ => Ok(()),
        }
    }

    /// Whether the node's word may be recorded, free budget or vouch for a level. Anyone can pass
    /// `--rpc`, so with a passphrase only the owner's choice may.
    pub(crate) fn believes(&self, node: &Node) -> bool {
        self.passphrase_hash.is_none() || self.config().is_ok_and(|config| config.node() == *node)
    }

    /// Whether a client's `node` is not [believed](Self::believes). One without a wallet has none.
    pub(crate) fn doubts(&self, node: Option<&Node>) -> bool {
        node.is_some_and(|node| !self.believes(node))
    }

    /// The earliest and the latest that it may be when `node` says `now`. A node that is not
    /// believed needs this machine's clock to agree.
    pub(crate) fn time_bounds(
        &self,
        node: Option<&Node>,
        now: Timestamp,
    ) -> (Timestamp, Timestamp) {
        let other = if self.doubts(node) { Timestamp::now() } else { now };
        (now.min(other), now.max(other))
    }
}

fn parse<T: DeserializeOwned + Default>(stored: Option<&str>) -> Option<T> {
    stored.map_or_else(|| Some(T::default()), |text| from_json(text).ok())
}
