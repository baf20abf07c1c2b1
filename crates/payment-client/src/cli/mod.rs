//! The commands. Each exits with 0, with 1 on failure, and with 2 on bad usage.

mod consent;
mod jobs;
mod outcome;
mod passphrase;
mod policy;
mod progress;
mod prompt;
mod purchase;
mod recover;
mod request;
mod save;
mod search;
mod services;
mod session;
mod setup;
mod wallet;

use anyhow::Result;
use clap::{Parser, Subcommand};
pub use stellar_agent_payment_client::terminal::{self as output, input};
use stellar_agent_protocol::flags;
use stellar_agent_transport::cli::{self, CompletionsArgs};
use tokio::runtime::{Builder, Runtime};

use session::Session;

const EXAMPLES: &str = r#"Examples:
  stellar-pay setup
  stellar-pay search translate a document
  stellar-pay services https://api.example.com
  stellar-pay pay https://api.example.com text-stats '{"text": "Hello world."}'
  stellar-pay recover
  stellar-pay policy set --max-per-day 5 --auto-approve 0.05

STELLAR_PAY_SECRET, if set, is used in place of the wallet's stored key.
Exit codes: 0 success, 1 failure, 2 bad usage."#;

/// Buys services with USDC on Stellar, within limits that you set.
#[derive(Parser)]
#[command(name = "stellar-pay", version, propagate_version = true, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    session: Session,
}

#[derive(Subcommand)]
enum Command {
    Setup(setup::Setup),
    Wallet(wallet::WalletCommand),
    Search(search::Search),
    Catalog(search::Catalog),
    Services(services::Services),
    Quote(purchase::GetQuote),
    Pay(purchase::Pay),
    Request(request::Request),
    Recover(recover::Recover),
    Jobs(jobs::Jobs),
    Policy(policy::Limits),
    Approve(consent::Approve),
    Passphrase(passphrase::Passphrase),
    Completions(CompletionsArgs),
}

impl Arguments {
    /// Only a crawl has work for several threads. Elsewhere they add a hand-over to each request.
    pub fn runtime(&self) -> std::io::Result<Runtime> {
        match self.command {
            Command::Search(_) => Runtime::new(),
            _ => Builder::new_current_thread().enable_all().build(),
        }
    }

    pub async fn run(self) -> Result<()> {
        let Self { command, session } = self;
        if matches!(command, Command::Services(_) | Command::Quote(_) | Command::Pay(_)) {
            std::thread::spawn(stellar_agent_protocol::manifest::prepare);
        }
        cli::init_logging("warn,stellar_agent_payment_client=info");
        match command {
            Command::Setup(command) => command.run(&session).await,
            Command::Wallet(command) => command.run(&session).await,
            Command::Search(command) => command.run(&session).await,
            Command::Catalog(command) => command.run(&session).await,
            Command::Services(command) => command.run(&session).await,
            Command::Quote(command) => command.run(&session).await,
            Command::Pay(command) => command.run(&session).await,
            Command::Request(command) => command.run(&session).await,
            Command::Recover(command) => command.run(&session).await,
            Command::Jobs(command) => command.run(&session).await,
            Command::Policy(command) => command.run(&session).await,
            Command::Approve(command) => command.run(&session).await,
            Command::Passphrase(command) => command.run(&session).await,
            Command::Completions(completions) => Ok(completions.print::<Self>()?),
        }
    }
}
