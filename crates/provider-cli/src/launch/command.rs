//! The flags of the four commands.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use stellar_agent_chain::registry::Validator;
use stellar_agent_protocol::AccountId;
use stellar_agent_protocol::flags::trimmed;

use super::plan::Goal;
use super::run::Launch;
use crate::approval::ApprovalArgs;
use crate::flags::ProjectArgs;
use crate::output::{print, print_json};

#[derive(Args, Debug)]
#[command(about = None, long_about = None)]
pub(super) struct CommonArgs {
    /// Check and simulate everything; sign, send and save nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub approval: ApprovalArgs,
    #[command(flatten)]
    pub project: ProjectArgs,
}

#[derive(Args, Debug, Default)]
#[command(about = None, long_about = None)]
pub(super) struct AgentArgs {
    /// The key of payTo, when that is not the owner: a Stellar CLI key, or env:VAR
    #[arg(long, value_name = "NAME|env:VAR")]
    pub pay_to_source: Option<String>,
    /// Point the agent at this manifest if it lists another, as after a move
    #[arg(long)]
    pub update: bool,
}

/// Let payTo receive USDC
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  provider-kit trustline                       # approve in payTo's wallet
  provider-kit trustline --source env:PAY_TO_SECRET")]
pub struct TrustlineArgs {
    #[command(flatten)]
    common: CommonArgs,
}

/// Register the provider in Stellar 8004, and save its agent id
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  provider-kit register                        # approve in your wallet
  provider-kit register --source owner --dry-run
  provider-kit register --source owner --pay-to-source env:PAY_TO_SECRET")]
pub struct RegisterArgs {
    #[command(flatten)]
    agent: AgentArgs,
    #[command(flatten)]
    common: CommonArgs,
}

/// Ask a verifier, on chain, to check the provider
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  provider-kit request-validation --validator G… --out request.json
  provider-kit request-validation --validator G… --source owner --dry-run")]
pub struct RequestValidationArgs {
    /// The verifier's account
    #[arg(long, value_name = "G…", value_parser = validator)]
    validator: AccountId,
    /// Also write the request's document to this file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    common: CommonArgs,
}

/// Go live: add the trustline, register, and ask to be verified
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  provider-kit launch --validator G…           # approve in your wallet
  provider-kit launch --validator G… --source env:OWNER_SECRET
  provider-kit launch --dry-run                # what it would do, and cost

Run it again at any time: it does only what is missing.")]
pub struct LaunchArgs {
    /// The account of the verifier to ask; without one, nobody is asked
    #[arg(long, value_name = "G…", value_parser = validator)]
    validator: Option<AccountId>,
    /// Also write the request's document to this file
    #[arg(long, value_name = "FILE", requires = "validator")]
    out: Option<PathBuf>,
    #[command(flatten)]
    agent: AgentArgs,
    #[command(flatten)]
    common: CommonArgs,
}

/// What one run was asked to do.
pub(super) struct Order {
    pub goal: Goal,
    pub validator: Option<AccountId>,
    pub out: Option<PathBuf>,
    pub agent: AgentArgs,
    pub common: CommonArgs,
}

impl Order {
    fn new(goal: Goal, common: CommonArgs) -> Self {
        Self { goal, validator: None, out: None, agent: AgentArgs::default(), common }
    }

    async fn run(self, json: bool) -> Result<()> {
        let report = Box::pin(Launch::run(self)).await?;
        if json { print_json(&report) } else { print(report) }
    }
}

impl TrustlineArgs {
    /// Runs the command.
    pub async fn run(self, json: bool) -> Result<()> {
        Order::new(Goal::Trustline, self.common).run(json).await
    }
}

impl RegisterArgs {
    /// Runs the command.
    pub async fn run(self, json: bool) -> Result<()> {
        Order { agent: self.agent, ..Order::new(Goal::Register, self.common) }.run(json).await
    }
}

impl RequestValidationArgs {
    /// Runs the command.
    pub async fn run(self, json: bool) -> Result<()> {
        let order = Order::new(Goal::RequestValidation, self.common);
        Order { validator: Some(self.validator), out: self.out, ..order }.run(json).await
    }
}

impl LaunchArgs {
    /// Runs the command.
    pub async fn run(self, json: bool) -> Result<()> {
        let Self { validator, out, agent, common } = self;
        Order { goal: Goal::Launch, validator, out, agent, common }.run(json).await
    }
}

/// Takes `G…@https://its-url` too, which is how buyers name a verifier.
fn validator(text: &str) -> Result<AccountId> {
    Ok(trimmed::<Validator>(text)?.account)
}
