//! Paying for and following jobs in tasks of their own, which no call's end can stop.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use stellar_agent_payment_client::{Approved, Job, PayError, Payment, PaymentClient, Progress};
use stellar_agent_protocol::JobId;
use stellar_agent_transport::Causes;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// Stays well under the 256 open files that macOS allows.
const RESUMED_AT_ONCE: usize = 32;

/// Where a followed job stands.
#[derive(Clone)]
pub(super) enum Stage {
    /// It is not known to be in the journal, so its id is no use to a caller yet.
    Unrecorded,
    /// The job, which is an earlier one if the payment rejoined it, and its step in our words.
    Working(JobId, String),
    Over(Arc<Result<Job, PayError>>),
}

#[derive(Clone)]
pub(super) struct Jobs {
    client: PaymentClient,
    followed: Arc<Mutex<HashMap<JobId, watch::Receiver<Stage>>>>,
    /// The journal has whatever a stopped task leaves.
    stop: CancellationToken,
}

impl Jobs {
    pub(super) fn new(client: PaymentClient, stop: CancellationToken) -> Self {
        Self { client, followed: Arc::default(), stop }
    }

    pub(super) fn pay(&self, id: JobId, approved: Approved) -> watch::Receiver<Stage> {
        let pay = |client: PaymentClient| async move { client.pay(approved.rejoining()).await };
        self.start(id, Stage::Unrecorded, pay)
    }

    /// Joins the task that has this job, or starts one. It never signs.
    pub(super) fn follow(&self, id: JobId) -> watch::Receiver<Stage> {
        let first = Stage::Working(id, "waiting for the provider".to_owned());
        self.start(id, first, move |client| async move { client.recover(id).await })
    }

    /// Takes up what an earlier process left.
    pub(super) async fn follow_unfinished(self) {
        let mut jobs = self.client.journal().unfinished().await.unwrap_or_else(|error| {
            tracing::warn!("cannot list the unfinished jobs: {}", Causes(&error));
            Vec::new()
        });
        // Only a person may choose to send a plain request again.
        jobs.retain(|job| !job.terms.is_resource());
        let follow = |job: Job| {
            let mut stages = self.follow(job.id);
            async move { drop(stages.wait_for(|stage| matches!(stage, Stage::Over(_))).await) }
        };
        // The newest first: their payments may still be alive.
        stream::iter(jobs.into_iter().rev()).for_each_concurrent(RESUMED_AT_ONCE, follow).await;
    }

    fn start<F>(
        &self,
        id: JobId,
        first: Stage,
        work: impl FnOnce(PaymentClient) -> F,
    ) -> watch::Receiver<Stage>
    where
        F: Future<Output = Result<Job, PayError>> + Send + 'static,
    {
        let mut followed = self.followed.lock();
        if let Some(stages) = followed.get(&id) {
            return stages.clone();
        }
        let (stage, stages) = watch::channel(first);
        followed.insert(id, stages.clone());

        let reporter = stage.clone();
        let work = work(self.client.clone().on_progress(move |job, progress| {
            if let Some(step) = describe(progress) {
                reporter.send_replace(Stage::Working(job, step));
            }
        }));
        let Self { client, followed, stop } = self.clone();
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            let outcome = work.await;
            let open = outcome.as_ref().ok().filter(|job| job.payment == Payment::Pending);
            let open = open.map(|job| job.id);
            followed.lock().remove(&id);
            stage.send_replace(Stage::Over(Arc::new(outcome)));
            // A hold on its price lasts until the chain decides.
            if let Some(job) = open {
                drop(client.confirm(job).await);
            }
        }));
        stages
    }
}

fn describe(progress: &Progress<'_>) -> Option<String> {
    Some(match progress {
        Progress::Recorded => "signing the payment".to_owned(),
        Progress::Sending => "sending the payment".to_owned(),
        Progress::Working { queue: Some(place), .. } => format!(
            "queued at position {}, expected to start at {}",
            place.position, place.estimated_start_at
        ),
        Progress::Working { status, .. } => status.to_string(),
        Progress::Retrying { .. } => "the provider is busy or away; trying again".to_owned(),
        Progress::Confirming => "checking the payment on the chain".to_owned(),
        Progress::ChainUnavailable(_) => "the RPC node is away; trying again".to_owned(),
        _ => return None,
    })
}
