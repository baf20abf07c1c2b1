//! What the commands know of a provider, from its gateway config or from its live manifest.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use stellar_agent_chain::registry::Registries;
use stellar_agent_chain::{Rpc, local_devnet};
use stellar_agent_payment_client::Offer;
use stellar_agent_protocol::manifest::ProviderInfo;
use stellar_agent_protocol::{Address, Mode, Network};
use stellar_agent_transport::HttpClient;
use stellar_agent_transport::cli::UsageError;

use crate::flags::ProjectArgs;
use crate::output::log;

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
    /// `Development` with `--dev`.
    pub mode: Mode,
    /// Reaches the URLs that the owner chose.
    pub http: HttpClient,
    config: Option<PathBuf>,
    args: ProjectArgs,
}

impl Project {
    /// Reads the provider that the flags name.
    pub async fn load(args: &ProjectArgs) -> Result<Self> {
        let mode = if args.dev { Mode::Development } else { Mode::Production };
        let http = HttpClient::trusted();
        let url = args.manifest.as_deref().ok_or_else(|| UsageError::new("give --manifest URL"))?;
        let offer = Offer::fetch(&http, url.trim(), mode).await.context("check --manifest")?;
        let (manifest, payment) = (offer.manifest(), offer.manifest().payment_option());
        Ok(Self {
            network: payment.network,
            provider: manifest.provider.clone(),
            base_url: manifest.base_url.clone(),
            manifest_url: offer.url().to_owned(),
            pay_to: payment.pay_to,
            mode,
            http,
            config: None,
            args: args.clone(),
        })
    }

    /// Its gateway config; none with `--manifest`.
    pub fn config_path(&self) -> Option<&Path> {
        self.config.as_deref()
    }

    /// The manifest as buyers get it now.
    pub async fn live_offer(&self) -> Result<Offer> {
        Ok(Offer::fetch(&self.http, &self.manifest_url, self.mode).await?)
    }

    /// An RPC that has said it serves the provider's network.
    pub async fn rpc(&self) -> Result<Rpc> {
        let mut url = self.args.rpc.clone();
        if url.is_none()
            && self.args.dev
            && let Some(origin) = local_devnet(self.network).await
        {
            log(format!("using the devnet at {origin}"));
            url = Some(format!("{origin}/rpc"));
        }
        let url = url.as_deref().or(self.network.default_rpc_url()).ok_or_else(|| {
            UsageError::new("mainnet has no default RPC; give one that you trust with --rpc URL")
        })?;
        Rpc::connect(url, self.network).await.context("cannot use the RPC; check --rpc")
    }

    /// The 8004 registries, through `rpc`.
    pub fn registries(&self, rpc: Rpc) -> Registries {
        Registries::new(rpc).with_ids(self.args.identity_registry, self.args.validation_registry)
    }

    /// The line that runs `command` on this provider, for telling the owner what comes next.
    pub fn command_line(&self, command: &str) -> String {
        let mut words = vec!["provider-kit".to_owned(), command.to_owned()];
        let mut flag = |name: &str, value: &str| {
            words.extend([name.to_owned(), shlex::try_quote(value).unwrap_or_default().into()]);
        };
        match &self.config {
            None => flag("--manifest", &self.manifest_url),
            Some(path) if path == Path::new(crate::flags::DEFAULT_CONFIG) => {}
            Some(path) => flag("--config", &path.to_string_lossy()),
        }
        for (name, id) in [
            ("--identity-registry", self.args.identity_registry),
            ("--validation-registry", self.args.validation_registry),
        ] {
            id.inspect(|id| flag(name, &id.to_string()));
        }
        words.extend(self.args.dev.then(|| "--dev".to_owned()));
        words.join(" ")
    }
}
