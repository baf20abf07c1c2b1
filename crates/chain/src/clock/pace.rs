//! Measuring the ledger interval, and choosing when to ask again. No I/O.

use std::collections::VecDeque;
use std::time::Duration;

use stellar_agent_protocol::Timestamp;
use tokio::time::Instant;

use super::time::{FASTEST_INTERVAL, LedgerTime, UNPROVEN_INTERVAL};
use crate::rpc::History;

/// Ledgers of history before the pace counts as known.
const PROVEN_AFTER_LEDGERS: u32 = 20;
/// Close times are whole seconds, so a shorter history than this gives only a rough pace.
const ROUGH_UNDER: Duration = Duration::from_secs(4);
/// Ledgers to see closing before our own timing counts.
const TIMED_AFTER_LEDGERS: u32 = 3;
/// Sightings kept for that timing: under three minutes of a public network.
const SIGHTINGS_KEPT: usize = 32;
/// Public networks average five to six seconds. A history slower than this holds a halt, and
/// payments signed at its pace would expire at once.
const SLOWEST_MEAN: Duration = Duration::from_secs(8);
/// The shortest mean interval that looks like a public network's.
const FASTEST_PUBLIC: Duration = Duration::from_secs(4);
/// A gap this long between two sightings is a halt or an outage, and our timing starts afresh.
const HALT: Duration = Duration::from_secs(60);

const SHORTEST_POLL: Duration = Duration::from_millis(10);
const LONGEST_POLL: Duration = Duration::from_secs(5);
/// The gentle pace on a chain too fast or too young to poll once a ledger.
const BRISK_POLL: Duration = Duration::from_millis(250);

/// A node that fails counts as gone after three ledgers, but no sooner than this.
const STALE_AFTER_FAILING: Duration = Duration::from_secs(2);
/// A node that answers but misses this many ledgers has stopped following the chain.
const STALLED_AFTER_LEDGERS: u32 = 4;
/// A node that hangs counts as gone after this, the lag at which nodes call themselves unhealthy.
const STALE_AFTER_SILENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy)]
struct Sighting {
    sequence: u32,
    closed_at: Timestamp,
    seen: Instant,
}

/// What the polls so far say about the chain.
#[derive(Debug)]
pub(super) struct Pace {
    latest: LedgerTime,
    /// The oldest ledger heard of, which the node may since have forgotten.
    origin: (u32, Timestamp),
    sightings: VecDeque<Sighting>,
    /// The latest ledger appeared after this.
    closed_after: Instant,
    polled: Instant,
    answered: Instant,
    failures: u32,
    /// When the node in use last showed a new ledger, or came into use.
    progressed: Instant,
}

impl Pace {
    pub(super) fn new(history: &History, now: Instant) -> Self {
        let (sequence, closed_at) = (history.latest_ledger, history.latest_ledger_close_time);
        let mut pace = Self {
            latest: LedgerTime { sequence, closed_at, interval: UNPROVEN_INTERVAL },
            origin: (history.oldest_ledger, history.oldest_ledger_close_time),
            sightings: [Sighting { sequence, closed_at, seen: now }].into(),
            closed_after: now,
            polled: now,
            answered: now,
            failures: 0,
            progressed: now,
        };
        pace.latest.interval = pace.measure();
        // The ledger may be about to be followed.
        pace.closed_after = now.checked_sub(pace.latest.interval).unwrap_or(now);
        pace
    }

    pub(super) fn latest(&self) -> LedgerTime {
        self.latest
    }

    /// Takes in a node's answer, and says whether it brought a new ledger.
    pub(super) fn answered(&mut self, history: &History, now: Instant) -> bool {
        let (sequence, closed_at) = (history.latest_ledger, history.latest_ledger_close_time);
        if sequence < self.latest.sequence {
            // A lagging node tells nothing about the present.
            self.polled = now;
            self.failures = self.failures.max(1);
            return false;
        }
        let is_new = sequence > self.latest.sequence;
        if is_new {
            if between(self.latest.closed_at, closed_at) > HALT {
                self.sightings.clear();
            } else if self.sightings.len() == SIGHTINGS_KEPT {
                self.sightings.pop_front();
            }
            self.sightings.push_back(Sighting { sequence, closed_at, seen: now });
            self.closed_after = self.answered;
            self.progressed = now;
            self.latest.sequence = sequence;
            self.latest.closed_at = closed_at.max(self.latest.closed_at);
            self.latest.interval = self.measure();
        }
        (self.polled, self.answered, self.failures) = (now, now, 0);
        is_new
    }

