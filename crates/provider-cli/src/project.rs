//! What the commands know of a provider, from its gateway config or from its live manifest.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use stellar_agent_chain::cli::rpc_or_default;
use stellar_agent_chain::registry::Registries;
use stellar_agent_chain::{Rpc, local_devnet};
use stellar_agent_gateway::ConfigFile;
use stellar_agent_payment_client::Offer;
use stellar_agent_protocol::manifest::ProviderInfo;
use stellar_agent_protocol::{Address, Mode, Network};
use stellar_agent_provider_kit::database::Location;
use stellar_agent_transport::{HttpClient, Reach};

use crate::flags::ProjectArgs;
use crate::launch::Subject;
use crate::output::log;

/// Whether a verifier has something to pay for: it buys only a service's example.
pub fn has_example(file: &ConfigFile) -> bool {
    file.written().services.iter().any(|service| !service.examples.is_empty())
}

/// HTTP headers, as names and values.
pub type Headers = Vec<(String, String)>;

/// A provider. Nothing in it needs the upstream's secrets.
pub struct Project {
    /// The network that it sells on.
    pub network: Network,
    /// Its name, description and agent id.
    pub provider: ProviderInfo,
    /// Where buyers reach it, with no final slash.
    pub base_url: String,
    /// Where its manifest is served.
    pub manifest_url: String,
    /// Who is paid.
    pub pay_to: Address,
    /// `Development` with `--dev`, or `"dev": true` in the config.
    pub mode: Mode,
    config: Option<ConfigFile>,
    args: ProjectArgs,
}

impl Project {
    /// Reads the provider that the flags name.
    pub async fn load(args: &ProjectArgs) -> Result<Self> {
        match &args.manifest {
            Some(url) => Self::from_manifest(url, args).await,
            None => Self::from_config(ConfigFile::read(&args.config)?, args),
        }
    }

    /// The provider of a config that has been read.
    pub fn from_config(file: ConfigFile, args: &ProjectArgs) -> Result<Self> {
        let written = file.written();
        Ok(Self {
            network: file.network(),
            provider: ProviderInfo {
                name: written.provider.name.clone(),
                description: written.provider.description.clone(),
                homepage: written.provider.homepage.clone(),
                agent_id: file.agent_id()?,
                terms_url: written.provider.terms_url.clone(),
                data_use: None,
            },
            pay_to: file.pay_to()?,
            base_url: file.base_url()?,
            manifest_url: file.manifest_url()?,
            mode: mode(args.dev || written.dev == Some(true)),
            config: Some(file),
            args: args.clone(),
        })
    }

    async fn from_manifest(url: &str, args: &ProjectArgs) -> Result<Self> {
        let (http, mode) = (HttpClient::trusted(), mode(args.dev));
        let offer = Offer::fetch(&http, url.trim(), mode).await.context("check --manifest")?;
        let (manifest, payment) = (offer.manifest(), offer.manifest().payment_option());
        Ok(Self {
            network: payment.network,
            provider: manifest.provider.clone(),
            base_url: manifest.base_url.clone(),
            manifest_url: offer.url().to_owned(),
            pay_to: payment.pay_to,
            mode,
            config: None,
            args: args.clone(),
        })
    }

    /// Its gateway config; none with `--manifest`.
    pub fn config_path(&self) -> Option<&Path> {
        self.config.as_ref().map(ConfigFile::path)
    }

    /// That config's content.
    pub fn config(&self) -> Option<&ConfigFile> {
        self.config.as_ref()
    }

    /// The facilitator's URL and headers, which only a config tells.
    pub fn facilitator(&self) -> Result<Option<(String, Headers)>> {
        let Some(file) = &self.config else { return Ok(None) };
        Ok(Some((file.facilitator()?, file.facilitator_headers()?)))
    }

    /// Where its jobs are kept, which only a config tells.
    pub fn store(&self) -> Result<Option<Location>> {
        Ok(self.config.as_ref().map(ConfigFile::store).transpose()?)
    }

    /// Writes the id into the config, or its `.env`, and returns the file that changed.
    pub fn save_agent_id(&self, agent_id: u32) -> Result<PathBuf> {
        Ok(self.config.as_ref().context("there is no config")?.save_agent_id(agent_id)?)
    }

    /// An RPC that has said it serves the provider's network.
    pub async fn rpc(&self) -> Result<Rpc> {
        let mut url = match (&self.args.rpc, &self.config) {
            (None, Some(file)) => file.rpc_url()?,
            (given, _) => given.clone(),
        };
        if url.is_none()
            && self.mode == Mode::Development
            && let Some(origin) = local_devnet(self.network).await
        {
            log(format!("using the devnet at {origin}"));
            url = Some(format!("{origin}/rpc"));
        }
        let url = rpc_or_default(url.as_deref(), self.network)?;
        let rpc = Rpc::connect_all(url.split(',').map(str::trim), self.network).await;
        rpc.context("cannot use the RPC; check --rpc, or rpcUrl in the config")
    }

    /// The 8004 registries, through `rpc`.
    pub fn registries(&self, rpc: Rpc) -> Registries {
        self.args.ids.registries(rpc)
    }

    /// What it says of itself.
    pub fn subject(&self) -> Subject {
        Subject {
            manifest_url: self.manifest_url.clone(),
            pay_to: self.pay_to,
            agent_id: self.provider.agent_id,
        }
    }

    /// A client for the URLs that the chain names, which a stranger may have chosen.
    pub fn guarded_http(&self) -> HttpClient {
        HttpClient::guarded(match self.mode {
            Mode::Development => Reach::PublicAndLoopback,
            Mode::Production => Reach::Public,
        })
    }

    /// The line that runs `command` on this provider, for telling the owner what comes next.
    pub fn command_line(&self, command: &str) -> String {
        self.args.command_line(command)
    }
}

fn mode(dev: bool) -> Mode {
    if dev { Mode::Development } else { Mode::Production }
}
