//! The project's benchmarks. `bench/README.md` describes their method.

mod all;
mod client;
mod facilitator;
mod features;
mod http;
mod load;
mod local;
mod machine;
mod payer;
mod programs;
mod search;
mod seller;
mod setup;
mod spread;
mod target;
mod verifier;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use stellar_agent_transport::{cli, shutdown_signal};
use tokio::runtime;

use self::setup::Setup;

const EXAMPLES: &str = "\
Examples:
  stellar-agent-bench all > tables.md
  stellar-agent-bench seller
  stellar-agent-bench seller --sellers ours,x402-axum --scenarios paid --rounds 3
  stellar-agent-bench seller --sellers ours --rounds 1 --seconds 30 --bin-dir target/release
  stellar-agent-bench gateway --rounds 3
  stellar-agent-bench network --rounds 3
  stellar-agent-bench client --runs 11 --entries 100000
  stellar-agent-bench facilitator
  stellar-agent-bench facilitator --loads burst --json
  stellar-agent-bench verifier --runs 21
  stellar-agent-bench features --only MCP,reconcile";

/// Measures this project beside its peers, on loopback. Needs Linux.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    setup: Setup,
}

#[derive(Subcommand)]
enum Command {
    /// Every benchmark, with the settings of docs/benchmarks.md
    All,
    #[command(flatten)]
    One(Benchmark),
    /// A server that `seller` starts as a process of its own
    #[command(hide = true)]
    QueueSeller(seller::queue::Options),
}

#[derive(Parser)]
enum Benchmark {
    /// 402 answers, paid calls and memory of provider-kit, @x402/hono and x402-axum
    Seller(seller::Options),
    /// Paid calls of stellar-gateway beside the library's, and its memory for a 10 MiB input
    Gateway(seller::Turns),
    /// Credit-paid calls of provider-network beside @x402/hono, with 1 and 10,000 providers
    Network(seller::network::Options),
    /// The time that `stellar-pay pay` adds to a paid call, with an empty journal and a full one
    Client(client::Options),
    /// Payments per ledger, RPC requests and answer delay of stellar-facilitator and @x402/stellar
    Facilitator(facilitator::Options),
    /// The time that `verifier check` takes on a provider with 25 services
    Verifier(verifier::Options),
    /// The time that `stellar-pay search` takes among 5,000 agents, half of them dead
    Search(search::Options),
    /// Each feature through each interface, at a usual size and at ten times that
    Features(features::Options),
}

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
struct Interrupted;

fn main() -> ExitCode {
    let Arguments { command, setup } = Arguments::parse();
    cli::exit_code(run(command, &setup))
}

fn run(command: Command, setup: &Setup) -> Result<()> {
    match command {
        Command::All => all::run(setup),
        Command::One(benchmark) => on_one_thread(benchmark.run(setup)),
        Command::QueueSeller(options) => {
            runtime::Runtime::new()?.block_on(seller::queue::serve(options))
        }
    }
}

impl Benchmark {
    async fn run(self, setup: &Setup) -> Result<()> {
        if cfg!(debug_assertions) {
            eprintln!(
                "warning: in a debug build, what the processor bounds means little; use --release"
            );
        }
        match self {
            Self::Seller(options) => seller::run(options, setup).await,
            Self::Gateway(turns) => seller::gateway::run(turns, setup).await,
            Self::Network(options) => seller::network::run(options, setup).await,
            Self::Client(options) => client::run(options, setup).await,
            Self::Facilitator(options) => facilitator::run(options, setup).await,
            Self::Verifier(options) => verifier::run(options, setup).await,
            Self::Features(options) => features::run(options, setup).await,
            Self::Search(options) => search::run(options, setup).await,
        }
    }
}

/// One thread leaves the other cores to what is measured. A signal drops `work`, and so kills its
/// children and removes its files.
fn on_one_thread(work: impl Future<Output = Result<()>>) -> Result<()> {
    runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        tokio::select! {
            biased;
            () = shutdown_signal() => Err(Interrupted.into()),
            result = work => result,
        }
    })
}
