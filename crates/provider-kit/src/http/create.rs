//! create-job, in the order of §5.4.

use std::sync::Arc;

use axum::{
    extract::Request,
    response::{IntoResponse, Response},
};
use stellar_agent_protocol::{
    Charge, Digest, JobId, JobToken, Problem, ProblemCode, TokenHash, manifest,
};
use tokio::time::Instant;

use super::{
    answer::{self, Rejection},
    body, headers,
    hold::hold,
    input::read_input,
    read::{Output, describe},
};
use crate::{
    capacity::Full,
    catalog::{Catalog, Offer},
    engine::{Core, OpenRequest, Order, Progress, Refusal},
    offload,
    state::{Holder, Record},
    telemetry, time,
};

#[derive(Clone, Copy)]
pub(crate) enum Payment<'a> {
    /// In the `PAYMENT-SIGNATURE` header, if the request has one.
    X402,
    Account(&'a str),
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
