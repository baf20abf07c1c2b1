//! Sharing the test payer, and the places to run in, between runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stellar_agent_chain::async_trait;
use stellar_agent_protocol::{Address, Amount, Digest, Timestamp};

use super::health::Problem;
use super::request::after;
use super::retry::Setback;
use super::screen::{CHANGED, Payee, Plan};
use super::store::Spend;
use super::{Shared, WatchLimits};
use crate::Budget;

/// A run that may take longer is a long one. Those leave half the places to the others.
const LONG_RUN: Duration = Duration::from_secs(30 * 60);

/// The runs under way, by request.
pub(super) type Running = Mutex<HashMap<Digest, Plan>>;

/// What the payer can still sign for.
#[derive(Debug, Clone, Copy)]
pub(super) struct Funds {
    pub balance: Amount,
    pub left_today: Amount,
}

/// Why `plan` cannot start beside the `running` ones: it must be able to pay to its end.
fn conflict(
    plan: &Plan,
    running: &[Plan],
    funds: Funds,
    limits: &WatchLimits,
) -> Option<&'static str> {
    let available = funds.balance.min(funds.left_today);
    let free = running.iter().fold(available, |free, other| free.saturating_sub(other.cost));
    let is_long = |plan: &Plan| plan.deadline > LONG_RUN;
    let long_runs = running.iter().filter(|other| is_long(other)).count();
    let mut being_paid = running.iter().filter_map(|other| other.payee);
    if plan.payee.is_some_and(|payee| being_paid.any(|other| payee.waits_for(other))) {
        Some("Another request is paying the same payee.")
    } else if plan.cost > free {
        Some("Other runs need what the test payer can spend.")
    } else if is_long(plan) && long_runs >= limits.concurrency.get().div_ceil(2) {
        Some("The places for slow services are taken.")
    } else {
        None
    }
}

/// One run's right to spend, given back when it is dropped.
pub(super) struct Allowance {
    shared: Arc<Shared>,
    request: Digest,
    payee: Option<Payee>,
    left: Mutex<Amount>,
    refusal: Mutex<Option<Setback>>,
}

impl Allowance {
    pub async fn take(shared: &Arc<Shared>, request: Digest, plan: Plan) -> Result<Self, Setback> {
        let Shared { settings, store, running, .. } = &**shared;
        let allowance = Self {
            shared: shared.clone(),
            request,
            payee: plan.payee,
            left: Mutex::new(plan.cost),
            refusal: Mutex::default(),
        };
        // The place is taken first, so that what an ending run spent is seen one way or the other.
        let others: Vec<Plan> = {
            let mut running = running.lock();
            let others = running.values().copied().collect();
            running.insert(request, plan);
            others
        };
        let now = Timestamp::now();
        if let Some(payee) = plan.payee {
            let paid_at = shared.stored(store.last_paid(payee, request).await)?;
            let rested_at = paid_at.map(|time| after(time, settings.limits.payee_cooldown));
            if let Some(time) = rested_at.filter(|&time| time > now) {
                return Err(Setback::Until(
                    time,
                    "The payee was paid for another request, and is in its cooldown.".into(),
                ));
            }
        }
        match conflict(&plan, &others, shared.funds().await?, &settings.limits) {
            Some(reason) => Err(Setback::Until(after(now, settings.interval), reason.into())),
            None => Ok(allowance),
        }
    }

    /// Why a payment was refused, if one was. That run's result says nothing of the provider.
    pub fn refusal(&self) -> Option<Setback> {
        self.refusal.lock().clone()
    }

    async fn spend(&self, pay_to: Address, amount: Amount) -> Result<(), Setback> {
        let changed = || Setback::Inconclusive(CHANGED.into());
        let payee = self.payee.filter(|payee| payee.address == pay_to).ok_or_else(changed)?;
        {
            let mut left = self.left.lock();
            *left = left.checked_sub(amount).ok_or_else(changed)?;
        }
        let Shared { settings, store, .. } = &*self.shared;
        let spend = Spend { request: self.request, payee, amount };
        let reserved = store.reserve(spend, settings.limits.max_daily_spend, Timestamp::now());
        if self.shared.stored(reserved.await)? { Ok(()) } else { Err(Problem::DailyLimit.into()) }
    }
}

#[async_trait]
impl Budget for Allowance {
    async fn reserve(&self, pay_to: Address, amount: Amount) -> Result<(), String> {
        self.spend(pay_to, amount).await.map_err(|setback| {
            *self.refusal.lock() = Some(setback);
            "the watcher's limits do not allow this payment".to_owned()
        })
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.shared.running.lock().remove(&self.request);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(payee: u8, cost: u64, minutes: u64) -> Plan {
        Plan {
            payee: Some(Payee { address: Address::Account([payee; 32]), is_wallet: true }),
            cost: Amount::from_units(cost),
            deadline: Duration::from_secs(60 * minutes),
        }
    }

    fn starts(plan: Plan, running: &[Plan], balance: u64, left_today: u64) -> bool {
        let [balance, left_today] = [balance, left_today].map(Amount::from_units);
        conflict(&plan, running, Funds { balance, left_today }, &WatchLimits::default()).is_none()
    }

    #[test]
    fn a_run_starts_only_if_it_can_pay_to_its_end_beside_the_others() {
        let running = [plan(1, 60, 10)];
        assert!(starts(plan(2, 40, 10), &running, 100, 100));
        assert!(!starts(plan(2, 40, 10), &running, 99, 100));
        assert!(!starts(plan(2, 40, 10), &running, 100, 99));
        assert!(!starts(plan(1, 40, 10), &running, 100, 100));
    }

    #[test]
    fn naming_someone_elses_payee_does_not_hold_that_payee_up() {
        let own = plan(1, 0, 10);
        let stranger = Plan { payee: own.payee.map(|it| Payee { is_wallet: false, ..it }), ..own };
        assert!(starts(own, &[stranger], 0, 0));
        assert!(!starts(stranger, &[own], 0, 0));
        assert!(!starts(stranger, &[stranger], 0, 0));
    }

    #[test]
    fn slow_services_leave_half_the_places_to_quick_ones() {
        let running = [1, 2, 3, 4].map(|payee| plan(payee, 0, 600));
        assert!(starts(plan(9, 0, 600), &running[..3], 0, 0));
        assert!(!starts(plan(9, 0, 600), &running, 0, 0));
        assert!(starts(plan(9, 0, 10), &running, 0, 0));
    }
}
