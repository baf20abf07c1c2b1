//! The JSON that a provider's `/execute` receives. It is built from facts alone: the signed
//! payment and the buyer's tokens never come near it.

use serde::Serialize;
use serde_json::{json, value::RawValue};
use stellar_agent_protocol::{Amount, Digest, Network, Timestamp};
use stellar_agent_provider_kit::Payer;
use stellar_agent_transport::Bytes;

use super::{Call, Capability, capability::DEFAULT_TASK_REF};
use crate::{credits::Spender, secrets::random, usd::CENT};

const DECIMALS: u32 = 7;

#[derive(Serialize)]
struct Execute<'a> {
    command: &'a str,
    task_ref: &'a str,
    tasks: [Task<'a>; 1],
    body: Body<'a>,
    account_id: &'a str,
    quote: Quote,
    authorization_context: Authorization<'a>,
}

#[derive(Serialize)]
struct Task<'a> {
    task_ref: &'a str,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    integration_id: Option<&'a str>,
    arguments: &'a RawValue,
}

#[derive(Serialize)]
struct Quote {
    quote_id: Digest,
    amount_minor: u128,
    unit: &'static str,
    amount_atomic: Amount,
    decimals: u32,
    asset: &'static str,
    network: Network,
}

#[derive(Serialize)]
struct Authorization<'a> {
    ok: bool,
    verification_mode: &'static str,
    wallet_id: &'a str,
    age_seconds: i64,
    payment_payload: PaymentFacts,
}

#[derive(Serialize)]
struct PaymentFacts {
    scheme: &'static str,
    network: Network,
    asset: &'static str,
    amount: Amount,
}

pub(super) fn paid(call: Call<'_>, network: Network) -> serde_json::Result<Bytes> {
    let Call { capability, job, price, .. } = call;
    let payer = &job.payer();
    let named = payer.to_string();
    let buyer = Spender::account_of(&named);
    let task_ref = capability.task_ref.as_deref().unwrap_or(DEFAULT_TASK_REF);
    let (verification_mode, scheme) = match payer {
        Payer::Stellar(_) => ("x402", "exact"),
        Payer::Account(_) => ("credits", "credits"),
    };
    let request = Execute {
        command: call.command,
        task_ref,
        tasks: [Task { task_ref }],
        body: Body {
            tool_name: capability.tool_name.as_deref(),
            integration_id: capability.integration_id.as_deref(),
            arguments: serde_json::from_slice(call.input)?,
        },
        account_id: buyer,
        quote: Quote {
            // Buyers choose job ids, and providers replay answers by this id: with the payer in
            // it, no buyer can ask for another's answer.
            quote_id: Digest::of(format!(
                "{} {} {payer}",
                job.id(),
                job.created_at().as_millisecond()
            )),
            amount_minor: price.units().unsigned_abs().div_ceil(CENT.units().unsigned_abs()),
            unit: "USD_CENTS",
            amount_atomic: price,
            decimals: DECIMALS,
            asset: "USDC",
            network,
        },
        authorization_context: Authorization {
            ok: true,
            verification_mode,
            wallet_id: buyer,
            age_seconds: Timestamp::now().duration_since(job.created_at()).as_secs().max(0),
            payment_payload: PaymentFacts { scheme, network, asset: "USDC", amount: job.price() },
        },
    };
    serde_json::to_vec(&request).map(Bytes::from)
}

pub(super) fn self_test(capability: &Capability) -> Bytes {
    let task_ref = capability.task_ref.as_deref().unwrap_or(DEFAULT_TASK_REF);
    let request = json!({
        "command": "provider.self_test",
        "task_ref": task_ref,
        "tasks": [{ "task_ref": task_ref }],
        "body": { "self_test": true, "tool_name": capability.tool_name, "arguments": {} },
        "account_id": "self_test",
        "quote": { "quote_id": Digest(random()), "amount_minor": 0, "self_test": true },
        "authorization_context": {
            "ok": false,
            "verification_mode": "self_test",
            "wallet_id": null,
            "age_seconds": 0,
            "payment_payload": {},
        },
    });
    request.to_string().into()
}
