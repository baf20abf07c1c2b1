//! `wallet fund`.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use stellar_agent_payment_client::{FundStep, Funding, Holdings, Keys, Wallet};
use stellar_agent_protocol::{AccountId, Amount, Network};

use super::{balances, balances_json, key};
use crate::cli::output::{fields, log, print, print_json, usdc};
use crate::cli::{Session, flags};

pub const DEFAULT_TEST_USDC: &str = "10";

/// Get XLM, the USDC trustline and test USDC; on mainnet, learn what to send
///
/// It takes only the steps that are missing, so it is safe to repeat.
#[derive(Args)]
#[command(after_help = "Examples:
  stellar-pay wallet fund
  stellar-pay wallet fund --dev --amount 50")]
pub struct Fund {
    /// Top the wallet up to this much test USDC
    #[arg(long, value_name = "USDC", default_value = DEFAULT_TEST_USDC, value_parser = flags::usdc)]
    amount: Amount,
}

impl Fund {
    pub async fn run(self, session: &Session) -> Result<()> {
        let wallet = session.wallet().await?;
        let funded = fund(session, &wallet, wallet.keys(), self.amount).await?;
        if session.json { print_json(&funded.json()) } else { print(funded.text()) }
    }
}

pub struct Funded {
    address: AccountId,
    funding: Funding,
}

pub async fn fund(
    session: &Session,
    wallet: &Wallet,
    keys: Keys,
    amount: Amount,
) -> Result<Funded> {
    let (address, signer) = (keys.address()?, key::signing_keys(keys)?.signer()?);
    let announce = |step| match step {
        FundStep::Friendbot => log("Asking friendbot for test XLM…"),
        FundStep::Trustline => log("Adding the USDC trustline…"),
        FundStep::Buy(amount) => log(format!("Buying {} with test XLM…", usdc(amount))),
    };
    let funding = session.client(wallet).await?.fund(&signer, amount, announce).await?;
    Ok(Funded { address, funding })
}

impl Funded {
    pub fn text(&self) -> String {
        let lines = [("Address", self.address.to_string()), ("Balance", balances(self.holdings()))];
        let next = self.next().map(|next| format!("\n\n{next}"));
        fields(lines) + &next.unwrap_or_default()
    }

    pub fn json(&self) -> Value {
        json!({
            "address": self.address,
            "ready": matches!(self.funding, Funding::Ready(_)),
            "balances": balances_json(self.holdings()),
            "next": self.next(),
        })
    }

    fn holdings(&self) -> Option<Holdings> {
        match self.funding {
            Funding::NeedsXlm(holdings) => holdings,
            Funding::NeedsUsdc(holdings) | Funding::Ready(holdings) => Some(holdings),
        }
    }

    fn next(&self) -> Option<String> {
        let (address, issuer) = (self.address, Network::Pubnet.usdc_issuer());
        match self.funding {
            Funding::NeedsXlm(_) => Some(format!(
                "Step 1 of 2: back up the key (`stellar-pay wallet export`), and send 2 XLM to \
                 {address} from an exchange or another wallet. It needs no memo.\n\
                 Then run `stellar-pay wallet fund` to add the USDC trustline. \
                 The account cannot receive USDC before that."
            )),
            Funding::NeedsUsdc(_) => Some(format!(
                "Step 2 of 2: send USDC to {address}, choosing Stellar as the network. It needs \
                 no memo. The issuer is Circle, {issuer}.\n\
                 Send only what you could bear to lose: the balance is the hard limit."
            )),
            Funding::Ready(_) => None,
        }
    }
}
