//! The command line. Each command exits with 0, with 1 on failure, and with 2 on bad usage.

use anyhow::Result;
use clap::{Parser, Subcommand};
use stellar_agent_transport::cli::{self, CompletionsArgs};

const EXAMPLES: &str = "\
Examples:
  provider-kit init --openapi http://127.0.0.1:8000/openapi.json   # write provider.config.json
  provider-kit dev                                                 # sell it on a local network
  provider-kit try                                                 # pay for one call
  provider-kit status                                              # what to do next";

/// Sell an API to AI agents for USDC on Stellar
#[derive(Parser)]
#[command(name = "provider-kit", version, propagate_version = true, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON on standard output; progress stays on standard error
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    Init(Box<crate::init::Init>),
    Dev(crate::dev::Dev),
    Try(crate::dev::Try),
    Check(crate::status::Check),
    Status(crate::status::Status),
    Trustline(Box<crate::launch::TrustlineArgs>),
    Register(Box<crate::launch::RegisterArgs>),
    RequestValidation(Box<crate::launch::RequestValidationArgs>),
    Launch(Box<crate::launch::LaunchArgs>),
    Earnings(Box<crate::books::Earnings>),
    Reconcile(Box<crate::books::Reconcile>),
    Refund(Box<crate::books::Refund>),
    Completions(CompletionsArgs),
}

impl Arguments {
    /// Runs the command that was asked for.
    pub async fn run(self) -> Result<()> {
        cli::init_logging("warn");
        match self.command {
            Command::Init(command) => command.run(self.json).await,
            Command::Trustline(command) => command.run(self.json).await,
            Command::Register(command) => command.run(self.json).await,
            Command::RequestValidation(command) => command.run(self.json).await,
            Command::Launch(command) => command.run(self.json).await,
            Command::Dev(command) => command.run(self.json).await,
            Command::Try(command) => command.run(self.json).await,
            Command::Check(command) => command.run(self.json).await,
            Command::Status(command) => command.run(self.json).await,
            Command::Earnings(command) => command.run(self.json).await,
            Command::Reconcile(command) => command.run(self.json).await,
            Command::Refund(command) => command.run(self.json).await,
            Command::Completions(completions) => Ok(completions.print::<Self>()?),
        }
    }
}
