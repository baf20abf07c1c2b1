//! What a provider's answer means, and how long to wait before asking again. No I/O.

use std::time::Duration;

use stellar_agent_protocol::x402::{self, HeaderError, PaymentRequired, SettleResponse};
use stellar_agent_protocol::{JobId, JobStatus, JobView, Problem, ProblemCode, header};
use stellar_agent_transport::http::{Response, StatusCode};
use stellar_agent_transport::{Bytes, HttpError};

/// The least that a provider may ask us to wait (Q6), and the wait if it does not say.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// After a failure: doubling from the first to the longest, which is one public ledger.
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
/// How much of a provider's text an error or the journal repeats, in characters.
const TEXT_CHARS: usize = 200;

/// Why a request to a provider brought nothing useful.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Trouble {
    /// No answer came.
    #[error("the provider did not answer")]
    Unreachable(#[source] HttpError),
    /// It asked us to come back: 409, 429 or 503.
    #[error("the provider is busy (status {status}) and asks for a wait of {} s", retry_after.as_secs())]
    Busy {
        /// The HTTP status.
        status: u16,
        /// Its `Retry-After`.
        retry_after: Duration,
    },
    /// It turned the request down. The problem's text is the provider's.
    #[error("the provider answered {}", describe(.0))]
    Problem(Box<Problem>),
    /// Its answer is not one that the standard allows here.
    #[error("the provider's answer (status {0}) does not follow the standard")]
    Unexpected(u16),
    /// It asks for payment, in a header that is no challenge.
    #[error("the provider's PAYMENT-REQUIRED header cannot be read")]
    InvalidChallenge(#[source] HeaderError),
}

impl Trouble {
    /// What an answer that is neither a job view nor a challenge means.
    pub fn of(response: &Response<Bytes>) -> Self {
        let status = response.status().as_u16();
        if matches!(status, 409 | 429 | 503) {
            return Self::Busy { status, retry_after: retry_after(response) };
        }
        match serde_json::from_slice(response.body()) {
            Ok(problem) if response.status().is_client_error() => Self::Problem(problem),
            _ => Self::Unexpected(status),
        }
    }

    /// The wait before the next try, after `failures` earlier ones in a row. `jitter` is random,
    /// and adds up to a quarter so that buyers do not return together (Q8).
    pub fn wait(&self, failures: u32, jitter: u8) -> Duration {
        let least = match self {
            Self::Busy { retry_after, .. } => *retry_after,
            _ => (FIRST_BACKOFF * 2u32.pow(failures.min(8))).min(LONGEST_BACKOFF),
        };
        least + least * u32::from(jitter) / 1024
    }
}

/// What a provider said about a job, for a program that relays other people's payments.
#[derive(Debug)]
pub enum Answer {
    /// The job has failed, or has succeeded and its output is here.
    Finished(Box<JobView>),
    /// The job is not over.
    Working {
        /// Where it stands.
        view: Box<JobView>,
        /// When to ask again.
        retry_after: Duration,
    },
    /// No job has this id and token.
    NotFound,
    /// The request created no job.
    Refused {
        /// The provider's words, made printable.
        reason: String,
    },
    /// Nothing was said about the job.
    Trouble(Trouble),
}

/// Which request is being answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ask {
    /// create-job, with a payment.
    CreateJob,
    /// get-result.
    GetResult,
}

