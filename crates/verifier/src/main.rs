//! The `verifier` command.

mod cli;

use std::process::ExitCode;

use clap::Parser;

#[tokio::main]
async fn main() -> ExitCode {
    stellar_agent_transport::cli::exit_code(cli::Arguments::parse().run().await)
}
