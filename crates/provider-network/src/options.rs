//! What differs between deployments of the same terms: addresses, stores and secrets.

use std::sync::Arc;

use stellar_agent_chain::Source;
use stellar_agent_database::Location;
use stellar_agent_protocol::Address;
use stellar_agent_provider_kit::Settings;
use stellar_agent_transport::Resolve;

use crate::{Config, secrets::Secret};

/// Everything that [`Network::start`](crate::Network::start) needs.
pub struct Options {
    /// The terms.
    pub config: Config,
    /// The engine's facilitator and leases. Its RPC, store and bookkeeper are set for it.
    pub settings: Settings,
    /// The Stellar RPC. Several, separated by commas, fail over.
    pub rpc_url: String,
    /// The store, which replicas share.
    pub database: Location,
    /// Where buyers reach the network, such as `https://agents.example.com`.
    pub public_url: String,
    /// Whom buyers pay. Payouts come from it.
    pub pay_to: Address,
    /// Seals what is stored: at least 32 random characters, the same on every replica.
    pub secret: Secret,
    /// Without it there are no operator routes.
    pub operator_token: Option<Secret>,
    /// Lets its holder register when registration is not open, and past the limits when it is.
    pub registration_token: Option<Secret>,
    /// Signs payouts. Leave it out to sweep from another process.
    pub source: Option<Source>,
    /// Accepts loopback `http://` endpoints.
    pub dev: bool,
    /// Looks up providers' hosts in place of the system. Its answers are still checked.
    pub resolver: Option<Arc<dyn Resolve>>,
}
