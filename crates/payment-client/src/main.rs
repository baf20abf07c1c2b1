//! The `stellar-pay` command.

mod cli;

use std::process::ExitCode;

use clap::Parser;

#[tokio::main]
async fn main() -> ExitCode {
    let result = cli::Arguments::parse().run().await;
    stellar_agent_transport::cli::exit_code(result.map_err(cli::output::defused))
}