impl Answer {
    /// Reads the answer to `ask`. A view of any other job or service counts as trouble.
    pub fn read(response: &Response<Bytes>, ask: Ask, job: JobId, service: &str) -> Self {
        let status = response.status();
        if matches!(status, StatusCode::OK | StatusCode::ACCEPTED) {
            let view = serde_json::from_slice::<Box<JobView>>(response.body()).ok();
            let Some(mut view) = view.filter(|view| view.job_id == job && view.service == service)
            else {
                return Self::Trouble(Trouble::Unexpected(status.as_u16()));
            };
            view.job_token = None;
            view.output = view.output.filter(|_| view.status == JobStatus::Succeeded);
            // A success without its output is not over: get-result has it.
            return if view.status == JobStatus::Failed || view.output.is_some() {
                Self::Finished(view)
            } else {
                Self::Working { view, retry_after: retry_after(response) }
            };
        }
        match (ask, status, Trouble::of(response)) {
            (Ask::GetResult, StatusCode::NOT_FOUND, _) => Self::NotFound,
            (Ask::CreateJob, StatusCode::PAYMENT_REQUIRED, _) => {
                Self::Refused { reason: printable(&refusal_reason(response)) }
            }
            // Only the standard's own codes: a proxy's 4xx says nothing about the job.
            (Ask::CreateJob, _, Trouble::Problem(problem))
                if ProblemCode::HTTP.contains(&problem.code) && !problem.code.is_retryable() =>
            {
                Self::Refused { reason: describe(&problem) }
            }
            (_, _, trouble) => Self::Trouble(trouble),
        }
    }
}

pub(crate) fn refusal_reason(response: &Response<Bytes>) -> String {
    let header = |name| response.headers().get(name);
    let challenge = header(header::PAYMENT_REQUIRED)
        .and_then(|value| x402::decode_header::<PaymentRequired>(value).ok()?.error);
    let settlement = header(header::PAYMENT_RESPONSE)
        .and_then(|value| x402::decode_header::<SettleResponse>(value).ok()?.error_reason);
    challenge.or(settlement).unwrap_or_else(|| "payment_required".to_owned())
}

fn retry_after(response: &Response<Bytes>) -> Duration {
    stellar_agent_transport::retry_after(response.headers()).unwrap_or_default().max(SHORTEST_WAIT)
}

fn describe(problem: &Problem) -> String {
    printable(&match &problem.detail {
        Some(detail) => format!("{}: {detail}", problem.code),
        None => problem.code.to_string(),
    })
}

/// The start of a stranger's text, with nothing in it that a terminal would act on.
pub(crate) fn printable(text: &str) -> String {
    stellar_agent_protocol::printable(&text.chars().take(TEXT_CHARS).collect::<String>())
}

pub(crate) fn jitter() -> u8 {
    getrandom::u32().unwrap_or_default().to_le_bytes()[0]
}

#[cfg(test)]
mod tests {
    use stellar_agent_transport::http::header::RETRY_AFTER;

    use super::*;

    fn answer(ask: Ask, status: u16, retry_after: &str, body: &'static str) -> Answer {
        let response = Response::builder().status(status).header(RETRY_AFTER, retry_after);
        Answer::read(&response.body(body.into()).unwrap(), ask, JobId::random(), "echo")
    }

    #[test]
    fn a_busy_provider_is_never_asked_sooner_than_it_said() {
        for (header, seconds) in [("7", 7), ("0", 1), ("soon", 1), ("4294967295", u32::MAX)] {
            let Answer::Trouble(busy) = answer(Ask::CreateJob, 503, header, "") else { panic!() };
            let least = Duration::from_secs(seconds.into());
            assert_eq!(busy.wait(u32::MAX, 0), least);
            assert!((least..least * 5 / 4).contains(&busy.wait(0, u8::MAX)));
        }
    }

    #[test]
    fn only_the_providers_own_refusal_ends_a_job() {
        let invalid = r#"{"status": 400, "code": "invalid_input", "detail": "no\u001b[2J"}"#;
        let Answer::Refused { reason } = answer(Ask::CreateJob, 400, "", invalid) else { panic!() };
        assert_eq!(reason, r"invalid_input: no\u{1b}[2J");
        for status in [200, 302, 403, 404, 502] {
            assert!(matches!(answer(Ask::CreateJob, status, "", "<html>"), Answer::Trouble(_)));
        }
        assert!(matches!(answer(Ask::GetResult, 402, "", "{}"), Answer::Trouble(_)));
    }
}
