//! When to try again, when to give up, and which result is fit to publish.

use std::time::Duration;

use stellar_agent_protocol::Timestamp;
use stellar_agent_protocol::verification::{CheckResult, CheckStatus, Level};

use super::WatchLimits;
use super::request::{Request, after};

/// Runs for one request before the last one stands.
const MAX_RUNS: u32 = 3;
/// Retries that a provider gets even if the watcher's own holds used up its waiting period.
const MIN_RETRIES: u32 = 3;
const MAX_PAUSE: Duration = Duration::from_secs(3600);

/// Why a request got no further. Each holds a public reason.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Setback {
    /// Waiting cannot help.
    Refused(String),
    /// The owner may yet put it right: wait for `retry_for`, then refuse.
    NotReady(String),
    /// The watcher's own trouble, or a provider that is not up yet: try again.
    Later(String),
    /// One of the watcher's limits holds it back until then.
    Until(Timestamp, String),
    /// A run was made but is not published: run again, and refuse after the last.
    Inconclusive(String),
}

impl Setback {
    pub fn apply(self, request: &mut Request, limits: &WatchLimits, now: Timestamp) {
        match self {
            Self::Refused(reason) => request.refuse(reason),
            Self::NotReady(reason) if !is_patient(request, limits, now) => request.refuse(reason),
            Self::Inconclusive(reason) if is_last_run(request) => request.refuse(reason),
            Self::Until(time, reason) => request.wait_until(time, reason),
            Self::NotReady(reason) | Self::Later(reason) => back_off(request, limits, now, reason),
            Self::Inconclusive(reason) => {
                request.tries = request.runs;
                request.runs += 1;
                back_off(request, limits, now, reason);
            }
        }
    }
}

fn back_off(request: &mut Request, limits: &WatchLimits, now: Timestamp, reason: String) {
    let pause = limits.first_retry.saturating_mul(2u32.saturating_pow(request.tries));
    let mut next_try = after(now, pause.min(MAX_PAUSE));
    let period_end = after(request.found_at, limits.retry_for);
    if now < period_end {
        next_try = next_try.min(period_end);
    }
    request.tries = request.tries.saturating_add(1);
    request.wait_until(next_try, reason);
}

/// Whether the provider still has time to come up.
pub(super) fn is_patient(request: &Request, limits: &WatchLimits, now: Timestamp) -> bool {
    let is_owed_a_retry = request.tries < MIN_RETRIES && !limits.retry_for.is_zero();
    is_owed_a_retry || now < after(request.found_at, limits.retry_for)
}

fn is_last_run(request: &Request) -> bool {
    request.runs + 1 >= MAX_RUNS
}

/// Accepts `results` as the answer, unless a skipped check deserves another run: one that is all
/// that is amiss, or one that may have cost a level.
pub(super) fn accept(results: &[CheckResult], request: &Request) -> Result<(), Setback> {
    let with = |status| results.iter().find(|result| result.status == status);
    let Some(skipped) = with(CheckStatus::Skipped) else { return Ok(()) };
    let mut at_best = results.to_vec();
    for result in at_best.iter_mut().filter(|result| result.status == CheckStatus::Skipped) {
        result.status = CheckStatus::Passed;
    }
    let could_improve = with(CheckStatus::Failed).is_none()
        || Level::earned_by(&at_best) > Level::earned_by(results);
    if !could_improve || is_last_run(request) {
        return Ok(());
    }
    let reason = skipped.reason.as_deref().unwrap_or_default();
    Err(Setback::Inconclusive(format!("{} was skipped: {reason}", skipped.check)))
}

#[cfg(test)]
mod tests {
    use stellar_agent_protocol::Digest;
    use stellar_agent_protocol::verification::Check;

    use super::super::request::Stage;
    use super::*;

    fn request() -> Request {
        Request::new(Digest([0; 32]), Timestamp::UNIX_EPOCH)
    }

    /// The minutes between tries that each meet `setback`, until a refusal or `tries` of them.
    fn pauses(setback: &Setback, tries: usize) -> (Vec<i64>, Request) {
        let (mut request, mut pauses) = (request(), Vec::new());
        while pauses.len() < tries {
            let now = request.next_try;
            setback.clone().apply(&mut request, &WatchLimits::default(), now);
            if request.stage == Stage::Refused {
                break;
            }
            pauses.push(request.next_try.duration_since(now).as_mins());
        }
        (pauses, request)
    }

    /// C1 to C7: `p` passed, `f` failed, `s` skipped.
    fn results(statuses: &str) -> Vec<CheckResult> {
        let result = |(check, status)| CheckResult {
            check,
            status: match status {
                'p' => CheckStatus::Passed,
                'f' => CheckStatus::Failed,
                _ => CheckStatus::Skipped,
            },
            failed_rules: Vec::new(),
            warnings: Vec::new(),
            reason: Some("the RPC is down".into()),
            findings: Vec::new(),
            evidence: None,
        };
        Check::ALL.into_iter().zip(statuses.chars()).map(result).collect()
    }

    #[test]
    fn pauses_double_up_to_an_hour_and_our_own_trouble_never_refuses() {
        let (pauses, request) = pauses(&Setback::Later("down".into()), 100);
        assert_eq!(pauses[..8], [1, 2, 4, 8, 16, 32, 60, 60]);
        assert_eq!((pauses[99], request.stage), (60, Stage::Waiting));
    }

    #[test]
    fn an_owner_has_a_day_to_put_the_registration_right() {
        let (pauses, request) = pauses(&Setback::NotReady("unlisted".into()), 100);
        assert_eq!(pauses.iter().sum::<i64>(), 24 * 60);
        assert_eq!((request.stage, request.reason.as_deref()), (Stage::Refused, Some("unlisted")));
    }

    #[test]
    fn a_request_that_the_watcher_held_for_days_is_not_judged_on_one_try() {
        let (mut request, limits) = (request(), WatchLimits::default());
        let mut now = after(request.found_at, 2 * limits.retry_for);
        for minutes in [1, 2, 4] {
            assert!(is_patient(&request, &limits, now));
            Setback::Later("down".into()).apply(&mut request, &limits, now);
            assert_eq!(request.next_try.duration_since(now).as_mins(), minutes);
            now = request.next_try;
        }
        assert!(!is_patient(&request, &limits, now));
    }

    #[test]
    fn a_refusal_is_at_once_and_inconclusive_runs_end_after_three() {
        assert_eq!(pauses(&Setback::Refused("no".into()), 100).0, [0; 0]);
        assert_eq!(pauses(&Setback::Inconclusive("slow".into()), 100).0, [1, 2]);
    }

    #[test]
    fn a_skip_earns_three_runs_and_the_last_one_stands() {
        let (mut request, results) = (request(), results("pppsspp"));
        for _ in 0..2 {
            let setback = accept(&results, &request).unwrap_err();
            setback.apply(&mut request, &WatchLimits::default(), Timestamp::UNIX_EPOCH);
            assert_eq!(request.reason.as_deref(), Some("C4 was skipped: the RPC is down"));
        }
        assert_eq!(accept(&results, &request), Ok(()));
    }

    #[test]
    fn a_failure_is_published_at_once_unless_a_skip_may_have_cost_a_level() {
        for statuses in ["ppppppp", "fssssss", "ppfssps", "pppfsps", "pfpppps"] {
            assert_eq!(accept(&results(statuses), &request()), Ok(()), "{statuses}");
        }
        for statuses in ["psppppp", "pfpssps", "ppppspf"] {
            assert!(accept(&results(statuses), &request()).is_err(), "{statuses}");
        }
    }
}
