//! From samples to medians, ratios and targets. No I/O.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use super::{CONNECTIONS, Options, Turns, round::Sample, sellers::Seller};
use crate::{
    spread::Spread,
    target::{Target, yes_or_no},
};

/// Each seller's samples, in the order of the rounds.
pub type Samples = BTreeMap<Seller, Vec<Sample>>;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
enum Figure {
    UnpaidPerSecond,
    PaidPerSecond,
    PeakMemoryMib,
}

/// A figure of one seller, divided by that of another.
const RATIOS: [(Figure, Seller, Seller, Option<Target>); 14] = {
    use self::{Figure::*, Seller::*, Target::*};
    [
        (UnpaidPerSecond, Ours, Hono, Some(AtLeast(10.0))),
        (UnpaidPerSecond, Ours, X402Axum, Some(AtLeast(0.9))),
        (PaidPerSecond, Ours, Hono, Some(AtLeast(10.0))),
        (PaidPerSecond, Ours, X402Axum, Some(AtLeast(0.7))),
        (PeakMemoryMib, Ours, Hono, Some(AtMost(1.0 / 7.0))),
        (UnpaidPerSecond, Stored, Ours, Some(AtLeast(0.8))),
        (PaidPerSecond, Stored, Ours, Some(AtLeast(0.8))),
        (UnpaidPerSecond, Queued, Unqueued, Some(AtLeast(0.8))),
        (PaidPerSecond, Queued, Unqueued, Some(AtLeast(0.8))),
        (PaidPerSecond, Confirming, Ours, None),
        (UnpaidPerSecond, Ours, Bare, None),
        (PaidPerSecond, Gateway, Confirming, Some(AtLeast(0.7))),
        (PaidPerSecond, Network, Hono, Some(AtLeast(5.0))),
        (PaidPerSecond, Crowded, Network, Some(AtLeast(0.8))),
    ]
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<'a> {
    hardware: String,
    debug_build: bool,
    connections: u32,
    options: &'a Options,
    sellers: Vec<Row<'a>>,
    ratios: Vec<Ratio>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    seller: Seller,
    unpaid_per_second: Option<f64>,
    paid_per_second: Option<f64>,
    peak_memory_mib: Option<f64>,
    start_seconds: Option<f64>,
    unexpected_answers: u32,
    rounds: &'a [Sample],
}

#[derive(Serialize)]
struct Ratio {
    figure: Figure,
    of: Seller,
    to: Seller,
    #[serde(flatten)]
    spread: Spread,
    target: Option<Target>,
    met: Option<bool>,
}

impl Figure {
    fn of(self, sample: &Sample) -> Option<f64> {
        match self {
            Self::UnpaidPerSecond => sample.unpaid.map(|rate| rate.per_second),
            Self::PaidPerSecond => sample.paid.map(|rate| rate.per_second),
            Self::PeakMemoryMib => Some(sample.peak_memory_mib),
        }
    }

    fn median(self, rounds: &[Sample]) -> Option<f64> {
        Some(Spread::of(rounds.iter().filter_map(|sample| self.of(sample)))?.median)
    }
}

impl<'a> Report<'a> {
    pub fn new(hardware: String, options: &'a Options, samples: &'a Samples) -> Self {
        let row = |(&seller, rounds): (_, &'a Vec<Sample>)| Row {
            seller,
            unpaid_per_second: Figure::UnpaidPerSecond.median(rounds),
            paid_per_second: Figure::PaidPerSecond.median(rounds),
            peak_memory_mib: Figure::PeakMemoryMib.median(rounds),
            start_seconds: Spread::of(rounds.iter().filter_map(|it| it.start_seconds))
                .map(|spread| spread.median),
            unexpected_answers: (rounds.iter().flat_map(|it| [it.unpaid, it.paid]).flatten())
                .map(|rate| rate.unexpected_answers)
                .sum(),
            rounds,
        };
        Self {
            hardware,
            debug_build: cfg!(debug_assertions),
            connections: CONNECTIONS,
            options,
            sellers: samples.iter().map(row).collect(),
            ratios: ratios(samples),
        }
    }
}

