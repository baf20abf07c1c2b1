//! Recording that a result reached its caller, after which the same call buys anew.

use std::time::Duration;

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::service::RequestContext;
use stellar_agent_payment_client::Journal;
use stellar_agent_protocol::JobId;
use stellar_agent_transport::Causes;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::handover::Handover;

/// How long anything waits for an answer that a slow client has not yet taken.
const WRITE_WAIT: Duration = Duration::from_secs(5);

/// The record follows the answer. A crash between them repeats a result, and never a payment.
#[derive(Default)]
pub(super) struct Deliveries {
    under_way: Mutex<UnderWay>,
    tasks: TaskTracker,
}

/// Jobs whose answers are being written, each with a token that fires once the journal is right.
#[derive(Clone, Default)]
pub(super) struct UnderWay(Vec<(JobId, CancellationToken)>);

impl Deliveries {
    /// Marks `job` as delivered if the answer to this request leaves. Call it last.
    pub(super) fn begin(
        &self,
        journal: &Journal,
        job: JobId,
        context: &RequestContext<RoleServer>,
    ) {
        if context.ct.is_cancelled() {
            return;
        }
        let (journal, handover) = (journal.clone(), Handover::of(context));
        let recorded = CancellationToken::new();
        let mut under_way = self.under_way.lock();
        under_way.0.retain(|(_, recorded)| !recorded.is_cancelled());
        under_way.0.push((job, recorded.clone()));
        self.tasks.spawn(async move {
            let _recorded = recorded.drop_guard();
            if let Some(handover) = handover
                && !handover.written().await
            {
                return;
            }
            if let Err(error) = journal.mark_delivered(job).await {
                tracing::warn!("cannot record job {job} as delivered: {}", Causes(&error));
            }
        });
    }

    /// Take this before reading the journal: a client can call again before the record is made.
    pub(super) fn under_way(&self) -> UnderWay {
        self.under_way.lock().clone()
    }

    pub(super) async fn finish(&self) {
        self.tasks.close();
        let _ = timeout(WRITE_WAIT, self.tasks.wait()).await;
    }
}

impl UnderWay {
    /// Whether `job` was among them. If so, this has waited for its record.
    pub(super) async fn waited_for(&self, job: JobId) -> bool {
        let records = self.0.iter().filter(|(id, _)| *id == job);
        let records: Vec<_> = records.map(|(_, recorded)| recorded.cancelled()).collect();
        let was_under_way = !records.is_empty();
        let _ = timeout(WRITE_WAIT, futures_util::future::join_all(records)).await;
        was_under_way
    }
}
