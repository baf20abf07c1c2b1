//! The verifier benchmark: how long a developer waits for `verifier check`.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fmt, future::pending};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use serde::Serialize;
use serde_json::{Value, json};
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::Address;
use stellar_agent_provider_kit::{Listing, Service, ServiceError};

use crate::{
    local, machine,
    programs::{self, Program},
    setup::Setup,
    spread::Spread,
    target::{Target, yes_or_no},
};

/// The most that a manifest may list.
const SERVICES: usize = 25;
const TARGET: Target = Target::AtMost(1.0);

#[derive(clap::Args)]
pub struct Options {
    /// How many times to run the command
    #[arg(long, default_value_t = 11, value_parser = value_parser!(u32).range(1..=1000))]
    runs: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    hardware: String,
    /// Of the provider and the devnet.
    debug_build: bool,
    services: usize,
    seconds: Vec<f64>,
    #[serde(flatten)]
    spread: Spread,
    target: Target,
    met: bool,
}

pub async fn run(options: Options, setup: &Setup) -> Result<()> {
    let hardware = machine::hardware()?;
    let program = setup.program(Program::VERIFIER).await?;
    let devnet = Devnet::builder().start().await?;
    let pay_to = local::payee(&devnet).await?.account().into();

    let mut seconds = Vec::new();
    for run in 1..=options.runs {
        let took = measure(&program, &devnet, pay_to).await?;
        eprintln!("Run {run}: {took:.0?}");
        seconds.push(took.as_secs_f64());
    }
    let spread = Spread::of(seconds.iter().copied()).context("nothing was timed")?;

    let report = Report {
        hardware,
        debug_build: cfg!(debug_assertions),
        services: SERVICES,
        seconds,
        spread,
        target: TARGET,
        met: TARGET.is_met_by(spread.median),
    };
    setup.print(&report)
}

/// One run, against a new provider, whose rate limit has not seen the runs before.
async fn measure(program: &Path, devnet: &Devnet, pay_to: Address) -> Result<Duration> {
    let folder = tempfile::tempdir()?;
    let server = local::server().await?;
    let listing = Listing::new("Many tools", server.url(), pay_to);
    let listing = (0..SERVICES).map(service).fold(listing, Listing::service);
    let provider = local::provider(devnet, &folder.path().join("jobs.sqlite"), listing).await?;

    let mut command = programs::isolated(program);
    command.args(["check", provider.manifest_url(), "--dev", "--json", "--rpc", &devnet.rpc_url()]);
    let (done, stop) = tokio::sync::oneshot::channel::<()>();
    let check = async {
        let start = Instant::now();
        let output = programs::output(&mut command).await;
        drop(done);
        (start.elapsed(), output)
    };
    let ((took, output), ()) =
        tokio::join!(check, provider.serve(server, async { _ = stop.await }));

    ensure_all_was_checked(&serde_json::from_slice(&output?)?)?;
    Ok(took)
}

/// Each has schemas of its own, with patterns to compile.
fn service(number: usize) -> Service {
    let never = async |_: Value, _job| pending::<Result<Value, ServiceError>>().await;
    let field = format!("text{number}");
    let language = json!({ "type": "string", "pattern": "^[a-z]{2}(-[A-Z]{2})?$" });
    Service::new(format!("tool-{number}"), "Is never paid for.", "0.01", never)
        .input_schema(json!({
            "type": "object",
            "properties": { &field: { "type": "string", "maxLength": 5000 }, "language": language },
            "required": [&field],
            "additionalProperties": false,
        }))
        .output_schema(json!({
            "type": "object",
            "properties": { &field: { "type": "string" }, "language": language },
        }))
        .example(json!({ &field: "Hello.", "language": "en" }), json!({ &field: "Hello." }))
}

fn ensure_all_was_checked(report: &Value) -> Result<()> {
    for unpaid in [0, 2, 5, 6] {
        let result = &report["results"][unpaid];
        ensure!(result["status"] == "passed", "a check did not pass: {result}");
    }
    let challenged = report["results"][2]["evidence"]["services"].as_array().map_or(0, Vec::len);
    ensure!(challenged == SERVICES, "only {challenged} services were asked for their price");
    Ok(())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hardware, services, seconds, spread, target, .. } = self;
        let (runs, met) = (seconds.len(), yes_or_no(self.met));
        writeln!(f, "{hardware}. {runs} runs.\n")?;
        writeln!(f, "| Seconds | Median | Range | Target | Met |\n|---|--:|--:|--:|---|")?;
        writeln!(f, "| `verifier check`, {services} services | {spread:.3} | {target} | {met} |")
    }
}
