//! The three limits that a newcomer chooses.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use stellar_agent_payment_client::Policy;
use stellar_agent_protocol::Amount;

use super::ask;
use crate::cli::flags;
use crate::cli::output::usdc;

/// 5 USDC. A person sees it before it applies; without one, the policy's own default stays.
const SUGGESTED_PER_DAY: Amount = Amount::from_units(50_000_000);

#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Limits {
    /// The most to spend in any 24 hours
    #[arg(long, value_name = "USDC", value_parser = flags::usdc)]
    max_per_day: Option<Amount>,
    /// The most that one call may cost
    #[arg(long, value_name = "USDC", value_parser = flags::usdc)]
    max_per_payment: Option<Amount>,
    /// Pay up to this much for a call without asking; 0 always asks
    #[arg(long, value_name = "USDC", value_parser = flags::usdc)]
    auto_approve: Option<Amount>,
}

impl Limits {
    /// Only a policy that nobody has changed yet is asked about.
    pub fn apply(&self, mut policy: Policy, asks: bool) -> Result<Policy> {
        let asks = asks && policy == Policy::default();
        let choose = |flag: Option<Amount>, what: &str, current, suggested: Amount| match flag {
            Some(amount) => Ok(amount),
            None if asks => {
                let question = format!("{what}, in USDC? [{}]", suggested.usdc());
                ask(&question, suggested, |answer| flags::usdc(answer.trim_start_matches('$')))
            }
            None => Ok(current),
        };
        let (day, call) = (policy.max_per_day, policy.max_per_payment);
        let day = choose(self.max_per_day, "Most to spend in a day", day, SUGGESTED_PER_DAY)?;
        let call = choose(self.max_per_payment, "Most for one call", call, call.min(day))?;
        policy.auto_approve =
            choose(self.auto_approve, "Most to pay without asking you", policy.auto_approve, call)?;
        (policy.max_per_day, policy.max_per_payment) = (day, call);
        Ok(policy)
    }
}

pub fn describe(policy: &Policy) -> String {
    let asks = match policy.auto_approve {
        Amount::ZERO => "every payment".to_owned(),
        amount => format!("a payment over {}", usdc(amount)),
    };
    let (day, call) = (usdc(policy.max_per_day), usdc(policy.max_per_payment));
    format!("It spends at most {day} a day and {call} a call, and asks you about {asks}.")
}

pub fn json(policy: &Policy) -> Value {
    json!({
        "maxPerDay": policy.max_per_day.usdc().to_string(),
        "maxPerPayment": policy.max_per_payment.usdc().to_string(),
        "autoApprove": policy.auto_approve.usdc().to_string(),
    })
}
