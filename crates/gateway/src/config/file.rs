//! A config as read, and the facts that can be had from it one at a time.

use std::{
    fmt,
    net::{SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
};

use serde_json::Value;
use stellar_agent_protocol::json::pointer_to;
use stellar_agent_protocol::{Address, Network, json, manifest};
use stellar_agent_provider_kit::{FileLocation, database::Location};
use stellar_agent_transport::http::{HeaderName, HeaderValue};
use url::Url;

use super::{
    AgentIdConfig, ConfigErrors, Environment, Fault, GatewayConfig,
    environment::{is_name, reference},
    mistake::{Gathered, Mistake},
    source::Source,
};

const DEFAULT_STORE: &str = "jobs.sqlite";
const DEFAULT_HOST: &str = "0.0.0.0";
const DEFAULT_PORT: u16 = 8787;

/// A config file whose shape is right. Its `env:` values are looked up only when asked for, so a
/// command that needs `payTo` runs without the upstream's credentials.
#[derive(Clone)]
pub struct ConfigFile {
    pub(super) source: Source,
    pub(super) written: GatewayConfig,
    pub(super) environment: Environment,
}

impl ConfigFile {
    /// Reads the config, and the `.env` beside it, whose variables yield to the process's.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigErrors> {
        let path = path.as_ref();
        let source = Source::read(path)?.ok_or_else(|| {
            let help = "name the config with --config, or make one with `provider-kit init`";
            Mistake::new(path, None, Fault::new("", "no such file").suggest(help))
        })?;
        let written = parse(&source)?;
        let environment = Environment::load(&path.with_file_name(".env"))?;
        Ok(Self { source, written, environment })
    }

    /// Takes `env:` values from `environment` alone.
    #[must_use]
    pub fn with_environment(self, environment: Environment) -> Self {
        Self { environment, ..self }
    }

    /// The file's path, as given.
    pub fn path(&self) -> &Path {
        &self.source.path
    }

    /// What the file says.
    pub fn written(&self) -> &GatewayConfig {
        &self.written
    }

    /// Where its `env:` values come from.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// The Stellar network.
    pub fn network(&self) -> Network {
        self.written.network
    }

    /// Where buyers reach the gateway, with no final slash.
    pub fn base_url(&self) -> Result<String, ConfigErrors> {
        Ok(self.url("/baseUrl", &self.written.base_url)?.trim_end_matches('/').to_owned())
    }

    /// Where buyers read the manifest.
    pub fn manifest_url(&self) -> Result<String, ConfigErrors> {
        let base_url = self.base_url()?;
        let Some(path) = &self.written.manifest_path else {
            return Ok(format!("{base_url}{}", manifest::DEFAULT_PATH));
        };
        let url = Url::parse(&base_url).and_then(|base| base.join(path));
        url.map(String::from).map_err(|error| self.refuse(Fault::new("/manifestPath", error)))
    }

    /// Who is paid.
    pub fn pay_to(&self) -> Result<Address, ConfigErrors> {
        let text = self.value("/payTo", &self.written.pay_to)?;
        text.parse().map_err(|_| {
            let message = if text.starts_with('S') && text.len() == 56 {
                "this looks like a secret key, which the gateway must never hold"
            } else {
                "this is not a G… or C… Stellar address"
            };
            self.refuse(
                Fault::new("/payTo", message).suggest("copy the public address from your wallet"),
            )
        })
    }

    /// The facilitator's URL.
    pub fn facilitator(&self) -> Result<String, ConfigErrors> {
        self.url("/facilitator", &self.written.facilitator)
    }

    /// The headers for every facilitator call.
    pub fn facilitator_headers(&self) -> Result<Vec<(String, String)>, ConfigErrors> {
        let header = |(name, value): (&String, &String)| {
            let pointer = format!("/facilitatorHeaders{}", pointer_to(name));
            let value = self.value(&pointer, value)?;
            if HeaderName::try_from(name).is_err() || HeaderValue::try_from(&value).is_err() {
                let fault = Fault::new(pointer, "this cannot be sent as an HTTP header");
                return Err(self.refuse(
                    fault.suggest("remove spaces from its name and line breaks from its value"),
                ));
            }
            Ok((name.clone(), value))
        };
        let mut mistakes = Gathered::default();
        let headers = self.written.facilitator_headers.iter();
        let headers = headers.filter_map(|entry| mistakes.keep(header(entry))).collect();
        mistakes.finish(Some(headers))
    }

    /// `rpcUrl`, else `STELLAR_RPC_URL`. There may be several, separated by commas.
    pub fn rpc_url(&self) -> Result<Option<String>, ConfigErrors> {
        match &self.written.rpc_url {
            Some(text) => self.url("/rpcUrl", text).map(Some),
            None => Ok(self.environment.get("STELLAR_RPC_URL").map(str::to_owned)),
        }
    }

    /// The provider's id in the 8004 registry. `None` while its variable is not set, since the id
    /// exists only after registering.
    pub fn agent_id(&self) -> Result<Option<u32>, ConfigErrors> {
        let text = match &self.written.provider.agent_id {
            None => None,
            Some(AgentIdConfig::Number(id)) => return Ok(Some(*id)),
            Some(AgentIdConfig::Text(text)) => (reference(text).filter(|name| is_name(name)))
                .map_or(Some(text.as_str()), |name| self.environment.get(name)),
        };
        text.map(str::parse).transpose().map_err(|_| {
            let fault = Fault::new("/provider/agentId", "the agent id is not a whole number");
            self.refuse(fault.suggest("use the number that `provider-kit register` printed"))
        })
    }

    /// Where jobs are kept.
    pub fn store(&self) -> Result<Location, ConfigErrors> {
        let text = self.value("/store", self.written.store.as_deref().unwrap_or(DEFAULT_STORE))?;
        let is_postgres =
            |url: &str| url.starts_with("postgres://") || url.starts_with("postgresql://");
        match Location::from(text.as_str()) {
            _ if text == "memory" => Ok(Location::Memory),
            Location::File(path) if !text.is_empty() => Ok(Location::File(self.beside(path))),
            Location::Url(url) if is_postgres(&url) => Ok(Location::Url(url)),
            _ => Err(self.refuse(
                Fault::new("/store", "this is no kind of store")
                    .suggest("use a path such as ./jobs.sqlite, or a postgres:// URL"),
            )),
        }
    }

    /// Where to listen. The variable `PORT` wins over the config.
    pub fn listen(&self) -> Result<SocketAddr, ConfigErrors> {
        let listen = self.written.listen.clone().unwrap_or_default();
        let refuse =
            |pointer, message, help| self.refuse(Fault::new(pointer, message).suggest(help));
        let port = (self.environment.get("PORT").map(str::parse).transpose()).map_err(|_| {
            refuse("/listen/port", "the variable PORT is no port", "use 0 to 65535")
        })?;
        let port = port.or(listen.port).unwrap_or(DEFAULT_PORT);
        let addresses = (listen.host.as_deref().unwrap_or(DEFAULT_HOST), port).to_socket_addrs();
        (addresses.ok().and_then(|mut all| all.next()))
            .ok_or_else(|| refuse("/listen/host", "no such host", "use 0.0.0.0 or 127.0.0.1"))
    }

    pub(super) fn files(&self) -> Result<Option<FileLocation>, ConfigErrors> {
        let Some(text) = &self.written.files else { return Ok(None) };
        Ok(Some(match self.value("/files", text)?.as_str().into() {
            FileLocation::Folder(folder) => self.beside(folder).into(),
            elsewhere => elsewhere,
        }))
    }

    /// Gives a fault in this file its line.
    pub fn refuse(&self, fault: Fault) -> ConfigErrors {
        self.source.locate(fault).into()
    }

    /// A path that starts at the config's folder.
    pub(super) fn beside(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path().parent().unwrap_or(Path::new("")).join(path).components().collect()
    }

    fn value(&self, pointer: &str, text: &str) -> Result<String, ConfigErrors> {
        self.environment.resolve(pointer, text.trim()).map_err(|fault| self.refuse(fault))
    }

    fn url(&self, pointer: &str, text: &str) -> Result<String, ConfigErrors> {
        let value = self.value(pointer, text)?;
        let is_web =
            |url| Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        if value.split(',').all(is_web) {
            return Ok(value);
        }
        let what = reference(text).map_or("this".to_owned(), |name| format!("the variable {name}"));
        let fault = Fault::new(pointer, format!("{what} is not a URL"));
        Err(self.refuse(fault.suggest("write it in full, starting with https://")))
    }
}

fn parse(source: &Source) -> Result<GatewayConfig, Mistake> {
    let document = source.json()?;
    if !document.is_object() {
        let fault = Fault::new("", "expected an object");
        return Err(source.locate(fault.suggest("`provider-kit init` writes a config")));
    }
    // Canonical JSON writes 60.0 as 60, which is how the published gateway reads it.
    let canonical =
        json::canonical(&document).map_err(|e| source.locate(Fault::new(e.pointer(), e.kind())))?;
    let document: Value = serde_json::from_slice(&canonical).unwrap_or(document);
    serde_path_to_error::deserialize(&document)
        .map_err(|e| source.locate(Fault::from_serde(&e, &document)))
}

/// The content is left out: it may hold credentials.
impl fmt::Debug for ConfigFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigFile").field("path", &self.path()).finish_non_exhaustive()
    }
}
