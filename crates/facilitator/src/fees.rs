//! What to bid for a place in a ledger.

use std::sync::atomic::{AtomicBool, Ordering};

use stellar_agent_chain::{BASE_FEE, Rpc, RpcError};
use stellar_agent_transport::Causes;
use tokio::sync::Mutex;

use crate::refusal::Refusal;

/// A fee bump bids for its transaction's one operation, and for itself.
const BIDS: u32 = 2;
/// The stroops that a fee bump costs before any resources.
pub(crate) const LOWEST_FEE: u32 = BIDS * BASE_FEE;
/// In stroops. The minimum of 100 often misses on pubnet, and only the going rate is charged.
const OPENING_BID: u64 = 1_000;
/// Ledgers for which statistics are reused. They sum up fifty, so they move slowly.
const FRESH_FOR_LEDGERS: u32 = 6;

/// In stroops for each operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rates {
    /// Bidding less is pointless.
    going: u64,
    bid: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Price {
    pub bid: u32,
    /// The most that the transaction can cost.
    pub max_fee: u64,
}

impl Rates {
    const QUIET: Self = Self { going: BASE_FEE as u64, bid: OPENING_BID };

    /// A bid that is winning is never raised: when our own payments fill the ledgers, the
    /// statistics show that very bid, and we would chase it up to the cap.
    fn after(self, p50: u64, p90: u64) -> Self {
        let ample = p90.saturating_mul(2).max(OPENING_BID);
        let bid = if p90 > self.bid { ample } else { ample.min(self.bid) };
        Self { going: p50.max(BASE_FEE.into()), bid }
    }

    /// The price under `cap`. The bid doubles for each earlier transaction that missed.
    pub fn price(self, resource_fee: i64, misses: u32, cap: u32) -> Result<Price, Refusal> {
        let resource_fee = resource_fee.max(0).unsigned_abs();
        let total = |bid: u64| bid.saturating_mul(BIDS.into()).saturating_add(resource_fee);
        let room = u64::from(cap).saturating_sub(resource_fee) / u64::from(BIDS);
        if room < self.going {
            return Err(Refusal::FeeOverCap { fee: total(self.going), cap });
        }
        let bid = self.bid.saturating_mul(2_u64.saturating_pow(misses)).min(room);
        Ok(Price { bid: bid.try_into().unwrap_or(cap), max_fee: total(bid) })
    }
}

/// The rates, read once for all payments.
#[derive(Default)]
pub(crate) struct Market {
    /// With the ledger at which they were asked for.
    known: Mutex<Option<(u32, Rates)>>,
    is_doubted: AtomicBool,
}

impl Market {
    /// Has the next payment read the statistics again.
    pub fn doubt(&self) {
        self.is_doubted.store(true, Ordering::Relaxed);
    }

    pub async fn rates(&self, rpc: &Rpc, ledger: u32) -> Rates {
        let mut known = self.known.lock().await;
        let is_doubted = self.is_doubted.swap(false, Ordering::Relaxed);
        let last = match *known {
            Some((at, rates)) if !is_doubted && ledger.saturating_sub(at) < FRESH_FOR_LEDGERS => {
                return rates;
            }
            Some((_, rates)) => rates,
            None => Rates::QUIET,
        };
        let rates = read(rpc, last).await.unwrap_or_else(|error| {
            tracing::warn!(error = %Causes(&error), "cannot read fee statistics; keeping the last bid");
            last
        });
        *known = Some((ledger, rates));
        rates
    }
}

async fn read(rpc: &Rpc, last: Rates) -> Result<Rates, RpcError> {
    let fees = rpc.get_fee_stats().await?.soroban_inclusion_fee;
    Ok(last.after(fees.p50, fees.p90))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bid_follows_the_market_but_not_itself() {
        let surge = Rates::QUIET.after(3_000, 4_000);
        assert_eq!(surge.bid, 8_000);
        assert_eq!(surge.after(8_000, 8_000).bid, 8_000);
        assert_eq!(surge.after(0, 0), Rates::QUIET);
    }

    #[test]
    fn the_cap_trims_the_bid_until_it_is_under_the_going_rate() {
        let rates = Rates::QUIET.after(3_000, 4_000);
        assert_eq!(rates.price(30_000, 1, 250_000), Ok(Price { bid: 16_000, max_fee: 62_000 }));
        assert_eq!(rates.price(30_000, 0, 36_001), Ok(Price { bid: 3_000, max_fee: 36_000 }));
        let refusal = Refusal::FeeOverCap { fee: 36_000, cap: 35_999 };
        assert_eq!(rates.price(30_000, 0, 35_999), Err(refusal));
    }
}
