//! A lagging RPC node. It gives the true answer of an earlier ledger to one request and a fresh
//! one to the next, as a pool of nodes does when one of them has fallen behind.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Link;
use super::message::{Answer, Request};

/// Longer than a payment lives, so that "not there yet" is also heard after its expiry.
const LONGEST_LAG: Duration = Duration::from_secs(90);
/// Old answers are cleared out whenever there are this many.
const MOST_ANSWERS: usize = 30_000;

/// An earlier answer to each question, whoever asked it.
#[derive(Default)]
pub struct Past(Mutex<HashMap<[u8; 32], (Instant, Bytes)>>);

impl Past {
    fn recall(&self, question: &[u8; 32]) -> Option<Bytes> {
        let answers = self.0.lock();
        let (at, answer) = answers.get(question)?;
        (at.elapsed() < LONGEST_LAG).then(|| answer.clone())
    }

    fn keep(&self, question: [u8; 32], answer: &[u8]) {
        let mut answers = self.0.lock();
        if answers.len() >= MOST_ANSWERS {
            answers.retain(|_, (at, _)| at.elapsed() < LONGEST_LAG / 2);
        }
        answers.insert(question, (Instant::now(), Bytes::copy_from_slice(answer)));
    }
}

pub async fn answer(
    link: &Link,
    past: &Past,
    request: &Request,
    lags: bool,
    dice: &mut Rng,
) -> Result<Answer> {
    let call: Value = serde_json::from_slice(&request.body)?;
    if !call.is_object() || call["method"] == "sendTransaction" {
        return link.forward(request, dice).await;
    }
    let question = Sha256::digest(format!("{}{}", call["method"], call["params"])).into();
    match past.recall(&question) {
        Some(earlier) if lags => {
            link.run.count("stale RPC answers");
            let mut earlier: Value = serde_json::from_slice(&earlier)?;
            earlier["id"] = call["id"].clone();
            Ok(Answer::of(&earlier))
        }
        Some(_) => link.forward(request, dice).await,
        None => {
            let answer = link.forward(request, dice).await?;
            if answer.status.is_success() {
                past.keep(question, &answer.body);
            }
            Ok(answer)
        }
    }
}
