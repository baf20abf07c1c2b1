//! The geometry of a bar chart of daily earnings.

use stellar_agent_protocol::Amount;

use crate::ledger::{DAY_MS, Day, UNITS_PER_CENT, at_least_zero};

/// The chart's height, in its own units.
pub(super) const HEIGHT: i64 = 200;

pub(super) struct Chart {
    /// How many days it spans, today included.
    pub days: i64,
    /// When the first of them starts, in milliseconds.
    pub first_day: i64,
    /// What a bar of full height stands for.
    pub top: Amount,
    /// Earned over the whole span.
    pub share: i64,
    pub bars: Vec<Bar>,
}

pub(super) struct Bar {
    pub column: i64,
    pub height: i64,
    pub day: Day,
}

impl Chart {
    pub fn new(sales: &[Day], days: i64, now_ms: i64) -> Self {
        let first_day = (now_ms / DAY_MS - days + 1) * DAY_MS;
        let shown = || sales.iter().filter(|day| (first_day..=now_ms).contains(&day.start));
        let earning = || shown().filter(|day| day.share > 0);
        let top = round_up(earning().map(|day| day.share).max().unwrap_or(UNITS_PER_CENT));
        let bar = |day: &Day| Bar {
            column: (day.start - first_day) / DAY_MS,
            // The smallest earning stays visible.
            height: (day.share.saturating_mul(HEIGHT) / top).max(1),
            day: *day,
        };
        Self {
            days,
            first_day,
            top: at_least_zero(top),
            share: shown().map(|day| day.share).sum(),
            bars: earning().map(bar).collect(),
        }
    }

    pub fn middle(&self) -> Amount {
        at_least_zero((self.top.units() / 2) as i64)
    }
}

/// The next number at or above `units` (which is positive) whose half is round too.
fn round_up(units: i64) -> i64 {
    let power = 10_i64.pow(units.ilog10());
    let steps = [1, 2, 4, 6, 8, 10].map(|step| power.saturating_mul(step));
    steps.into_iter().find(|&top| top >= units.max(2)).unwrap_or(units)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_stand_on_their_days_and_to_scale() {
        let day = |number, share| Day { start: number * DAY_MS, calls: 1, gross: share, share };
        let sales = [day(70, 900_000), day(71, 1), day(80, -500), day(100, 30_000)];
        let chart = Chart::new(&sales, 30, 100 * DAY_MS + 5);
        let bars: Vec<_> = chart.bars.iter().map(|bar| (bar.column, bar.height)).collect();
        assert_eq!(bars, [(0, 1), (29, 150)]);
        assert_eq!((chart.top.units(), chart.share), (40_000, 29_501));
    }

    #[test]
    fn the_scale_ends_on_a_round_number() {
        assert_eq!([1, 10, 11, 799, 801].map(round_up), [2, 10, 20, 800, 1000]);
    }
}
