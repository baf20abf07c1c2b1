//! How long a job is followed. No I/O.

use std::time::Duration;

use stellar_agent_protocol::manifest::Service;

/// For a service that does not say how long it takes.
const UNDECLARED_WORK: Duration = Duration::from_secs(300);
/// Past a payment's life, for the provider to learn its fate.
const RECONCILING: Duration = Duration::from_secs(30);
/// The longest `Retry-After` that Q6 suggests. One such wait may run past the limit.
const LAST_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Patience {
    pub limit: Duration,
    /// Whether the limit follows from the manifest alone, so that missing it is a broken promise.
    is_promised: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Wait,
    /// The provider has had the time that it declared.
    Overdue,
    /// The verifier will wait no longer, though the provider may be on time.
    GiveUp,
}

impl Patience {
    /// The payment's life, and twice the queue wait and `turns` runs of the work, up to `longest`.
    pub fn new(service: &Service, payment_seconds: u32, turns: u32, longest: Duration) -> Self {
        let expected = service.expected_duration_seconds.map(Duration::from_secs);
        let queue = service.capacity.map_or(0, |capacity| capacity.max_queue_wait_seconds);
        let work = expected.unwrap_or(UNDECLARED_WORK).saturating_mul(turns);
        let declared = (work.saturating_add(Duration::from_secs(queue)).saturating_mul(2))
            .saturating_add(Duration::from_secs(payment_seconds.into()) + RECONCILING);
        Self {
            limit: declared.min(longest),
            is_promised: expected.is_some() && declared <= longest,
        }
    }

    /// Refuses work that would be paid for and then left, even if it ran on time.
    pub fn admit(service: &Service, turns: u32, longest: Duration) -> Result<(), String> {
        let seconds = service.expected_duration_seconds.unwrap_or(0).saturating_mul(turns.into());
        if seconds < longest.as_secs() {
            return Ok(());
        }
        Err(format!(
            "the work is expected to take {seconds} s, and the verifier follows a job for {} s; \
             name a quicker service with --service",
            longest.as_secs()
        ))
    }

    /// What to do when the provider asks for `wait`, `elapsed` after the payment was first sent.
    pub fn next(&self, elapsed: Duration, wait: Duration) -> Next {
        match elapsed >= self.limit {
            true if self.is_promised => Next::Overdue,
            false if elapsed + wait <= self.limit.saturating_add(LAST_WAIT) => Next::Wait,
            _ => Next::GiveUp,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use stellar_agent_protocol::Amount;
    use stellar_agent_protocol::manifest::Capacity;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn service(expected: Option<u64>, max_queue_wait_seconds: u64) -> Service {
        Service {
            expected_duration_seconds: expected,
            capacity: Some(Capacity { concurrency: 1, max_queue_wait_seconds }),
            ..Service::new("slow", "Slow.", Amount::ZERO, json!({}), json!({}))
        }
    }

    fn next(service: &Service, elapsed: u64, wait: u64) -> Next {
        Patience::new(service, 60, 1, HOUR)
            .next(Duration::from_secs(elapsed), Duration::from_secs(wait))
    }

    #[test]
    fn a_slow_service_gets_the_time_it_declares() {
        let slow = service(Some(600), 300);
        assert_eq!(next(&slow, 1889, 60), Next::Wait);
        assert_eq!(next(&slow, 1890, 1), Next::Overdue);
        assert_eq!(Patience::new(&slow, 60, 2, HOUR).limit.as_secs(), 3090);

        let (slower, day) = (service(Some(7200), 0), crate::Options::default().longest_job());
        assert!(Patience::admit(&slower, 2, HOUR).is_err());
        assert_eq!(Patience::admit(&slower, 2, day), Ok(()));
        assert_eq!(Patience::new(&slower, 60, 2, day).limit.as_secs(), 28_890);
    }

    #[test]
    fn the_verifiers_own_limit_is_not_held_against_a_provider() {
        for endless in [service(Some(1), u64::MAX), service(Some(u64::MAX), 0)] {
            assert_eq!(next(&endless, 3599, 1), Next::Wait);
            assert_eq!(next(&endless, 3600, 1), Next::GiveUp);
        }
        assert_eq!(next(&service(None, 0), 690, 1), Next::GiveUp);
        assert_eq!(next(&service(Some(1), 0), 0, u32::MAX.into()), Next::GiveUp);
    }
}
