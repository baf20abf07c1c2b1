//! The Stellar 8004 identity and validation registries, and the audit of a receipt anchored there.
//!
//! ```no_run
//! use stellar_agent_chain::registry::{Registration, Registries};
//! use stellar_agent_chain::{EnvelopeSigner, Rpc, Source};
//! use stellar_agent_protocol::{Manifest, Network};
//!
//! # async fn register(url: &str, manifest: &Manifest) -> Result<(), Box<dyn std::error::Error>> {
//! let rpc = Rpc::connect("http://127.0.0.1:8402/rpc", Network::Testnet).await?;
//! let identity = Registries::new(rpc).identity();
//! let owner = Source::open("env:OWNER_SECRET").await?;
//!
//! let uri = Registration::for_manifest(url, manifest).data_uri();
//! let id = identity.register(owner.account(), &uri).send(&owner).await?;
//! assert_eq!(identity.wallet(id).await?, Some(owner.account().into()));
//! # Ok(())
//! # }
//! ```

mod audit;
mod call;
mod contract;
mod error;
mod fetch;
mod identity;
mod registration;
mod validation;
mod value;

use stellar_agent_protocol::{Address, Network};

pub use self::audit::{
    Audit, AuditError, InvalidValidator, Mismatch, Validator, anchors, audit, covers,
    verified_level,
};
pub use self::call::{Call, Confirmed, Prepared};
use self::contract::Contract;
pub use self::error::{Refusal, RegistryError};
pub use self::fetch::{FetchError, fetch};
pub use self::identity::{AgentChange, AgentChanges, IdentityRegistry};
pub use self::registration::{Endpoint, Registration, RegistrationError};
pub use self::validation::{MAX_REQUESTS_PER_PAGE, ValidationRegistry, ValidationStatus};
use crate::Rpc;

/// One of the two registries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Registry {
    /// Agents, with their owners, wallets and registration files.
    Identity,
    /// Requests to be verified, and validators' answers.
    Validation,
}

impl Registry {
    /// Where it is deployed on `network`.
    pub fn id(self, network: Network) -> Address {
        let id = match (self, network) {
            (Self::Identity, Network::Testnet) => {
                "CDE3K4COIAGWNNJQQLL26SYI3KBJF5FUDHXG5FA6GYDJCG7T5V7FIWZH"
            }
            (Self::Identity, Network::Pubnet) => {
                "CBGPDCJIHQ32G42BE7F2CIT3YW6XRN5ED6GQJHCRZSNAYH6TGMCL6X35"
            }
            (Self::Validation, Network::Testnet) => {
                "CC5USZRO26MOIAVNYTTJDS63C2OBBLREOAOET4CPF2EZWO3YFKLMO3SL"
            }
            (Self::Validation, Network::Pubnet) => {
                "CBT6WWEVEPT2UFGFGVJJ7ELYGLQAGRYSVGDTGMCJTRWXOH27MWUO7UJG"
            }
        };
        id.parse().expect("these ids have correct checksums")
    }
}

impl std::fmt::Display for Registry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Identity => "identity registry",
            Self::Validation => "validation registry",
        })
    }
}

/// The registries of one network. Clones share their connections.
#[derive(Debug, Clone)]
pub struct Registries {
    rpc: Rpc,
    identity: Address,
    validation: Address,
}

impl Registries {
    /// The registries at their usual ids on the network of `rpc`.
    pub fn new(rpc: Rpc) -> Self {
        let [identity, validation] =
            [Registry::Identity, Registry::Validation].map(|it| it.id(rpc.network()));
        Self { rpc, identity, validation }
    }

    /// Uses the contracts that are given instead, as after a reset of testnet.
    #[must_use]
    pub fn with_ids(self, identity: Option<Address>, validation: Option<Address>) -> Self {
        Self {
            identity: identity.unwrap_or(self.identity),
            validation: validation.unwrap_or(self.validation),
            rpc: self.rpc,
        }
    }

    /// The identity registry.
    pub fn identity(&self) -> IdentityRegistry {
        IdentityRegistry(self.contract(Registry::Identity, self.identity))
    }

    /// The validation registry.
    pub fn validation(&self) -> ValidationRegistry {
        ValidationRegistry(self.contract(Registry::Validation, self.validation))
    }

    /// The node that they are read through.
    pub fn rpc(&self) -> &Rpc {
        &self.rpc
    }

    fn contract(&self, registry: Registry, id: Address) -> Contract {
        Contract { rpc: self.rpc.clone(), registry, id }
    }
}
