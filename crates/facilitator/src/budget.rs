//! The daily budget. A transaction's highest possible fee is set aside before it is sent, and
//! replaced by the real one when the chain has decided.

use stellar_agent_protocol::Timestamp;

const SECONDS_PER_DAY: i64 = 86_400;

/// Days since the Unix epoch, in UTC.
pub(crate) fn today() -> i64 {
    Timestamp::now().as_second().div_euclid(SECONDS_PER_DAY)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the facilitator's daily budget of {0} stroops in fees has no room for this payment; \
     it renews at midnight UTC"
)]
pub(crate) struct OverBudget(u64);

/// All in stroops.
#[derive(Debug)]
pub(crate) struct Budget {
    limit: u64,
    day: i64,
    spent: u64,
    reserved: u64,
}

impl Budget {
    pub fn new(limit: u64, day: i64, spent: u64) -> Self {
        Self { limit, day, spent, reserved: 0 }
    }

    /// A clock that steps back renews nothing.
    pub fn spent(&self, day: i64) -> u64 {
        if day > self.day { 0 } else { self.spent }
    }

    /// Whether `fee` would fit if nothing in flight were charged.
    pub fn allows(&self, fee: u64, day: i64) -> Result<(), OverBudget> {
        let fits = self.spent(day).saturating_add(fee) <= self.limit;
        if fits { Ok(()) } else { Err(OverBudget(self.limit)) }
    }

    pub fn reserve(&mut self, fee: u64, day: i64) -> Result<(), OverBudget> {
        self.allows(self.reserved.saturating_add(fee), day)?;
        self.resume(fee);
        Ok(())
    }

    /// Sets aside the fee of a transaction that is already out, whether or not it fits.
    pub fn resume(&mut self, fee: u64) {
        self.reserved = self.reserved.saturating_add(fee);
    }

    pub fn release(&mut self, reserved: u64, paid: u64, day: i64) {
        self.reserved = self.reserved.saturating_sub(reserved);
        self.spent = self.spent(day).saturating_add(paid);
        self.day = self.day.max(day);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fees_in_flight_count_at_their_highest_also_across_midnight() {
        let mut budget = Budget::new(100, 1, 30);
        budget.reserve(60, 1).unwrap();
        assert!(budget.reserve(11, 1).is_err());
        assert!(budget.reserve(41, 2).is_err());
        budget.release(60, 45, 2);
        assert_eq!([1, 2, 3].map(|day| budget.spent(day)), [45, 45, 0]);
        assert!(budget.reserve(56, 2).is_err());
        budget.reserve(55, 2).unwrap();
    }
}
