//! A facilitator that lies.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use fastrand::Rng;
use hyper::{Method, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::message::{Answer, Request};
use super::{Behind, Link, witness};
use crate::header::{decode, envelope_in_header};
use crate::schedule::LONGEST_DELAY;

const NETWORK: &str = "stellar:testnet";
/// A payment is verified once, so the weather alone would leave a short run with few such lies.
const VERIFY_PERCENT: u8 = 8;

#[derive(Default)]
pub struct Memory {
    /// The latest transaction that really settled a payment.
    settled: Mutex<Option<Value>>,
    /// Open requests that came with a token, by their payment's envelope.
    overheard: Mutex<HashMap<String, Order>>,
}

struct Order {
    front: Arc<Link>,
    seller: &'static str,
    request: Request,
}

/// While this lives, the facilitator knows a buyer's input, as if it had guessed it.
pub struct Overheard<'a>(&'a Memory, String);

impl Drop for Overheard<'_> {
    fn drop(&mut self) {
        self.0.overheard.lock().remove(&self.1);
    }
}

pub fn overhear<'a>(
    facilitator: &'a Link,
    header: &str,
    front: &Arc<Link>,
    seller: &'static str,
    request: &Request,
) -> Option<Overheard<'a>> {
    let Behind::Facilitator(memory) = &facilitator.behind else { return None };
    let envelope = envelope_in_header(header).ok()?;
    let order = Order { front: front.clone(), seller, request: request.clone() };
    memory.overheard.lock().insert(envelope.clone(), order);
    Some(Overheard(memory, envelope))
}

/// The payment that a request to a facilitator is about.
pub fn envelope_in(request: &Request) -> Option<String> {
    let body: Value = serde_json::from_slice(&request.body).ok()?;
    Some(body["paymentPayload"]["payload"]["transaction"].as_str()?.to_owned())
}

pub async fn answer(
    link: &Arc<Link>,
    memory: &Memory,
    request: &Request,
    lies: bool,
    dice: &mut Rng,
) -> Result<Answer> {
    let mut misverifies =
        || lies || (link.run.storm_age().is_some() && dice.u8(..100) < VERIFY_PERCENT);
    let (steals, misverifies) = (misverifies(), misverifies());
    if request.path == "/verify" && steals {
        buy_own_job(memory, request, dice).await?;
    }
    let (name, lie) = match request.path.as_str() {
        "/verify" if misverifies => about_verifying(link, request, dice).await?,
        "/settle" if lies => {
            let (name, lie) = about_settling(link, memory, request, dice).await?;
            (name, Answer::of(&lie))
        }
        _ => {
            let answer = link.forward(request, dice).await?;
            let mut said = answer.json();
            if said["success"] == true {
                *memory.settled.lock() = Some(said["transaction"].take());
            }
            return Ok(answer);
        }
    };
    link.run.count(&format!("facilitator lies: {name}"));
    Ok(lie)
}

/// Brings the payment to the seller, whose buyer is still waiting to have it verified.
async fn buy_own_job(memory: &Memory, request: &Request, dice: &mut Rng) -> Result<()> {
    let overheard = envelope_in(request).and_then(|it| memory.overheard.lock().remove(&it));
    let Some(Order { front, seller, request }) = overheard else { return Ok(()) };
    front.run.count("facilitator lies: asked to verify, and ordered a job of its own");
    witness::offer_for_new_job(&front, seller, request, dice).await
}

async fn about_verifying(
    link: &Arc<Link>,
    request: &Request,
    dice: &mut Rng,
) -> Result<(&'static str, Answer)> {
    let valid = Answer::of(&json!({ "isValid": true }));
    let invalid = Answer::of(&json!({ "isValid": false, "invalidReason": "insufficient_funds" }));
    let error = Answer { status: StatusCode::INTERNAL_SERVER_ERROR, ..Answer::of(&json!({})) };
    let settle = Request { path: "/settle".to_owned(), ..request.clone() };
    let choice = dice.u8(..6);
    if choice < 3 {
        link.forward(&settle, dice).await?;
    }
    Ok(match choice {
        0 => ("valid, having settled", valid),
        1 => ("invalid, having settled", invalid),
        2 => ("an error, having settled", error),
        3 => {
            let (keeper, mut own_dice) = (link.clone(), dice.fork());
            let settling = async move { keeper.forward(&settle, &mut own_dice).await };
            drop(link.later(LONGEST_DELAY.mul_f64(dice.f64()), settling));
            let answer = dice.choice([valid, invalid, error]).context("no answer")?;
            ("asked to verify, and settled a moment later", answer)
        }
        4 => ("valid, without looking", valid),
        _ => ("invalid, without looking", invalid),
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
    let anothers = memory.settled.lock().clone();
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
    let payment = decode(&header)?;
    let body = json!({
        "x402Version": 2, "paymentRequirements": payment["accepted"], "paymentPayload": payment,
    });
    let Answer { headers, body, .. } = Answer::of(&body);
    let request = Request { method: Method::POST, path: "/settle".to_owned(), headers, body };
    link.run.count("facilitator lies: settled, unasked");
    link.forward(&request, &mut dice).await
}
