//! What a sweep would do, with nothing signed, sent or written.

use serde::Serialize;
use serde_json::{Value, json};
use stellar_agent_chain::{Holdings, Receiver};
use stellar_agent_protocol::{AccountId, Amount};

use super::{PayoutError, Payouts, Skipped, due::Due, minor};

/// A sweep's dry run.
#[derive(Debug, Serialize)]
pub struct Preview {
    /// Who is due and can receive.
    pub payable: Vec<Payable>,
    /// What they are due, in cents.
    pub payable_minor: i64,
    /// Who is due and would stay owed.
    pub skipped: Vec<Skipped>,
    /// The key that would pay.
    pub signer: SignerState,
}

impl Preview {
    /// As the API and `--json` show it.
    pub fn to_json(&self) -> Value {
        let mut shown = json!(self);
        (shown["ok"], shown["dry_run"]) = (true.into(), true.into());
        shown
    }
}

/// A payout that a sweep would make.
#[derive(Debug, Serialize)]
pub struct Payable {
    /// Whose.
    pub provider_id: String,
    /// Its registration.
    pub registration: i64,
    /// Where to.
    pub payout_address: Receiver,
    /// In cents.
    pub amount_minor: i64,
    /// In base units.
    pub amount_atomic: Amount,
}

/// Whether a sweep could be paid for.
#[derive(Debug, Default, Serialize)]
pub struct SignerState {
    /// Whether this process holds a key.
    pub configured: bool,
    /// The key's account.
    pub account: Option<AccountId>,
    /// Its USDC.
    pub usdc_atomic: Amount,
    /// The XLM that it can spend on fees.
    pub spendable_xlm_atomic: Amount,
    /// Whether it holds the USDC for all that is payable.
    pub covers_payable: bool,
}

impl Payouts {
    /// What [`sweep`](Self::sweep) would find now, if it paid from `account`.
    pub async fn preview(
        &self,
        account: Option<AccountId>,
        minimum: Amount,
    ) -> Result<Preview, PayoutError> {
        let rpc = self.clock.rpc();
        let Due { orders, held_back: mut skipped } = self.due(account, minimum).await?;
        let mut payable = Vec::new();
        for (order, standing) in self.standings(orders).await? {
            match order.check_payee(rpc.network(), &standing) {
                Err(error) => skipped.push(Skipped::because(&order, &error)),
                Ok(()) => payable.push(Payable {
                    provider_id: order.payee.provider_id,
                    registration: order.payee.registration,
                    payout_address: order.address,
                    amount_minor: minor(order.amount),
                    amount_atomic: order.amount,
                }),
            }
        }
        let payable_minor = payable.iter().map(|payable| payable.amount_minor).sum();
        let mut signer =
            SignerState { configured: account.is_some(), account, ..Default::default() };
        if let Some(account) = account
            && let Some(holdings) = Holdings::of(rpc, account).await?
        {
            signer.usdc_atomic = holdings.usdc();
            signer.spendable_xlm_atomic = holdings.spendable_xlm;
            signer.covers_payable = minor(holdings.usdc()) >= payable_minor;
        }
        Ok(Preview { payable, payable_minor, skipped, signer })
    }
}
