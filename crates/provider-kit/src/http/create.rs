//! create-job, in the order of §5.4.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::Request,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use stellar_agent_protocol::{
    Charge, Digest, InputError, JobId, JobToken, Problem, ProblemCode, TokenHash, json::Document,
    manifest,
};
use tokio::time::Instant;

use super::{
    answer::{self, Rejection},
    body, headers,
    read::{Output, describe},
};
use crate::{
    Service,
    capacity::Full,
    catalog::{Catalog, Offer},
    engine::{Core, OpenRequest, Order, Progress, Refusal},
    offload::{self, Effort},
    state::{Holder, Record, Stage},
    telemetry, time,
};

/// How often a held request reads its job, in case another process is driving it.
const HOLD_POLL: Duration = Duration::from_millis(250);
/// What is left of a hold once shutdown begins: two ledgers, well inside the server's grace.
const DRAINING_HOLD: Duration = Duration::from_secs(12);

#[derive(Clone, Copy)]
pub(crate) enum Payment<'a> {
    /// In the `PAYMENT-SIGNATURE` header, if the request has one.
    X402,
    Account(&'a str),
}

/// A request body that is I-JSON.
struct Input {
    verdict: Result<(), Vec<InputError>>,
    /// The binding hash, and the JSON text for the handler. Only worked out if needed.
    kept: Option<(Digest, Bytes)>,
}

pub(crate) async fn create_job(
    core: &Arc<Core>,
    catalog: Option<&Catalog>,
    service: &str,
    payment: Payment<'_>,
    request: Request,
) -> Response {
    let response = try_create(core, catalog, service, payment, request).await.into_response();
    telemetry::create_job_answered(response.status());
    response
}

async fn try_create(
    core: &Arc<Core>,
    catalog: Option<&Catalog>,
    service: &str,
    payment: Payment<'_>,
    request: Request,
) -> Result<Response, Rejection> {
    let (head, body) = request.into_parts();
    let key = headers::job_key(&head.headers)?.map(|(id, token)| (id, token.hash()));
    headers::require_json(&head.headers)?;
    let Some(offer) = catalog.and_then(|catalog| catalog.offers.get(service)) else {
        let limits = catalog.into_iter().flat_map(|catalog| catalog.offers.values());
        let largest = limits.map(|offer| offer.max_input_bytes).max();
        body::check_length(&body, largest.unwrap_or(manifest::DEFAULT_MAX_INPUT_BYTES))?;
        return Err(Rejection::no_such_service());
    };
    let received = body::receive(body, offer.max_input_bytes).await?;

    let mut known = None;
    if let Some((id, _)) = key {
        // Asked first: a request that ends during the read would be missed by both.
        let is_being_claimed = core.presence.open_request(id).is_some();
        known = core.store.find_repeat(id).await?;
        if known.is_none() && is_being_claimed {
            return Err(Rejection::in_progress());
        }
    }
    let signature = head.headers.get(headers::PAYMENT_SIGNATURE);
    let is_paid = signature.is_some() || matches!(payment, Payment::Account(_));
    let input = {
        let (offer, text, keep) =
            (offer.clone(), received.bytes.clone(), is_paid || known.is_some());
        let read = move |effort| read_input(&offer, &text, keep, effort).transpose();
        offload::check(received.bytes.len(), read).await?
    };
    if let (Some(job), Some((_, token)), Some((binding, _))) = (known, key, &input.kept) {
        return Box::pin(repeat(core, offer, &job, token, *binding)).await;
    }
    input.verdict.map_err(|errors| Problem::new(ProblemCode::InvalidInput).with_errors(errors))?;
    check_capacity(core, offer)?;
    if let Some(Err(wait)) = core.limiter.as_ref().map(|limiter| limiter.check(&head)) {
        let detail = "This caller is creating jobs too often.";
        return Err(Rejection::new(ProblemCode::RateLimited, detail).retry_after(wait));
    }
    let Some((binding, input)) = input.kept else { return Ok(answer::payment_required(offer)) };
    drop(received.bytes);

    let (id, token, made_token) = match key {
        Some((id, token)) => (id, token, None),
        None => {
            let token = JobToken::random();
            (JobId::random(), token.hash(), Some(token))
        }
    };
    let holder = if made_token.is_some() { Holder::Awaiting } else { Holder::Buyer };
    let order = Order { offer: offer.clone(), id, token, holder, binding, input };
    let signature = signature.map_or(&[][..], |signature| signature.as_bytes());
    // Boxed so that an unpaid request does not carry this future's size.
    Box::pin(place(core, order, payment, signature, made_token)).await
}

fn read_input(
    offer: &Offer,
    text: &Bytes,
    keep: bool,
    effort: Effort,
) -> Result<Option<Input>, Rejection> {
    let value = Document::parse_exact(text).map_err(|error| {
        if error.is_inexact_number() {
            Problem::new(ProblemCode::InvalidInput).with_errors(vec![error.into()]).into()
        } else {
            Rejection::invalid_request(format!("The body is not I-JSON: {error}."))
        }
    })?;
    let Some(verdict) = effort.validate(&offer.input_check, &value) else { return Ok(None) };
    let verdict =
        verdict.and_then(|()| offer.handler.check(value.root()).map_err(|error| vec![error]));
    let kept = keep.then(|| bind(offer, &value, text)).transpose()?;
    Ok(Some(Input { verdict, kept }))
}

fn bind(offer: &Offer, input: &Document, sent: &Bytes) -> Result<(Digest, Bytes), Rejection> {
    let refuse = |error: &dyn std::error::Error| Rejection::invalid_request(error.to_string());
    let binding = input.binding_hash(&offer.terms.service).map_err(|error| refuse(&error))?;
    if sent.len() > body::SMALL_BYTES && body::needs_no_rewriting(sent) {
        return Ok((binding, sent.clone()));
    }
    let mut text = Vec::with_capacity(sent.len());
    serde_json::to_writer(&mut text, &input.root()).map_err(|error| refuse(&error))?;
    Ok((binding, text.into()))
}

