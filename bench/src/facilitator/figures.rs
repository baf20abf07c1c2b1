//! From the record of one load to its figures. No I/O.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;
use tokio::time::Instant;

/// A payment offered later than this before a close is not counted as waiting for that ledger.
const TIME_TO_SEND: Duration = Duration::from_secs(1);

/// When each ledger closed.
pub type Closes = BTreeMap<u32, Instant>;

/// One payment: it has a ledger or a refusal.
pub struct Call {
    pub offered: Instant,
    pub answered: Instant,
    pub ledger: Option<u32>,
    pub refusal: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub offered: usize,
    pub settled: usize,
    /// Counts, by reason.
    pub refusals: BTreeMap<String, usize>,
    /// The payments in each ledger for which at least one per channel was waiting.
    pub backlogged_ledgers: Vec<usize>,
    pub per_backlogged_ledger: Option<f64>,
    pub rpc_requests_per_payment: f64,
    pub close_to_answer_p95_ms: Option<f64>,
}

impl Figures {
    pub fn of(calls: &[Call], closes: &Closes, rpc_requests: u64, channels: usize) -> Self {
        let mut refusals = BTreeMap::new();
        for reason in calls.iter().filter_map(|call| call.refusal.clone()) {
            *refusals.entry(reason).or_default() += 1;
        }
        let backlogged_ledgers = backlogged_ledgers(calls, closes, channels);
        let mean =
            backlogged_ledgers.iter().sum::<usize>() as f64 / backlogged_ledgers.len() as f64;
        let delay = |call: &Call| Some(call.answered - *closes.get(&call.ledger?)?);
        Self {
            offered: calls.len(),
            settled: calls.iter().filter(|call| call.ledger.is_some()).count(),
            refusals,
            per_backlogged_ledger: (!backlogged_ledgers.is_empty()).then_some(mean),
            backlogged_ledgers,
            rpc_requests_per_payment: rpc_requests as f64 / calls.len() as f64,
            close_to_answer_p95_ms: p95(calls.iter().filter_map(delay).collect())
                .map(|delay| delay.as_secs_f64() * 1000.0),
        }
    }
}

/// A refused payment still counts as waiting, or refusing would be a way to have no backlog.
fn backlogged_ledgers(calls: &[Call], closes: &Closes, channels: usize) -> Vec<usize> {
    let last = calls.iter().filter_map(|call| call.ledger).max().unwrap_or(0);
    let count_if_backlogged = |(&sequence, &closed): (&u32, &Instant)| {
        let waiting = calls.iter().filter(|call| {
            call.offered + TIME_TO_SEND <= closed && call.ledger.is_none_or(|it| it >= sequence)
        });
        let settled = calls.iter().filter(|call| call.ledger == Some(sequence));
        (waiting.count() >= channels).then(|| settled.count())
    };
    closes.range(..=last).filter_map(count_if_backlogged).collect()
}

/// By nearest rank.
fn p95(mut delays: Vec<Duration>) -> Option<Duration> {
    delays.sort_unstable();
    delays.get((delays.len() * 95).div_ceil(100).checked_sub(1)?).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_ledger_counts_under_a_backlog_and_the_remainder_does_not() {
        let start = Instant::now();
        let close = |ledger: u32| start + Duration::from_secs(5) * ledger;
        let closes = (0..=5).map(|ledger| (ledger, close(ledger))).collect();
        let calls = [1, 1, 3, 3, 4].map(|ledger| Call {
            offered: start,
            answered: close(ledger) + Duration::from_millis(250) * ledger,
            ledger: Some(ledger),
            refusal: None,
        });
        let figures = Figures::of(&calls, &closes, 15, 2);
        assert_eq!(figures.backlogged_ledgers, [2, 0, 2]);
        assert_eq!(figures.rpc_requests_per_payment, 3.0);
        assert_eq!(figures.close_to_answer_p95_ms, Some(1000.0));
    }
}
