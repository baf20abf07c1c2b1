//! A careful client: it takes a signed order to its ending, and cannot sign.

use std::time::{Duration, Instant};

use stellar_agent_chain::LedgerClock;
use stellar_agent_protocol::x402::{self, SettleResponse};
use stellar_agent_protocol::{Charged, JobStatus, header};

use super::order::Order;
use super::patience::{Next, Patience};
use super::view::{Expected, View};
use crate::client::{Endpoint, Exchange};
use crate::context::{Context, Target};
use crate::notes::{Notes, Stop};
use crate::{Finding, Rule};

/// The wait when a provider names none, and the first after a mishap.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const MAX_JITTER_MS: u64 = 250;
/// Lost answers and server errors that are ridden out between two views of the job. Their waits
/// double, and add up to 15 s.
const MAX_MISHAPS: u32 = 4;

/// Which check a job belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Trial {
    /// C4: a busy answer is waited out.
    Alone,
    /// C7: a busy answer is a fair ending.
    UnderLoad,
}

impl Trial {
    /// The rule that is broken by a job that comes to nothing, before or after it was accepted.
    pub fn rule(self, was_accepted: bool) -> Rule {
        match (self, was_accepted) {
            (Self::Alone, _) => Rule::JobState,
            (Self::UnderLoad, false) => Rule::Q3,
            (Self::UnderLoad, true) => Rule::Q4,
        }
    }
}

/// The provider's last word on a job.
pub(super) enum Ending {
    Finished(Box<View>, Exchange),
    /// 429 or 503 to the paid request.
    Busy(Exchange),
    /// 402, or another answer to the paid request that repeating it would not change.
    Refused(Exchange),
    Abandoned(Stop),
}

/// What happened on the way.
#[derive(Default)]
pub(super) struct Course {
    /// The status of the first answer to the paid request.
    pub paid_status: Option<u16>,
    /// The status in the latest view.
    pub status: Option<JobStatus>,
    pub was_queued: bool,
    /// The payment was last offered with less than half its life left.
    pub was_offered_late: bool,
    /// The verifier's own node was out, so the provider's may have been.
    pub saw_outage: bool,
    /// An earlier request may have settled the payment.
    may_have_arrived: bool,
    mishaps: u32,
}

/// The terms on which jobs are followed and judged.
pub(super) struct Buyer<'a> {
    pub cx: &'a Context,
    pub notes: &'a Notes,
    pub clock: &'a LedgerClock,
    pub target: Target<'a>,
    pub trial: Trial,
    pub patience: Patience,
}

enum Step {
    /// Send the same paid request after this wait.
    Offer(Duration),
    /// Ask get-result after this wait.
    Read(Duration),
    End(Ending),
}

