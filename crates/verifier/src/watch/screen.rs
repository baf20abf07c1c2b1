//! Whether a manifest may be checked for a request, and what its run may cost.

use std::time::Duration;

use stellar_agent_protocol::manifest::{PaymentOption, Service};
use stellar_agent_protocol::{Address, Amount, Network};

use super::WatchLimits;
use super::choose::Subject;
use super::retry::Setback;
use crate::checks::paid::load;
use crate::checks::paid::patience::Patience;
use crate::{CheckStatus, PayerLimits};

pub(super) const CHANGED: &str = "The manifest changed while it was being checked.";

/// Whom a manifest says to pay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Payee {
    pub address: Address,
    /// Whether it is the agent's wallet, which it had to agree to. Anyone can name any payee, so
    /// what is paid without that never makes the payee's own requests wait.
    pub is_wallet: bool,
}

impl Payee {
    pub fn waits_for(self, other: Self) -> bool {
        self.address == other.address && (other.is_wallet || !self.is_wallet)
    }
}

/// What one run may spend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Plan {
    pub payee: Option<Payee>,
    pub cost: Amount,
    pub deadline: Duration,
}

impl Plan {
    /// For a provider that will not be paid.
    pub fn unpaid(limits: &WatchLimits) -> Self {
        Self { payee: None, cost: Amount::ZERO, deadline: limits.check_time }
    }
}

/// What a manifest says about whose it is.
#[derive(Debug, Clone, Copy)]
pub(super) struct Claim {
    pub agent_id: Option<u32>,
    pub network: Option<Network>,
    /// Whether a run would go on to send its server more than the manifest's request.
    pub would_be_probed: bool,
}

/// Anyone can list any URL, so only a server that names the agent has asked to be tested.
pub(super) fn check_claim(claim: Claim, subject: Subject) -> Result<(), Setback> {
    if claim.agent_id.is_some_and(|id| id != subject.agent_id) {
        Err(Setback::Refused("The manifest names another agent.".into()))
    } else if claim.network.is_some_and(|network| network != subject.network) {
        Err(Setback::Refused("The manifest names another network.".into()))
    } else if claim.agent_id.is_none() && claim.would_be_probed {
        Err(Setback::NotReady("The manifest names no agent; set provider.agentId.".into()))
    } else {
        Ok(())
    }
}

/// A run that pays for `service`. One that our limits would cut short is refused, not scored.
pub(super) fn plan(
    service: &Service,
    payment: &PaymentOption,
    wallet: Option<Address>,
    payer: PayerLimits,
    limits: &WatchLimits,
) -> Result<Plan, Setback> {
    let price = service.price.amount;
    if price > payer.max_price {
        let (price, limit) = (price.usdc(), payer.max_price.usdc());
        return Err(Setback::Refused(format!(
            "The cheapest service with an example costs {price} USDC, and this verifier pays at \
             most {limit} USDC for a job."
        )));
    }
    let (load_jobs, turns) = load::size(service);
    let jobs = 1 + load_jobs;
    let Some(cost) = price.checked_mul(jobs).filter(|&cost| cost <= payer.max_spend) else {
        let (price, limit) = (price.usdc(), payer.max_spend.usdc());
        return Err(Setback::Refused(format!(
            "A run takes {jobs} jobs at {price} USDC, and this verifier pays at most {limit} USDC \
             for a run."
        )));
    };

    let longest = limits.max_job_time;
    if Patience::admit(service, turns, longest).is_err() {
        let limit = longest.as_secs();
        return Err(Setback::Refused(format!(
            "The load test runs {turns} jobs in a row, and this verifier waits at most {limit} s."
        )));
    }

    // The paid call and the load test each follow their jobs, and may then wait a payment out.
    let life = payment.max_timeout_seconds;
    let trial = |turns| {
        Patience::new(service, life, turns, longest)
            .limit
            .saturating_add(Duration::from_secs(life.into()))
    };
    let deadline = limits.check_time.saturating_add(trial(1)).saturating_add(trial(turns));
    let payee = Payee { address: payment.pay_to, is_wallet: wallet == Some(payment.pay_to) };
    Ok(Plan { payee: Some(payee), cost, deadline })
}

