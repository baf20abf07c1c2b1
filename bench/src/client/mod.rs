//! The client benchmark: the time that `stellar-pay pay` adds of its own to a paid call.

pub mod journal;
mod market;

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use serde::Serialize;
use serde_json::{Value, json};
use stellar_agent_protocol::Amount;
use tokio::task::spawn_blocking;

use self::market::Market;
use crate::{
    machine,
    programs::{self, Program},
    setup::Setup,
    spread::Spread,
    target::{Target, yes_or_no},
};

const MILLISECONDS: Target = Target::AtMost(20.0);
const RATIO: Target = Target::AtMost(2.0);
const PRICE: Amount = Amount::from_units(100_000);
const INPUT: &str = r#"{"text":"Hello world."}"#;
const POLICY: [&str; 6] = ["policy", "set", "--max-per-day", "1000000", "--auto-approve", "0.01"];

#[derive(clap::Args)]
pub struct Options {
    /// How many calls to time with each journal
    #[arg(long, default_value_t = 31, value_parser = value_parser!(u32).range(1..=1000))]
    runs: u32,
    /// How many jobs the full journal holds
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u32).range(2..=10_000_000))]
    entries: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    hardware: String,
    /// Of the provider and the devnet.
    debug_build: bool,
    entries: u32,
    empty: Times,
    full: Times,
    ratio: f64,
    met: bool,
}

#[derive(Serialize)]
struct Times {
    milliseconds: Vec<f64>,
    #[serde(flatten)]
    spread: Spread,
}

struct Buyer<'a> {
    program: &'a Path,
    market: &'a Market,
    home: PathBuf,
}

pub async fn run(options: Options, setup: &Setup) -> Result<()> {
    let hardware = machine::hardware()?;
    let program = setup.program(Program::STELLAR_PAY).await?;
    let folder = setup.scratch().await?;
    let market = Market::open(folder.path()).await?;
    let buyer = async |name: String| {
        let buyer = Buyer { program: &program, market: &market, home: folder.path().join(name) };
        buyer.run(&POLICY).await.map(|_| buyer)
    };

    let full = buyer("full".to_owned()).await?;
    full.pay().await?;
    eprintln!("Filling a journal with {} jobs", options.entries);
    let (home, entries) = (full.home.clone(), options.entries);
    let recent = spawn_blocking(move || journal::fill(&home, entries)).await??;

    let (mut with_empty, mut with_full) = (Vec::new(), Vec::new());
    for run in 1..=options.runs {
        let times = (buyer(format!("empty-{run}")).await?.pay().await?, full.pay().await?);
        eprintln!("Run {run}: {:.1?} empty, {:.1?} full", times.0, times.1);
        with_empty.push(times.0);
        with_full.push(times.1);
    }
    let transfers = market.devnet.transfers().len();
    ensure!(transfers == 2 * options.runs as usize + 1, "the calls made {transfers} transfers");
    full.ensure_budget_counts(recent + options.runs).await?;

    let (empty, full) = (Times::of(&with_empty)?, Times::of(&with_full)?);
    let ratio = full.spread.median / empty.spread.median;
    let met = MILLISECONDS.is_met_by(empty.spread.median) && RATIO.is_met_by(ratio);
    let debug_build = cfg!(debug_assertions);
    let report = Report { hardware, debug_build, entries, empty, full, ratio, met };
    setup.print(&report)
}

impl Buyer<'_> {
    /// Buys one call, and gives the client's own time.
    async fn pay(&self) -> Result<Duration> {
        let (view, own) = self.run(&["pay", &self.market.url, "echo", INPUT]).await?;
        let transfer = self.market.devnet.transfers().pop().context("nothing was paid")?;
        ensure!(view["output"] == INPUT.parse::<Value>()?, "the output is wrong: {view}");
        ensure!(view["payment"]["transaction"] == json!(transfer.hash), "not confirmed: {view}");
        Ok(own)
    }

    /// A journal that the budget did not count would be quick for the wrong reason.
    async fn ensure_budget_counts(&self, jobs: u32) -> Result<()> {
        let spent = self.run(&["policy"]).await?.0["budget"]["spent"].take();
        ensure!(
            spent == json!(PRICE.checked_mul(jobs.into())),
            "{jobs} recent jobs count as {spent}"
        );
        Ok(())
    }

    async fn run(&self, arguments: &[&str]) -> Result<(Value, Duration)> {
        let mut command: Command = programs::isolated(self.program).into_std();
        command
            .args(arguments)
            .args(["--dev", "--json", "--rpc", &format!("{}/rpc", self.market.url)])
            .env("STELLAR_PAY_HOME", &self.home)
            .env("STELLAR_PAY_SECRET", &*self.market.buyer.expose_secret());
        // On a thread of its own, so that the provider's work cannot delay the stopwatch.
        let timed = spawn_blocking(move || (Instant::now(), command.output(), Instant::now()));
        let (start, output, end) = timed.await?;
        let output = output.with_context(|| format!("cannot run {}", self.program.display()))?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let own = (end - start).saturating_sub(self.market.waited(start, end));
        Ok((serde_json::from_slice(&output.stdout)?, own))
    }
}

impl Times {
    fn of(runs: &[Duration]) -> Result<Self> {
        let milliseconds: Vec<_> = runs.iter().map(|run| run.as_secs_f64() * 1000.0).collect();
        let spread = Spread::of(milliseconds.iter().copied()).context("nothing was timed")?;
        Ok(Self { milliseconds, spread })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hardware, entries, empty, full, ratio, .. } = self;
        let met = |target: Target, figure| yes_or_no(target.is_met_by(figure));
        writeln!(f, "{hardware}. {} runs.\n", empty.milliseconds.len())?;
        writeln!(f, "| `stellar-pay pay`, its own time | Median | Range | Target | Met |")?;
        writeln!(f, "|---|--:|--:|--:|---|")?;
        let is_quick = met(MILLISECONDS, empty.spread.median);
        writeln!(f, "| Empty journal, ms | {:.1} | {MILLISECONDS} | {is_quick} |", empty.spread)?;
        writeln!(f, "| {entries} entries, ms | {:.1} | | |", full.spread)?;
        writeln!(f, "| Full ÷ empty | {ratio:.2} | | {RATIO} | {} |", met(RATIO, *ratio))
    }
}
