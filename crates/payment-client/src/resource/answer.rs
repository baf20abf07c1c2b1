//! A resource's answer, as the ending of its job. No I/O.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use stellar_agent_protocol::x402::{self, SettleResponse};
use stellar_agent_protocol::{
    Charged, FailureCode, JobStatus, JobView, Problem, Timestamp, header,
};
use stellar_agent_transport::Bytes;
use stellar_agent_transport::http::header::{CONTENT_ENCODING, CONTENT_TYPE, LOCATION};
use stellar_agent_transport::http::{Response, StatusCode};

use crate::answer::{printable, refusal_reason};
use crate::{Ending, Job};

/// How much of a failure's body the journal keeps, in bytes.
const EXCERPT_BYTES: usize = 160;

/// The settlement that the resource says it made.
pub(super) fn claimed_settlement(response: &Response<Bytes>) -> Option<SettleResponse> {
    let value = response.headers().get(header::PAYMENT_RESPONSE)?;
    x402::decode_header::<SettleResponse>(value).ok().filter(|claim| claim.success)
}

/// A status under 400 is a success, because the official middleware charges for it.
pub(super) fn ending(job: &Job, response: &Response<Bytes>, now: Timestamp) -> Ending {
    let (status, body) = (response.status(), response.body());
    if status == StatusCode::PAYMENT_REQUIRED {
        return Ending::Refused { reason: printable(&refusal_reason(response)) };
    }
    let outcome = if status.as_u16() < 400 {
        Ok(to_raw_value(&resource_output(response)).expect("a JSON value serializes to JSON"))
    } else {
        let excerpt = String::from_utf8_lossy(&body[..body.len().min(EXCERPT_BYTES)]);
        Err(printable(
            format!("status {}: {excerpt}", status.as_u16()).trim_end_matches([':', ' ']),
        ))
    };
    let charged = if claimed_settlement(response).is_some() { Charged::Yes } else { Charged::No };
    finished(job, outcome, charged, now)
}

/// The end of a paid job whose answer cannot be had.
pub(super) fn lost(job: &Job, why: &str, now: Timestamp) -> Ending {
    finished(job, Err(why.to_owned()), Charged::No, now)
}

fn finished(
    job: &Job,
    outcome: Result<Box<RawValue>, String>,
    charged: Charged,
    now: Timestamp,
) -> Ending {
    let (status, output, error) = match outcome {
        Ok(output) => (JobStatus::Succeeded, Some(output), None),
        Err(detail) => {
            let problem = Problem::job_failure(FailureCode::ServiceFailed).with_detail(detail);
            (JobStatus::Failed, None, Some(problem))
        }
    };
    Ending::Finished(Box::new(JobView {
        job_id: job.id,
        service: job.terms.service.clone(),
        status,
        charge: job.terms.charge,
        charged,
        created_at: job.created_at,
        updated_at: now,
        // The resource keeps nothing.
        expires_at: now,
        output,
        error,
        payment: None,
        refund: None,
        queue: None,
        delivery_receipt: None,
        job_token: None,
    }))
}

/// A resource's answer as its job's output: `status`, `contentType`, `contentEncoding`,
/// `location`, and `body` if that is UTF-8, or else `file`, a `data:` URL.
pub fn resource_output(response: &Response<Bytes>) -> Value {
    let text = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    let mut output = json!({ "status": response.status().as_u16() });
    let kept = [
        ("contentType", CONTENT_TYPE),
        ("contentEncoding", CONTENT_ENCODING),
        ("location", LOCATION),
    ];
    for (field, name) in kept {
        if let Some(value) = text(name) {
            output[field] = value.into();
        }
    }
    match str::from_utf8(response.body()) {
        Ok(body) => output["body"] = body.into(),
        Err(_) => {
            let media_type = text(CONTENT_TYPE).and_then(|it| it.split([';', ',', '#']).next());
            let media_type = media_type.unwrap_or("application/octet-stream");
            let data = BASE64_STANDARD.encode(response.body());
            output["file"] = format!("data:{media_type};base64,{data}").into();
        }
    }
    output
}
