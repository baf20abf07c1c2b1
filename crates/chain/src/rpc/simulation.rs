//! `simulateTransaction`.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_with::{DefaultOnNull, serde_as};

use super::wire::{Number, Xdr, excerpt};
use super::{Rpc, RpcError};
use crate::convert::to_base64;
use crate::xdr;

const METHOD: &str = "simulateTransaction";

/// What a simulation does about authorization.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthMode {
    /// Checks the entries that the transaction carries, signatures included.
    Enforce,
    /// Checks nothing, and returns the entries that the call would need.
    Record,
    /// As `Record`, and allows entries that are rooted below the top call.
    RecordAllowNonroot,
}

/// A call that would succeed.
#[derive(Clone)]
pub struct Simulation {
    /// The ledger that it ran on.
    pub latest_ledger: u32,
    /// The footprint, resources and resource fee for the transaction to declare.
    pub transaction_data: xdr::SorobanTransactionData,
    /// The resource fee, in stroops.
    pub min_resource_fee: i64,
    /// What the call returned.
    pub return_value: xdr::ScVal,
    /// The authorization entries that it needs.
    pub auth: Vec<xdr::SorobanAuthorizationEntry>,
    /// The events that contracts would publish, without diagnostics or those rolled back.
    pub events: Vec<xdr::ContractEvent>,
    /// The ledger entries that it would change, as they were before it.
    pub entries_before: Vec<xdr::LedgerEntry>,
    /// Archived entries that a transaction of its own must restore first.
    pub restoration: Option<Restoration>,
}

impl fmt::Debug for Simulation {
    // `auth` can hold signatures.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation")
            .field("latest_ledger", &self.latest_ledger)
            .field("min_resource_fee", &self.min_resource_fee)
            .field("return_value", &self.return_value)
            .finish_non_exhaustive()
    }
}

/// The `RestoreFootprint` transaction that a call needs before it.
#[serde_as]
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restoration {
    /// What that transaction declares.
    #[serde_as(as = "Xdr")]
    pub transaction_data: xdr::SorobanTransactionData,
}

/// A call that would fail.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the call would fail at ledger {latest_ledger}: {error}")]
pub struct SimulationFailure {
    /// The ledger that it ran on.
    pub latest_ledger: u32,
    /// The first line of the host's error, such as `HostError: Error(Contract, #13)`.
    pub error: String,
}

impl SimulationFailure {
    /// The code of the contract's own error, if that is what stopped the call.
    pub fn contract_error(&self) -> Option<u32> {
        self.error.split_once("Error(Contract, #")?.1.split_once(')')?.0.parse().ok()
    }

    /// Whether an authorization's nonce is already spent.
    pub fn is_replay(&self) -> bool {
        self.error.contains("Error(Auth, ExistingValue)")
    }

    /// What the error means when the call was an asset's `transfer`.
    pub fn transfer_problem(&self) -> Option<&'static str> {
        let has = |error| self.error.contains(error);
        Some(match self.contract_error() {
            Some(6) => "the payer's or the payee's account does not exist",
            Some(10) => "the payer's balance is too low, or the payee's trustline is full",
            Some(11) => "the issuer has frozen the payer's or the payee's balance",
            Some(13) => "the payer or the payee has no trustline for the asset",
            _ if self.is_replay() => "the payment's nonce is already spent",
            _ if has("Error(Auth, InvalidInput)") => "the payment's signature has expired",
            _ if has("Error(Auth, InvalidAction)") => {
                "the payer did not sign this transfer, or its policy refuses it"
            }
            _ => return None,
        })
    }
}

#[serde_as]
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    #[serde_as(as = "Number")]
    latest_ledger: u32,
    error: Option<String>,
    #[serde_as(as = "Option<Xdr>")]
    transaction_data: Option<xdr::SorobanTransactionData>,
    #[serde_as(as = "Option<Number>")]
    min_resource_fee: Option<i64>,
    #[serde(default)]
    #[serde_as(as = "DefaultOnNull")]
    results: Vec<CallResult>,
    #[serde(default)]
    #[serde_as(as = "DefaultOnNull<Vec<Xdr>>")]
    events: Vec<xdr::DiagnosticEvent>,
    restore_preamble: Option<Restoration>,
    #[serde(default)]
    #[serde_as(as = "DefaultOnNull")]
    state_changes: Vec<StateChange>,
}

