//! One call's attempts: each candidate once, then those that did not process it again, all within
//! one budget. The first attempt that may have been processed ends the call.

use std::time::Duration;

use stellar_agent_transport::{
    Bytes, Causes, Limits,
    http::{
        Request,
        header::{AUTHORIZATION, CONTENT_TYPE},
    },
};
use tokio::time::Instant;

use super::{
    Call, Router,
    answer::{self, Miss, Output},
    history::History,
    off_thread_if_large,
    standings::{SYNC_INTERVAL, now_ms},
    target::Target,
};

/// The largest answer that a provider may give.
pub const MAX_ANSWER_BYTES: usize = 4 << 20;
/// How often a provider that did not process a call is sent it again.
pub const RETRIES: u32 = 2;
/// The least wait before the first retry. It doubles for the next.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// An attempt with less time than this would start work whose answer nobody waits for.
const SHORTEST_ATTEMPT: Duration = Duration::from_millis(100);

/// Why a call brought no output, in words for its buyer.
#[derive(Debug, thiserror::Error)]
pub(super) enum Undelivered {
    #[error("No provider is available for this service. Nothing was charged; try again later.")]
    Nobody,
    #[error("No provider took the call; the last one {0}. Nothing was charged; try again later.")]
    NotProcessed(Miss),
    #[error(
        "The provider {0}. It may have done the work, so no other was tried. Nothing was charged."
    )]
    Ambiguous(Miss),
}

pub(super) struct Dispatch<'a> {
    router: &'a Router,
    call: Call<'a>,
    request: Bytes,
    deadline: Instant,
    tried: usize,
    last_miss: Option<Miss>,
    waiting: Vec<Waiting>,
}

/// A target that did not process the call, and gets another try.
struct Waiting {
    target: Target,
    retries: u32,
    not_before: Instant,
    is_at_fault: bool,
}

/// `None` while the call may go on.
type Step = Result<Option<(Target, Output)>, Undelivered>;

impl<'a> Dispatch<'a> {
    pub fn new(router: &'a Router, call: Call<'a>, request: Bytes, budget: Duration) -> Self {
        let deadline = Instant::now() + budget;
        Self { router, call, request, deadline, tried: 0, last_miss: None, waiting: Vec::new() }
    }

    fn has_room(&self) -> bool {
        self.tried < self.router.0.config.routing.failover_max_candidates
            && self.can_start_at(Instant::now())
    }

    /// Gives a candidate its first try, if its health and the limits allow.
    pub async fn offer_to(&mut self, target: Target) -> Step {
        let (standings, mut retries) = (&self.router.0.standings, RETRIES);
        if !self.has_room() {
            return Ok(None);
        }
        if let Some(id) = target.registration
            && standings.history(id).retry_at_ms(&standings.rules).is_some()
        {
            if !standings.admit(id, target.timeout + 2 * SYNC_INTERVAL).await {
                return Ok(None);
            }
            retries = 0;
        }
        self.tried += 1;
        self.attempt(target, retries).await
    }

    /// Retries, soonest first, until nobody is left or the budget is spent.
    pub async fn ride_out(&mut self) -> Result<(Target, Output), Undelivered> {
        loop {
            let times = self.waiting.iter().map(|waiting| waiting.not_before).enumerate();
            let next = times.min_by_key(|&(_, at)| at);
            let Some((index, at)) = next.filter(|&(_, at)| self.can_start_at(at)) else {
                return Err(self.last_miss.map_or(Undelivered::Nobody, Undelivered::NotProcessed));
            };
            tokio::time::sleep_until(at).await;
            let Waiting { target, retries, .. } = self.waiting.remove(index);
            if let Some(delivered) = self.attempt(target, retries - 1).await? {
                return Ok(delivered);
            }
        }
    }

    fn can_start_at(&self, at: Instant) -> bool {
        at.max(Instant::now()) + SHORTEST_ATTEMPT <= self.deadline
    }

    async fn attempt(&mut self, target: Target, retries: u32) -> Step {
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        let timeout = target.timeout.min(time_left);
        let miss = match self.router.post(&target, self.request.clone(), timeout).await {
            Ok(output) => {
                self.record_answer(&target, &output).await;
                return Ok(Some((target, output)));
            }
            Err(miss) => miss,
        };
        // A provider is not to blame for the time that earlier candidates used up.
        let was_cut_short =
            miss == Miss::TimedOut && timeout < target.timeout && self.last_miss.is_some();
        let is_at_fault = miss != Miss::LocalFault && !was_cut_short;
        self.last_miss = Some(miss);
        match miss.retry_after().filter(|_| retries > 0) {
            Some(asked) => {
                let pause = asked.max(FIRST_PAUSE * 2_u32.pow(RETRIES - retries));
                let not_before = Instant::now() + pause.min(time_left);
                self.waiting.push(Waiting { target, retries, not_before, is_at_fault });
            }
            None if miss.refuses_input() => {
                if let Some(registration) = target.registration {
                    self.router.0.standings.record_refusal(registration, self.call.job.payer());
                }
            }
            None if is_at_fault => self.record(&target, History::failure(now_ms())),
            None => {}
        }
        if miss.is_safe() { Ok(None) } else { Err(Undelivered::Ambiguous(miss)) }
    }

    async fn record_answer(&self, target: &Target, output: &Output) {
        let Call { output_check, offered_by, .. } = self.call;
        match output_check {
            Some(check) if check.refuses(&output.text).await => {
                // A stand-in never agreed to the schema of a rival's offer.
                if offered_by.is_none() || offered_by == target.registration {
                    self.record(target, History::failure(now_ms()));
                }
            }
            _ => self.record(target, History::success(now_ms())),
        }
    }

    fn record(&self, target: &Target, call: History) {
        if let Some(registration) = target.registration {
            self.router.0.standings.record(registration, call);
        }
    }
}

/// However the call ends, it counts once against each provider that never took it.
impl Drop for Dispatch<'_> {
    fn drop(&mut self) {
        for waiting in self.waiting.iter().filter(|waiting| waiting.is_at_fault) {
            self.record(&waiting.target, History::failure(now_ms()));
        }
    }
}

impl Router {
    pub(super) async fn post(
        &self,
        target: &Target,
        body: Bytes,
        timeout: Duration,
    ) -> Result<Output, Miss> {
        let mut request =
            Request::post(target.url.as_str()).header(CONTENT_TYPE, "application/json");
        if let Some(bearer) = &target.bearer {
            request = request.header(AUTHORIZATION, bearer);
        }
        let request = request.body(body).map_err(|_| Miss::Unreachable)?;
        let client = if target.registration.is_some() { &self.0.guarded } else { &self.0.trusted };
        let limits = Limits { deadline: timeout, max_body: MAX_ANSWER_BYTES };
        let provider = target.id.as_str();
        let answer = client.send(request, limits).await.map_err(|error| {
            tracing::warn!(provider, error = %Causes(&error), "a provider gave no answer");
            Miss::of(&error)
        })?;
        off_thread_if_large(answer.body().len(), move || answer::read(&answer))
            .await
            .inspect_err(|miss| tracing::warn!(provider, "a provider {miss}"))
    }
}
