//! `policy`: showing and changing the wallet's limits.

use std::fmt::Display;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;
use stellar_agent_chain::registry::Validator;
use stellar_agent_payment_client::{Policy, Wallet, WalletError};
use stellar_agent_protocol::verification::Level;
use stellar_agent_protocol::{Address, Amount};
use stellar_agent_transport::cli::UsageError;

use super::Session;
use super::flags::{self, trimmed};
use super::output::{fields, print, print_json, usdc};

const EXAMPLES: &str = "\
Examples:
  stellar-pay policy
  stellar-pay policy set --max-per-payment 0.25 --max-per-day 5 --auto-approve 0.05
  stellar-pay policy set --block G…
  stellar-pay policy set --min-level 2 --validator G…@https://verifier.example.com
  stellar-pay policy reset

Once the wallet has an owner passphrase, loosening any limit needs it.";

/// Show or change the wallet's limits
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Limits {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Show the limits, and what is left of the day's budget
    #[command(after_help = EXAMPLES)]
    Show,
    /// Change some limits, and leave the others
    #[command(after_help = EXAMPLES)]
    Set(Box<Changes>),
    /// Go back to the default limits
    #[command(after_help = EXAMPLES)]
    Reset,
}

#[derive(Args)]
#[command(about = None, long_about = None)]
#[group(required = true)]
struct Changes {
    /// The most for one call
    #[arg(long, value_name = "USDC", value_parser = flags::usdc)]
    max_per_payment: Option<Amount>,
    /// The most in any 24 hours
    #[arg(long, value_name = "USDC", value_parser = flags::usdc)]
    max_per_day: Option<Amount>,
    /// Pay up to this much for a call without asking; 0 always asks
    #[arg(long, value_name = "USDC", value_parser = flags::usdc)]
    auto_approve: Option<Amount>,
    /// Add a payee to those allowed. Once there is one, no other is paid
    #[arg(long, value_name = "PAYEE", value_parser = trimmed::<Address>)]
    allow: Vec<Address>,
    /// Take a payee off those allowed
    #[arg(long, value_name = "PAYEE", value_parser = trimmed::<Address>)]
    disallow: Vec<Address>,
    /// Empty the list of allowed payees, so that any but the blocked are paid
    #[arg(long, conflicts_with = "allow")]
    allow_any: bool,
    /// Never pay this payee
    #[arg(long, value_name = "PAYEE", value_parser = trimmed::<Address>)]
    block: Vec<Address>,
    /// Take a payee off those blocked
    #[arg(long, value_name = "PAYEE", value_parser = trimmed::<Address>)]
    unblock: Vec<Address>,
    /// The verified level that a provider needs: 0 none, 1 described, 2 payable, 3 recoverable
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    min_level: Option<Level>,
    /// Believe this validator's word on levels
    #[arg(long, value_name = "G…[@URL]", value_parser = trimmed::<Validator>)]
    validator: Vec<Validator>,
    /// Stop believing this validator
    #[arg(long, value_name = "G…", value_parser = trimmed::<Validator>)]
    remove_validator: Vec<Validator>,
    /// Let the wallet spend real money, on mainnet
    #[arg(long, value_name = "true|false", num_args = 0..=1, default_missing_value = "true", hide_possible_values = true)]
    allow_pubnet: Option<bool>,
}

fn level(text: &str) -> Result<Level, &'static str> {
    let level = trimmed::<usize>(text).ok().and_then(|number| Level::ALL.get(number));
    level.copied().ok_or("expected a level from 0 to 3")
}

impl Limits {
    pub async fn run(self, session: &Session) -> Result<()> {
        let wallet = session.wallet().await?;
        match self.action {
            None | Some(Action::Show) => {}
            Some(Action::Set(changes)) => {
                store(session, &wallet, changes.applied_to(wallet.policy().await?)?).await?;
            }
            Some(Action::Reset) => store(session, &wallet, Policy::default()).await?,
        }
        show(&wallet, session.json).await
    }
}

impl Changes {
    fn applied_to(self, mut policy: Policy) -> Result<Policy, UsageError> {
        let had_allowed = !policy.allowed_payees.is_empty();
        edit(&mut policy.allowed_payees, self.allow, &self.disallow, |payee| *payee);
        if self.allow_any {
            policy.allowed_payees.clear();
        } else if policy.allowed_payees.is_empty() && (had_allowed || !self.disallow.is_empty()) {
            return Err(UsageError::new(
                "with no payee left on the allowed list, any would be paid; add --allow-any if you \
                 mean that, or use --block",
            ));
        }
        edit(&mut policy.blocked_payees, self.block, &self.unblock, |payee| *payee);
        edit(&mut policy.validators, self.validator, &self.remove_validator, |it| it.account);
        Ok(Policy {
            max_per_payment: self.max_per_payment.unwrap_or(policy.max_per_payment),
            max_per_day: self.max_per_day.unwrap_or(policy.max_per_day),
            auto_approve: self.auto_approve.unwrap_or(policy.auto_approve),
            min_level: self.min_level.unwrap_or(policy.min_level),
            allow_pubnet: self.allow_pubnet.unwrap_or(policy.allow_pubnet),
            ..policy
        })
    }
}

/// An added item replaces one with the same key.
fn edit<T, K: PartialEq>(list: &mut Vec<T>, added: Vec<T>, removed: &[T], key: fn(&T) -> K) {
    list.retain(|item| !removed.iter().any(|other| key(other) == key(item)));
    for item in added {
        list.retain(|other| key(other) != key(&item));
        list.push(item);
    }
}

/// The wallet decides whether the change needs its owner.
async fn store(session: &Session, wallet: &Wallet, policy: Policy) -> Result<()> {
    match wallet.set_policy(policy.clone(), None).await {
        Err(WalletError::OwnerNeeded) => {
            let owner = session.owner(wallet, "loosen the policy").await?;
            Ok(wallet.set_policy(policy, owner.as_ref()).await?)
        }
        stored => Ok(stored?),
    }
}

async fn show(wallet: &Wallet, json: bool) -> Result<()> {
    let (policy, budget) = (wallet.policy().await?, wallet.budget().await?);
    let has_passphrase = wallet.has_passphrase().await?;
    if json {
        return print_json(
            &json!({ "policy": policy, "budget": budget, "hasPassphrase": has_passphrase }),
        );
    }
    let auto_approve = match policy.auto_approve {
        Amount::ZERO => "always ask".to_owned(),
        most => format!("up to {}", usdc(most)),
    };
    let (spent, held, left) = (budget.spent.usdc(), budget.held.usdc(), usdc(budget.left));
    let passphrase = match has_passphrase {
        true => "set",
        false => "none, so anyone here can change these; set one with `stellar-pay passphrase`",
    };
    print(fields([
        ("Per payment", usdc(policy.max_per_payment)),
        ("Per 24 hours", usdc(policy.max_per_day)),
        ("Left", format!("{left} ({spent} spent, {held} held)")),
        ("Auto-approve", auto_approve),
        ("Allowed payees", listed(&policy.allowed_payees, "any")),
        ("Blocked payees", listed(&policy.blocked_payees, "none")),
        ("Minimum level", u8::from(policy.min_level).to_string()),
        ("Validators", listed(&policy.validators, "none")),
        ("Real money", if policy.allow_pubnet { "allowed" } else { "not allowed" }.to_owned()),
        ("Passphrase", passphrase.to_owned()),
    ]))
}

fn listed(items: &[impl Display], if_empty: &str) -> String {
    let items: Vec<_> = items.iter().map(ToString::to_string).collect();
    if items.is_empty() { if_empty.to_owned() } else { items.join(", ") }
}
