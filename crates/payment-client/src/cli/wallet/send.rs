//! `wallet send`.

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use stellar_agent_payment_client::{Asset, Memo, Receiver, SendOrder, SendPlan, Sent};
use stellar_agent_protocol::{AccountId, Amount, Network};
use stellar_agent_transport::cli::UsageError;

use super::{UNGUARDED, key};
use crate::cli::output::{self, fields, log, print, print_json};
use crate::cli::{Session, flags, prompt};

/// Send USDC or XLM out of the wallet
///
/// The spending limits do not apply, and the owner's passphrase is needed once one is set. After a
/// crash or a lost answer, repeat the command: it finishes the first transfer and makes no second.
#[derive(Args)]
#[command(after_help = "Examples:
  stellar-pay wallet send G… 2.5
  stellar-pay wallet send G… 20 --memo-id 1234567
  stellar-pay wallet send G… 3 --asset xlm")]
pub struct SendCommand {
    /// The receiver: a G…, M… or C… address
    // Parsed here, because clap would print a secret key that was pasted by mistake.
    to: String,
    /// How much, such as 2.5
    #[arg(value_parser = flags::usdc)]
    amount: Amount,
    /// What to send
    #[arg(long, default_value = "usdc", ignore_case = true)]
    asset: Asset,
    /// A text memo, of at most 28 bytes
    #[arg(long, value_name = "TEXT")]
    memo: Option<String>,
    /// A number as the memo, as many exchanges ask
    #[arg(long, value_name = "N", conflicts_with = "memo", value_parser = flags::trimmed::<u64>)]
    memo_id: Option<u64>,
    /// Send although the same was sent in the last 24 hours
    #[arg(long)]
    again: bool,
    /// Do not ask for confirmation; this does not replace the passphrase
    #[arg(long, short)]
    yes: bool,
}

impl SendCommand {
    pub async fn run(self, session: &Session) -> Result<()> {
        let to: Receiver = self.to.parse().map_err(UsageError::new)?;
        let text = self.memo.as_deref().map(str::trim).filter(|text| !text.is_empty());
        let memo = text.map(|text| Memo::Text(text.to_owned())).or(self.memo_id.map(Memo::Id));
        let order = SendOrder { to, amount: self.amount, asset: self.asset, memo };

        let wallet = session.wallet().await?;
        let (from, client) = (wallet.keys().address()?, session.client(&wallet).await?);
        let sender = wallet.sender(&client, from).await?;
        if let Some(sent) = sender.finish().await? {
            log(format!("Finished an interrupted send of {}.", sent.order));
            if sent.order == order {
                return report(session, &sent);
            }
        }

        let plan = sender.plan(order, self.again).await?;
        log(describe(&plan, from, client.rpc().network()));
        let owner = session.owner(&wallet, "send money").await?;
        if owner.is_none() {
            log(UNGUARDED);
        }
        if !self.yes {
            ensure!(
                prompt::has_terminal(),
                "nothing was sent; confirm in a terminal, or add --yes"
            );
            ensure!(prompt::confirm("Send it? This cannot be undone.")?, "nothing was sent");
        }
        let signer = key::signer(&wallet).await?;
        log("Sending…");
        report(session, &sender.send(plan, &signer, owner.as_ref()).await?)
    }
}

fn describe(plan: &SendPlan, from: AccountId, network: Network) -> String {
    let SendOrder { to, amount, asset, memo } = plan.order();
    let new = if plan.creates_account() { " (a new account, which this creates)" } else { "" };
    let memo = match memo {
        Some(Memo::Text(text)) => format!("{text:?} (text)"),
        Some(Memo::Id(id)) => format!("{id} (id)"),
        None => "none".to_owned(),
    };
    fields([
        ("Send", format!("{} {asset}", amount.usdc())),
        ("From", from.to_string()),
        ("To", format!("{to}{new}")),
        ("Memo", memo),
        ("Fee", format!("at most {} XLM", plan.max_fee().usdc())),
        ("Network", output::network(network).to_owned()),
    ])
}

fn report(session: &Session, Sent { order, settlement }: &Sent) -> Result<()> {
    if !session.json {
        return print(format!("Sent {order}, in transaction {}.", settlement.transaction));
    }
    print_json(&json!({
        "to": order.to,
        "amount": order.amount.usdc().to_string(),
        "asset": order.asset,
        "memo": order.memo,
        "transaction": settlement.transaction,
        "ledger": settlement.ledger,
    }))
}
