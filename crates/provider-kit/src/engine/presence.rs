//! Which jobs have an open request or a driver in this process.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use stellar_agent_protocol::{JobId, TokenHash};
use tokio::sync::watch;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Core;
use crate::state::{Event, Holder, Record};

/// A job as last seen, with its output if that is paid for and at hand.
#[derive(Clone)]
pub(crate) struct Progress {
    pub job: Record,
    pub output: Option<Bytes>,
}

type Updates = watch::Sender<Option<Progress>>;

#[derive(Default)]
pub(crate) struct Presence {
    requests: Mutex<HashMap<JobId, (TokenHash, Updates)>>,
    /// A count, because a request that loses the race for an id has a driver for a moment too.
    drivers: Mutex<HashMap<JobId, u32>>,
}

impl Presence {
    /// The token of the paid request that is open for this id.
    pub fn open_request(&self, id: JobId) -> Option<TokenHash> {
        self.requests.lock().get(&id).map(|(token, _)| *token)
    }

    pub fn is_driven(&self, id: JobId) -> bool {
        self.drivers.lock().contains_key(&id)
    }

    pub(super) fn announce(&self, job: &Record, output: Option<&Bytes>) {
        let Some(request) = self.requests.lock().get(&job.id).map(|(_, request)| request.clone())
        else {
            return;
        };
        request.send_if_modified(|latest| {
            let status = latest.as_ref().map(|latest| latest.job.status());
            if !latest.as_ref().is_some_and(|latest| latest.job.is_finished()) {
                *latest = Some(Progress { job: job.clone(), output: output.cloned() });
            }
            status != Some(job.status())
        });
    }
}

/// A paid create-job request, from before its payment is verified until it is answered.
pub(crate) struct OpenRequest {
    core: Arc<Core>,
    id: JobId,
    /// Present if we made the buyer's token.
    handover: Option<TaskTrackerToken>,
    /// The job that the answer describes, once there is one.
    answered: Option<Box<Record>>,
    pub progress: watch::Receiver<Option<Progress>>,
}

impl OpenRequest {
    /// `None` if another request is open for this id.
    pub fn begin(core: &Arc<Core>, id: JobId, token: TokenHash, holder: Holder) -> Option<Self> {
        let (sender, progress) = watch::channel(None);
        match core.presence.requests.lock().entry(id) {
            Entry::Occupied(_) => return None,
            Entry::Vacant(entry) => entry.insert((token, sender)),
        };
        let handover = (holder == Holder::Awaiting).then(|| core.handovers.token());
        Some(Self { core: core.clone(), id, handover, answered: None, progress })
    }

    /// Takes back a buyer who was given up on while this process seemed to be gone.
    pub async fn vouch_for_buyer(&self, job: &Record) -> Record {
        self.core.advance_surely(job, Event::Vouched(self.core.worker).into(), None).await
    }

    /// Ends the request with `body`. A token in it counts as handed over only when the server
    /// lets go of the bytes, having written them, so a crash before then leaves a refund owed.
    pub fn answer(mut self, job: Record, body: Bytes) -> Bytes {
        if self.handover.is_none() {
            return body;
        }
        self.answered = Some(Box::new(job));
        Bytes::from_owner(Unsent { body, _request: self })
    }
}

struct Unsent {
    body: Bytes,
    _request: OpenRequest,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.core.presence.requests.lock().remove(&self.id);
        if let Some(handover) = self.handover.take()
            && tokio::runtime::Handle::try_current().is_ok()
        {
            let (core, id, answered) = (self.core.clone(), self.id, self.answered.take());
            // Not ended by a shutdown: an answer may be written after its grace is over.
            tokio::spawn(async move {
                let _until_saved = handover;
                let (job, holder) = match answered {
                    Some(job) => (Some(*job), Holder::HandedOver),
                    None => (core.find_surely(id).await, Holder::Nobody),
                };
                if let Some(job) = job {
                    core.advance_surely(&job, Event::HolderIs(holder).into(), None).await;
                }
            });
        }
    }
}

/// Marks a job as looked after, from before it is put in this worker's name.
pub(super) struct Driver {
    pub core: Arc<Core>,
    id: JobId,
}

impl Driver {
    pub fn begin(core: &Arc<Core>, id: JobId) -> Self {
        *core.presence.drivers.lock().entry(id).or_default() += 1;
        Self { core: core.clone(), id }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Entry::Occupied(mut entry) = self.core.presence.drivers.lock().entry(self.id) {
            *entry.get_mut() -= 1;
            if *entry.get() == 0 {
                entry.remove();
            }
        }
    }
}
