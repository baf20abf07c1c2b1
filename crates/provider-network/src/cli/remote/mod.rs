//! The commands that talk to a running network. They take secrets from files and the environment,
//! never from arguments.

mod answer;
mod client;
mod credits;
mod describe;
mod earnings;
mod keys;
mod owner;
mod payout;
mod register;
mod report;
mod secret_file;
mod vetting;

use clap::Subcommand;

use self::owner::Owner;

macro_rules! examples {
    ($($arguments:literal),+) => {
        concat!("Examples:" $(, "\n  provider-network ", $arguments)+)
    };
}

macro_rules! for_operator {
    ($($arguments:literal),+) => {
        concat!("It needs OPERATOR_TOKEN.\n\n", examples!($($arguments),+))
    };
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// List providers, with their health and reputation
    #[command(after_help = examples!("list", "list --status suspended"))]
    List(vetting::List),
    /// Operator: show the terms of the providers that are waiting
    #[command(after_help = for_operator!("pending"))]
    Pending(vetting::Pending),
    /// Operator: accept a provider's terms, and route calls to it
    #[command(after_help = for_operator!("activate acme", "activate acme --terms 2"))]
    Activate(vetting::Activate),
    /// Operator: stop routing calls to a provider
    #[command(after_help = for_operator!("suspend acme"))]
    Suspend(vetting::Target),
    /// Operator: remove a provider for good. What it has earned stays owed
    #[command(after_help = for_operator!("remove acme --yes"))]
    Remove(vetting::Remove),
    /// Operator: pay providers, with the server's key or from your own wallet
    #[command(subcommand, after_help = for_operator!("payout send acme", "payout list"))]
    Payout(payout::Payout),
    /// Operator: a day's money, and what needs a decision
    #[command(after_help = for_operator!("report", "report --day yesterday --json"))]
    Report(report::Report),
    /// Operator: sign delivery receipts with a new key. Earlier receipts still verify
    #[command(after_help = for_operator!("rotate-keys"))]
    RotateKeys(keys::RotateKeys),
    /// Provider: register an /execute endpoint, or update its record
    #[command(after_help = register::HELP)]
    Register(Box<register::Register>),
    /// Provider: show a record. One that is not active takes its owner secret
    #[command(after_help = examples!("show acme --secret-file acme.secret"))]
    Show(Owner),
    /// Provider: have the network send your endpoint an unpaid job
    #[command(after_help = examples!("self-test acme --secret-file acme.secret"))]
    SelfTest(Owner),
    /// Provider: check your ENS name again
    #[command(after_help = examples!("name-check acme --secret-file acme.secret"))]
    NameCheck(Owner),
    /// Provider: your balance, sales and payouts
    #[command(after_help = examples!(
        "earnings acme --secret-file acme.secret",
        "earnings acme --secret-file acme.secret --csv > sales.csv"
    ))]
    Earnings(earnings::Earnings),
    /// Provider: replace your owner secret
    #[command(after_help = examples!("rotate-secret acme --secret-file acme.secret"))]
    RotateSecret(Owner),
    /// Buyer: a key for prepaid credits, and its balance
    #[command(subcommand, after_help = examples!("credits key credits.key"))]
    Credits(credits::Credits),
}

impl Command {
    pub async fn run(self, json: bool) -> anyhow::Result<()> {
        match self {
            Self::List(it) => it.run(json).await,
            Self::Pending(it) => it.run(json).await,
            Self::Activate(it) => it.run(json).await,
            Self::Suspend(it) => it.suspend(json).await,
            Self::Remove(it) => it.run(json).await,
            Self::Payout(it) => it.run(json).await,
            Self::Report(it) => it.run(json).await,
            Self::RotateKeys(it) => it.run(json).await,
            Self::Register(it) => it.run(json).await,
            Self::Show(it) => it.show(json).await,
            Self::SelfTest(it) => it.self_test(json).await,
            Self::NameCheck(it) => it.name_check(json).await,
            Self::Earnings(it) => it.run(json).await,
            Self::RotateSecret(it) => it.rotate_secret(json).await,
            Self::Credits(it) => it.run(json).await,
        }
    }
}
