//! The `provider-kit` command.

use std::process::ExitCode;

use clap::Parser;
use stellar_agent_provider_cli::{cli::Arguments, output};
use stellar_agent_transport::cli::exit_code;

#[tokio::main]
async fn main() -> ExitCode {
    exit_code(Arguments::parse().run().await.map_err(output::defused))
}
