//! The search benchmark: how long a buyer waits for `stellar-pay search` on a warm index.

use std::fmt;
use std::future::pending;
use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use axum::http::{Uri, header::CONTENT_TYPE};
use axum::{Json, Router};
use clap::value_parser;
use serde::Serialize;
use serde_json::{Value, json};
use stellar_agent_chain::Keypair;
use stellar_agent_chain::registry::Registration;
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::manifest::{PaymentOption, ProviderInfo, Service};
use stellar_agent_protocol::{Address, Amount, Manifest, Network};
use tokio::net::{TcpListener, TcpSocket};

use crate::target::Target;
use crate::{
    machine,
    programs::{self, Program},
    setup::Setup,
};

const TARGET: Target = Target::AtMost(1.0);
/// Each live agent sells each of these, so a search for one matches every manifest.
const VERBS: [&str; 4] = ["translate", "summarize", "classify", "transcribe"];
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
    /// Of each run, fastest first.
    seconds: Vec<f64>,
    median: f64,
    /// By the slowest run.
    met: bool,
}

/// The origins of the agents' manifests.
struct Hosts {
    live: String,
    refusing: String,
    hanging: String,
    garbage: String,
    /// Bound, so that nobody else gets the port, but not listening.
    _closed: TcpSocket,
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
        seconds.sort_by(f64::total_cmp);
        let median = f64::midpoint(seconds[(seconds.len() - 1) / 2], seconds[seconds.len() / 2]);
        let met = TARGET.is_met_by(seconds[seconds.len() - 1]);
        scenarios.push(Figures { scenario, seconds, median, met });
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
    let output = command.output().await;
    let took = start.elapsed().as_secs_f64();

    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut result: Value = serde_json::from_slice(&output.stdout)?;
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

fn manifest(origin: &str, id: u32, pay_to: Address) -> Manifest {
    let service = |verb: &str| {
        let text =
            format!("Will {verb} documents of kind {id}, in any of forty languages, at once.");
        let (price, schema) = (Amount::from_units(1000 + u64::from(id)), json!({"type": "object"}));
        Service::new(verb, text, price, schema.clone(), schema)
    };
    let provider = ProviderInfo { agent_id: Some(id), ..ProviderInfo::new(format!("Agent {id}")) };
    let payment = PaymentOption::new(Network::Testnet, pay_to, 60);
    Manifest::new(provider, format!("{origin}/{id}"), payment, VERBS.map(service).into())
}

impl Hosts {
    async fn start(pay_to: Address) -> Result<Self> {
        let live = serve(|origin| {
            Router::new().fallback(async move |uri: Uri| {
                Json(manifest(&origin, uri.path()[1..].parse().unwrap_or_default(), pay_to))
            })
        });
        let hanging = serve(|_| Router::new().fallback(pending::<()>));
        let garbage = serve(|_| {
            Router::new().fallback(async || ([(CONTENT_TYPE, "application/json")], "<html>Parked"))
        });
        let closed = TcpSocket::new_v4()?;
        closed.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        Ok(Self {
            live: live.await?,
            refusing: format!("http://{}", closed.local_addr()?),
            hanging: hanging.await?,
            garbage: garbage.await?,
            _closed: closed,
        })
    }

    fn of(&self, id: u32) -> &str {
        match id % 6 {
            1 => &self.refusing,
            3 => &self.hanging,
            5 => &self.garbage,
            _ => &self.live,
        }
    }
}

async fn serve(router: impl FnOnce(String) -> Router) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let origin = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, router(origin.clone())).into_future());
    Ok(origin)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hardware, agents, first_search_seconds: first, target, .. } = self;
        writeln!(f, "{hardware}. {agents} agents; the first search took {first:.1} s.\n")?;
        writeln!(f, "| Seconds | Median | Range | Target | Met |\n|---|--:|--:|--:|---|")?;
        for Figures { scenario, seconds, median, met } in &self.scenarios {
            let (fastest, slowest) = (seconds[0], seconds[seconds.len() - 1]);
            let met = if *met { "yes" } else { "**no**" };
            writeln!(
                f,
                "| {scenario:?} | {median:.3} | {fastest:.3}–{slowest:.3} | {target} | {met} |"
            )?;
        }
        Ok(())
    }
}
