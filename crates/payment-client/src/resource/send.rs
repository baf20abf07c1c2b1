//! Offering a resource its one signed payment. Nothing here can sign.

use std::time::Duration;

use stellar_agent_protocol::{Charged, Timestamp};
use stellar_agent_transport::http::Response;
use stellar_agent_transport::http::header::RETRY_AFTER;
use stellar_agent_transport::{Bytes, Limits};
use tokio::time::{Instant, sleep};

use super::{Fetched, MAX_ANSWER_BYTES, ResourceOrder, answer};
use crate::answer::jitter;
use crate::follow::Following;
use crate::sign::Signed;
use crate::{Approved, Ending, PayError, Payment, PaymentClient, Progress, Trouble};

/// Past a payment's life: the official middleware waits this long for its facilitator.
const SETTLING_TIME: Duration = Duration::from_secs(90);
/// Requests in one call. Each may run the seller's handler again.
const MAX_TRIES: u32 = 4;

impl PaymentClient {
    /// As [`pay`](Self::pay), for a quote from [`quote_resource`](Self::quote_resource), and gives
    /// the HTTP answer too.
    ///
    /// A second 402 ends the job. If the answer is lost, an idempotent request is repeated with
    /// the same payment. Any other fails with [`PayError::Unfinished`], and is repeated only by
    /// [`recover`](Self::recover).
    pub async fn pay_resource(&self, approved: Approved) -> Result<Fetched, PayError> {
        if approved.quote.resource.is_none() {
            return Ok(Fetched { job: self.pay(approved).await?, response: None });
        }
        match self.sign_entry(approved).await? {
            Signed::New(entry) => Following::new(self, *entry).finish_resource(true).await,
            Signed::Earlier(job) => Ok(Fetched { job: self.recover(job).await?, response: None }),
        }
    }
}

impl Following<'_> {
    /// `is_new` says that the payment was signed a moment ago.
    pub(crate) async fn finish_resource(mut self, is_new: bool) -> Result<Fetched, PayError> {
        if !is_new {
            self.look_at_chain().await?;
        }
        let job = &self.entry.job;
        let is_owed = matches!(
            (&job.ending, job.payment),
            (Some(Ending::Refused { .. }), Payment::Paid(_) | Payment::Unknown(_))
        );
        let mut response = None;
        let order = self.entry.order.resource.take();
        if let Some(order) = order.filter(|_| job.ending.is_none() || is_owed) {
            let ending;
            (ending, response) = self.offer_payment(&order).await?;
            let job = &mut self.entry.job;
            // A first refusal stays open to the answer that another process may be reading.
            let ending = match ending {
                Ending::Refused { .. } if is_owed && !self.client.doubts_its_node().await? => {
                    let why = "the resource refuses to answer this payment; ask its owner";
                    answer::lost(job, why, Timestamp::now())
                }
                ending => ending,
            };
            job.ending = Some(self.client.journal.end(job.id, ending).await?);
        }
        if self.entry.job.providers_view().is_some_and(|view| view.charged == Charged::Yes) {
            self.watch_chain(self.deadline.min(Instant::now() + self.life())).await?;
        } else {
            self.look_at_chain().await?;
        }
        Ok(Fetched { job: self.entry.job, response })
    }

    async fn offer_payment(
        &mut self,
        order: &ResourceOrder,
    ) -> Result<(Ending, Option<Response<Bytes>>), PayError> {
        let (id, mut tries) = (self.entry.job.id, 0);
        loop {
            if self.entry.job.payment == Payment::NotCharged {
                return Ok((Ending::Lapsed, None));
            }
            let left = self.deadline.saturating_duration_since(Instant::now());
            // Its signer died, or is another process, which will send it.
            let Some(payment) = &self.entry.signed_payment else {
                self.watch_chain(self.deadline).await?;
                if self.entry.job.payment == Payment::NotCharged {
                    continue;
                }
                return Err(PayError::Unfinished { job: id, trouble: None });
            };
            let Some(request) = order.request(Some(payment)) else {
                let reason = "the journal's copy of the request is not valid".to_owned();
                return Ok((Ending::Refused { reason }, None));
            };
            self.report(Progress::Sending);
            let limits = Limits { deadline: self.life().min(left), max_body: MAX_ANSWER_BYTES };
            let (trouble, may_repeat) = match self.client.http.send(request, limits).await {
                Ok(response) if is_busy(&response) => (Trouble::of(&response), true),
                Ok(response) => {
                    let claim = answer::claimed_settlement(&response);
                    self.hint = claim.and_then(|claim| claim.transaction_hash());
                    let ending = answer::ending(&self.entry.job, &response, Timestamp::now());
                    return Ok((ending, Some(response)));
                }
                Err(error) if error.is_too_large() => {
                    return Ok((
                        answer::lost(&self.entry.job, &error.to_string(), Timestamp::now()),
                        None,
                    ));
                }
                Err(error) => {
                    let is_harmless = error.never_sent() || order.is_idempotent();
                    let may_repeat = is_harmless && !error.is_blocked();
                    (Trouble::Unreachable(error), may_repeat)
                }
            };
            let after = trouble.wait(tries, jitter());
            tries += 1;
            if !may_repeat || tries == MAX_TRIES || Instant::now() + after >= self.deadline {
                self.look_at_chain().await?;
                return Err(PayError::Unfinished { job: id, trouble: Some(trouble) });
            }
            self.report(Progress::Retrying { trouble: &trouble, after });
            sleep(after).await;
            self.look_at_chain().await?;
        }
    }

    fn life(&self) -> Duration {
        Duration::from_secs(self.entry.job.terms.max_timeout_seconds.into()) + SETTLING_TIME
    }
}

/// Without `Retry-After`, these statuses are the resource's own last word.
fn is_busy(response: &Response<Bytes>) -> bool {
    matches!(response.status().as_u16(), 409 | 429 | 503)
        && response.headers().contains_key(RETRY_AFTER)
}
