//! The sellers, and how each is built and started.

use std::{
    env,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use stellar_agent_interop::{Script, ScriptServer};
use stellar_agent_protocol::x402::PaymentRequirements;
use tokio::process::{Child, Command};

use super::{Options, gateway, market::Market};
use crate::{
    programs::{self, Program},
    setup::Setup,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Seller {
    /// Bare axum with a fixed 402: the machine's limit
    Bare,
    /// @x402/hono
    Hono,
    /// x402-axum
    X402Axum,
    /// paid-service, taking the facilitator's word as the peers do
    Ours,
    /// The same, with --stored-jobs in its store
    Stored,
    /// paid-service in its default mode, which sees each transfer through RPC
    Confirming,
    /// Its listing and a blocked service, with an empty queue
    Unqueued,
    /// The same, with --queued-jobs waiting
    Queued,
    /// stellar-gateway, which sees each transfer through RPC, in front of a trivial API
    #[value(skip)]
    Gateway,
    /// provider-network with one provider, paid with credits
    #[value(skip)]
    Network,
    /// The same, with --providers
    #[value(skip)]
    Crowded,
}

/// A seller's process, killed on drop.
pub struct Running {
    pub address: SocketAddr,
    pub pid: u32,
    process: Process,
}

enum Process {
    Native(Child),
    Node { _script: ScriptServer },
}

impl Seller {
    pub fn is_ours(self) -> bool {
        !matches!(self, Self::Bare | Self::Hono | Self::X402Axum)
    }

    /// Where it sells text-stats.
    pub fn path(self) -> &'static str {
        if self.is_ours() { "/services/text-stats/jobs" } else { "/text-stats" }
    }

    pub fn label(self, options: &Options) -> String {
        match self {
            Self::Bare => "bare axum, a fixed 402".into(),
            Self::Hono => "`@x402/hono`".into(),
            Self::X402Axum => "`x402-axum`".into(),
            Self::Ours => "ours".into(),
            Self::Stored => format!("ours, {} jobs stored", options.stored_jobs),
            Self::Confirming => "ours, default mode (stub RPC)".into(),
            Self::Gateway => "`stellar-gateway` (stub RPC)".into(),
            Self::Network => "`provider-network`, 1 provider".into(),
            Self::Crowded => format!("`provider-network`, {} providers", options.providers),
            Self::Unqueued => "ours, empty queue".into(),
            Self::Queued => format!("ours, {} jobs queued", options.queued_jobs),
        }
    }

    /// Builds or installs it, and gives the program to run.
    pub async fn prepare(self, setup: &Setup) -> Result<PathBuf> {
        match self {
            Self::Hono => programs::install_npm_packages().await.map(|()| "node".into()),
            Self::Bare | Self::X402Axum => setup.program(Program::X402_AXUM).await,
            Self::Ours | Self::Stored | Self::Confirming => {
                setup.program(Program::PAID_SERVICE).await
            }
            Self::Gateway => setup.program(Program::GATEWAY).await,
            Self::Network | Self::Crowded => setup.program(Program::NETWORK).await,
            Self::Unqueued | Self::Queued => Ok(env::current_exe()?),
        }
    }

    pub async fn start(
        self,
        program: &Path,
        market: &Market,
        store: &Path,
        log: &Path,
    ) -> Result<Running> {
        let (terms, stub) = (market.terms, &market.stub_url);
        let mut command = programs::isolated(program);
        let requirements = serde_json::to_string(&PaymentRequirements::from(terms))?;
        match self {
            Self::Hono => return start_hono(market).await,
            Self::Gateway => return gateway::start(program, market, store, log).await,
            Self::Network | Self::Crowded => bail!("a network starts in a turn of its own kind"),
            Self::Bare => command.env("REQUIREMENTS", requirements),
            Self::X402Axum => {
                command.env("REQUIREMENTS", requirements).env("FACILITATOR_URL", stub)
            }
            Self::Ours | Self::Stored | Self::Confirming => {
                command.args(["--host", "127.0.0.1", "--port", "0", "--json"])
            }
            Self::Unqueued | Self::Queued => command.arg("queue-seller"),
        };
        if self.is_ours() {
            command
                .env("PAY_TO", terms.pay_to.to_string())
                .env("FACILITATOR_URL", stub)
                .env("STELLAR_RPC_URL", format!("{stub}/rpc"))
                .env("JOB_DB_PATH", store)
                .env("TRUST_FACILITATOR", if self == Self::Confirming { "0" } else { "1" });
        }
        Running::native(command, log).await
    }
}

async fn start_hono(market: &Market) -> Result<Running> {
    let script = Script::seller(&market.stub_url, market.terms.pay_to, market.terms.amount)
        .env("MAX_TIMEOUT_SECONDS", market.terms.max_timeout_seconds)
        .env("NODE_ENV", "production")
        .serve()
        .await?;
    Ok(Running {
        address: programs::address_of(&script.url())?,
        pid: script.process_id().context("the seller has ended")?,
        process: Process::Node { _script: script },
    })
}

impl Running {
    pub async fn native(command: Command, log: &Path) -> Result<Self> {
        let (child, address) = programs::serve(command, log).await?;
        let pid = child.id().context("the seller has ended")?;
        Ok(Self { address, pid, process: Process::Native(child) })
    }

    /// Sends SIGKILL, so that only what was committed is in the store.
    pub async fn kill(self) -> Result<()> {
        match self.process {
            Process::Native(mut child) => Ok(child.kill().await?),
            Process::Node { .. } => Ok(()),
        }
    }
}
