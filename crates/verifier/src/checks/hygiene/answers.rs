//! The rules that one answer can break, whatever was asked.

use serde::Deserialize;
use serde_json::Value;
use stellar_agent_protocol::{Problem, ProblemCode, header, problem, x402};

use super::cors;
use crate::client::{Endpoint, Exchange, Secrets, holds_secret_key};
use crate::text::plain;
use crate::{Finding, Rule};

pub(super) fn judge(answer: &Exchange, secrets: &Secrets) -> Vec<Finding> {
    let (operation, status) = (answer.call.name(), answer.status);
    let mut findings = Vec::from_iter(cors::judge(answer));
    let mut fail = |rule, what: &str| {
        let message = format!("{operation} answered {status} {what}");
        findings.push(Finding::fail(rule, message).during(answer));
    };

    let text = all_text(answer);
    if let Some(secret) = secrets.echoed_in(&text) {
        fail(Rule::E2, &format!("with a {secret} that the verifier had sent"));
    }
    if holds_secret_key(&text) {
        fail(Rule::NoSecretKey, "with a Stellar secret key");
    }
    if is_job_endpoint(answer) {
        let has_wait = answer.retry_after().is_some();
        match status {
            300..400 => fail(Rule::NoRedirect, "to redirect"),
            409 if !has_wait => fail(Rule::J7, "with no Retry-After in whole seconds"),
            429 | 503 if !has_wait => {
                fail(Rule::RetryAfter, "with no Retry-After in whole seconds")
            }
            _ => {}
        }
    }
    if must_be_problem(answer)
        && let Some(fault) = problem_fault(answer)
    {
        fail(Rule::E1, &fault);
    }
    findings
}

fn is_job_endpoint(answer: &Exchange) -> bool {
    matches!(answer.call.endpoint, Endpoint::CreateJob | Endpoint::ReadJob)
}

pub(super) fn must_be_problem(answer: &Exchange) -> bool {
    is_job_endpoint(answer) && answer.status >= 400 && answer.status != 402
}

fn problem_fault(answer: &Exchange) -> Option<String> {
    if !answer.has_media_type(problem::CONTENT_TYPE) {
        return Some(format!("with another content type than {}", problem::CONTENT_TYPE));
    }
    let Some(Problem { code, status, .. }) =
        answer.json().and_then(|body| Problem::deserialize(body).ok())
    else {
        return Some("with a body that is not a problem with a status and a code".to_owned());
    };
    if !ProblemCode::HTTP.contains(&code) {
        Some(format!("with the unknown code {}", plain(code.as_str())))
    } else if code.status() != answer.status {
        Some(format!("with the code {code}, which goes with {}", code.status()))
    } else {
        (status != answer.status).then(|| format!("with a problem whose status is {status}"))
    }
}

/// The headers, the x402 messages inside them, and the body.
fn all_text(answer: &Exchange) -> Vec<u8> {
    let mut text = Vec::new();
    for (name, value) in &answer.headers {
        text.extend(value.as_bytes().iter().chain(b"\n"));
        if [header::PAYMENT_REQUIRED, header::PAYMENT_RESPONSE, header::PAYMENT_SIGNATURE]
            .contains(&name.as_str())
            && let Ok(message) = x402::decode_header::<Value>(value)
        {
            text.extend(message.to_string().bytes());
        }
    }
    // Some JSON writers put a backslash before each slash of a payment's base64.
    text.extend(answer.body.iter().filter(|&&byte| byte != b'\\'));
    text
}
