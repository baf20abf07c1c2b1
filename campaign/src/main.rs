//! Runs a fault campaign.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};
use stellar_agent_campaign::{Options, Outcome, run};

const EXAMPLES: &str = "\
Examples:
  cargo build --workspace --bins && target/debug/stellar-agent-campaign
  stellar-agent-campaign --seed 7 --postgres \"$(.ci/postgres start /tmp/campaign-postgres)\"
  stellar-agent-campaign --bin-dir target/release --jobs 10000 --kills 500 --buyers 64

It exits with 1 if a promise was broken, and then keeps the run's stores, logs and evidence.";

/// Runs the real binaries on a devnet under seeded faults, and audits the money.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Arguments {
    /// Chooses the workload and the faults [default: a random one]
    #[arg(long)]
    seed: Option<u64>,
    /// Go on until this many jobs were paid on chain
    #[arg(long, default_value_t = 100)]
    jobs: u64,
    /// Go on until this many servers were killed
    #[arg(long, default_value_t = 20)]
    kills: u64,
    /// Fail if those take longer than this
    #[arg(long, default_value_t = 60)]
    minutes: u32,
    /// Purchases under way at once
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=500))]
    buyers: u16,
    /// Where the product's binaries are [default: beside this one]
    #[arg(long, value_name = "DIR")]
    bin_dir: Option<PathBuf>,
    /// A throwaway PostgreSQL server, on which new databases are left [default: SQLite only]
    #[arg(long, value_name = "URL", env = "TEST_DATABASE_URL", hide_env_values = true)]
    postgres: Option<url::Url>,
    /// Keep the run's folder even if all is well
    #[arg(long)]
    keep: bool,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print a shell completion script
    Completions { shell: clap_complete::Shell },
}

#[tokio::main]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if let Some(Command::Completions { shell }) = arguments.command {
        let name = env!("CARGO_BIN_NAME");
        clap_complete::generate(shell, &mut Arguments::command(), name, &mut std::io::stdout());
        return ExitCode::SUCCESS;
    }
    let seed = arguments.seed.unwrap_or_else(|| fastrand::u32(..).into());
    eprintln!("Seed {seed}");
    match campaign(&arguments, seed).await {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => {}
        Err(error) => eprintln!("error: {error:#}"),
    }
    eprintln!("The campaign failed. `--seed {seed}` repeats its workload and its faults.");
    ExitCode::FAILURE
}

/// Gives whether all was well.
async fn campaign(arguments: &Arguments, seed: u64) -> Result<bool> {
    let bin_dir = match &arguments.bin_dir {
        Some(folder) => folder.canonicalize().context("--bin-dir is no folder")?,
        None => std::env::current_exe()?.with_file_name(""),
    };
    let folder = tempfile::Builder::new().prefix("campaign-").tempdir()?.keep();
    let outcome = run(Options {
        seed,
        jobs: arguments.jobs,
        kills: arguments.kills,
        time_limit: Duration::from_mins(arguments.minutes.into()),
        buyers: arguments.buyers.into(),
        bin_dir,
        folder: folder.clone(),
        postgres: arguments.postgres.clone(),
    })
    .await;
    if outcome.as_ref().is_ok_and(Outcome::is_clean) && !arguments.keep {
        std::fs::remove_dir_all(&folder)?;
    } else {
        eprintln!("The stores, logs and evidence are in {}", folder.display());
    }
    let outcome = outcome?;
    if arguments.json {
        println!("{}", serde_json::to_string(&outcome)?);
    } else {
        outcome.tally.iter().for_each(|(what, count)| println!("{count:>8}  {what}"));
        outcome.troubles.iter().for_each(|trouble| println!("Trouble: {trouble}"));
        println!("{}", outcome.report);
    }
    Ok(outcome.is_clean())
}
