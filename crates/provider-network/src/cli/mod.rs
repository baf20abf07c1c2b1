//! The `provider-network` command.

mod audit;
mod receipt;
mod remote;
mod serve;
mod site;
mod stored;
mod sweep;

use clap::{Parser, Subcommand};
use stellar_agent_transport::cli::CompletionsArgs;

const EXAMPLES: &str = "\
Examples:
  PAY_TO=G… OPERATOR_TOKEN=… provider-network serve --data ./network --dev
  export PROVIDER_NETWORK_URL=http://127.0.0.1:8790
  provider-network register acme --endpoint http://127.0.0.1:8080/execute --tool echo \\
      --offer echo=0.002 --payout-address G… --secret-file acme.secret
  OPERATOR_TOKEN=… provider-network activate acme";

/// Routes paid agent calls to many providers, and pays each its share in USDC on Stellar.
#[derive(Parser)]
#[command(name = "provider-network", version, after_help = EXAMPLES)]
pub struct Arguments {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(Box<serve::Serve>),
    Sweep(sweep::Sweep),
    Audit(audit::Audit),
    #[command(subcommand)]
    Receipt(receipt::ReceiptCommand),
    #[command(flatten)]
    Remote(Box<remote::Command>),
    Completions(CompletionsArgs),
}

impl Arguments {
    /// Does what was asked.
    pub async fn run(self) -> anyhow::Result<()> {
        let Self { json, command } = self;
        match command {
            Command::Serve(serve) => serve.run(json).await,
            Command::Sweep(sweep) => sweep.run(json).await,
            Command::Audit(audit) => audit.run(json).await,
            Command::Receipt(receipt) => receipt.run(json),
            Command::Remote(command) => command.run(json).await,
            Command::Completions(completions) => Ok(completions.print::<Self>()?),
        }
    }
}
