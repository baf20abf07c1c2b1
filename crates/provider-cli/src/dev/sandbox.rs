//! A provider on a test network, with a payee and a job store that are thrown away afterwards.

use std::ffi::OsString;
use std::future::pending;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use clap::Args;
use futures_util::future::join_all;
use stellar_agent_devnet::Devnet;
use stellar_agent_gateway::ConfigFile;
use stellar_agent_payment_client::{Offer, QuoteError};
use stellar_agent_protocol::manifest::DEFAULT_PATH;
use stellar_agent_protocol::{Address, Amount, Mode};
use stellar_agent_transport::HttpClient;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::child::{Child, first_to_end};
use super::gateway::{self, LocalGateway};
use super::network::{Endpoints, NETWORK, NetworkArgs};
use super::session::Session;
use super::upstreams::Upstreams;
use crate::flags::DEFAULT_CONFIG;
use crate::output::log;

/// A command may have to compile first.
pub const START_PATIENCE: Duration = Duration::from_secs(600);
/// How soon a slow start is remarked on.
const QUIET_START: Duration = Duration::from_secs(5);
/// Between looks at something on this machine.
pub const POLL: Duration = Duration::from_millis(100);
/// Where a provider command is told to listen.
const DEFAULT_PORT: u16 = 8787;

#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct SandboxArgs {
    /// The gateway's config
    #[arg(long, value_name = "FILE", default_value = DEFAULT_CONFIG, conflicts_with = "command")]
    pub config: PathBuf,
    /// Also run this shell command, such as the one that starts your API (repeatable)
    #[arg(long, value_name = "CMD")]
    with: Vec<String>,
    /// A provider to run instead of the gateway, set up by PAY_TO, PORT, STELLAR_RPC_URL and more
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    pub network: NetworkArgs,
}

/// 0 picks a free port.
pub struct Ports {
    /// The default is the config's.
    pub provider: Option<u16>,
    pub devnet: u16,
}

/// What a sandbox gives its provider in place of the production settings.
#[derive(Clone)]
pub struct Stage {
    pub endpoints: Endpoints,
    pub pay_to: Address,
    pub store: PathBuf,
}

pub struct Sandbox {
    pub session: Session,
    gateway: Option<LocalGateway>,
    children: Vec<Child>,
    devnet: Option<Devnet>,
    _folder: TempDir,
}

impl Sandbox {
    /// Returns once the provider serves its manifest, and what `--with` started is listening.
    pub async fn start(args: &SandboxArgs, ports: Ports) -> Result<Self> {
        // A missing or broken config is reported before anything is started.
        let file = args.command.is_empty().then(|| ConfigFile::read(&args.config)).transpose()?;
        let mut children: Vec<_> =
            args.with.iter().map(|it| Child::shell(it)).collect::<Result<_>>()?;

        let folder = TempDir::new().context("cannot make a temporary folder")?;
        let (endpoints, devnet) = args.network.open(ports.devnet).await?;
        let client = endpoints.client(folder.path()).await?;
        let pay_to = endpoints.throwaway(&client, Amount::ZERO).await?.account().into();
        let stage = Stage { endpoints, pay_to, store: folder.path().join("jobs.sqlite") };

        let (manifest_url, upstreams, gateway) = match (file, args.command.split_first()) {
            (Some(file), _) => {
                // A gateway that finds its API down refuses buyers for a while.
                let upstreams = gateway::upstreams(&file);
                if !children.is_empty() {
                    let what = format!("a listener on {}", upstreams.down().await.join(" and "));
                    let is_up = async || Ok(upstreams.down().await.is_empty());
                    wait_for(&what, &mut children, is_up).await?;
                }
                let gateway = LocalGateway::start(&file, stage.clone(), ports.provider).await?;
                (gateway.manifest_url(), upstreams, Some(gateway))
            }
            (None, command) => {
                let (program, arguments) = command.context("no command follows --")?;
                let port = free_port(ports.provider.unwrap_or(DEFAULT_PORT))?;
                children.push(Child::program(program, arguments, stage.variables(port))?);
                let (url, http) = (origin(port) + DEFAULT_PATH, HttpClient::trusted());
                let is_served = async || match Offer::fetch(&http, &url, Mode::Development).await {
                    Ok(_) => Ok(true),
                    Err(QuoteError::ManifestUnreachable(_) | QuoteError::NotAManifest(500..)) => {
                        Ok(false)
                    }
                    Err(error) => Err(Error::new(error).context(format!("cannot use {url}"))),
                };
                wait_for(&url, &mut children, is_served).await?;
                (url, Upstreams::default(), None)
            }
        };
        let session = Session { manifest_url, pay_to, endpoints: stage.endpoints, upstreams };
        Ok(Self { session, gateway, children, devnet, _folder: folder })
    }

    /// Follows changes to the config, until a part of the sandbox fails.
    pub async fn run(&mut self, on_reload: impl Fn(String, Upstreams)) -> Error {
        let halted = async {
            match &self.devnet {
                Some(devnet) => devnet.halted().await.into(),
                None => pending().await,
            }
        };
        let follow = async {
            match &mut self.gateway {
                Some(gateway) => gateway.follow_config(on_reload).await,
                None => pending().await,
            }
        };
        tokio::select! {
            error = first_to_end(&mut self.children) => error,
            error = halted => error,
            never = follow => match never {},
        }
    }

    /// The network goes last, since the provider may still be settling.
    pub async fn stop(self) {
        if let Some(gateway) = self.gateway {
            gateway.stop().await;
        }
        join_all(self.children.into_iter().map(Child::stop)).await;
        drop(self.devnet);
    }
}

impl Stage {
    /// The production store and keys are set empty, not removed, so that no `.env` fills them in.
    fn variables(&self, port: u16) -> [(&'static str, OsString); 11] {
        [
            ("NETWORK", NETWORK.to_string().into()),
            ("PAY_TO", self.pay_to.to_string().into()),
            ("HOST", Ipv4Addr::LOCALHOST.to_string().into()),
            ("PORT", port.to_string().into()),
            ("PUBLIC_ORIGIN", origin(port).into()),
            ("STELLAR_RPC_URL", (&self.endpoints.rpc_url).into()),
            ("FACILITATOR_URL", (&self.endpoints.facilitator_url).into()),
            ("JOB_DB_PATH", self.store.clone().into()),
            ("DATABASE_URL", OsString::new()),
            ("JOB_FILES", OsString::new()),
            ("FACILITATOR_API_KEY", OsString::new()),
        ]
    }
}

pub fn origin(port: u16) -> String {
    format!("http://{}:{port}", Ipv4Addr::LOCALHOST)
}

/// Without this, another server on the port would pass for the command's.
fn free_port(port: u16) -> Result<u16> {
    let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).and_then(|it| it.local_addr());
    Ok(bound.with_context(|| format!("cannot use port {port}; choose another with --port"))?.port())
}

async fn wait_for(
    what: &str,
    children: &mut [Child],
    is_there: impl AsyncFn() -> Result<bool>,
) -> Result<()> {
    let poll = async {
        while !is_there().await? {
            sleep(POLL).await;
        }
        Ok(())
    };
    let remark = async {
        sleep(QUIET_START).await;
        log(format!("Waiting for {what}"));
        pending().await
    };
    tokio::select! {
        error = first_to_end(children) => Err(error),
        result = timeout(START_PATIENCE, poll) => result.unwrap_or_else(|_| {
            Err(anyhow!("gave up waiting for {what}; check the port that your command uses"))
        }),
        never = remark => never,
    }
}
