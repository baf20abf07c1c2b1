//! What the commands that read the registries share.

use clap::Args;
use stellar_agent_protocol::flags::contract;
use stellar_agent_protocol::{Address, Network};
use stellar_agent_transport::cli::UsageError;

use crate::Rpc;
use crate::registry::Registries;

/// `--identity-registry` and `--validation-registry`.
#[derive(Args, Clone, Copy, Debug)]
#[command(about = None, long_about = None)]
pub struct RegistryArgs {
    /// The 8004 Identity Registry's contract [default: the network's]
    #[arg(long, value_name = "C…", value_parser = contract)]
    pub identity_registry: Option<Address>,
    /// The 8004 Validation Registry's contract [default: the network's]
    #[arg(long, value_name = "C…", value_parser = contract)]
    pub validation_registry: Option<Address>,
}

impl RegistryArgs {
    /// The registries that the flags name, read through `rpc`.
    pub fn registries(self, rpc: Rpc) -> Registries {
        Registries::new(rpc).with_ids(self.identity_registry, self.validation_registry)
    }
}

/// The RPC that was `given`, or else the network's public one.
pub fn rpc_or_default(given: Option<&str>, network: Network) -> Result<&str, UsageError> {
    given.or(network.default_rpc_url()).ok_or_else(|| {
        UsageError::new("mainnet has no default RPC; give one that you trust with --rpc URL")
    })
}
