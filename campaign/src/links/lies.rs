//! A facilitator that lies.

use std::sync::Arc;

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use fastrand::Rng;
use hyper::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Link;
use super::message::{Answer, Request};

const NETWORK: &str = "stellar:testnet";

/// The latest transaction that really settled a payment.
#[derive(Default)]
pub struct Memory(Mutex<Option<Value>>);

pub async fn answer(
    link: &Link,
    memory: &Memory,
    request: &Request,
    lies: bool,
    dice: &mut Rng,
) -> Result<Answer> {
    let (name, lie) = match request.path.as_str() {
        "/verify" if lies => about_verifying(link, request, dice).await?,
        "/settle" if lies => about_settling(link, memory, request, dice).await?,
        _ => {
            let answer = link.forward(request, dice).await?;
            let mut said = answer.json();
            if said["success"] == true {
                *memory.0.lock() = Some(said["transaction"].take());
            }
            return Ok(answer);
        }
    };
    link.run.count(&format!("facilitator lies: {name}"));
    Ok(Answer::of(&lie))
}

async fn about_verifying(
    link: &Link,
    request: &Request,
    dice: &mut Rng,
) -> Result<(&'static str, Value)> {
    let valid = json!({ "isValid": true });
    let invalid = json!({ "isValid": false, "invalidReason": "insufficient_funds" });
    let kinds = if link.run.options.spend_at_verify { 4 } else { 2 };
    Ok(match dice.u8(..kinds) {
        0 => ("valid, without looking", valid),
        1 => ("invalid, without looking", invalid),
        _ => {
            let settle = Request { path: "/settle".to_owned(), ..request.clone() };
            link.forward(&settle, dice).await?;
            ("settled when asked to verify", valid)
        }
    })
}

async fn about_settling(
    link: &Link,
    memory: &Memory,
    request: &Request,
    dice: &mut Rng,
) -> Result<(&'static str, Value)> {
    let settled = |hash: Value| json!({ "success": true, "transaction": hash, "network": NETWORK });
    let failed = json!({
        "success": false, "transaction": "", "network": NETWORK, "errorReason": "insufficient_funds",
    });
    let made_up = json!(format!("{:032x}{:032x}", dice.u128(..), dice.u128(..)));
    let anothers = memory.0.lock().clone();
    Ok(match (dice.u8(..5), anothers) {
        (0, Some(hash)) => ("settled, naming another's transaction", settled(hash)),
        (0 | 1, _) => ("settled, having sent nothing", settled(made_up)),
        (2, _) => ("failed, having sent nothing", failed),
        (choice, _) => {
            link.forward(request, dice).await?;
            match choice {
                3 => ("settled, under a wrong hash", settled(made_up)),
                _ => ("failed, having settled", failed),
            }
        }
    })
}

/// Submits the payment in a `PAYMENT-SIGNATURE` header, though no seller has asked for that.
pub async fn settle_unasked(link: Arc<Link>, header: String, mut dice: Rng) -> Result<Answer> {
    let payment: Value = serde_json::from_slice(&STANDARD.decode(header)?)?;
    let body = json!({
        "x402Version": 2, "paymentRequirements": payment["accepted"], "paymentPayload": payment,
    });
    let Answer { headers, body, .. } = Answer::of(&body);
    let request = Request { method: Method::POST, path: "/settle".to_owned(), headers, body };
    link.run.count("facilitator lies: settled, unasked");
    link.forward(&request, &mut dice).await
}
