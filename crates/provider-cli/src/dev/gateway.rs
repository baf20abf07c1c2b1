//! The gateway of a sandbox, which follows changes to its config.

use std::convert::Infallible;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use stellar_agent_gateway::config::SchemaSource;
use stellar_agent_gateway::{ConfigFile, Gateway, Overrides};
use stellar_agent_protocol::Digest;
use stellar_agent_transport::Server;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use url::Url;

use super::network::NETWORK;
use super::sandbox::{Stage, origin};
use super::upstreams::Upstreams;
use crate::output::log;

/// Between looks at the config's files.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);
/// Nothing real is lost by cutting a sandbox's jobs short.
const STOP_GRACE: Duration = Duration::from_secs(3);

pub struct LocalGateway {
    gateway: Gateway,
    config: PathBuf,
    overrides: Overrides,
    files: Snapshot,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<()>,
}

impl LocalGateway {
    /// Listens on loopback only, whatever the config says: anyone can get test money.
    pub async fn start(file: &ConfigFile, stage: Stage, port: Option<u16>) -> Result<Self> {
        let port = port.map_or_else(|| file.listen().map(|address| address.port()), Ok)?;
        let server = Server::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)), None).await;
        let server = server.context("cannot start the gateway; choose another port with --port")?;
        let overrides = Overrides {
            base_url: Some(origin(server.local_addr().port())),
            network: Some(NETWORK),
            pay_to: Some(stage.pay_to),
            facilitator: Some(stage.endpoints.facilitator_url),
            rpc_url: Some(stage.endpoints.rpc_url),
            store: Some(stage.store.into()),
            listen: Some(server.local_addr()),
            dev: true,
        };
        let files = Snapshot::take(sources(file));
        let gateway = Gateway::start(file.resolve(&overrides)?).await?;
        let (stop, stopped) = oneshot::channel();
        let served = gateway.clone();
        let serving =
            tokio::spawn(async move { served.serve(server, async { drop(stopped.await) }).await });
        Ok(Self { gateway, config: file.path().to_owned(), overrides, files, stop, serving })
    }

    pub fn manifest_url(&self) -> String {
        self.gateway.provider().manifest_url().to_owned()
    }

    /// Reloads whenever the config, its `.env` or a schema file is saved.
    pub async fn follow_config(&mut self, on_reload: impl Fn(String, Upstreams)) -> Infallible {
        loop {
            sleep(WATCH_INTERVAL).await;
            let now = Snapshot::take(self.files.paths.clone());
            if now == self.files {
                continue;
            }
            self.files = now;
            match self.reload().await {
                Ok(upstreams) => {
                    on_reload(self.manifest_url(), upstreams);
                    log(format!("Reloaded {}", self.config.display()));
                }
                Err(error) => log(format!("{error:#}\nStill serving the last good config")),
            }
        }
    }

    async fn reload(&mut self) -> Result<Upstreams> {
        let file = ConfigFile::read(&self.config)?;
        if sources(&file) != self.files.paths {
            self.files = Snapshot::take(sources(&file));
        }
        self.gateway.reload(file.resolve(&self.overrides)?).await?;
        Ok(upstreams(&file))
    }

    pub async fn stop(self) {
        drop(self.stop);
        drop(timeout(STOP_GRACE, self.serving).await);
    }
}

pub fn upstreams(file: &ConfigFile) -> Upstreams {
    Upstreams::new(file.written().services.iter().filter_map(|service| {
        let url = file.environment().resolve("", &service.upstream.url).ok()?;
        Some((service.name.clone(), Url::parse(&url).ok()?))
    }))
}

/// Every file that a config is read from.
fn sources(file: &ConfigFile) -> Vec<PathBuf> {
    let services = file.written().services.iter();
    let schemas = services.flat_map(|it| [&it.input_schema, &it.output_schema]);
    let schemas = schemas.filter_map(|schema| match schema {
        SchemaSource::File(path) => Some(Path::new(path)),
        SchemaSource::Inline(_) => None,
    });
    let beside = schemas.chain([Path::new(".env")]).map(|it| file.path().with_file_name(it));
    beside.chain([file.path().to_owned()]).collect()
}

/// Contents, not times: two saves may fall within a file system's tick.
#[derive(PartialEq)]
struct Snapshot {
    paths: Vec<PathBuf>,
    hashes: Vec<Option<Digest>>,
}

impl Snapshot {
    fn take(paths: Vec<PathBuf>) -> Self {
        let hashes = paths.iter().map(|path| fs::read(path).ok().map(Digest::of)).collect();
        Self { paths, hashes }
    }
}
