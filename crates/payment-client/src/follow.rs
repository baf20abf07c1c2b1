//! Taking a signed job to its end. Paying and recovering share this path, and it cannot sign.

use std::time::Duration;

use stellar_agent_chain::{PaymentFate, RpcError, Settlement, Uncertainty, find_payment};
use stellar_agent_protocol::{Charged, Digest, JobId, JobView};
use stellar_agent_transport::Bytes;
use stellar_agent_transport::http::{self, Request};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::answer::{Answer, Ask, jitter};
use crate::journal::Entry;
use crate::sign::Signed;
use crate::{
    Approved, Ending, Job, PayError, Payment, PaymentClient, Progress, Trouble, job_request,
};

/// How long past a payment's life a result is held back while the chain is asked about it.
const CONFIRMATION_GRACE: Duration = Duration::from_secs(30);
/// The longest wait between two looks at the chain: one public ledger.
const LEDGER_WAIT: Duration = Duration::from_secs(5);

impl PaymentClient {
    /// Signs one payment, sends it, waits for the job to end, and checks the payment on the chain.
    ///
    /// If the provider says that it charged, this waits for the chain to agree. If it says that it
    /// did not, the payment stays [`Pending`](Payment::Pending) until it expires, since the
    /// provider could still spend it: see [`confirm`](Self::confirm).
    pub async fn pay(&self, approved: Approved) -> Result<Job, PayError> {
        match self.sign_entry(approved).await? {
            Signed::New(entry) => Following::new(self, *entry).finish(Ask::CreateJob).await,
            Signed::Earlier(job) => self.recover(job).await,
        }
    }

    /// Takes a job in the journal to its end, as [`pay`](Self::pay) would have. It never signs: if
    /// the provider does not know the job, it gets the same request and the same payment again.
    ///
    /// A job that is over is answered from the journal. Several processes may recover one job.
    pub async fn recover(&self, job: JobId) -> Result<Job, PayError> {
        Following::new(self, self.entry(job).await?).finish(Ask::GetResult).await
    }

    /// Waits until the chain shows a job's payment as paid or as expired, or patience runs out.
    /// The provider is not contacted.
    pub async fn confirm(&self, job: JobId) -> Result<Job, PayError> {
        let mut following = Following::new(self, self.entry(job).await?);
        following.watch_chain(following.deadline).await?;
        Ok(following.entry.job)
    }

    pub(crate) async fn entry(&self, job: JobId) -> Result<Entry, PayError> {
        let entry = self.journal.entry(job).await?.ok_or(PayError::UnknownJob(job))?;
        match entry.job.terms.network {
            network if network == self.rpc.network() => Ok(entry),
            network => Err(PayError::WrongNetwork { job, network }),
        }
    }
}

/// One call's attempt to finish one job.
pub(crate) struct Following<'a> {
    pub(crate) client: &'a PaymentClient,
    pub(crate) entry: Entry,
    pub(crate) deadline: Instant,
    /// The transaction that the provider says paid for the job.
    pub(crate) hint: Option<Digest>,
    /// Why the last request failed, if it did.
    trouble: Option<Trouble>,
    /// A node that is not the owner's calls the payment expired. That ends the wait, not the job.
    is_said_to_be_expired: bool,
}

impl<'a> Following<'a> {
    pub(crate) fn new(client: &'a PaymentClient, entry: Entry) -> Self {
        let hint = entry.job.providers_view().and_then(claimed_transaction);
        let deadline = Instant::now() + client.patience;
        Self { client, entry, deadline, hint, trouble: None, is_said_to_be_expired: false }
    }

