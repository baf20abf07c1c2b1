//! Taking a caller's payment to its provider, and following the job for as long as one call lasts.

use std::time::Duration;

use stellar_agent_payment_client::{Answer, Ask, Trouble, job_request};
use stellar_agent_protocol::x402::{self, SettleResponse, reason};
use stellar_agent_protocol::{Charged, FailureCode, JobView, Problem, header};
use stellar_agent_transport::Bytes;
use stellar_agent_transport::http::{self, Request, Response, StatusCode};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::link::Link;
use super::ticket::Ticket;

/// What creates a job.
pub(super) struct Order {
    pub(super) input: Bytes,
    /// The value of `PAYMENT-SIGNATURE`.
    pub(super) payment: String,
}

/// Where a job stands when the call must be answered.
pub(super) enum Outcome {
    Finished(Box<JobView>),
    /// The provider has the job, and was last seen working on it.
    Working(Box<JobView>),
    /// The provider turned the payment down and has no job.
    PaymentRefused {
        reason: String,
    },
    /// The payment belongs to another job.
    PaymentUsed,
    /// The provider turned the request down for another reason, and has no job.
    Refused {
        reason: String,
    },
    /// The provider knows no job by this ticket.
    NotFound,
    /// The payment may or may not have been taken.
    Unknown(Option<Trouble>),
}

impl Outcome {
    /// Only the provider's definite word that it has not taken the payment invites another.
    pub(super) fn reason_to_pay_anew(&self) -> Option<&str> {
        const UNSETTLED: FailureCode = FailureCode::PaymentFailed;
        match self {
            Self::PaymentRefused { reason } => Some(reason),
            Self::Finished(view) if view.charged == Charged::No => {
                let failure = view.error.as_ref().and_then(Problem::failure);
                (failure == Some(UNSETTLED)).then(|| UNSETTLED.as_str())
            }
            _ => None,
        }
    }
}

pub(super) struct Relay<'a> {
    pub(super) link: &'a Link,
    pub(super) base_url: &'a str,
    pub(super) ticket: &'a Ticket,
    /// None when a job is only being collected.
    pub(super) order: Option<Order>,
    /// What is happening, in words for the caller.
    pub(super) status: watch::Sender<String>,
}

impl Relay<'_> {
    /// Giving up, or being dropped, loses nothing: the provider goes on, and the ticket finds the job.
    pub(super) async fn follow(self, patience: Duration) -> Outcome {
        let mut latest = Outcome::Unknown(None);
        timeout(patience, self.converse(&mut latest)).await.unwrap_or(latest)
    }

    async fn converse(&self, latest: &mut Outcome) -> Outcome {
        let mut ask = if self.order.is_some() { Ask::CreateJob } else { Ask::GetResult };
        let (mut failures, mut may_have_landed) = (0, false);
        let mut if_missing = Outcome::NotFound;
        loop {
            let Ok(request) = self.request(ask) else { return Outcome::Unknown(None) };
            let response = self.link.send(request, job_request::LIMITS).await;
            may_have_landed |= ask == Ask::CreateJob
                && response.as_ref().map_or_else(|trouble| !never_sent(trouble), leaves_doubt);
            let wants_payment = response
                .as_ref()
                .is_ok_and(|response| response.status() == StatusCode::PAYMENT_REQUIRED);
            let answer = match response {
                Ok(response) => {
                    Answer::read(&response, ask, self.ticket.job_id(), &self.ticket.service)
                }
                Err(trouble) => Answer::Trouble(trouble),
            };
            let wait = match answer {
                Answer::Finished(view) => return Outcome::Finished(view),
                Answer::NotFound => return if_missing,
                // It may have the job after all, from an earlier copy of the request.
                Answer::Refused { reason } => {
                    if_missing = refusal(reason, wants_payment, may_have_landed);
                    ask = Ask::GetResult;
                    continue;
                }
                Answer::Working { view, retry_after } => {
                    self.status.send_replace(describe(&view));
                    (ask, failures, may_have_landed) = (Ask::GetResult, 0, true);
                    (*latest, if_missing) = (Outcome::Working(view), Outcome::NotFound);
                    retry_after
                }
                Answer::Trouble(Trouble::Unreachable(error))
                    if error.is_blocked() || error.is_too_large() =>
                {
                    return Outcome::Unknown(Some(Trouble::Unreachable(error)));
                }
                Answer::Trouble(trouble) => {
                    let wait = trouble.wait(failures, fastrand::u8(..));
                    failures += 1;
                    self.status.send_replace("Waiting to ask the provider again".to_owned());
                    if let Outcome::Unknown(last) = latest {
                        *last = Some(trouble);
                    }
                    wait
                }
            };
            sleep(wait).await;
        }
    }

    fn request(&self, ask: Ask) -> Result<Request<Bytes>, http::Error> {
        let (base_url, job, token) = (self.base_url, self.ticket.job_id(), self.ticket.token());
        match (ask, &self.order) {
            (Ask::CreateJob, Some(order)) => {
                let url = format!("{base_url}/services/{}/jobs", self.ticket.service);
                job_request::create_job(&url, job, &token, &order.payment, order.input.clone())
            }
            _ => job_request::get_result(&format!("{base_url}/jobs/{job}/result"), &token),
        }
    }
}

fn never_sent(trouble: &Trouble) -> bool {
    matches!(trouble, Trouble::Unreachable(error) if error.never_sent())
}

/// Whether the payment may have been submitted, for all that this answer to create-job says.
fn leaves_doubt(response: &Response<Bytes>) -> bool {
    let settlement = response.headers().get(header::PAYMENT_RESPONSE);
    let settlement = settlement.and_then(|value| x402::decode_header::<SettleResponse>(value).ok());
    !response.status().is_client_error()
        || response.status() == StatusCode::CONFLICT
        || settlement.is_some_and(|it| it.success || !it.transaction.is_empty())
}

fn refusal(reason: String, wants_payment: bool, may_have_landed: bool) -> Outcome {
    if reason == reason::PAYMENT_ALREADY_USED {
        Outcome::PaymentUsed
    } else if may_have_landed {
        Outcome::Unknown(None)
    } else if wants_payment {
        Outcome::PaymentRefused { reason }
    } else {
        Outcome::Refused { reason }
    }
}

pub(super) fn describe(view: &JobView) -> String {
    match view.queue {
        Some(place) => format!("The job is number {} in the queue", place.position),
        None => format!("The job is {}", view.status),
    }
}
