//! The `stellar-pay` command.

mod cli;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    stellar_agent_transport::cli::exit_code(run().map_err(cli::output::defused))
}

fn run() -> anyhow::Result<()> {
    let arguments = cli::Arguments::parse();
    let runtime = arguments.runtime()?;
    let result = runtime.block_on(arguments.run());
    // Dropping it would wait for the name lookups of dead agents, which cannot be cancelled.
    runtime.shutdown_background();
    result
}
