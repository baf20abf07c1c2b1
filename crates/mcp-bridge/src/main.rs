//! The `stellar-mcp-bridge` command.

mod cli;

use std::process::ExitCode;

use clap::Parser;
use stellar_agent_transport::cli::exit_code;
use tokio::runtime::Runtime;

fn main() -> ExitCode {
    let arguments = cli::Arguments::parse();
    exit_code(Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let result = runtime.block_on(arguments.run());
        // A read of stdin cannot be interrupted, and an ordinary shutdown would wait for it.
        runtime.shutdown_background();
        result
    }))
}