impl Buyer<'_> {
    pub async fn follow(&self, order: &Order) -> (Ending, Course) {
        let (started, mut course) = (Instant::now(), Course::default());
        let (expected, read) =
            (Expected::new(self.cx, self.target, order), order.get_result(self.cx));
        let mut call = &order.request;
        loop {
            if call.endpoint == Endpoint::CreateJob {
                course.was_offered_late = order.is_past_half_life(self.clock);
            }
            let answer = self.cx.client.send(call).await;
            course.saw_outage |= self.clock.is_stale();
            let step = match &answer {
                Ok(answer) => self.on_answer(answer, order, &expected, &mut course).await,
                Err(silence) => match silence.breaks(self.rule(&course)) {
                    Stop::Broken(finding) => self.on_mishap(finding, &mut course),
                    skip => Step::End(Ending::Abandoned(skip)),
                },
            };
            let wait;
            (call, wait) = match step {
                Step::Offer(wait) => (&order.request, wait),
                Step::Read(wait) => (&read, wait),
                Step::End(ending) => return (ending, course),
            };
            match self.patience.next(started.elapsed(), wait) {
                Next::Wait => {
                    let jitter = Duration::from_millis(fastrand::u64(..MAX_JITTER_MS));
                    tokio::time::sleep(wait + jitter).await;
                }
                next => {
                    let stop = self.out_of_time(&next, answer.as_ref().ok(), &course);
                    return (Ending::Abandoned(stop), course);
                }
            }
        }
    }

    pub fn rule(&self, course: &Course) -> Rule {
        self.trial.rule(course.status.is_some())
    }

    async fn on_answer(
        &self,
        answer: &Exchange,
        order: &Order,
        expected: &Expected,
        course: &mut Course,
    ) -> Step {
        let is_offer = answer.call.endpoint == Endpoint::CreateJob;
        if is_offer {
            course.paid_status.get_or_insert(answer.status);
        }
        let wait = answer.retry_after().unwrap_or_default().max(SHORTEST_WAIT);
        let rule = self.rule(course);
        let unexpected = || {
            let message = format!("{} answered {}", answer.call.name(), answer.summary());
            Finding::fail(rule, message + " for a paid job").during(answer)
        };
        match (answer.status, is_offer) {
            (200 | 202, _) => match expected.read(answer).await {
                Ok((view, findings)) => {
                    findings.into_iter().for_each(|finding| self.notes.add(finding));
                    self.on_view(view, answer, wait, course)
                }
                Err(finding) => Step::End(Ending::Abandoned(finding.into())),
            },
            (409, _) => {
                course.may_have_arrived = true;
                Step::Read(wait)
            }
            (429 | 503, true) => {
                if self.trial == Trial::UnderLoad || !order.outlives(wait, self.clock) {
                    return Step::End(Ending::Busy(answer.clone()));
                }
                self.notes.step("the provider is busy; the same payment will be sent again");
                Step::Offer(wait)
            }
            (429 | 503, false) => {
                self.warn_of_read_under_load(answer);
                Step::Read(wait)
            }
            (404, false) if course.status.is_none() => {
                // The request never arrived. The same payment cannot be charged twice.
                match self.on_mishap(unexpected(), course) {
                    Step::Read(_) => Step::Offer(SHORTEST_WAIT),
                    end => end,
                }
            }
            (500.., true) if self.trial == Trial::UnderLoad => {
                Step::End(Ending::Abandoned(unexpected().into()))
            }
            (408 | 500.., _) => {
                self.warn_of_read_under_load(answer);
                self.on_mishap(unexpected(), course)
            }
            (_, true) => Step::End(Ending::Refused(answer.clone())),
            (_, false) => Step::End(Ending::Abandoned(unexpected().into())),
        }
    }

    fn on_view(&self, view: View, answer: &Exchange, wait: Duration, course: &mut Course) -> Step {
        let has_settled_it = answer.call.endpoint == Endpoint::CreateJob
            && view.charged == Charged::Yes
            && !course.may_have_arrived;
        if has_settled_it && self.trial == Trial::Alone && !reports_settlement(answer) {
            let message = "the answer that settled the payment has no readable PAYMENT-RESPONSE";
            self.notes.add(Finding::warn(Rule::P10, message).during(answer));
        }
        if view.status == JobStatus::Queued {
            course.was_queued = true;
            if self.trial == Trial::UnderLoad && !view.has_queue {
                let message = format!("{} showed a queued job with no queue", answer.call.name());
                self.notes.add(Finding::fail(Rule::Q5, message).during(answer));
            }
        }
        course.mishaps = 0;
        if course.status.replace(view.status) != Some(view.status) && self.trial == Trial::Alone {
            self.notes.step(format!("the job is {}", view.status));
        }
        if view.status.is_final() {
            Step::End(Ending::Finished(Box::new(view), answer.clone()))
        } else {
            Step::Read(wait)
        }
    }

    /// Whatever became of the request, get-result will tell.
    fn on_mishap(&self, finding: Finding, course: &mut Course) -> Step {
        if course.mishaps == MAX_MISHAPS {
            return Step::End(Ending::Abandoned(finding.into()));
        }
        self.notes.step(format!("{}; recovering the job", finding.message));
        course.may_have_arrived = true;
        course.mishaps += 1;
        Step::Read(SHORTEST_WAIT * 2_u32.pow(course.mishaps - 1))
    }

    fn warn_of_read_under_load(&self, answer: &Exchange) {
        if self.trial == Trial::UnderLoad {
            self.notes.add(unanswered_read(answer));
        }
    }

    fn out_of_time(&self, next: &Next, last: Option<&Exchange>, course: &Course) -> Stop {
        let limit = self.patience.limit.as_secs();
        match (last, course.status) {
            (Some(answer), _) if answer.is_busy() => {
                Stop::skip(format!("{} stayed busy (429 or 503)", answer.call.name()))
            }
            (_, Some(JobStatus::PaymentUncertain)) => Stop::skip(format!(
                "the provider did not resolve the job's uncertain payment within {limit} s"
            )),
            (Some(answer), _) if *next == Next::Overdue => {
                let message = format!(
                    "the job had not finished after {limit} s, which is the payment's life and \
                     twice the declared queue wait and duration"
                );
                Finding::fail(self.rule(course), message).during(answer).into()
            }
            _ => Stop::skip(format!(
                "the job's end could not be seen within the {limit} s that the verifier waits; \
                 check the service's expectedDurationSeconds and Retry-After"
            )),
        }
    }
}

/// Q7.
pub(super) fn unanswered_read(answer: &Exchange) -> Finding {
    let message = format!("under load, {} answered {}", answer.call.name(), answer.summary());
    Finding::warn(Rule::Q7, message).during(answer)
}

fn reports_settlement(answer: &Exchange) -> bool {
    let value = answer.header(header::PAYMENT_RESPONSE);
    value.is_some_and(|value| x402::decode_header(value).is_ok_and(|it: SettleResponse| it.success))
}
