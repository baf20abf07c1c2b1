//! check-status and get-result, and the job view that create-job shares with them.

use axum::{extract::Request, response::Response};
use bytes::Bytes;
use serde_json::value::RawValue;
use stellar_agent_protocol::JobView;

use super::{
    JOB, Params, Shared,
    answer::{self, Rejection},
    headers, param,
};
use crate::{
    Sale,
    engine::Core,
    state::{Record, Stage},
    time, view,
};

pub(super) enum Output {
    Omit,
    /// Holds the output if it is at hand; otherwise it is read from the store.
    Include(Option<Bytes>),
}

pub(super) async fn check_status(
    site: Shared,
    path: Params,
    request: Request,
) -> Result<Response, Rejection> {
    read(&site.engine.core, &path, request, Output::Omit).await
}

pub(super) async fn get_result(
    site: Shared,
    path: Params,
    request: Request,
) -> Result<Response, Rejection> {
    read(&site.engine.core, &path, request, Output::Include(None)).await
}

async fn read(
    core: &Core,
    path: &Params,
    request: Request,
    output: Output,
) -> Result<Response, Rejection> {
    let (Ok(id), Ok(Some(token))) =
        (param(path, JOB).parse(), headers::job_token(request.headers()))
    else {
        return Err(Rejection::no_such_job());
    };
    let token = token.hash();
    let is_being_claimed = core.presence.open_request(id) == Some(token);
    match core.store.find(id).await? {
        Some(job) if job.token == token && !job.is_expired(time::now()) => {
            let (view, next_change) = describe(core, &job, output).await?;
            Ok(answer::job(&view, next_change, None))
        }
        None if is_being_claimed => Err(Rejection::in_progress()),
        _ => Err(Rejection::no_such_job()),
    }
}

/// The job's view, and how long until it is likely to change.
pub(super) async fn describe(
    core: &Core,
    job: &Record,
    output: Output,
) -> Result<(JobView, std::time::Duration), Rejection> {
    let place = match job.stage {
        Stage::Queued => {
            let position = core.store.position(job).await?;
            let concurrency = core.offers.concurrency_for(&job.terms);
            Some((position, job.terms.pool.load.lock().wait_at(position, concurrency)))
        }
        _ => None,
    };
    let now = time::now();
    let next_change = view::next_change(job, place, core.clock.latest().interval, now);
    let status =
        view::shown_status(job).ok_or_else(|| Rejection::in_progress().retry_after(next_change))?;
    let output = match (job.stage, output) {
        (Stage::Succeeded, Output::Include(Some(output))) => Some(raw(output)?),
        (Stage::Succeeded, Output::Include(None)) => {
            // It is missing only if the job expired a moment ago.
            Some(raw(core.store.output(job.seq).await?.ok_or_else(Rejection::no_such_job)?)?)
        }
        _ => None,
    };
    let signer = core.settings.receipt_signer.as_ref().filter(|_| job.stage == Stage::Succeeded);
    let delivery_receipt = signer.and_then(|signer| signer.sign(&Sale::of(job)));
    let view = JobView { delivery_receipt, ..view::job_view(job, status, output, place, now) };
    Ok((view, next_change))
}

fn raw(output: Bytes) -> Result<Box<RawValue>, Rejection> {
    let text = String::from_utf8(output.into()).ok();
    let raw = text.and_then(|text| RawValue::from_string(text).ok());
    raw.ok_or_else(|| Rejection::unavailable("The stored output is damaged."))
}