/// Step 5, from the load as last seen. The claim asks the store (Q3).
fn check_capacity(core: &Core, offer: &Offer) -> Result<(), Rejection> {
    core.health().map_err(Rejection::unavailable)?;
    if let Some(wait) = offer.handler.unavailable_for() {
        let detail = "The service is down for now. Nothing was charged.";
        return Err(Rejection::new(ProblemCode::Unavailable, detail).retry_after(wait));
    }
    let terms = &offer.terms;
    let must_start_in = (terms.charge == Charge::OnSuccess).then(|| terms.longest_wait());
    let load = *terms.pool.load.lock();
    load.admit(offer.capacity, must_start_in).map_err(full)
}

fn full(Full(wait): Full) -> Rejection {
    Rejection::new(ProblemCode::Unavailable, "The service is at capacity.").retry_after(wait)
}

/// J5 to J7. Any payment that came along is ignored.
async fn repeat(
    core: &Core,
    offer: &Offer,
    job: &Record,
    token: TokenHash,
    binding: Digest,
) -> Result<Response, Rejection> {
    let reused = |detail| Err(Rejection::new(ProblemCode::IdempotencyKeyReused, detail));
    if job.token == token && job.is_expired(time::now()) {
        return reused("This job has expired. A new job needs a new Idempotency-Key.");
    }
    if job.token != token
        || job.binding != Some(binding)
        || job.terms.listing != offer.terms.listing
    {
        return reused("This Idempotency-Key was used with another input, service or Job-Token.");
    }
    let (view, next_change) = describe(core, job, Output::Include(None)).await?;
    Ok(answer::job(&view, next_change, Some(&offer.terms.base_url)))
}

/// Steps 7 to 10.
async fn place(
    core: &Arc<Core>,
    order: Order,
    payment: Payment<'_>,
    signature: &[u8],
    made_token: Option<JobToken>,
) -> Result<Response, Rejection> {
    let arrived = Instant::now();
    let (offer, token, binding) = (order.offer.clone(), order.token, order.binding);
    let mut request = OpenRequest::begin(core, order.id, token, order.holder)
        .ok_or_else(Rejection::in_progress)?;
    let accepted = match payment {
        Payment::X402 => core.accept_payment(order, signature).await,
        Payment::Account(account) => core.accept_on_account(order, account).await,
    };
    let job = match accepted {
        Ok(job) => job,
        Err(refusal) => return Box::pin(refuse(core, &offer, refusal, token, binding)).await,
    };

    let Progress { mut job, output } = hold(core, &offer, &mut request, job, arrived).await;
    if !job.can_be_collected() {
        job = Box::pin(request.vouch_for_buyer(&job)).await;
    }
    let (mut view, next_change) = describe(core, &job, Output::Include(output)).await?;
    view.job_token = made_token;
    let base_url = Some(offer.terms.base_url.as_str());
    Ok(answer::job_through(&view, next_change, base_url, |body| request.answer(job, body)))
}

async fn refuse(
    core: &Core,
    offer: &Offer,
    refusal: Refusal,
    token: TokenHash,
    binding: Digest,
) -> Result<Response, Rejection> {
    match refusal {
        Refusal::Known(job) => repeat(core, offer, &job, token, binding).await,
        Refusal::Payment { reason, message } => {
            Ok(answer::payment_refused(offer, &reason, &message))
        }
        Refusal::Full(wait) => Err(full(wait)),
        Refusal::Uncovered => {
            let detail =
                "The payer's balance does not cover this job and its other unsettled ones.";
            Err(Rejection::new(ProblemCode::RateLimited, detail)
                .retry_after(core.clock.latest().interval))
        }
        Refusal::Declined(problem) => Err((*problem).into()),
        Refusal::Unavailable(detail) => Err(Rejection::unavailable(detail)),
    }
}

/// Waits for the job while that is worthwhile (J9), and gives it as it then stands.
async fn hold(
    core: &Core,
    offer: &Offer,
    request: &mut OpenRequest,
    job: Record,
    arrived: Instant,
) -> Progress {
    let mut latest = Progress { job, output: None };
    let mut last_moment = arrived + Service::MAX_HOLD;
    loop {
        if core.is_draining() {
            last_moment = last_moment.min(Instant::now() + DRAINING_HOLD);
        }
        // A job has no view until its `upfront` payment has settled, so that is always waited for.
        let until = match latest.job.status() {
            None => last_moment,
            Some(_) => last_moment.min(arrived + offer.hold),
        };
        let now = Instant::now();
        if now >= until || !may_end_within(offer, &latest.job, until - now) {
            return latest;
        }
        let news = tokio::time::timeout(HOLD_POLL.min(until - now), request.progress.changed());
        if news.await.is_ok() {
            latest = request.progress.borrow_and_update().clone().unwrap_or(latest);
        } else if let Ok(Some(job)) = core.store.find(latest.job.id).await {
            latest = Progress { job, output: None };
        }
    }
}

fn may_end_within(offer: &Offer, job: &Record, time_left: Duration) -> bool {
    let work = offer.terms.expected_duration;
    match job.stage {
        Stage::Settling => true,
        Stage::Running => work <= offer.hold,
        Stage::Queued => {
            let load = *job.terms.pool.load.lock();
            load.wait_at(load.queued, offer.capacity.concurrency) + work <= time_left
        }
        Stage::Uncertain | Stage::Watched | Stage::Succeeded | Stage::Failed => false,
    }
}