/// A paid call that the watcher stopped following would cost levels that the provider never lost.
pub(super) fn check_waited_out(
    paid_call: CheckStatus,
    run_time: Duration,
    limits: &WatchLimits,
) -> Result<(), Setback> {
    if paid_call != CheckStatus::Skipped || run_time < limits.max_job_time {
        return Ok(());
    }
    let limit = limits.max_job_time.as_secs();
    Err(Setback::Refused(format!(
        "The paid job did not end, and this verifier waits at most {limit} s."
    )))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use stellar_agent_protocol::manifest::Capacity;
    use stellar_agent_protocol::{AccountId, Digest};

    use super::*;

    fn usdc(text: &str) -> Amount {
        Amount::parse_usdc(text).unwrap()
    }

    fn plan_for(price: &str, concurrency: u64, seconds: u64) -> Result<Plan, Setback> {
        let mut service = Service::new("work", "Works.", usdc(price), json!({}), json!({}));
        service.capacity = Some(Capacity { concurrency, max_queue_wait_seconds: 60 });
        service.expected_duration_seconds = Some(seconds);
        let payment = PaymentOption::new(Network::Testnet, Address::Account([1; 32]), 60);
        let payer =
            PayerLimits { max_price: usdc("0.1"), max_spend: usdc("1"), allow_pubnet: false };
        plan(&service, &payment, None, payer, &WatchLimits::default())
    }

    #[test]
    fn a_provider_above_a_limit_is_refused() {
        assert_eq!(plan_for("0.01", 4, 1).unwrap().cost, usdc("0.06"));
        assert_eq!(plan_for("0.1", 8, 1).unwrap().cost, usdc("1"));
        for (price, concurrency, seconds, limit) in [
            ("0.1000001", 1, 1, "for a job"),
            ("0.1", 9, 1, "for a run"),
            ("0.01", 1, u64::MAX, "waits at most"),
        ] {
            let refused = plan_for(price, concurrency, seconds);
            assert!(matches!(refused, Err(Setback::Refused(why)) if why.contains(limit)));
        }
    }

    #[test]
    fn a_slow_service_gets_the_time_that_it_declares() {
        let hour = Duration::from_secs(3600);
        assert!(plan_for("0.01", 1, 2).unwrap().deadline < hour / 2);
        assert!(plan_for("0.01", 1, 1200).unwrap().deadline > hour);
        assert!(plan_for("0.01", 1, 3600).unwrap().deadline > 6 * hour);
    }

    #[test]
    fn a_job_that_outlasts_the_watchers_limit_is_refused_and_not_scored() {
        let limits = WatchLimits::default();
        let check = |status, time| check_waited_out(status, time, &limits);
        let longest = limits.max_job_time;
        assert!(matches!(check(CheckStatus::Skipped, longest), Err(Setback::Refused(_))));
        assert_eq!(check(CheckStatus::Skipped, longest / 2), Ok(()));
        assert_eq!(check(CheckStatus::Passed, longest), Ok(()));
        assert_eq!(check(CheckStatus::Failed, longest), Ok(()));
    }

    #[test]
    fn only_a_manifest_that_names_the_agent_is_probed() {
        let (hash, validator) = (Digest([0; 32]), AccountId([7; 32]));
        let subject = Subject { hash, agent_id: 4, network: Network::Testnet, validator };
        let check = |agent_id, network, would_be_probed| {
            check_claim(Claim { agent_id, network, would_be_probed }, subject)
        };
        let [testnet, pubnet] = [Network::Testnet, Network::Pubnet].map(Some);
        assert_eq!(check(Some(4), testnet, true), Ok(()));
        assert_eq!(check(None, None, false), Ok(()));
        assert!(matches!(check(Some(5), testnet, false), Err(Setback::Refused(_))));
        assert!(matches!(check(Some(4), pubnet, true), Err(Setback::Refused(_))));
        assert!(matches!(check(None, testnet, true), Err(Setback::NotReady(_))));
    }
}
