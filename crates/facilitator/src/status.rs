//! How the facilitator is doing, for `/healthz` and for metrics.

use std::time::Duration;

use metrics::{counter, gauge, histogram};
use serde::Serialize;

/// The weight of the newest settlement in the running mean.
const NEWEST_WEIGHT: f64 = 0.1;

/// A facilitator's state at one moment. Fees are in stroops.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// Channel accounts in all.
    pub channels: usize,
    /// Those with no transaction in flight.
    pub free_channels: usize,
    /// Payments that wait for a channel, or for their payer's others.
    pub queued: usize,
    /// The fee payer's XLM, reserve included.
    pub fee_balance: i64,
    /// Fees paid since midnight UTC, failed transactions included.
    pub spent_today: u64,
    /// The limit on those.
    pub daily_budget: u64,
    /// A running mean of the time from request to `success`; `None` before the first.
    pub settle_seconds: Option<f64>,
    /// What keeps it from settling, if anything does.
    pub problem: Option<Problem>,
}

/// Something that the operator must look into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum Problem {
    #[error("the facilitator is shutting down")]
    ShuttingDown,
    #[error("the store cannot be used; check its disk")]
    StoreFailing,
    #[error("the RPC node is failing or lagging; check it, or add another")]
    RpcDown,
    #[error("the fee payer is almost out of XLM; send it more")]
    FeeBalanceLow,
    #[error("the daily budget has no room for another payment; raise it, or wait for midnight UTC")]
    BudgetSpent,
}

impl Status {
    pub(crate) fn publish(&self) {
        gauge!("facilitator_channels").set(self.channels as f64);
        gauge!("facilitator_free_channels").set(self.free_channels as f64);
        gauge!("facilitator_queued").set(self.queued as f64);
        gauge!("facilitator_fee_balance_stroops").set(self.fee_balance as f64);
        gauge!("facilitator_spent_today_stroops").set(self.spent_today as f64);
        gauge!("facilitator_daily_budget_stroops").set(self.daily_budget as f64);
    }
}

/// What the status shows. Only `/verify` rests on any of it: the fee balance.
#[derive(Clone, Copy, Default)]
pub(crate) struct Vitals {
    pub fee_balance: i64,
    /// The most that the payment priced last could cost.
    pub latest_fee: Option<u64>,
    pub settle_seconds: Option<f64>,
    pub is_rpc_failing: bool,
    pub is_store_failing: bool,
}

impl Vitals {
    pub fn paid(&mut self, fee: u64) {
        counter!("facilitator_fees_stroops_total").increment(fee);
        self.fee_balance = self.fee_balance.saturating_sub_unsigned(fee);
    }

    pub fn settled(&mut self, took: Duration) {
        histogram!("facilitator_settle_seconds").record(took);
        let (took, mean) = (took.as_secs_f64(), self.settle_seconds);
        self.settle_seconds = Some(mean.map_or(took, |mean| mean + (took - mean) * NEWEST_WEIGHT));
    }
}
