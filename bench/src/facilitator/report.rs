//! From figures to ratios and targets. No I/O.

use std::fmt;

use serde::Serialize;

use super::{LEDGER, Options, figures::Figures, load::Load};
use crate::target::{
    Target::{self, AtLeast, AtMost},
    yes_or_no,
};

#[derive(Serialize)]
pub struct Comparison {
    pub load: Load,
    pub ours: Figures,
    pub peer: Figures,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<'a> {
    hardware: String,
    /// Of the devnet and the load generator.
    debug_build: bool,
    options: &'a Options,
    loads: Vec<Comparison>,
    verdicts: Vec<Verdict>,
}

#[derive(Serialize)]
struct Verdict {
    load: Load,
    figure: &'static str,
    /// Missing if the load gave no such figure, which meets no target.
    value: Option<f64>,
    target: Target,
    met: bool,
}

impl<'a> Report<'a> {
    pub fn new(hardware: String, options: &'a Options, loads: Vec<Comparison>) -> Self {
        let verdicts = loads.iter().flat_map(|load| load.verdicts(options.channels)).collect();
        Self { hardware, debug_build: cfg!(debug_assertions), options, loads, verdicts }
    }
}

impl Comparison {
    fn verdicts(&self, channels: u32) -> Vec<Verdict> {
        let Self { load, ours, peer } = self;
        let ratio = |figure: fn(&Figures) -> Option<f64>| Some(figure(ours)? / figure(peer)?);
        let all = ours.settled as f64 / ours.offered as f64;
        let settled = ratio(|side| Some(side.settled as f64));
        let fill = ours.per_backlogged_ledger.map(|mean| mean / f64::from(channels));
        let fill = ("Per backlogged ledger, to the channels", fill, AtLeast(0.95));
        let delay = ratio(|side| side.close_to_answer_p95_ms);
        let requests = ratio(|side| Some(side.rpc_requests_per_payment));

        let mut rows = match load {
            Load::Single => vec![("Close to answer p95, to the peer's", delay, AtMost(0.5))],
            Load::Steady => vec![fill],
            Load::Burst => vec![
                ("Settled, to offered", Some(all), AtLeast(1.0)),
                ("Settled, to the peer's", settled, AtLeast(2.0)),
                fill,
            ],
        };
        rows.push(("RPC requests per payment", Some(ours.rpc_requests_per_payment), AtMost(4.0)));
        rows.push(("RPC requests per payment, to the peer's", requests, AtMost(0.5)));
        let verdict = |(figure, value, target): (_, Option<f64>, Target)| {
            let met = value.is_some_and(|value| target.is_met_by(value));
            Verdict { load: *load, figure, value, target, met }
        };
        rows.into_iter().map(verdict).collect()
    }
}

/// Markdown.
impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hardware, options, .. } = self;
        let (seconds, channels) = (LEDGER.as_secs(), options.channels);
        writeln!(f, "{hardware}. Devnet with {seconds} s ledgers; {channels} accounts each.")?;
        let build = if self.debug_build { "debug" } else { "release" };
        writeln!(f, "Devnet and load generator: {build} build.\n")?;

        writeln!(
            f,
            "| Load | Facilitator | Settled | Per backlogged ledger | RPC requests per payment \
             | Close to answer p95, ms | Refusals |\n|---|---|--:|--:|--:|--:|---|"
        )?;
        for Comparison { load, ours, peer } in &self.loads {
            for (name, figures) in [("ours", ours), ("`@x402/stellar`", peer)] {
                let Figures { offered, settled, rpc_requests_per_payment, .. } = figures;
                let refusals = figures.refusals.iter();
                let refusals: Vec<_> = refusals.map(|(why, n)| format!("{n} `{why}`")).collect();
                writeln!(
                    f,
                    "| {} | {name} | {settled} of {offered} | {} | {rpc_requests_per_payment:.2} \
                     | {} | {} |",
                    load.label(options),
                    cell(figures.per_backlogged_ledger, 1),
                    cell(figures.close_to_answer_p95_ms, 0),
                    refusals.join(", "),
                )?;
            }
        }

        writeln!(f, "\n| Load | Our figure | Value | Target | Met |\n|---|---|--:|--:|---|")?;
        for Verdict { load, figure, value, target, met } in &self.verdicts {
            let (load, value) = (load.label(options), cell(*value, 2));
            let met = yes_or_no(*met);
            writeln!(f, "| {load} | {figure} | {value} | {target} | {met} |")?;
        }
        Ok(())
    }
}

fn cell(figure: Option<f64>, decimals: usize) -> String {
    figure.map_or(String::new(), |figure| format!("{figure:.decimals$}"))
}
