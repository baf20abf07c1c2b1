//! Waiting for a job on a caller's behalf, and handing over what came of it.

use std::time::Duration;

use futures_util::future::join_all;
use rmcp::model::{CallToolResult, ContentBlock, ProgressNotificationParam};
use stellar_agent_payment_client::{Ending, Job, PayError};
use stellar_agent_protocol::JobId;
use stellar_agent_transport::{Bytes, Causes};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::jobs::Stage;
use super::tools::CollectJob;
use super::{Answer, Call, local_fault, report};
use crate::content;

/// A host may put off its time-out for as long as progress keeps coming.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// The least wait for a job, when a person or a quote has used up the call's time.
const SHORTEST_WAIT: Duration = Duration::from_secs(2);
/// The least wait for a job to be recorded, before which there is no id to hand back.
const RECORDING_WAIT: Duration = Duration::from_secs(15);
const MAX_LINKED_IMAGES: usize = 8;
/// Model APIs take 5 MiB of base64. A larger image stays a link.
const MAX_LINKED_IMAGE_BYTES: usize = (5 << 20) / 4 * 3;
const LINKED_IMAGE_WAIT: Duration = Duration::from_secs(8);
const UNRECORDED: &str = "The payment is still being prepared. Repeat this call with the same \
    arguments to get its result; that does not pay twice.";

/// How a call came by its job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Bought,
    Rejoined,
    Collected,
}

impl Call<'_> {
    pub(super) async fn collect_job(&self, arguments: CollectJob) -> Answer<CallToolResult> {
        let id = arguments.job_id;
        let job = self.bridge.client.journal().job(id).await.map_err(local_fault)?;
        let unknown =
            || content::error(format!("This wallet has no job {id}. list_jobs gives the ids."));
        let job = job.ok_or_else(unknown)?;
        if job.terms.is_resource() && job.output().is_none() {
            return Err(content::error(format!(
                "Job {id} is a plain request with no stored answer. Only the user may send it \
                 again, with `stellar-pay recover {id}`."
            ))
            .into());
        }
        Ok(self.await_job(id, self.bridge.jobs.follow(id), Origin::Collected).await)
    }

    pub(super) async fn await_job(
        &self,
        expected: JobId,
        stages: watch::Receiver<Stage>,
        origin: Origin,
    ) -> CallToolResult {
        let (id, mut result) = match self.watch(stages).await {
            Stage::Unrecorded => return content::error(UNRECORDED),
            Stage::Working(id, step) => (id, content::error(report::unfinished(id, &step))),
            Stage::Over(outcome) => match &*outcome {
                Ok(job) => (job.id, self.hand_over(job).await),
                Err(error) => (expected, failure(error)),
            },
        };
        // Another id means that the same call, here or in another process, was recorded first.
        if origin == Origin::Rejoined || id != expected {
            let note = format!(
                "This call rejoined job {id}, an earlier identical call whose result had not been \
                 delivered. No new payment was made."
            );
            result.content.insert(0, ContentBlock::text(note));
        }
        result
    }

    /// Reports progress until the job is over or the call's time is up, and gives the last stage.
    async fn watch(&self, mut stages: watch::Receiver<Stage>) -> Stage {
        let now = Instant::now();
        let for_job = (self.started + self.job_wait).max(now + SHORTEST_WAIT.min(self.job_wait));
        let for_id = for_job.max(now + RECORDING_WAIT);
        let mut reports = 0;
        loop {
            let stage = stages.borrow_and_update().clone();
            let (message, deadline) = match &stage {
                Stage::Unrecorded => ("Preparing the payment".to_owned(), for_id),
                Stage::Working(id, step) => (format!("Job {id}: {step}"), for_job),
                Stage::Over(_) => return stage,
            };
            if Instant::now() >= deadline {
                return stage;
            }
            if let Some(token) = self.context.meta.get_progress_token() {
                reports += 1;
                let progress = ProgressNotificationParam::new(token, f64::from(reports));
                let sending = self.context.peer.notify_progress(progress.with_message(message));
                let _ = timeout_at(deadline, sending).await;
            }
            let next_report = deadline.min(Instant::now() + HEARTBEAT);
            if let Ok(Err(_stopped)) = timeout_at(next_report, stages.changed()).await {
                return stage;
            }
        }
    }

    async fn hand_over(&self, job: &Job) -> CallToolResult {
        let mut result = match (job.output(), &job.ending) {
            (Some(output), _) => {
                let listed = self.bridge.catalog.get(&self.request.name);
                let schema = listed.as_ref().map(|listed| &listed.service().output_schema);
                content::output(output, schema, self.linked_images(job).await).await
            }
            (None, Some(Ending::Finished(view))) => match &view.error {
                Some(problem) => content::problem("The job failed.", problem),
                None => content::error("The job failed, and the provider gave no reason."),
            },
            (None, Some(Ending::Refused { reason })) => {
                content::error_quoting("The provider refused the job.", reason)
            }
            (None, _) => content::error("The payment expired before the provider gave a result."),
        };
        result.content.push(ContentBlock::text(report::receipt(job)));

        // A provider that refused can still spend the payment, and gets no second one meanwhile.
        if matches!(job.ending, Some(Ending::Refused { .. })) && !self.is_closed(job).await {
            let note = "Until the chain decides, the same call rejoins this job.";
            result.content.push(ContentBlock::text(note));
        } else {
            self.bridge.deliveries.begin(self.bridge.client.journal(), job.id, self.context);
        }
        result
    }

    /// Asks the journal, which takes no word on a payment from another node than the owner's.
    async fn is_closed(&self, job: &Job) -> bool {
        let recorded = self.bridge.client.journal().job(job.id).await;
        matches!(recorded, Ok(Some(job)) if job.payment.is_final())
    }

    async fn linked_images(&self, job: &Job) -> Vec<Bytes> {
        let client = &self.bridge.client;
        let mut files = client.files_of(job);
        files.retain(|file| {
            !file.url.starts_with("data:")
                && file.media_type.as_ref().is_none_or(|kind| kind.starts_with("image/"))
        });
        let downloads = files.iter().take(MAX_LINKED_IMAGES).map(|file| {
            timeout(LINKED_IMAGE_WAIT, client.download_within(&file.url, MAX_LINKED_IMAGE_BYTES))
        });
        join_all(downloads).await.into_iter().flatten().flatten().map(|file| file.bytes).collect()
    }
}

fn failure(error: &PayError) -> CallToolResult {
    match error {
        PayError::Unfinished { job, trouble } => {
            let ours = report::unfinished(*job, "the provider has given no result");
            match trouble {
                Some(trouble) => content::error_quoting(&ours, &Causes(trouble).to_string()),
                None => content::error(ours),
            }
        }
        PayError::Refused(refusal) => report::refusal(refusal),
        PayError::NoSigner | PayError::CannotPay(_) | PayError::Signing { .. } => {
            content::error(format!("Nothing was paid: {}.", Causes(error)))
        }
        _ => content::error(format!("The job could not be followed: {}.", Causes(error))),
    }
}
