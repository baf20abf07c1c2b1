//! The search benchmark: how long a buyer waits for `stellar-pay search` on a warm index.

mod hosts;

use std::{fmt, path::Path, time::Instant};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use serde::Serialize;
use serde_json::Value;
use stellar_agent_chain::{Keypair, registry::Registration};
use stellar_agent_devnet::Devnet;

use self::hosts::{Hosts, VERBS};
use crate::{
    machine,
    programs::{self, Program},
    setup::Setup,
    spread::Spread,
    target::{Target, yes_or_no},
};

const TARGET: Target = Target::AtMost(1.0);
const HITS: usize = 10;
/// Agents that hang, registered before each run of the last scenario.
const NEWCOMERS: u32 = 20;

#[derive(clap::Args)]
pub struct Options {
    /// How many agents to register; half of them are dead
    #[arg(long, default_value_t = 5000, value_parser = value_parser!(u32).range(20..=100_000))]
    agents: u32,
    /// How many times to run the command in each scenario
    #[arg(long, default_value_t = 11, value_parser = value_parser!(u32).range(1..=1000))]
    runs: u32,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Scenario {
    Fresh,
    Overdue,
    Newcomers,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    hardware: String,
    /// Of the hosts and the devnet.
    debug_build: bool,
    agents: u32,
    first_search_seconds: f64,
    target: Target,
    scenarios: Vec<Figures>,
}

#[derive(Serialize)]
struct Figures {
    scenario: Scenario,
    seconds: Vec<f64>,
    #[serde(flatten)]
    spread: Spread,
    /// By the slowest run.
    met: bool,
}

pub async fn run(options: Options, setup: &Setup) -> Result<()> {
    let hardware = machine::hardware()?;
    let program = setup.program(Program::STELLAR_PAY).await?;
    let (devnet, owner) =
        (Devnet::builder().channels(0).start().await?, Keypair::random().account());
    devnet.create_account(owner).await?;
    let (hosts, home) = (Hosts::start(owner.into()).await?, setup.scratch().await?);
    let (agents, live) = (options.agents, options.agents.div_ceil(2));
    devnet.register_agents(owner, (0..agents).map(|id| registration(hosts.of(id), id))).await?;

    eprintln!("Building the index of {agents} agents");
    let (first_search_seconds, index) = search(&program, home.path(), &devnet, live).await?;
    ensure!(index["failing"] == agents - live && index["unread"] == 0, "a wrong index: {index}");

    let mut scenarios = Vec::new();
    for scenario in [Scenario::Fresh, Scenario::Overdue, Scenario::Newcomers] {
        let mut seconds = Vec::new();
        for run in 1..=options.runs {
            match scenario {
                Scenario::Fresh => {}
                Scenario::Overdue => make_overdue(home.path())?,
                Scenario::Newcomers => {
                    let ids = (0..NEWCOMERS).map(|n| agents + (run - 1) * NEWCOMERS + n);
                    let uris = ids.map(|id| registration(&hosts.hanging, id));
                    devnet.register_agents(owner, uris).await?;
                }
            }
            let (took, _) = search(&program, home.path(), &devnet, live).await?;
            eprintln!("{scenario:?}, run {run}: {took:.3} s");
            seconds.push(took);
        }
        let spread = Spread::of(seconds.iter().copied()).context("nothing was timed")?;
        let met = TARGET.is_met_by(spread.highest);
        scenarios.push(Figures { scenario, seconds, spread, met });
    }

    let debug_build = cfg!(debug_assertions);
    let report =
        Report { hardware, debug_build, agents, first_search_seconds, target: TARGET, scenarios };
    setup.print(&report)
}

/// Times one process, checks its hits, and gives what it says of its index.
async fn search(program: &Path, home: &Path, devnet: &Devnet, live: u32) -> Result<(f64, Value)> {
    let mut command = programs::isolated(program);
    command.args(["search", "translating", "documents", "--dev", "--json"]);
    command.args(["--rpc", &devnet.rpc_url()]).env("STELLAR_PAY_HOME", home);
    let start = Instant::now();
    let output = programs::output(&mut command).await?;
    let took = start.elapsed().as_secs_f64();

    let mut result: Value = serde_json::from_slice(&output)?;
    let hits = result["hits"].as_array().context("the result has no hits")?;
    let right = hits.iter().filter(|hit| hit["service"] == VERBS[0]).count();
    ensure!(right == HITS, "only {right} hits are right: {result}");
    let services = live as usize * VERBS.len();
    ensure!(result["index"]["services"] == services, "{services} services expected: {result}");
    Ok((took, result["index"].take()))
}

/// As if a week had passed since the last search.
fn make_overdue(home: &Path) -> Result<()> {
    let index = rusqlite::Connection::open(home.join("index-testnet.sqlite"))?;
    let aged = index.execute("UPDATE pages SET due_ms = 0 WHERE kind = 'manifest'", [])?;
    ensure!(aged > 0, "the index has no manifests");
    Ok(())
}

fn registration(origin: &str, id: u32) -> String {
    Registration::new(&format!("Agent {id}"), &format!("{origin}/{id}"), origin).data_uri()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hardware, agents, first_search_seconds: first, target, .. } = self;
        writeln!(f, "{hardware}. {agents} agents; the first search took {first:.1} s.\n")?;
        writeln!(f, "| Seconds | Median | Range | Target | Met |\n|---|--:|--:|--:|---|")?;
        for Figures { scenario, spread, met, .. } in &self.scenarios {
            writeln!(f, "| {scenario:?} | {spread:.3} | {target} | {} |", yes_or_no(*met))?;
        }
        Ok(())
    }
}
