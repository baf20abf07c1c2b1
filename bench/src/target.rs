//! Targets, and how a table shows them.

use std::fmt;

use serde::Serialize;

/// A bound that a figure should keep.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Target {
    pub fn is_met_by(self, figure: f64) -> bool {
        match self {
            Self::AtLeast(bound) => figure >= bound,
            Self::AtMost(bound) => figure <= bound,
        }
    }
}

/// The "Met" cell of a Markdown table.
pub fn yes_or_no(met: bool) -> &'static str {
    if met { "yes" } else { "**no**" }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, bound) = match self {
            Self::AtLeast(bound) => ('≥', bound),
            Self::AtMost(bound) => ('≤', bound),
        };
        write!(f, "{sign} {}", (bound * 1000.0).round() / 1000.0)
    }
}
