//! The flags that several commands share.

use anyhow::{Context, Result};
use clap::Args;
use stellar_agent_chain::cli::{RegistryArgs, rpc_or_default};
use stellar_agent_chain::registry::Registries;
use stellar_agent_chain::{Rpc, local_devnet};
use stellar_agent_protocol::flags::usdc;
use stellar_agent_protocol::{Amount, Network};
use stellar_agent_transport::HttpClient;
use stellar_agent_transport::cli::UsageError;
use stellar_agent_verifier::{Options, Payer, PayerLimits};

use super::progress::log;

/// Where the chain is read.
#[derive(Args, Clone)]
#[command(about = None, long_about = None, next_help_heading = "Chain")]
pub struct ChainArgs {
    /// The Stellar RPC [default: the public one on testnet; mainnet has none]
    #[arg(long, value_name = "URL", env = "STELLAR_RPC_URL", hide_env_values = true)]
    pub rpc: Option<String>,
    #[command(flatten)]
    pub ids: RegistryArgs,
}

impl ChainArgs {
    /// For `--dev`: with no RPC given, takes that of a devnet on its default port, and says so.
    pub async fn prefer_local_devnet(&mut self) {
        if self.rpc.is_none()
            && let Some(origin) = local_devnet(Network::Testnet).await
        {
            log(format!("using the devnet at {origin}"));
            self.rpc = Some(format!("{origin}/rpc"));
        }
    }

    /// Checked here and not by the parser, which would print a URL that may hold an API key.
    pub fn ensure_rpc_is_a_url(&self) -> Result<(), UsageError> {
        match self.rpc.as_ref().map(|url| Rpc::new(url, Network::Testnet)) {
            Some(Err(error)) => Err(UsageError::new(format!("--rpc or STELLAR_RPC_URL: {error}"))),
            _ => Ok(()),
        }
    }

    /// The registries of `network`, through an RPC that has said it serves that network.
    pub async fn registries(&self, network: Network) -> Result<Registries> {
        self.ensure_rpc_is_a_url()?;
        let url = rpc_or_default(self.rpc.as_deref(), network)?;
        let rpc = Rpc::connect(url, network).await.context("cannot use the RPC; check --rpc")?;
        Ok(self.ids.registries(rpc))
    }
}

/// `--allow-private`.
#[derive(Args, Clone, Copy)]
#[command(about = None, long_about = None)]
pub struct ReachArgs {
    /// Also connect to providers and documents at loopback and private addresses
    #[arg(long)]
    pub allow_private: bool,
}

impl ReachArgs {
    /// The client for URLs that strangers chose.
    pub fn http(self) -> HttpClient {
        self.http_with(false)
    }

    /// The same, for a command that has `--dev`.
    pub fn http_with(self, dev: bool) -> HttpClient {
        Options { dev, allow_private: self.allow_private, ..Options::default() }.client()
    }
}

/// The test payer's limits.
#[derive(Args, Clone, Copy)]
#[command(about = None, long_about = None, next_help_heading = "Test payer")]
pub struct PayerArgs {
    /// The most to pay for one job
    #[arg(long, value_name = "USDC", default_value = "0.10", value_parser = usdc)]
    pub max_price: Amount,
    /// The most to sign for in one run
    #[arg(long, value_name = "USDC", default_value = "1.00", value_parser = usdc)]
    pub max_spend: Amount,
    /// Pay providers on mainnet, which is real money
    #[arg(long)]
    pub allow_pubnet: bool,
}

impl PayerArgs {
    pub fn limits(self) -> PayerLimits {
        let Self { max_price, max_spend, allow_pubnet } = self;
        PayerLimits { max_price, max_spend, allow_pubnet }
    }

    /// The payer whose key is in `VERIFIER_PAYER_SECRET`.
    pub fn payer(self) -> Result<Payer, UsageError> {
        Payer::from_env(self.limits()).map_err(UsageError::new)
    }
}
