//! A moment on the chain, and how long a payment may live from it.

use std::time::Duration;

use stellar_agent_protocol::Timestamp;

/// The shortest ledger interval that the rules reckon with.
pub(super) const FASTEST_INTERVAL: Duration = Duration::from_millis(50);
/// From this interval up, a payer signs as on a public network.
const SIGNS_AS_PUBLIC_FROM: Duration = Duration::from_secs(3);
/// From this interval up, a facilitator judges as on a public network. The gap to the payer's
/// threshold is the room that two clocks have to disagree.
const JUDGES_AS_PUBLIC_FROM: Duration = Duration::from_secs(4);
/// The most that a clock reports of a chain too young to measure. It lies between the two
/// thresholds, so such a clock signs short and judges leniently.
pub(super) const UNPROVEN_INTERVAL: Duration = Duration::from_millis(3500);

/// Stock facilitators round the mean interval up, so 5.1 s counts as 6.
const PUBLIC_SIGNING_SECONDS: u64 = 6;
/// Stock payers assume this when they cannot measure.
const PUBLIC_JUDGING_SECONDS: u32 = 5;
/// How many ledgers a payer's node may be ahead of ours. Gaps of 3 have been seen.
const NODE_SKEW_LEDGERS: u32 = 5;

/// A closed ledger, and the pace at which more are expected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LedgerTime {
    /// The ledger's number.
    pub sequence: u32,
    /// When it closed, in whole seconds.
    pub closed_at: Timestamp,
    /// The measured time between ledgers.
    pub interval: Duration,
}

impl LedgerTime {
    /// An estimate of when ledger `sequence` closes or closed.
    pub fn time_of(&self, sequence: u32) -> Timestamp {
        let gap = self.interval.saturating_mul(sequence.abs_diff(self.sequence));
        if sequence >= self.sequence {
            self.closed_at.checked_add(gap).unwrap_or(Timestamp::MAX)
        } else {
            self.closed_at.checked_sub(gap).unwrap_or(Timestamp::MIN)
        }
    }

    /// The last ledger of a payment signed now: about five sixths of `max_timeout_seconds` away,
    /// which leaves room for a facilitator that measures ledgers as longer than we do.
    pub fn payment_expiry(&self, max_timeout_seconds: u32) -> u32 {
        let step = if self.interval >= SIGNS_AS_PUBLIC_FROM {
            let rounded_up = self.interval.as_secs_f64().ceil() as u64;
            Duration::from_secs(rounded_up.max(PUBLIC_SIGNING_SECONDS))
        } else {
            self.interval.max(FASTEST_INTERVAL) * 6 / 5
        };
        self.sequence.saturating_add(ledgers_in(max_timeout_seconds, step))
    }

    /// The furthest expiry to accept now, which no [`payment_expiry`](Self::payment_expiry) exceeds.
    ///
    /// At a public network's pace it is `max_timeout_seconds` of five-second ledgers. A faster or
    /// irregular chain is measured differently by every clock, so there it allows for the fastest.
    pub fn furthest_expiry(&self, max_timeout_seconds: u32) -> u32 {
        let life = if self.interval >= JUDGES_AS_PUBLIC_FROM {
            max_timeout_seconds.div_ceil(PUBLIC_JUDGING_SECONDS)
        } else {
            ledgers_in(max_timeout_seconds, FASTEST_INTERVAL)
        };
        self.sequence.saturating_add(life).saturating_add(NODE_SKEW_LEDGERS)
    }
}

fn ledgers_in(seconds: u32, interval: Duration) -> u32 {
    (u128::from(seconds) * 1000).div_ceil(interval.as_millis()).try_into().unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(interval_ms: u64) -> LedgerTime {
        let interval = Duration::from_millis(interval_ms);
        LedgerTime { sequence: 1000, closed_at: Timestamp::UNIX_EPOCH, interval }
    }

    #[test]
    fn a_public_network_signs_with_six_seconds_and_judges_with_five() {
        for interval in [4800, 5000, 5100, 6000] {
            assert_eq!(at(interval).payment_expiry(300), 1050);
            assert_eq!(at(interval).furthest_expiry(300), 1060 + NODE_SKEW_LEDGERS);
        }
        assert_eq!(at(6100).payment_expiry(300), 1043);
    }

    #[test]
    fn a_payment_lives_most_of_its_timeout_on_a_fast_chain() {
        for interval in [50, 200, 1000, 2000] {
            let now = at(interval);
            assert_eq!(now.time_of(now.payment_expiry(60)).as_second(), 50);
        }
    }

    #[test]
    fn what_one_clock_signs_another_accepts() {
        let intervals = [0, 1, 49, 50, 333, 1000, 2999, 3000, 3500, 3999, 4000, 5000, 5100, 60_000];
        for timeout in [1, 30, 31, 60, 300, u32::MAX] {
            for (payer, judge) in intervals.iter().flat_map(|&a| intervals.map(|b| (a, b))) {
                let on_different_networks = payer < 3000 && judge >= 4000;
                let accepted =
                    at(payer).payment_expiry(timeout) <= at(judge).furthest_expiry(timeout);
                assert!(accepted || on_different_networks, "{payer} ms, {judge} ms, {timeout} s");
            }
        }
    }
}
