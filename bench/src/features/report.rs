//! The table of times. No I/O.

use std::fmt;

use serde::Serialize;

use super::{LEDGER, inputs::Size};
use crate::spread::Spread;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub hardware: String,
    /// Of the library, the provider, the facilitator and the devnet.
    pub debug_build: bool,
    pub seed: u32,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub interface: &'static str,
    pub feature: &'static str,
    pub usual_ms: Spread,
    /// Missing for a feature that has no size.
    #[serde(flatten)]
    pub growth: Option<Growth>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Growth {
    pub size: Size,
    pub tenfold_ms: Spread,
    pub ratio: f64,
}

/// Markdown.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hardware, seed, .. } = self;
        let build = if self.debug_build { " Debug build." } else { "" };
        writeln!(f, "{hardware}.{build} Seed {seed}. † waits for ledgers of {LEDGER:?}.")?;
        for rows in self.rows.chunk_by(|a, b| a.interface == b.interface) {
            let interface = rows[0].interface;
            writeln!(f, "\n| {interface} | Usual size | Median, ms | At ten times | Ratio |")?;
            writeln!(f, "|---|---|--:|--:|--:|")?;
            rows.iter().try_for_each(|row| writeln!(f, "{row}"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (feature, small) = (self.feature, three_digits(self.usual_ms.median));
        let Some(Growth { size: Size { usual, unit }, tenfold_ms, ratio }) = &self.growth else {
            return write!(f, "| {feature} | | {small} | | |");
        };
        let large = three_digits(tenfold_ms.median);
        write!(f, "| {feature} | {usual} {unit} | {small} | {large} | {ratio:.1} |")
    }
}

fn three_digits(figure: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| figure < bound).count();
    format!("{figure:.decimals$}")
}