    async fn finish(mut self, first: Ask) -> Result<Job, PayError> {
        if self.entry.order.resource.is_some() {
            return Ok(Box::pin(self.finish_resource(first == Ask::CreateJob)).await?.job);
        }
        if self.entry.job.ending.is_none() {
            self.reach_ending(first).await?;
        }
        // A provider that said no may have the job after all, from an earlier copy of the request.
        if self.is_refused() && self.entry.job.payment != Payment::NotCharged {
            self.reach_ending(Ask::GetResult).await?;
        }
        // Or its facilitator spent the payment while checking it, which it can now see for itself.
        if self.is_refused() {
            self.look_at_chain().await?;
            if !matches!(self.entry.job.payment, Payment::Paid(_)) {
                return Ok(self.entry.job);
            }
            self.reach_ending(Ask::CreateJob).await?;
        }

        let job = &self.entry.job;
        if job.providers_view().is_some_and(|view| view.charged != Charged::No) {
            let life = Duration::from_secs(job.terms.max_timeout_seconds.into());
            self.watch_chain(self.deadline.min(Instant::now() + life + CONFIRMATION_GRACE)).await?;
        } else {
            self.look_at_chain().await?;
        }
        Ok(self.entry.job)
    }

    async fn reach_ending(&mut self, first: Ask) -> Result<(), PayError> {
        let ending = timeout_at(self.deadline, self.converse(first)).await.unwrap_or(Ok(None))?;
        let job = &mut self.entry.job;
        let Some(ending) = ending else {
            return Err(PayError::Unfinished { job: job.id, trouble: self.trouble.take() });
        };
        job.ending = Some(self.client.journal.end(job.id, ending).await?);
        self.hint = job.providers_view().and_then(claimed_transaction).or(self.hint);
        Ok(())
    }

    /// Asks until the job ends. `None` if the next try would come after the deadline.
    async fn converse(&mut self, mut ask: Ask) -> Result<Option<Ending>, PayError> {
        let mut failures = 0;
        loop {
            let answer = self.ask(ask).await;
            self.trouble = None;
            let wait = match answer {
                Answer::Finished(view) => return Ok(Some(Ending::Finished(view))),
                Answer::Refused { reason } => return Ok(Some(Ending::Refused { reason })),
                Answer::NotFound if self.entry.job.ending.is_some() => {
                    return Ok(self.entry.job.ending.clone());
                }
                Answer::NotFound if self.may_offer_payment() => {
                    ask = Ask::CreateJob;
                    continue;
                }
                // Its signer died, or is another process that has not stored the payment yet.
                Answer::NotFound => {
                    self.entry = self.client.entry(self.entry.job.id).await?;
                    Duration::from_secs(1)
                }
                Answer::Working { view, retry_after } => {
                    self.report(Progress::Working { status: view.status, queue: view.queue });
                    self.hint = claimed_transaction(&view);
                    (ask, failures) = (Ask::GetResult, 0);
                    retry_after
                }
                Answer::Trouble(trouble) => {
                    let after = trouble.wait(failures, jitter());
                    self.report(Progress::Retrying { trouble: &trouble, after });
                    failures += 1;
                    self.trouble = Some(trouble);
                    after
                }
            };
            let resume_at = Instant::now() + wait;
            self.look_at_chain().await?;
            if self.entry.job.payment == Payment::NotCharged {
                return Ok(Some(Ending::Lapsed));
            }
            let is_barred = matches!(&self.trouble, Some(Trouble::Unreachable(error))
                if error.is_blocked() || error.is_too_large());
            if is_barred || self.is_said_to_be_expired || resume_at >= self.deadline {
                return Ok(None);
            }
            sleep(resume_at.saturating_duration_since(Instant::now())).await;
        }
    }

    fn is_refused(&self) -> bool {
        matches!(self.entry.job.ending, Some(Ending::Refused { .. }))
    }

    fn may_offer_payment(&self) -> bool {
        self.entry.signed_payment.is_some() && self.entry.job.payment != Payment::NotCharged
    }

    pub(crate) async fn ask(&self, ask: Ask) -> Answer {
        let Ok(request) = self.request(ask) else {
            return Answer::Refused { reason: "the job's URL or payment is not valid".to_owned() };
        };
        if ask == Ask::CreateJob {
            self.report(Progress::Sending);
        }
        let job = &self.entry.job;
        match self.client.http.send(request, job_request::LIMITS).await {
            Ok(response) => Answer::read(&response, ask, job.id, &job.terms.service),
            Err(error) => Answer::Trouble(Trouble::Unreachable(error)),
        }
    }

