//! `provider-network`: runs a network, and does its operator's and providers' daily work.

use std::process::ExitCode;

use clap::Parser;
use stellar_agent_provider_network::cli::Arguments;
use stellar_agent_transport::cli;

#[tokio::main]
async fn main() -> ExitCode {
    cli::init_logging("info");
    cli::exit_code(Arguments::parse().run().await)
}
