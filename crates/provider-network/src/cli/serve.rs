//! `provider-network serve`.

use std::{
    io::{self, Write},
    net::IpAddr,
};

use anyhow::Context;
use clap::Args;
use serde_json::json;
use stellar_agent_chain::Source;
use stellar_agent_provider_kit::Settings;
use stellar_agent_transport::{
    Server,
    cli::{MetricsArgs, TlsArgs, UsageError},
    shutdown_signal,
};

use super::site::{Chain, Site, variable};
use crate::{Network, Options};

const HELP: &str = "\
Environment:
  PAY_TO              The Stellar address that buyers pay, and that payouts come from
  FACILITATOR_URL     The x402 facilitator; FACILITATOR_API_KEY if it needs one
  OPERATOR_TOKEN      The operator's bearer token. Without it there are no operator routes
  REGISTRATION_TOKEN  A bearer token for invited providers
  DATABASE_URL        A PostgreSQL store, for several replicas
  NETWORK_SECRET      Encrypts stored secrets; the same on every replica [default: a file in --data]

Examples:
  provider-network serve --data ./network --dev
  provider-network serve --data /var/lib/network --config network.json \\
      --host 0.0.0.0 --public-url https://agents.example.com";

/// Sell the providers' tools, route calls to them, and keep the books
#[derive(Args)]
#[command(after_help = HELP)]
pub(super) struct Serve {
    /// The address to listen on
    #[arg(long, env = "HOST", default_value = "127.0.0.1")]
    host: IpAddr,
    /// The port to listen on; 0 picks a free one
    #[arg(long, env = "PORT", default_value_t = 8790)]
    port: u16,
    /// Where buyers reach the network [default: the address listened on]
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// The key of PAY_TO, to pay providers from this process: a Stellar CLI name, or env:VAR
    #[arg(long, value_name = "KEY")]
    source: Option<String>,
    #[command(flatten)]
    site: Site,
    #[command(flatten)]
    tls: TlsArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
}

impl Serve {
    pub async fn run(self, json: bool) -> anyhow::Result<()> {
        let Self { site, .. } = &self;
        let stop = shutdown_signal();
        let (config, pay_to) = (site.config()?, site.pay_to()?);
        let source = match &self.source {
            Some(name) => Some(open_source(name).await?),
            None => None,
        };
        self.metrics.start().await?;
        let server = Server::bind((self.host, self.port).into(), self.tls.files()).await?;
        let public_url = self.public_url.clone().unwrap_or_else(|| server.url());
        if !site.dev && !public_url.starts_with("https://") {
            let advice = "buyers need https: give --public-url https://…, or --dev to try it out";
            return Err(UsageError::new(advice).into());
        }

        let mut settings = Settings::from_env(config.network)?;
        let Chain { rpc_url, devnet_facilitator } = site.chain(&config).await?;
        if let (None, Some(url)) = (variable("FACILITATOR_URL"), devnet_facilitator) {
            settings = settings.facilitator_url(url);
        }
        std::fs::create_dir_all(&site.data)
            .with_context(|| format!("cannot make the folder {}", site.data.display()))?;
        let operator_token = variable("OPERATOR_TOKEN");
        if operator_token.is_none() {
            tracing::warn!("OPERATOR_TOKEN is not set, so this server has no operator routes");
        }
        let network = Network::start(Options {
            rpc_url,
            config,
            settings,
            database: site.database(),
            public_url,
            pay_to,
            secret: site.secret()?,
            operator_token,
            registration_token: variable("REGISTRATION_TOKEN"),
            source,
            dev: site.dev,
            resolver: None,
        })
        .await?;

        let (listening, url) = (server.url(), &network.public_url);
        if json {
            writeln!(io::stdout(), "{}", json!({ "listening": listening, "public_url": url }))?;
        }
        tracing::info!("listening on {listening}; the catalog is at {url}/v1/catalog");
        network.serve(server, stop).await;
        Ok(())
    }
}

pub(super) async fn open_source(name: &str) -> anyhow::Result<Source> {
    Source::open(name).await.map_err(|error| match error.is_usage() {
        true => UsageError::new(error).into(),
        false => error.into(),
    })
}
