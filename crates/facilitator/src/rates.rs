//! Each payer's allowance of settlements, which `/verify` reads and `/settle` spends.

use std::collections::HashMap;
use std::num::NonZero;
use std::time::{Duration, Instant};

use stellar_agent_protocol::Address;

use crate::refusal::Refusal;

const MINUTE: Duration = Duration::from_secs(60);

/// A minute's worth may come at once, and is earned back evenly.
pub(crate) struct PayerRates {
    per_minute: Option<NonZero<u32>>,
    /// When each payer's allowance is whole again.
    whole_at: HashMap<Address, Instant>,
}

impl PayerRates {
    pub fn new(per_minute: Option<u32>) -> Self {
        Self { per_minute: per_minute.and_then(NonZero::new), whole_at: HashMap::new() }
    }

    pub fn allows(&self, payer: Address, now: Instant) -> Result<(), Refusal> {
        self.after_one_more(payer, now).map(drop)
    }

    /// Counts one settlement against the payer, who must be known to have signed it.
    pub fn spend(&mut self, payer: Address, now: Instant) -> Result<(), Refusal> {
        if let Some(whole_at) = self.after_one_more(payer, now)? {
            self.whole_at.insert(payer, whole_at);
        }
        Ok(())
    }

    pub fn prune(&mut self, now: Instant) {
        self.whole_at.retain(|_, whole_at| *whole_at > now);
    }

    fn after_one_more(&self, payer: Address, now: Instant) -> Result<Option<Instant>, Refusal> {
        let Some(limit) = self.per_minute.map(NonZero::get) else { return Ok(None) };
        let whole_at = self.whole_at.get(&payer).map_or(now, |&at| at.max(now)) + MINUTE / limit;
        if whole_at <= now + MINUTE { Ok(Some(whole_at)) } else { Err(Refusal::RateLimited(limit)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allowance_is_earned_back_evenly_and_asking_spends_none() {
        let (mut rates, payer) = (PayerRates::new(Some(3)), Address::Account([1; 32]));
        let start = Instant::now();
        for (second, room) in [(0, 3), (19, 0), (20, 1), (600, 3)] {
            let now = start + Duration::from_secs(second);
            for _ in 0..room {
                rates.allows(payer, now).unwrap();
                rates.spend(payer, now).unwrap();
            }
            rates.prune(now);
            assert!(rates.allows(payer, now).is_err() && rates.spend(payer, now).is_err());
        }
    }
}
