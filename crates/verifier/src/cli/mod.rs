//! The commands. Each exits with 0, with 1 if a check or the command failed, and with 2 on bad usage.

mod audit;
mod badge;
mod check;
mod files;
mod flags;
mod junit;
mod progress;
mod publish;
mod terminal;
mod watch;

use anyhow::Result;
use clap::{Parser, Subcommand};
use stellar_agent_transport::cli::{self, CompletionsArgs};

const EXAMPLES: &str = "\
Examples:
  verifier check http://localhost:8787/.well-known/stellar-agent-services.json --dev
  verifier verify https://api.example.com/.well-known/stellar-agent-services.json --pay
  verifier audit <request-hash> --validator G…@https://verifier.example.com

Exit codes: 0 every check that ran passed, 1 a check or the command failed, 2 bad usage.";

/// Tests a paid service against Provider Standard v1, and turns the result into evidence.
#[derive(Parser)]
#[command(name = "verifier", version, propagate_version = true, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON on standard output; progress stays on standard error
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Check),
    Verify(check::Verify),
    Badge(badge::Badges),
    Publish(publish::Publish),
    Watch(Box<watch::Watch>),
    Audit(audit::Audit),
    Completions(CompletionsArgs),
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        let Self { command, json } = self;
        cli::init_logging("info");
        match command {
            Command::Check(check) => check.run(json).await,
            Command::Verify(verify) => verify.run(json).await,
            Command::Badge(badges) => badges.run(json).await,
            Command::Publish(publish) => publish.run(json).await,
            Command::Watch(watch) => watch.run(json).await,
            Command::Audit(audit) => audit.run(json).await,
            Command::Completions(completions) => Ok(completions.print::<Self>()?),
        }
    }
}
