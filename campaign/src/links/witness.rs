//! What passes between buyers and a seller. It is noted for the auditor, and now and then a payment
//! is misused: offered again for a second job, or submitted though its job has failed.

use std::sync::Arc;

use anyhow::Result;
use fastrand::Rng;
use hyper::StatusCode;
use tokio::sync::oneshot;

use super::message::{Answer, Request};
use super::{Link, lies};
use crate::buyers::new_job;
use crate::evidence::{Exchange, Sent};
use crate::run::Run;
use crate::schedule::{LONGEST_DELAY, up_to};

const JOB_ID: &str = "idempotency-key";
const JOB_TOKEN: &str = "job-token";
const PAYMENT: &str = "payment-signature";

/// Notes its exchange when dropped, since a connection can close at any moment.
struct Pending<'a> {
    run: &'a Run,
    seller: &'a str,
    request: &'a Request,
    replayed: bool,
    is_answered: bool,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            note(self.run, self.seller, self.request, None, self.replayed, None);
        }
    }
}

pub async fn answer(
    link: &Arc<Link>,
    seller: &'static str,
    facilitator: &Arc<Link>,
    request: &Request,
    cheats: bool,
    dice: &mut Rng,
) -> Result<Answer> {
    let answer = match (request.header(PAYMENT), request.header(JOB_TOKEN)) {
        (Some(_), None) => pass_on_without_token(link, seller, request, dice).await?,
        (Some(payment), Some(_)) => {
            let _overheard = lies::overhear(facilitator, &payment, link, seller, request);
            pass_on(link, seller, request, false, dice).await?
        }
        (None, _) => pass_on(link, seller, request, false, dice).await?,
    };
    // Only once the seller has accepted it: whoever brings a payment first has bought the job.
    let Some(payment) = request.header(PAYMENT).filter(|_| answer.status.is_success()) else {
        return Ok(answer);
    };
    let has_failed = link.run.storm_age().is_some() && answer.json()["status"] == "failed";
    if (cheats || has_failed) && dice.u8(..3) == 0 {
        let settling = lies::settle_unasked(facilitator.clone(), payment, dice.fork());
        drop(link.later(up_to(dice, LONGEST_DELAY), settling));
    }
    if cheats {
        link.run.count("payments offered for a second job");
        offer_for_new_job(link, seller, request.clone(), dice).await?;
    }
    Ok(answer)
}

/// Sends a buyer's payment and input under a new id and token. The auditor judges the answer.
pub async fn offer_for_new_job(
    link: &Link,
    seller: &str,
    mut request: Request,
    dice: &mut Rng,
) -> Result<()> {
    let (id, token) = new_job();
    request.headers.insert(JOB_ID, id.parse()?);
    request.headers.insert(JOB_TOKEN, token.parse()?);
    let _ = pass_on(link, seller, &request, true, dice).await;
    Ok(())
}

async fn pass_on(
    link: &Link,
    seller: &str,
    request: &Request,
    replayed: bool,
    dice: &mut Rng,
) -> Result<Answer> {
    let mut pending = Pending { run: &link.run, seller, request, replayed, is_answered: false };
    let answer = link.forward(request, dice).await?;
    pending.is_answered = true;
    note(&link.run, seller, request, Some(&answer), replayed, None);
    Ok(answer)
}

/// What such a buyer is owed depends on whether the seller wrote an answer, so that is noted even
/// if the buyer has gone by then.
async fn pass_on_without_token(
    link: &Link,
    seller: &'static str,
    request: &Request,
    dice: &mut Rng,
) -> Result<Answer> {
    let (run, request, server) = (link.run.clone(), request.clone(), link.any_server(dice)?);
    let (mut reply, answer) = oneshot::channel();
    link.run.spawn(async move {
        let at_ms = run.now_ms();
        let answer = request.send_until(&server, reply.closed()).await;
        note(&run, seller, &request, answer.as_ref().ok(), false, Some(Sent { at_ms, server }));
        let _ = reply.send(answer);
    });
    answer.await?
}

pub fn note(
    run: &Run,
    seller: &str,
    request: &Request,
    answer: Option<&Answer>,
    replayed: bool,
    sent: Option<Sent>,
) {
    let Some((_, after_jobs)) = request.path.split_once("/jobs") else { return };
    let id_in_path = || Some(after_jobs.split(['/', '?']).nth(1)?.to_owned());
    let kept = answer.filter(|answer| answer.status != StatusCode::PAYMENT_REQUIRED);
    let kept = kept.map(Answer::json).unwrap_or_default();
    let id_in_answer = || kept["jobId"].as_str().map(str::to_owned);
    let exchange = Exchange {
        at_ms: run.now_ms(),
        seller: seller.to_owned(),
        method: request.method.to_string(),
        path: request.path.clone(),
        job_id: request.header(JOB_ID).or_else(id_in_path).or_else(id_in_answer),
        job_token: request.header(JOB_TOKEN),
        payment: request.header(PAYMENT),
        input: String::from_utf8_lossy(&request.body).into_owned(),
        replayed,
        sent,
        status: answer.map(|answer| answer.status.as_u16()),
        answer: kept,
    };
    run.evidence.lock().exchanges.push(exchange);
}
