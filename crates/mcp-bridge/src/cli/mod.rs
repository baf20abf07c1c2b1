//! Reading the command line, and putting a server together.

mod endpoint;

use std::io::{self, IsTerminal};

use clap::{Parser, Subcommand};
use stellar_agent_mcp_bridge::{Bridge, Catalog, CatalogError, Location, Passthrough};
use stellar_agent_payment_client::{Connection, KeyError, Wallet};
use stellar_agent_protocol::Mode;
use stellar_agent_transport::cli::{CompletionsArgs, UsageError};
use stellar_agent_transport::{HttpClient, Reach};
use tracing::Level;
use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::prelude::*;

use self::endpoint::{Endpoint, HttpArgs, Spending};

const EXAMPLES: &str = "\
Examples:
  stellar-mcp-bridge
      Serve an MCP host on stdio. The agent finds services, and pays from the stellar-pay wallet.
  stellar-mcp-bridge --manifest https://api.example.com
      Also list each of that provider's services as a tool.
  stellar-mcp-bridge --port 8790 --token-file ~/.stellar-mcp-token
      Serve http://127.0.0.1:8790/mcp to whoever has the token.
  stellar-mcp-bridge --passthrough --port 8790 --manifest https://api.example.com
      Use no wallet: callers pay with x402.

Environment:
  STELLAR_PAY_HOME   The wallet's folder
  STELLAR_MCP_TOKEN  The bearer token, in place of --token-file";

/// Offers paid services to an MCP host as tools, and pays within the wallet's limits
#[derive(Parser)]
#[command(name = "stellar-mcp-bridge", version, after_help = EXAMPLES)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    /// List this provider's services as tools: its manifest's URL, or its origin. Repeatable
    #[arg(long = "manifest", value_name = "URL")]
    manifests: Vec<String>,
    /// Use no wallet, and have each caller pay with x402
    #[arg(long, requires = "manifests")]
    passthrough: bool,
    /// The wallet's Stellar RPC
    #[arg(long, value_name = "URL", env = "STELLAR_RPC_URL", hide_env_values = true)]
    rpc: Option<String>,
    /// Accept providers on http://localhost, and use a local devnet if no RPC is given
    #[arg(long)]
    dev: bool,
    #[command(flatten, next_help_heading = "HTTP")]
    http: HttpArgs,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Completions(CompletionsArgs),
}

impl Arguments {
    pub async fn run(self) -> anyhow::Result<()> {
        if let Some(Command::Completions(completions)) = &self.command {
            return Ok(completions.print::<Self>()?);
        }
        init_logging();
        if self.passthrough {
            let endpoint = Endpoint::open(&self.http, Spending::No).await?;
            let reach = if self.dev { Reach::PublicAndLoopback } else { Reach::Public };
            let catalog = self.catalog(HttpClient::guarded(reach), Location::Memory).await?;
            return endpoint.serve(Passthrough::new(catalog)).await;
        }
        self.run_paying().await
    }

    async fn run_paying(self) -> anyhow::Result<()> {
        let endpoint = Endpoint::open(&self.http, Spending::Yes).await?;
        let wallet = Wallet::open(Wallet::default_home()?).await?;
        let rpc = self.rpc.clone().filter(|url| !url.is_empty());
        let mut client = wallet.client(Connection { rpc, dev: self.dev }).await?;
        let key = match wallet.keys().signer() {
            Ok(key) => Some(key),
            // A host shows little of a server that fails to start, so the tools say it too.
            Err(error @ KeyError::NoKey) => {
                tracing::warn!("{error}");
                None
            }
            Err(error) => return Err(error.into()),
        };
        if let Some(key) = &key {
            client = client.with_signer(key.clone());
        }
        let names = wallet.home().join("tool-names.sqlite").into();
        let catalog = self.catalog(client.http().clone(), names).await?;
        let mut bridge = Bridge::new(wallet, client, catalog);
        if let Some(key) = key {
            bridge = bridge.with_key_check(key);
        }
        let served = endpoint.serve(bridge.clone()).await;
        bridge.close().await;
        served
    }

    async fn catalog(&self, http: HttpClient, names: Location) -> anyhow::Result<Catalog> {
        let mode = if self.dev { Mode::Development } else { Mode::Production };
        let catalog = Catalog::open(http, mode, names).await?;
        match catalog.add(&self.manifests).await {
            Err(error @ CatalogError::InvalidUrl) => {
                Err(UsageError::new(format!("--manifest: {error}")).into())
            }
            added => Ok(added.map(|()| catalog)?),
        }
    }
}

/// Whatever `RUST_LOG` says, rmcp's traces stay off: they hold whole messages, payments included.
fn init_logging() {
    let wanted = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_else(|_| "info,rmcp=warn".into());
    let is_safe = filter_fn(|it| !it.target().starts_with("rmcp") || *it.level() <= Level::INFO);
    let has_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let output = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(has_colour);
    let output = output.with_target(false).with_filter(is_safe);
    tracing_subscriber::registry().with(EnvFilter::new(wanted)).with(output).init();
}