impl Answer {
    /// stellar-rpc reports its own overload and database errors where it reports the call's.
    fn unless_node_failed(self) -> Result<Self, RpcError> {
        const INTERNAL_ERROR: i64 = -32603;
        const SIGNS: [&str; 8] = [
            "preflight queue",
            "preflight worker pool",
            "read transaction",
            "database",
            "context ",
            "DB is empty",
            "missing meta",
            "captive core",
        ];
        // A host error's event log can quote a contract's own words.
        let own = self.error.as_deref().filter(|error| !error.contains("HostError"));
        match own.filter(|error| SIGNS.iter().any(|sign| error.contains(sign))) {
            Some(error) => Err(RpcError::Refused {
                method: METHOD,
                code: INTERNAL_ERROR,
                message: excerpt(error),
            }),
            None => Ok(self),
        }
    }
}

#[serde_as]
#[derive(Deserialize)]
struct StateChange {
    #[serde_as(as = "Option<Xdr>")]
    before: Option<xdr::LedgerEntry>,
}

#[serde_as]
#[derive(Default, Deserialize)]
struct CallResult {
    #[serde_as(as = "Option<Xdr>")]
    xdr: Option<xdr::ScVal>,
    #[serde(default)]
    #[serde_as(as = "DefaultOnNull<Vec<Xdr>>")]
    auth: Vec<xdr::SorobanAuthorizationEntry>,
}

impl Rpc {
    /// `simulateTransaction`. The inner result is the call's own: the node answered either way.
    pub async fn simulate_transaction(
        &self,
        transaction: &xdr::Transaction,
        mode: AuthMode,
    ) -> Result<Result<Simulation, SimulationFailure>, RpcError> {
        let envelope = crate::transaction::unsigned(transaction.clone());
        let params = json!({"transaction": to_base64(&envelope), "authMode": mode});
        let answer = self.0.call(METHOD, Some(params), Answer::unless_node_failed).await?;
        let latest_ledger = answer.latest_ledger;
        if let Some(error) = answer.error.filter(|error| !error.is_empty()) {
            return Ok(Err(SimulationFailure { latest_ledger, error: excerpt(&error) }));
        }
        let Some(transaction_data) = answer.transaction_data else {
            return Err(RpcError::malformed(METHOD, "it has neither an error nor transactionData"));
        };
        let result = answer.results.into_iter().next().unwrap_or_default();
        let published = answer.events.into_iter().filter(|event| {
            event.in_successful_contract_call
                && event.event.type_ == xdr::ContractEventType::Contract
        });
        Ok(Ok(Simulation {
            latest_ledger,
            min_resource_fee: answer.min_resource_fee.unwrap_or(transaction_data.resource_fee),
            transaction_data,
            return_value: result.xdr.unwrap_or(xdr::ScVal::Void),
            auth: result.auth,
            events: published.map(|event| event.event).collect(),
            entries_before: answer.state_changes.into_iter().filter_map(|it| it.before).collect(),
            restoration: answer.restore_preamble,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overloaded_node_is_an_outage_and_not_a_failed_call() {
        let is_outage = |error: &str| {
            let answer: Answer =
                serde_json::from_value(json!({"latestLedger": 1, "error": error})).unwrap();
            answer.unless_node_failed().is_err_and(|error| error.is_outage())
        };
        assert!(is_outage("preflight queue full"));
        assert!(is_outage("database is locked"));
        assert!(is_outage("DB is empty"));
        assert!(is_outage("missing meta for latest ledger (7)"));
        assert!(is_outage("could not query captive core: connection refused"));
        assert!(!is_outage("HostError: Error(Contract, #10)\n\"preflight queue full\""));
        assert!(!is_outage("Transaction contains more than one operation"));
    }
}