    pub(super) fn failed(&mut self, now: Instant) {
        self.polled = now;
        self.failures = self.failures.saturating_add(1);
    }

    /// Whether the node has shown no new ledger for so long that another should be tried. It says
    /// so once, and then gives the next node as long.
    pub(super) fn gives_up_on_node(&mut self, now: Instant) -> bool {
        let patience = (self.latest.interval * STALLED_AFTER_LEDGERS).max(STALE_AFTER_FAILING);
        let is_stalled = now.saturating_duration_since(self.progressed) > patience;
        if is_stalled {
            self.progressed = now;
        }
        is_stalled
    }

    pub(super) fn is_stale(&self, now: Instant) -> bool {
        let silence = now.saturating_duration_since(self.answered);
        let patience = (self.latest.interval * 3).max(STALE_AFTER_FAILING);
        silence > STALE_AFTER_SILENCE || (self.failures > 0 && silence > patience)
    }

    /// Whether watching the chain for a moment would sharpen the interval.
    pub(super) fn is_rough(&self) -> bool {
        let is_young = between(self.origin.1, self.latest.closed_at) < ROUGH_UNDER;
        (is_young || self.mean().is_none()) && self.timed().is_none()
    }

    pub(super) fn next_poll(&self, awaited: bool) -> Instant {
        let cadence = self.cadence();
        let gentle = cadence.unwrap_or(BRISK_POLL).clamp(BRISK_POLL, LONGEST_POLL);
        let quiet = self.polled.saturating_duration_since(self.closed_after);
        let pause = if self.failures > 0 {
            (BRISK_POLL * self.failures.min(20)).min(gentle)
        } else if !awaited {
            gentle
        } else if let Some(interval) = cadence {
            // Sleep until the ledger is nearly due, then ask often, and less so as it grows late.
            let until_due = (interval * 4 / 5).saturating_sub(quiet);
            until_due.max(interval.max(quiet) / 20).min(gentle)
        } else {
            (quiet / 20).min(gentle)
        };
        self.polled + pause.max(SHORTEST_POLL)
    }

    /// The interval to time polls by. A young chain has one only if it keeps a public pace.
    fn cadence(&self) -> Option<Duration> {
        if self.is_proven() {
            return Some(self.latest.interval);
        }
        let ledgers = self.latest.sequence.saturating_sub(self.origin.0);
        let mean = between(self.origin.1, self.latest.closed_at).checked_div(ledgers)?;
        (FASTEST_PUBLIC..=SLOWEST_MEAN).contains(&mean).then(|| mean.min(LONGEST_POLL))
    }

    fn is_proven(&self) -> bool {
        self.latest.sequence.saturating_sub(self.origin.0) >= PROVEN_AFTER_LEDGERS
            && self.mean().or(self.timed()).is_some()
    }

    /// The shorter of the two measures, since a halt inflates either and nothing deflates them.
    fn measure(&self) -> Duration {
        let cap = (!self.is_proven()).then_some(UNPROVEN_INTERVAL);
        let shortest = [self.mean(), self.timed(), cap].into_iter().flatten().min();
        shortest.unwrap_or(UNPROVEN_INTERVAL).max(FASTEST_INTERVAL)
    }

    /// The interval over the whole history, if that can be believed.
    fn mean(&self) -> Option<Duration> {
        let ledgers = self.latest.sequence.saturating_sub(self.origin.0);
        let span = between(self.origin.1, self.latest.closed_at) + Duration::from_secs(1);
        span.checked_div(ledgers).filter(|mean| *mean <= SLOWEST_MEAN)
    }

    /// The interval by our own watch. It is held to what the close times allow, because a node
    /// that catches up shows many ledgers in an instant.
    fn timed(&self) -> Option<Duration> {
        let (first, last) = (self.sightings.front()?, self.sightings.back()?);
        let ledgers = last.sequence - first.sequence;
        let (span, second) = (between(first.closed_at, last.closed_at), Duration::from_secs(1));
        let watched = (last.seen - first.seen).clamp(span.saturating_sub(second), span + second);
        (ledgers >= TIMED_AFTER_LEDGERS).then(|| watched / ledgers)
    }
}

fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A chain whose ledger 1 closed at time zero.
    struct Chain {
        interval_ms: u64,
        zero: Instant,
    }

    impl Chain {
        fn new(interval_ms: u64) -> Self {
            Self { interval_ms, zero: Instant::now() }
        }

        fn at(&self, ms: u64) -> Instant {
            self.zero + Duration::from_millis(ms)
        }

        fn history(&self, ms: u64) -> History {
            let closed = ms / self.interval_ms;
            let second = (closed * self.interval_ms / 1000) as i64;
            History {
                latest_ledger: closed as u32 + 1,
                latest_ledger_close_time: Timestamp::from_second(second).unwrap(),
                oldest_ledger: 1,
                oldest_ledger_close_time: Timestamp::UNIX_EPOCH,
            }
        }

        fn pace(&self, ms: u64) -> Pace {
            Pace::new(&self.history(ms), self.at(ms))
        }

        /// Polls until `end_ms`. Gives the number of polls, and how late each ledger was seen.
        fn follow(&self, pace: &mut Pace, end_ms: u64, awaited: bool) -> (u32, Vec<u64>) {
            let (mut polls, mut delays) = (0, Vec::new());
            loop {
                let now = pace.next_poll(awaited);
                let ms = (now - self.zero).as_millis() as u64;
                if ms > end_ms {
                    return (polls, delays);
                }
                polls += 1;
                if pace.answered(&self.history(ms), now) {
                    delays.push(ms % self.interval_ms);
                }
            }
        }
    }

    const HOUR: u64 = 3_600_000;

    #[test]
    fn a_public_node_is_polled_gently_and_waiters_wake_soon() {
        let chain = Chain::new(5000);
        let mut pace = chain.pace(HOUR + 1234);
        let (idle_polls, _) = chain.follow(&mut pace, HOUR + 500_000, false);
        assert!(idle_polls <= 110, "{idle_polls} polls in 100 ledgers");
        let (polls, delays) = chain.follow(&mut pace, HOUR + 1_000_000, true);
        assert!(polls <= 700, "{polls} polls in 100 ledgers");
        assert!(delays.iter().all(|&late| late <= 500), "{delays:?}");
        assert!(pace.latest().interval.as_millis().abs_diff(5000) < 100);
    }

    #[test]
    fn a_fast_chain_is_measured_within_its_first_second() {
        let chain = Chain::new(50);
        let mut pace = chain.pace(60);
        assert!(pace.is_rough());
        chain.follow(&mut pace, 260, true);
        assert!(!pace.is_rough());
        assert!(pace.latest().interval <= Duration::from_millis(60));
    }

    #[test]
    fn a_young_chain_is_never_taken_for_a_public_one() {
        assert_eq!(Chain::new(5000).pace(0).latest().interval, UNPROVEN_INTERVAL);
        assert_eq!(Chain::new(60_000).pace(600_000).latest().interval, UNPROVEN_INTERVAL);
    }

    #[test]
    fn a_halt_is_not_taken_for_the_chains_pace() {
        let chain = Chain::new(1000);
        let after_halt = |ms| {
            let latest_ledger = chain.history(ms).latest_ledger;
            History { latest_ledger, ..chain.history(8 * HOUR + ms) }
        };
        let mut old = chain.pace(90_000);
        chain.follow(&mut old, 100_000, false);
        let fresh = Pace::new(&after_halt(101_000), chain.at(8 * HOUR + 101_000));
        for mut pace in [old, fresh] {
            for ms in (101_000..106_000).step_by(1000) {
                pace.answered(&after_halt(ms), chain.at(8 * HOUR + ms));
                assert!(pace.latest().interval <= UNPROVEN_INTERVAL);
            }
            assert_eq!(pace.latest().interval, Duration::from_secs(1));
        }
    }

    #[test]
    fn lagging_nodes_neither_turn_the_clock_back_nor_speed_it_up() {
        let chain = Chain::new(5000);
        let mut pace = chain.pace(HOUR);
        assert!(pace.answered(&chain.history(HOUR + 15_000), chain.at(HOUR + 100)));
        let ahead = pace.latest();
        assert!(ahead.interval > Duration::from_millis(4500));
        assert!(!pace.answered(&chain.history(HOUR), chain.at(HOUR + 200)));
        assert_eq!(pace.latest(), ahead);
    }

    #[test]
    fn the_clock_is_stale_from_three_missed_ledgers_until_the_next_answer() {
        let chain = Chain::new(5000);
        let mut pace = chain.pace(HOUR);
        assert!(!pace.is_stale(chain.at(HOUR + 20_000)));
        assert!(pace.is_stale(chain.at(HOUR + 31_000)));
        pace.failed(chain.at(HOUR + 5000));
        assert!(!pace.is_stale(chain.at(HOUR + 5000)));
        assert!(pace.is_stale(chain.at(HOUR + 20_000)));
        pace.answered(&chain.history(HOUR + 21_000), chain.at(HOUR + 21_000));
        assert!(!pace.is_stale(chain.at(HOUR + 21_000)));
    }
}
