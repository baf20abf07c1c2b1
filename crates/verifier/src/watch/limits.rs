//! What the operator is willing to spend, and on whom.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use serde_json::{Value, json};
use stellar_agent_protocol::{Address, Amount, Network};

use crate::PayerLimits;

const HOUR: Duration = Duration::from_secs(3600);

/// The bounds on a watcher's money and time. It serves them at `/limits.json`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WatchLimits {
    /// The most that all runs may sign for in any 24 hours.
    pub max_daily_spend: Amount,
    /// How long after a payee was paid for one request it is not paid for another.
    pub payee_cooldown: Duration,
    /// How many providers are checked at once. An owner has one of these places at most.
    pub concurrency: NonZeroUsize,
    /// The most that a job is followed. A provider that needs longer is refused.
    pub max_job_time: Duration,
    /// What a run gets for all that it does besides waiting for jobs and payments.
    pub check_time: Duration,
    /// The pause before the first retry. Each later one is twice as long, up to an hour.
    pub first_retry: Duration,
    /// How long after finding a request the watcher waits for its provider to be ready.
    pub retry_for: Duration,
    /// If not empty, only these owners are served.
    pub allowed_owners: BTreeSet<Address>,
    /// These owners are never served.
    pub denied_owners: BTreeSet<Address>,
}

impl Default for WatchLimits {
    fn default() -> Self {
        Self {
            max_daily_spend: Amount::from_units(100_000_000),
            payee_cooldown: HOUR,
            concurrency: NonZeroUsize::new(8).expect("8 is not zero"),
            max_job_time: 4 * HOUR,
            check_time: Duration::from_secs(600),
            first_retry: Duration::from_secs(60),
            retry_for: 24 * HOUR,
            allowed_owners: BTreeSet::new(),
            denied_owners: BTreeSet::new(),
        }
    }
}

/// Limits under which no provider could be paid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LimitsError {
    /// The network is pubnet, and the payer may not pay there.
    #[error("on mainnet the test payer spends real money; agree to that with --allow-pubnet")]
    Pubnet,
    /// One run may cost more than a day.
    #[error("--max-daily-spend is less than --max-spend, so no run could start; raise it")]
    DayBelowRun,
}

impl WatchLimits {
    /// Whether a payer with these limits could pay for a run on `network`.
    pub fn check(&self, payer: PayerLimits, network: Network) -> Result<(), LimitsError> {
        if network == Network::Pubnet && !payer.allow_pubnet {
            Err(LimitsError::Pubnet)
        } else if self.max_daily_spend < payer.max_spend {
            Err(LimitsError::DayBelowRun)
        } else {
            Ok(())
        }
    }

    pub(super) fn serves(&self, owner: Address) -> bool {
        let is_allowed = self.allowed_owners.is_empty() || self.allowed_owners.contains(&owner);
        is_allowed && !self.denied_owners.contains(&owner)
    }

    /// The public form. It says that a list of owners applies, but not who is on it.
    pub(super) fn to_json(&self, payer: PayerLimits) -> Value {
        let usdc = |amount: Amount| amount.usdc().to_string();
        json!({
            "maxPriceUsdc": usdc(payer.max_price),
            "maxSpendUsdc": usdc(payer.max_spend),
            "maxDailySpendUsdc": usdc(self.max_daily_spend),
            "payeeCooldownSeconds": self.payee_cooldown.as_secs(),
            "concurrency": self.concurrency,
            "maxJobSeconds": self.max_job_time.as_secs(),
            "checkSeconds": self.check_time.as_secs(),
            "retryForSeconds": self.retry_for.as_secs(),
            "listedOwnersOnly": !self.allowed_owners.is_empty(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deny_list_beats_the_allow_list_and_an_empty_allow_list_admits_all() {
        let [a, b, c] = [1, 2, 3].map(|byte| Address::Account([byte; 32]));
        let mut limits = WatchLimits { denied_owners: [a].into(), ..WatchLimits::default() };
        assert_eq!([a, b, c].map(|owner| limits.serves(owner)), [false, true, true]);
        limits.allowed_owners = [a, b].into();
        assert_eq!([a, b, c].map(|owner| limits.serves(owner)), [false, true, false]);
    }
}
