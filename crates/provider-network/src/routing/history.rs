//! The arithmetic of health and reputation.

use serde::Serialize;
use stellar_agent_protocol::Timestamp;

/// Successes that every provider is credited with, so that a newcomer gets a fair first shot.
const OPTIMISM: f64 = 2.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    pub unhealthy_threshold: u64,
    pub cooldown_ms: i64,
    /// What each call leaves of the weight of those before it. 1 forgets nothing.
    pub decay: f64,
}

/// A run of calls to one provider. Runs can be joined, so replicas save theirs in batches.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct History {
    pub successes: u64,
    pub failures: u64,
    pub success_weight: f64,
    pub failure_weight: f64,
    pub consecutive_failures: u64,
    pub last_success_ms: Option<i64>,
    pub last_failure_ms: Option<i64>,
}

/// Whether calls are routed to a provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HealthState {
    /// They are.
    Healthy,
    /// Its cooldown is over, and one call may try it.
    HalfOpen,
    /// None are, until its cooldown is over.
    Unhealthy,
}

/// A provider's health and reputation, as the public sees them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Standing {
    /// How its latest calls went.
    pub health: Health,
    /// How all its calls went.
    pub reputation: Reputation,
}

/// How a provider's latest calls went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Health {
    /// False while it is excluded from routing.
    pub healthy: bool,
    /// The same, in more detail.
    pub state: HealthState,
    /// Failures since its last success, other than refusals of a buyer's input.
    pub consecutive_failures: u64,
    /// When it last delivered.
    pub last_success_at: Option<Timestamp>,
    /// When it last failed in that way.
    pub last_failure_at: Option<Timestamp>,
    /// When the cooldown of an unhealthy provider ends.
    pub retry_at: Option<Timestamp>,
}

/// How all of a provider's calls went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Reputation {
    /// Calls delivered, ever.
    pub success: u64,
    /// Calls failed, ever.
    pub failure: u64,
    /// `(success + 2) / (success + failure + 2)`, over the decayed counts.
    pub routing_score: f64,
}

impl History {
    pub fn success(at_ms: i64) -> Self {
        Self { successes: 1, success_weight: 1.0, last_success_ms: Some(at_ms), ..Self::default() }
    }

    pub fn failure(at_ms: i64) -> Self {
        Self { consecutive_failures: 1, last_failure_ms: Some(at_ms), ..Self::refusal() }
    }

    /// A refused input says nothing of health, since buyers choose it and it costs them nothing.
    /// It does cost reputation, so that a provider that refuses everything falls behind.
    pub fn refusal() -> Self {
        Self { failures: 1, failure_weight: 1.0, ..Self::default() }
    }

    pub fn calls(&self) -> u64 {
        self.successes + self.failures
    }

    /// This run, followed by `later`.
    pub fn then(self, later: Self, rules: &Rules) -> Self {
        let kept = rules.decay.powi(i32::try_from(later.calls()).unwrap_or(i32::MAX));
        let unbroken = if later.successes == 0 { self.consecutive_failures } else { 0 };
        Self {
            successes: self.successes + later.successes,
            failures: self.failures + later.failures,
            success_weight: self.success_weight * kept + later.success_weight,
            failure_weight: self.failure_weight * kept + later.failure_weight,
            consecutive_failures: unbroken + later.consecutive_failures,
            last_success_ms: self.last_success_ms.max(later.last_success_ms),
            last_failure_ms: self.last_failure_ms.max(later.last_failure_ms),
        }
    }

    pub fn score(&self) -> f64 {
        (self.success_weight + OPTIMISM) / (self.success_weight + self.failure_weight + OPTIMISM)
    }

    /// When the cooldown ends, if the failures call for one.
    pub fn retry_at_ms(&self, rules: &Rules) -> Option<i64> {
        let is_tripped = self.consecutive_failures >= rules.unhealthy_threshold;
        self.last_failure_ms.filter(|_| is_tripped).map(|at| at.saturating_add(rules.cooldown_ms))
    }

    pub fn state(&self, rules: &Rules, now_ms: i64) -> HealthState {
        match self.retry_at_ms(rules) {
            None => HealthState::Healthy,
            Some(retry_at) if now_ms < retry_at => HealthState::Unhealthy,
            Some(_) => HealthState::HalfOpen,
        }
    }

    pub fn standing(&self, rules: &Rules, now_ms: i64) -> Standing {
        let time = |ms: Option<i64>| Timestamp::from_millisecond(ms?).ok();
        let state = self.state(rules, now_ms);
        let healthy = state != HealthState::Unhealthy;
        Standing {
            health: Health {
                healthy,
                state,
                consecutive_failures: self.consecutive_failures,
                last_success_at: time(self.last_success_ms),
                last_failure_at: time(self.last_failure_ms),
                retry_at: time(self.retry_at_ms(rules).filter(|_| !healthy)),
            },
            reputation: Reputation {
                success: self.successes,
                failure: self.failures,
                routing_score: self.score(),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: Rules = Rules { unhealthy_threshold: 3, cooldown_ms: 60_000, decay: 0.95 };
    const NO_DECAY: Rules = Rules { decay: 1.0, ..RULES };

    /// `+` is a success and anything else a failure, all at time 0.
    fn run(calls: &str, rules: &Rules) -> History {
        let call = |c| if c == '+' { History::success(0) } else { History::failure(0) };
        calls.chars().map(call).fold(History::default(), |run, call| run.then(call, rules))
    }

    #[test]
    fn the_score_is_optimistic_and_recovers() {
        assert_eq!(run("", &NO_DECAY).score(), 1.0);
        assert_eq!(run("-", &NO_DECAY).score(), 2.0 / 3.0);
        assert_eq!(run("-+++++++", &NO_DECAY).score(), 0.9);
    }

    #[test]
    fn decay_weighs_recent_calls_more_and_keeps_the_counts() {
        let (mended, broken) = (run("--++++", &RULES), run("++++--", &RULES));
        assert!(mended.score() > broken.score());
        assert_eq!((mended.successes, mended.failures), (4, 2));
        assert_eq!(run("-+", &RULES).score(), 3.0 / 3.95);
        assert_eq!(run("--++++", &NO_DECAY).score(), run("++++--", &NO_DECAY).score());
    }

    #[test]
    fn three_failures_in_a_row_start_a_cooldown() {
        assert_eq!(run("--+--", &RULES).state(&RULES, 0), HealthState::Healthy);
        let tripped = run("+---", &RULES);
        assert_eq!(tripped.state(&RULES, 59_999), HealthState::Unhealthy);
        assert_eq!(tripped.state(&RULES, 60_000), HealthState::HalfOpen);
        let after = |trial| tripped.then(trial, &RULES).state(&RULES, 119_999);
        assert_eq!(after(History::failure(60_000)), HealthState::Unhealthy);
        assert_eq!(after(History::success(60_000)), HealthState::Healthy);
    }

    #[test]
    fn batching_changes_nothing() {
        let calls = "+--++-+---";
        let whole = run(calls, &RULES);
        for cut in 0..=calls.len() {
            let joined = run(&calls[..cut], &RULES).then(run(&calls[cut..], &RULES), &RULES);
            assert!((joined.score() - whole.score()).abs() < 1e-12);
            assert_eq!((joined.calls(), joined.consecutive_failures), (10, 3));
        }
    }
}
