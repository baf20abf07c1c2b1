//! Medians and ranges.

use std::fmt;

use serde::Serialize;

/// The median and range of some figures.
#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub median: f64,
    pub lowest: f64,
    pub highest: f64,
}

impl Spread {
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        let (&lowest, &highest) = (values.first()?, values.last()?);
        let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        Some(Self { median, lowest, highest })
    }
}

/// Two cells of a Markdown table. Each figure gets the precision that is asked for.
impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { median, lowest, highest }, decimals) = (self, f.precision().unwrap_or(0));
        write!(f, "{median:.decimals$} | {lowest:.decimals$}–{highest:.decimals$}")
    }
}