/// Divides within each round, because a machine's pace drifts between them.
fn ratios(samples: &Samples) -> Vec<Ratio> {
    let ratio = |(figure, of, to, target): (Figure, _, _, Option<Target>)| {
        let rounds = samples.get(&of)?.iter().zip(samples.get(&to)?);
        let spread = Spread::of(rounds.filter_map(|(a, b)| Some(figure.of(a)? / figure.of(b)?)))?;
        let met = target.map(|target| target.is_met_by(spread.median));
        Some(Ratio { figure, of, to, spread, target, met })
    };
    RATIOS.into_iter().filter_map(ratio).collect()
}

/// Markdown.
impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hardware, connections, options, .. } = self;
        let Turns { rounds, seconds, .. } = options.turns;
        let build = if self.debug_build { " Debug build." } else { "" };
        writeln!(f, "{hardware}.{build}")?;
        writeln!(f, "{connections} connections; medians of {rounds} × {seconds} s.\n")?;

        writeln!(f, "| Seller | 402 answers/s | Paid calls/s | Peak MiB | Unexpected answers |")?;
        writeln!(f, "|---|--:|--:|--:|--:|")?;
        for row in &self.sellers {
            let [unpaid, paid, memory] =
                [row.unpaid_per_second, row.paid_per_second, row.peak_memory_mib]
                    .map(|figure| figure.map_or(String::new(), |figure| format!("{figure:.0}")));
            let (label, unexpected) = (row.seller.label(options), row.unexpected_answers);
            writeln!(f, "| {label} | {unpaid} | {paid} | {memory} | {unexpected} |")?;
        }

        for row in &self.sellers {
            if let Some(seconds) = row.start_seconds {
                writeln!(f, "\n{}: starts in {seconds:.2} s.", row.seller.label(options))?;
            }
        }

        if !self.ratios.is_empty() {
            writeln!(f, "\n| Figure | Of | To | Ratio | Range | Target | Met |")?;
            writeln!(f, "|---|---|---|--:|--:|--:|---|")?;
        }
        for ratio in &self.ratios {
            let figure = match ratio.figure {
                Figure::UnpaidPerSecond => "402 answers/s",
                Figure::PaidPerSecond => "Paid calls/s",
                Figure::PeakMemoryMib => "Peak memory",
            };
            let target = ratio.target.map_or(String::new(), |target| target.to_string());
            let met = ratio.met.map_or("", yes_or_no);
            let (of, to) = (ratio.of.label(options), ratio.to.label(options));
            let Spread { median, lowest, highest } = ratio.spread;
            let range = format!("{lowest:.2}–{highest:.2}");
            writeln!(f, "| {figure} | {of} | {to} | {median:.3} | {range} | {target} | {met} |")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn memory_ratio(ours: &[f64], hono: &[f64]) -> (f64, Option<bool>) {
        let sample = |&peak_memory_mib| Sample {
            unpaid: None,
            paid: None,
            peak_memory_mib,
            start_seconds: None,
        };
        let samples = [(Seller::Ours, ours), (Seller::Hono, hono)]
            .map(|(seller, rounds)| (seller, rounds.iter().map(sample).collect()));
        let ratios = ratios(&samples.into());
        assert_eq!(ratios.len(), 1, "what was not measured has no ratio");
        (ratios[0].spread.median, ratios[0].met)
    }

    #[test]
    fn a_target_is_judged_by_the_median_of_each_rounds_ratio() {
        assert_eq!(memory_ratio(&[1.0, 2.0, 4.0], &[8.0, 4.0, 64.0]), (0.125, Some(true)));
        assert_eq!(memory_ratio(&[1.0, 3.0], &[8.0, 8.0]), (0.25, Some(false)));
    }
}
