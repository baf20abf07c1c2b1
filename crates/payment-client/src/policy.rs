//! What a wallet may pay. No I/O.

use serde::{Deserialize, Serialize};
use stellar_agent_chain::registry::Validator;
use stellar_agent_protocol::verification::Level;
use stellar_agent_protocol::{Address, Amount, Network};

use crate::{Refusal, Terms};

/// A wallet's limits. No approval lifts them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Policy {
    /// The most that one payment may be. The default is 0.10 USDC.
    pub max_per_payment: Amount,
    /// The most in any 24 hours, on each network. The default is 1.00 USDC.
    pub max_per_day: Amount,
    /// The most that is paid without asking. The default, zero, always asks.
    pub auto_approve: Amount,
    /// If there are any, only these are paid.
    pub allowed_payees: Vec<Address>,
    /// These are never paid, even if they are allowed too.
    pub blocked_payees: Vec<Address>,
    /// The level that one of `validators` must have anchored for the manifest and its payee.
    pub min_level: Level,
    /// Whose word on a level counts.
    pub validators: Vec<Validator>,
    /// Whether real money may be spent.
    pub allow_pubnet: bool,
}

/// What a payment that is within the policy still needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    /// Nothing: it is within auto-approve.
    Automatic,
    /// A person's yes, which must be the owner's if the wallet has a passphrase.
    Ask,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            max_per_payment: Amount::from_units(1_000_000),
            max_per_day: Amount::from_units(10_000_000),
            auto_approve: Amount::ZERO,
            allowed_payees: Vec::new(),
            blocked_payees: Vec::new(),
            min_level: Level::None,
            validators: Vec::new(),
            allow_pubnet: false,
        }
    }
}

impl Policy {
    /// Holds `terms` to every limit but the two that need more than the terms: the day's budget and
    /// the level. [`PaymentClient::assess`](crate::PaymentClient::assess) checks them all.
    pub fn decide(&self, terms: &Terms) -> Result<Decision, Refusal> {
        let Terms { price, pay_to, network, .. } = *terms;
        if network == Network::Pubnet && !self.allow_pubnet {
            Err(Refusal::Pubnet)
        } else if self.blocked_payees.contains(&pay_to) {
            Err(Refusal::BlockedPayee(pay_to))
        } else if !self.allowed_payees.is_empty() && !self.allowed_payees.contains(&pay_to) {
            Err(Refusal::UnlistedPayee(pay_to))
        } else if price > self.max_per_payment {
            Err(Refusal::PerPayment { price, limit: self.max_per_payment })
        } else if self.auto_approve > Amount::ZERO && price <= self.auto_approve {
            Ok(Decision::Automatic)
        } else {
            Ok(Decision::Ask)
        }
    }

    /// Whether any one limit is looser than in `old`, whatever the others are.
    ///
    /// A new validator counts even with no minimum level, since it would be believed once the
    /// owner set one.
    pub fn loosens(&self, old: &Self) -> bool {
        // Every field is named, so that a new one cannot be forgotten here.
        let Self {
            max_per_payment,
            max_per_day,
            auto_approve,
            allowed_payees,
            blocked_payees,
            min_level,
            validators,
            allow_pubnet,
        } = self;
        let allows_more = allowed_payees.is_empty() || adds(allowed_payees, &old.allowed_payees);
        *max_per_payment > old.max_per_payment
            || *max_per_day > old.max_per_day
            || *auto_approve > old.auto_approve
            || (!old.allowed_payees.is_empty() && allows_more)
            || adds(&old.blocked_payees, blocked_payees)
            || *min_level < old.min_level
            || adds(validators, &old.validators)
            || (*allow_pubnet && !old.allow_pubnet)
    }
}

/// Whether `list` has something that `other` lacks.
fn adds<T: PartialEq>(list: &[T], other: &[T]) -> bool {
    list.iter().any(|item| !other.contains(item))
}

#[cfg(test)]
mod tests {
    use stellar_agent_protocol::AccountId;

    use super::*;

    fn payee(byte: u8) -> Address {
        AccountId([byte; 32]).into()
    }

    #[test]
    fn each_field_loosens_one_way_and_tightening_another_does_not_make_up_for_it() {
        let strict = Policy {
            allowed_payees: vec![payee(1), payee(2)],
            blocked_payees: vec![payee(3)],
            min_level: Level::Payable,
            validators: vec![AccountId([4; 32]).into()],
            ..Policy::default()
        };
        let loosenings: [fn(&mut Policy); 9] = [
            |it| it.max_per_payment = Amount::from_units(1_000_001),
            |it| it.max_per_day = Amount::from_units(10_000_001),
            |it| it.auto_approve = Amount::from_units(1),
            |it| it.allowed_payees.push(payee(5)),
            |it| it.allowed_payees.clear(),
            |it| it.blocked_payees.clear(),
            |it| it.min_level = Level::Described,
            |it| it.validators.push(AccountId([5; 32]).into()),
            |it| it.allow_pubnet = true,
        ];
        assert!(!strict.loosens(&strict));
        for loosen in loosenings {
            let mut loose = strict.clone();
            loosen(&mut loose);
            assert!(loose.loosens(&strict) && !strict.loosens(&loose), "{loose:?}");
            loose.max_per_day = loose.max_per_day.saturating_sub(Amount::from_units(2));
            loose.max_per_payment = loose.max_per_payment.saturating_sub(Amount::from_units(2));
            loosen(&mut loose);
            assert!(loose.loosens(&strict), "{loose:?}");
        }

        let swaps: [fn(&mut Policy); 4] = [
            |it| it.allowed_payees[0] = payee(5),
            |it| it.blocked_payees[0] = payee(5),
            |it| it.validators[0].account = AccountId([5; 32]),
            |it| it.validators[0].public_url = Some("https://elsewhere.example".into()),
        ];
        for swap in swaps {
            let mut other = strict.clone();
            swap(&mut other);
            assert!(other.loosens(&strict) && strict.loosens(&other), "{other:?}");
        }
    }
}
