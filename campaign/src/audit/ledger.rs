//! Every USDC transfer on the ledger, read from each transaction's own events.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use stellar_xdr::{
    ContractEvent, ContractEventBody, Limits, Memo, ReadXdr, ScVal, TransactionEnvelope,
};

use super::payment::{Payment, transaction_in};

/// The most that `getTransactions` gives at once.
const PAGE: usize = 200;
const PAGE_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Ledger {
    pub transfers: Vec<Transfer>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Transfer {
    pub transaction: String,
    pub from: String,
    pub to: String,
    pub amount: i128,
    /// The signed payment that its transaction carried out.
    pub payment: Option<Payment>,
    pub memo_hash: Option<[u8; 32]>,
}

#[derive(Deserialize)]
struct Reply {
    result: Option<Page>,
    #[serde(default)]
    error: Value,
}

#[derive(Deserialize)]
struct Page {
    transactions: Vec<Applied>,
    cursor: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Applied {
    status: String,
    tx_hash: String,
    envelope_xdr: String,
    events: Events,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Events {
    /// A list for each operation.
    contract_events_xdr: Vec<Vec<String>>,
}

impl Ledger {
    /// A node that has forgotten `first_ledger` refuses, so no transfer is passed over in silence.
    pub async fn read(rpc_url: &str, usdc: &str, first_ledger: u32) -> Result<Self> {
        let http = reqwest::Client::builder().no_proxy().timeout(PAGE_DEADLINE).build()?;
        let mut ledger = Self::default();
        let mut params = json!({ "startLedger": first_ledger, "pagination": { "limit": PAGE } });
        loop {
            let request =
                json!({ "jsonrpc": "2.0", "id": 1, "method": "getTransactions", "params": params });
            let response = http.post(rpc_url).json(&request).send().await?.error_for_status()?;
            let Reply { result, error } = response.json().await?;
            let page = result.with_context(|| format!("getTransactions answered {error}"))?;
            for applied in page.transactions.iter().filter(|it| it.status == "SUCCESS") {
                ledger.add(applied, usdc).with_context(|| format!("in {}", applied.tx_hash))?;
            }
            if page.transactions.len() < PAGE {
                return Ok(ledger);
            }
            params = json!({ "pagination": { "cursor": page.cursor, "limit": PAGE } });
        }
    }

    fn add(&mut self, applied: &Applied, usdc: &str) -> Result<()> {
        let envelope = TransactionEnvelope::from_xdr_base64(&applied.envelope_xdr, Limits::none())?;
        let transaction = transaction_in(&envelope)?;
        let memo_hash = match &transaction.memo {
            Memo::Hash(hash) => Some(hash.0),
            _ => None,
        };
        for event in applied.events.contract_events_xdr.iter().flatten() {
            let event = ContractEvent::from_xdr_base64(event, Limits::none())?;
            let ContractEventBody::V0(body) = &event.body;
            let [ScVal::Symbol(name), ScVal::Address(from), ScVal::Address(to), ..] =
                body.topics.as_slice()
            else {
                continue;
            };
            let is_usdc = event.contract_id.as_ref().is_some_and(|id| id.to_string() == usdc);
            if !is_usdc || name.as_slice() != b"transfer" {
                continue;
            }
            let transfer = Transfer {
                transaction: applied.tx_hash.clone(),
                from: from.to_string(),
                to: to.to_string(),
                amount: amount_in(&body.data)?,
                payment: Payment::in_transaction(transaction),
                memo_hash,
            };
            let is_as_signed = transfer.payment.as_ref().is_none_or(|signed| {
                (&signed.payer, &signed.payee, signed.amount)
                    == (&transfer.from, &transfer.to, transfer.amount)
            });
            ensure!(is_as_signed, "the transfer is not the one that was signed");
            self.transfers.push(transfer);
        }
        Ok(())
    }
}

/// CAP-67: a bare amount, or a map that also has the memo.
fn amount_in(data: &ScVal) -> Result<i128> {
    match data {
        ScVal::I128(amount) => Ok(amount.into()),
        ScVal::Map(Some(map)) => {
            let is_amount =
                |key: &ScVal| matches!(key, ScVal::Symbol(it) if it.as_slice() == b"amount");
            amount_in(&map.iter().find(|entry| is_amount(&entry.key)).context("no amount")?.val)
        }
        other => bail!("a transfer's amount is a {}", other.name()),
    }
}
