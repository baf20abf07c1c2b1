//! The flags of every command that opens a network's store.

use std::{env, path::PathBuf};

use anyhow::Context;
use clap::Args;
use stellar_agent_chain::local_devnet;
use stellar_agent_database::Location;
use stellar_agent_protocol::Address;
use stellar_agent_transport::cli::UsageError;

use crate::{Config, secrets::Secret};

/// Where a network keeps its data, and how it reaches the chain.
#[derive(Args, Debug)]
#[command(about = None, long_about = None)]
pub struct Site {
    /// The folder for the store and the secret. DATABASE_URL puts the store on PostgreSQL
    #[arg(long, value_name = "DIR", default_value = "provider-network-data")]
    pub data: PathBuf,
    /// The network's terms, in JSON [default: the contract's]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The Stellar RPC
    #[arg(long, value_name = "URL", env = "STELLAR_RPC_URL", hide_env_values = true)]
    rpc: Option<String>,
    /// Accept loopback http:// URLs, and use a running devnet if no RPC is named
    #[arg(long)]
    pub dev: bool,
}

impl Site {
    /// The terms.
    pub fn config(&self) -> anyhow::Result<Config> {
        Ok(self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default())
    }

    /// The store.
    pub fn database(&self) -> Location {
        let url = variable("DATABASE_URL").map(|url| Location::Url(url.expose().to_owned()));
        url.unwrap_or_else(|| self.data.join("network.sqlite").into())
    }

    /// `NETWORK_SECRET`, or else the secret in the data folder, which is made if it is missing.
    pub fn secret(&self) -> anyhow::Result<Secret> {
        let path = self.data.join("network.secret");
        variable("NETWORK_SECRET").map(Ok).unwrap_or_else(|| {
            Secret::from_file(&path).with_context(|| format!("cannot use {}", path.display()))
        })
    }

    /// `PAY_TO`.
    pub fn pay_to(&self) -> Result<Address, UsageError> {
        let text = variable("PAY_TO")
            .ok_or_else(|| UsageError::new("set PAY_TO to the Stellar address that buyers pay"))?;
        text.expose().parse().map_err(|error| UsageError::new(format!("PAY_TO: {error}")))
    }

    /// The RPC that was named, or else the devnet's or the network's public one.
    pub async fn chain(&self, config: &Config) -> Result<Chain, UsageError> {
        if self.dev
            && self.rpc.is_none()
            && let Some(origin) = local_devnet(config.network).await
        {
            tracing::info!("using the devnet at {origin}");
            let devnet_facilitator = Some(format!("{origin}/facilitator"));
            return Ok(Chain { rpc_url: format!("{origin}/rpc"), devnet_facilitator });
        }
        let url = self.rpc.as_deref().or(config.network.default_rpc_url()).ok_or_else(|| {
            UsageError::new(format!("{} has no default RPC; name one with --rpc", config.network))
        })?;
        Ok(Chain { rpc_url: url.to_owned(), devnet_facilitator: None })
    }
}

/// How the chain is reached. One look for a devnet decides both, so that they are on one chain.
pub struct Chain {
    pub rpc_url: String,
    pub devnet_facilitator: Option<String>,
}

/// An environment variable that is set and not blank.
pub fn variable(name: &str) -> Option<Secret> {
    let value = env::var(name).ok()?;
    Some(value.trim()).filter(|value| !value.is_empty()).map(Into::into)
}
