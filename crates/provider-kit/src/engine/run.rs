//! Running a handler: its deadline, its panics, and the check on what it returns.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use stellar_agent_protocol::{FailureCode, json::Document};
use stellar_agent_transport::Causes;
use tokio::task::JoinError;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use super::Core;
use crate::{
    Job, ServiceError, capacity,
    handler::{Cause, Handler, Run},
    offload::{self, Effort},
    state::{Event, Failure, Holder, MAX_RUNS, Record},
    store::{Change, Outcome},
    telemetry,
    terms::Terms,
    text::shortened,
    time,
};

/// A handler that ends within this time is spared the cost of watching ledgers and leases.
const GLANCE: Duration = Duration::from_millis(250);
/// What a handler gets for cleaning up once told to stop. Its slot stays taken meanwhile.
const STOP_GRACE: Duration = Duration::from_secs(2);
/// The standard's limit on inputs. Anything larger belongs in a file.
const MAX_OUTPUT_BYTES: usize = 10 << 20;
const MAX_DETAIL_BYTES: usize = 1000;

impl Core {
    /// `None` if the job was taken from this worker meanwhile.
    pub(super) async fn run(&self, job: &Record, input: Bytes) -> Option<Change> {
        let attempt = job.attempt;
        let handler = match self.handler_for(job) {
            Ok(handler) => handler,
            Err(failure) => return Some(Event::Failed { attempt, failure }.into()),
        };
        let started = Instant::now();
        let context = self.context_for(job);
        let result = self.supervise(handler, input, &context).await?;
        let took = started.elapsed();
        telemetry::handler_ran(&job.terms, took);

        let checked = match result {
            Ok(output) => {
                let (terms, text) = (job.terms.clone(), output.clone());
                let check = move |effort| check_output(&terms, &text, effort).transpose();
                offload::check(output.len(), check).await.map(|()| output)
            }
            Err(failure) => Err(failure),
        };
        let (event, output) = match checked {
            Ok(output) => (Event::Worked { attempt }, Some(output)),
            Err(failure) => (Event::Failed { attempt, failure }, None),
        };
        let note = context.0.note.lock().take().map(|note| note.to_string().into());
        Some(Change { outcome: Outcome { output, note, took: Some(took) }, ..event.into() })
    }

    /// The handler, unless the job must not run.
    fn handler_for(&self, job: &Record) -> Result<Arc<dyn Handler>, Failure> {
        if job.runs > if job.terms.repeatable { MAX_RUNS } else { 1 } {
            let detail = "The provider stopped while the job was running.";
            return Err(Failure::new(FailureCode::ServiceFailed, detail));
        }
        if let Some((payment, _)) = job.open_payment() {
            if job.holder == Holder::Nobody {
                return Err(Failure::buyer_left());
            }
            let (ledger, work) = (self.clock.latest(), job.terms.expected_duration);
            if ledger.sequence > capacity::start_by_ledger(payment.expiration_ledger, work, &ledger)
            {
                return Err(Failure::started_too_late());
            }
        }
        self.offers.handler(&job.terms).ok_or_else(Failure::service_gone)
    }

    fn context_for(&self, job: &Record) -> Job {
        let timeout = time::later(time::now(), job.terms.timeout);
        let lapse = last_useful_ledger(job).map(|ledger| self.clock.latest().time_of(ledger));
        Job(Arc::new(Run {
            record: job.clone(),
            deadline: lapse.map_or(timeout, |lapse| lapse.min(timeout)),
            stop: CancellationToken::new(),
            note: Mutex::new(None),
            files: self.files.clone(),
            store: self.store.clone(),
        }))
    }

    async fn supervise(
        &self,
        handler: Arc<dyn Handler>,
        input: Bytes,
        context: &Job,
    ) -> Option<Result<Bytes, Failure>> {
        let job = &context.0.record;
        // Reaches threads that the handler started, also when this task is dropped at shutdown.
        let stop = context.0.stop.clone().drop_guard();
        let span = tracing::debug_span!("job", id = %job.id, service = %job.terms.service);
        let work = handler.run(input, context.clone()).instrument(span);
        let mut task = AbortOnDropHandle::new(tokio::spawn(work));
        let glance = GLANCE.min(job.terms.timeout);
        if let Ok(ended) = tokio::time::timeout(glance, &mut task).await {
            return Some(interpret(job, ended));
        }
        let overrun = tokio::select! {
            biased;
            ended = &mut task => return Some(interpret(job, ended)),
            overrun = Box::pin(self.overruns(job, job.terms.timeout - glance)) => overrun,
        };
        drop(stop);
        let _ = tokio::time::timeout(STOP_GRACE, task).await;
        overrun.map(|detail| Err(Failure::new(FailureCode::Timeout, detail)))
    }

    /// Completes when the run must stop, with the words for the buyer if the job is still ours.
    async fn overruns(&self, job: &Record, time_left: Duration) -> Option<&'static str> {
        let payment_lapses = async { Some(self.clock.wait_for(last_useful_ledger(job)?).await) };
        tokio::select! {
            () = tokio::time::sleep(time_left) => Some("The service did not finish in time."),
            Some(_) = payment_lapses => Some("The work outlasted the payment. Nothing was charged."),
            () = self.taken_over(job) => None,
        }
    }

    async fn taken_over(&self, job: &Record) {
        loop {
            let lease_lost = self.lease_lost.notified();
            if matches!(self.store.find(job.id).await, Ok(Some(now)) if now.attempt != job.attempt)
            {
                return;
            }
            lease_lost.await;
        }
    }
}

/// Once this ledger has closed, an unsettled payment has no ledger left to land in.
fn last_useful_ledger(job: &Record) -> Option<u32> {
    job.open_payment().map(|(payment, _)| payment.expiration_ledger)
}

fn interpret(
    job: &Record,
    ended: Result<Result<Bytes, ServiceError>, JoinError>,
) -> Result<Bytes, Failure> {
    let (id, service) = (job.id, &job.terms.service);
    let detail = match ended {
        Ok(Ok(output)) => return Ok(output),
        Ok(Err(ServiceError(Cause::Public(message)))) => {
            Some(shortened(&message, MAX_DETAIL_BYTES).into_owned())
        }
        Ok(Err(ServiceError(Cause::Private(error)))) => {
            tracing::warn!(job = %id, service, error = %Causes(&*error), "the handler failed");
            None
        }
        Err(_) => {
            tracing::error!(job = %id, service, "the handler panicked");
            None
        }
    };
    Err(Failure { code: FailureCode::ServiceFailed, detail })
}

/// S1. The buyer is not told what was wrong, since that would show output it has not paid for.
fn check_output(terms: &Terms, output: &[u8], effort: Effort) -> Result<Option<()>, Failure> {
    let refuse = |problem: &dyn std::fmt::Display| {
        tracing::error!(service = terms.service, %problem, "the handler's output is invalid");
        Failure { code: FailureCode::OutputInvalid, detail: None }
    };
    if output.len() > MAX_OUTPUT_BYTES {
        return Err(refuse(&"it is over 10 MiB; return a file instead"));
    }
    let value = Document::parse(output).map_err(|error| refuse(&error))?;
    let schema = terms.output_check().ok_or_else(|| refuse(&"its schema does not compile"))?;
    effort
        .validate(schema, &value)
        .transpose()
        .map_err(|errors| refuse(&format_args!("{errors:?}")))
}
