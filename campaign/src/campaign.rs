//! One run from start to verdict.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use crate::audit::{Report, audit};
use crate::run::{Options, Run};
use crate::{ending, storm, world::World};

/// What came of a run.
#[derive(Debug, Serialize)]
pub struct Outcome {
    /// How often each thing happened, such as `kills of servers`.
    pub tally: BTreeMap<String, u64>,
    /// What went wrong besides the money: a panic, a job that never ended, a target not reached.
    pub troubles: Vec<String>,
    /// The auditor's.
    pub report: Report,
}

impl Outcome {
    /// Whether every promise held, and nothing else went wrong.
    pub fn is_clean(&self) -> bool {
        self.report.is_clean() && self.troubles.is_empty()
    }
}

/// Runs a campaign, and audits it.
pub async fn run(options: Options) -> Result<Outcome> {
    let run = Arc::new(Run::new(options)?);
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let work = async {
        let world = World::start(&run).await.context("cannot set the market up")?;
        let bought = storm::rage(&world).await?;
        let evidence = ending::wind_up(&world, bought).await?;
        std::fs::write(run.path("evidence.json"), serde_json::to_vec(&evidence)?)?;
        run.say("auditing");
        audit(&evidence).await
    };
    let report = tokio::select! {
        report = work => report,
        _ = interrupt.recv() => Err(anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow!("terminated")),
    };
    run.end().await;
    let (tally, troubles) = (run.tally.lock().clone(), run.troubles.lock().clone());
    Ok(Outcome { tally, troubles, report: report? })
}
