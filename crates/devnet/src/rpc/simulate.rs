//! `simulateTransaction`. A call that fails is still a successful reply, with `error` set.

use serde::Deserialize;
use serde_json::{Value, json};
use soroban_env_host::e2e_invoke::RecordingInvocationAuthMode;
use soroban_simulation::simulation::LedgerEntryDiff;
use stellar_xdr::{Memo, OperationBody, TransactionEnvelope};

use super::{Answer, RpcError, transactions::encode_all};
use crate::{
    codec,
    ledger::{
        simulate::{Simulated, Simulation, SimulationFailure},
        state::Ledger,
        transaction,
    },
    node::Node,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    transaction: String,
    resource_config: Option<ResourceConfig>,
    auth_mode: Option<String>,
    use_upgraded_auth: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResourceConfig {
    instruction_leeway: Option<u32>,
}

pub fn simulate(node: &Node, request: Request) -> Answer {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).map_err(RpcError::internal)?;
    let state = node.view().state;
    let mut reply = match run(node, &state, request, seed) {
        Ok(Simulated { return_value, auth, data, changes, events }) => json!({
            "transactionData": codec::to_base64(&data),
            "minResourceFee": data.resource_fee.to_string(),
            "results": [{ "auth": encode_all(&auth), "xdr": codec::to_base64(&return_value) }],
            "stateChanges": Value::from_iter(changes.iter().filter_map(state_change)),
            "events": encode_all(&events),
        }),
        Err(SimulationFailure { message, events }) => {
            json!({ "error": message, "events": encode_all(&events) })
        }
    };
    reply["latestLedger"] = state.sequence().into();
    Ok(reply)
}

fn run(
    node: &Node,
    state: &Ledger,
    request: Request,
    seed: [u8; 32],
) -> Result<Simulated, SimulationFailure> {
    let refuse = |message: &str| Err(message.to_owned().into());
    let Ok(envelope) = codec::from_base64::<TransactionEnvelope>(&request.transaction) else {
        return refuse("Could not unmarshal transaction");
    };
    let (transaction, _) = transaction::open(&envelope);
    let [operation] = &transaction.operations[..] else {
        return refuse("Transaction must contain exactly one operation");
    };
    let OperationBody::InvokeHostFunction(call) = &operation.body else {
        let name = operation.body.name();
        return refuse(&format!("Transaction contains unsupported operation type: {name}"));
    };
    if transaction.memo != Memo::None {
        return refuse("Transaction contains a memo. Soroban transactions do not support memos.");
    }
    let record = |root_only| {
        RecordingInvocationAuthMode::recording(root_only, request.use_upgraded_auth == Some(true))
    };
    let auth = match (request.auth_mode.as_deref().unwrap_or(""), call.auth.is_empty()) {
        ("enforce", _) | ("", false) => RecordingInvocationAuthMode::Enforcing(call.auth.to_vec()),
        ("" | "record", true) => record(true),
        ("record_allow_nonroot", true) => record(false),
        ("record" | "record_allow_nonroot", false) => {
            return refuse("cannot record authorization: the operation already has auth entries");
        }
        _ => return refuse("authMode must be enforce, record or record_allow_nonroot"),
    };
    let source = operation.source_account.as_ref().unwrap_or(&transaction.source_account);
    let simulation = Simulation {
        // The call is judged as if it were in the next ledger, which is the first it can enter.
        ledger: node.rules.ledger_info(state.sequence() + 1, node.time_after(state)),
        source: &source.clone().account_id(),
        function: call.host_function.clone(),
        auth,
        instruction_leeway: request
            .resource_config
            .and_then(|it| it.instruction_leeway)
            .unwrap_or(0),
        seed,
    };
    simulation.run(&node.rules, &state.entries)
}

fn state_change(change: &LedgerEntryDiff) -> Option<Value> {
    let (before, after) = (change.state_before.as_ref(), change.state_after.as_ref());
    let kind = match (before, after) {
        (None, _) => "created",
        (_, None) => "deleted",
        _ => "updated",
    };
    Some(json!({
        "type": kind,
        "key": codec::to_base64(&before.or(after)?.to_key()),
        "before": before.map(codec::to_base64),
        "after": after.map(codec::to_base64),
    }))
}
