//! The features benchmark: each feature through each interface, at a usual size and ten times that.

mod candidate;
mod inputs;
mod mcp;
mod probe;
mod report;
mod rows;
mod stall;
mod world;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use stellar_agent_devnet::Devnet;

use self::{
    inputs::Size,
    probe::Checked,
    report::{Growth, Report, Row},
    world::World,
};
use crate::{machine, setup::Setup, spread::Spread};

const LEDGER: Duration = Duration::from_millis(100);
const DEVNET_CHANNELS: usize = 50;
/// Without `--only`, a row that has taken this long stops early, though not before `FEWEST_RUNS`.
const ROW_TIME: Duration = Duration::from_secs(4);
const FEWEST_RUNS: u32 = 3;
const RUN_DEADLINE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Options {
    /// How many times to time each feature at each size
    #[arg(long, default_value_t = 11, value_parser = value_parser!(u32).range(1..=100_000))]
    runs: u32,
    /// Only the rows whose interface or name has one of these texts, separated by commas
    #[arg(long, value_delimiter = ',', value_name = "TEXT")]
    only: Vec<String>,
    /// Makes the same inputs as the run that printed it [default: random]
    #[arg(long)]
    seed: Option<u32>,
}

struct Table<'a> {
    options: &'a Options,
    /// With none, the table only notes the sizes of its rows.
    worlds: &'a [World<'a>],
    sizes: Vec<Option<Size>>,
    interface: &'static str,
    rows: Vec<Row>,
    failed: Vec<&'static str>,
}

pub async fn run(options: Options, setup: &Setup) -> Result<()> {
    let sizes = Table::of(&options, &[]).await.sizes;
    ensure!(!sizes.is_empty(), "--only matches no row");
    let (hardware, folder) = (machine::hardware()?, setup.scratch().await?);
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..));
    let programs = world::programs(setup).await?;
    let devnet =
        Devnet::builder().ledger_interval(LEDGER).channels(DEVNET_CHANNELS).start().await?;
    eprintln!("Seed {seed}. Filling the stores");
    let open = |scale| World::open(scale, &sizes, seed, &devnet, &programs, folder.path());
    let worlds = [open(1).await?, open(10).await?];
    let Table { rows, failed, .. } = Table::of(&options, &worlds).await;
    setup.print(&Report { hardware, debug_build: cfg!(debug_assertions), seed, rows })?;
    ensure!(failed.is_empty(), "these features failed: {}", failed.join("; "));
    Ok(())
}

impl<'a> Table<'a> {
    async fn of(options: &'a Options, worlds: &'a [World<'a>]) -> Self {
        let (sizes, rows, failed) = Default::default();
        let mut table = Self { options, worlds, interface: "", sizes, rows, failed };
        rows::time_all(&mut table).await;
        table
    }

    /// A feature with no size is timed only among the usual sizes.
    async fn row(
        &mut self,
        feature: &'static str,
        size: impl Into<Option<Size>>,
        run: impl AsyncFn(&World) -> Result<Checked>,
    ) {
        let (interface, only) = (self.interface, &self.options.only);
        let name = format!("{interface}: {feature}");
        if !only.is_empty() && !only.iter().any(|text| name.contains(text)) {
            return;
        }
        let size = size.into();
        self.sizes.push(size);
        if self.worlds.is_empty() {
            return;
        }
        match self.measure(feature, size, run).await {
            Ok(row) => {
                eprintln!("| {interface} {row}");
                self.rows.push(row);
            }
            Err(error) => {
                eprintln!("error: {name}: {error:#}");
                self.failed.push(feature);
            }
        }
    }

    /// The sizes take turns, because a machine's pace drifts. Their first turn is not counted.
    async fn measure(
        &self,
        feature: &'static str,
        size: Option<Size>,
        run: impl AsyncFn(&World) -> Result<Checked>,
    ) -> Result<Row> {
        let worlds = if size.is_some() { self.worlds } else { &self.worlds[..1] };
        let (started, mut times) = (Instant::now(), [Vec::new(), Vec::new()]);
        for turn in 0..=self.options.runs {
            for (world, times) in worlds.iter().zip(&mut times) {
                let checked = tokio::time::timeout(RUN_DEADLINE, Box::pin(run(world))).await??;
                times.push(checked.took().as_secs_f64() * 1000.0);
            }
            if turn >= FEWEST_RUNS && self.options.only.is_empty() && started.elapsed() > ROW_TIME {
                break;
            }
        }
        let [usual, tenfold] = times.map(|times| Spread::of(times.into_iter().skip(1)));
        let usual_ms = usual.context("nothing was timed")?;
        let growth = size.zip(tenfold).map(|(size, tenfold_ms)| Growth {
            size,
            tenfold_ms,
            ratio: tenfold_ms.median / usual_ms.median,
        });
        Ok(Row { interface: self.interface, feature, usual_ms, growth })
    }
}
