//! The project's benchmarks. `bench/README.md` describes their method.

mod client;
mod facilitator;
mod http;
mod load;
mod machine;
mod programs;
mod search;
mod seller;
mod target;
mod verifier;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};
use stellar_agent_transport::{cli, shutdown_signal};
use tokio::runtime;

const EXAMPLES: &str = "\
Examples:
  stellar-agent-bench seller
  stellar-agent-bench seller --sellers ours,x402-axum --scenarios paid --rounds 3
  stellar-agent-bench seller --sellers ours --rounds 1 --seconds 30 --paid-service ./paid-service
  stellar-agent-bench gateway --rounds 3
  stellar-agent-bench network --rounds 3
  stellar-agent-bench client --runs 11 --entries 100000
  stellar-agent-bench facilitator
  stellar-agent-bench facilitator --loads burst --facilitator ./stellar-facilitator --json
  stellar-agent-bench verifier --runs 21";

/// Measures this project beside its peers, on loopback. Needs Linux.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
enum Command {
    /// 402 answers, paid calls and memory of provider-kit, @x402/hono and x402-axum
    Seller(seller::Options),
    /// Paid calls of stellar-gateway beside the library's, and its memory for a 10 MiB input
    Gateway(seller::gateway::Options),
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
    #[command(flatten)]
    Child(Child),
}

/// Servers that a benchmark starts as processes of their own.
#[derive(Subcommand)]
enum Child {
    #[command(hide = true)]
    QueueSeller(seller::queue::Options),
}

fn main() -> ExitCode {
    cli::exit_code(run(Command::parse()))
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Seller(options) => measure(seller::run(options)),
        Command::Gateway(options) => measure(seller::gateway::run(options)),
        Command::Network(options) => measure(seller::network::run(options)),
        Command::Client(options) => measure(client::run(options)),
        Command::Facilitator(options) => measure(facilitator::run(options)),
        Command::Verifier(options) => measure(verifier::run(options)),
        Command::Search(options) => measure(search::run(options)),
        Command::Child(Child::QueueSeller(options)) => {
            runtime::Runtime::new()?.block_on(seller::queue::serve(options))
        }
    }
}

/// Runs a benchmark on one thread, which leaves the other cores to what it measures. A signal
/// drops it, and so kills its children and removes its files.
fn measure(benchmark: impl Future<Output = Result<()>>) -> Result<()> {
    if cfg!(debug_assertions) {
        eprintln!(
            "warning: this is a debug build, so what the processor bounds means little; use --release"
        );
    }
    runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        tokio::select! {
            biased;
            () = shutdown_signal() => bail!("interrupted"),
            result = benchmark => result,
        }
    })
}
