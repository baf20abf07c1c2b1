//! Takes a job that is in this worker's name as far as it can go.

use std::time::Duration;

use bytes::Bytes;

use super::{Core, presence::Driver};
use crate::{
    state::{Record, Stage},
    store::Work,
};

/// Between tries at reading a job while the store is away.
const REREAD_PAUSE: Duration = Duration::from_millis(500);

impl Core {
    /// Shutdown waits for these tasks.
    pub(super) fn spawn_driver(&self, task: impl Future<Output = ()> + Send + 'static) {
        // Boxed once, or each layer around it would copy all its kilobytes.
        self.drivers.spawn(self.halted.clone().run_until_cancelled_owned(Box::pin(task)));
    }

    pub(super) fn resume(&self, driver: Driver, job: Record) {
        self.spawn_driver(async move { driver.core.drive(job, None).await });
    }

    /// `work` is `None` for a job that this task did not claim itself.
    pub(super) async fn drive(&self, mut job: Record, work: Option<Work>) {
        // A job that is found settling may have been offered by whoever had it before.
        let was_offered = work.is_none() && job.stage == Stage::Settling;
        let work = match work {
            Some(work) => Some(work),
            None => Box::pin(self.load_work(&job)).await,
        };
        let Some(Work { mut input, payment }) = work else { return };
        let mut output: Option<Bytes> = None;
        let attempt = job.attempt;
        while job.worker.is_some() && job.attempt == attempt {
            let is_unrepeatable = job.stage == Stage::Running && !job.terms.repeatable;
            let _until_saved = is_unrepeatable.then(|| self.unrepeatable_runs.token());
            let change = match (job.stage, &payment) {
                (Stage::Running, _) => self.run(&job, std::mem::take(&mut input)).await,
                (_, Some(payment)) => self.settle(&job, payment, was_offered).await,
                (_, None) => None,
            };
            let Some(change) = change else { return };
            output = change.outcome.output.clone().or(output);
            job = self.advance_surely(&job, change, output.as_ref()).await;
        }
    }

    /// `None` if the job has finished meanwhile.
    async fn load_work(&self, job: &Record) -> Option<Work> {
        loop {
            match self.store.work(job.seq).await {
                Ok(work) => return work,
                Err(error) => tracing::warn!(job = %job.id, %error, "cannot read a job; retrying"),
            }
            tokio::time::sleep(REREAD_PAUSE).await;
        }
    }
}