    fn request(&self, ask: Ask) -> Result<Request<Bytes>, http::Error> {
        let Entry { job, order, signed_payment, .. } = &self.entry;
        let token = order.token.expose();
        match (ask, signed_payment) {
            (Ask::CreateJob, Some(payment)) => {
                let input = order.input.clone().into();
                job_request::create_job(&order.create_url, job.id, token, payment, input)
            }
            _ => job_request::get_result(&order.result_url, token),
        }
    }

    /// Looks at each ledger, at least once, until the payment is decided or `until`.
    pub(crate) async fn watch_chain(&mut self, until: Instant) -> Result<(), PayError> {
        if self.entry.job.payment == Payment::Pending {
            self.report(Progress::Confirming);
        }
        loop {
            let seen = self.look_at_chain().await?;
            let left = until.saturating_duration_since(Instant::now());
            let is_open = self.entry.job.payment == Payment::Pending && !self.is_said_to_be_expired;
            if !is_open || left.is_zero() {
                return Ok(());
            }
            let next_ledger = async {
                match (seen, self.client.clock().await) {
                    (Some(seen), Ok(clock)) => drop(clock.wait_for(seen.saturating_add(1)).await),
                    _ => sleep(Duration::from_secs(1)).await,
                }
            };
            let _ = timeout(left.min(LEDGER_WAIT), next_ledger).await;
        }
    }

    /// Updates the payment from the chain, and gives the ledger known before looking. An outage
    /// leaves the payment as it was.
    pub(crate) async fn look_at_chain(&mut self) -> Result<Option<u32>, PayError> {
        if self.entry.job.payment.is_final() {
            return Ok(None);
        }
        let (ledger, fate) = match self.fate().await {
            Ok(found) => found,
            Err(error) if error.is_outage() => {
                self.report(Progress::ChainUnavailable(&error));
                return Ok(None);
            }
            Err(source) => return Err(PayError::Rpc { job: self.entry.job.id, source }),
        };
        self.entry.job.payment = match fate {
            PaymentFate::Paid(settlement) => {
                self.close_payment(Some(settlement)).await?;
                self.report(Progress::Paid(settlement));
                Payment::Paid(settlement)
            }
            PaymentFate::Unpaid if self.close_payment(None).await? => {
                self.report(Progress::NotCharged);
                Payment::NotCharged
            }
            PaymentFate::Unpaid => {
                self.is_said_to_be_expired = true;
                Payment::Pending
            }
            PaymentFate::Open | PaymentFate::Unknown(Uncertainty::NodeBehind) => Payment::Pending,
            PaymentFate::Unknown(doubt) => Payment::Unknown(doubt),
        };
        Ok(Some(ledger))
    }

    /// Gives whether the journal took the node's word.
    async fn close_payment(&self, settlement: Option<Settlement>) -> Result<bool, PayError> {
        let (id, node) = (self.entry.job.id, self.client.node.clone());
        let is_closed = self.client.journal.close_payment(id, settlement, node).await?;
        if !is_closed && !self.is_said_to_be_expired {
            let word = if settlement.is_some() { "paid" } else { "expired" };
            tracing::warn!(
                "this RPC node calls the payment {word}, but is not the wallet's own; it stays \
                 pending in the journal until `stellar-pay recover {id}` runs without --rpc or \
                 STELLAR_RPC_URL"
            );
        }
        Ok(is_closed)
    }

    async fn fate(&self) -> Result<(u32, PaymentFate), RpcError> {
        let clock = self.client.clock().await?;
        let ledger = clock.latest().sequence;
        let (payment, since_ledger) = (&self.entry.job.authorization, self.entry.since_ledger);
        Ok((ledger, find_payment(clock.rpc(), payment, since_ledger, self.hint).await?))
    }

    pub(crate) fn report(&self, progress: Progress<'_>) {
        self.client.report(self.entry.job.id, progress);
    }
}

fn claimed_transaction(view: &JobView) -> Option<Digest> {
    view.payment.map(|receipt| receipt.transaction)
}
