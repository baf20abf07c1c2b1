//! Which jobs have an open request or a driver in this process.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use stellar_agent_protocol::{JobId, TokenHash};
use tokio::sync::watch;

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
    /// True while the buyer lacks a token that we made for it.
    owes_token: bool,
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
        Some(Self { core: core.clone(), id, owes_token: holder == Holder::Awaiting, progress })
    }

    /// Records that the buyer gets the token, so that any process may settle the job.
    pub async fn vouch_for_buyer(&self, job: &Record) -> Record {
        self.core.advance_surely(job, Event::HolderIs(Holder::HandedOver).into(), None).await
    }

    pub fn answered(mut self) {
        self.owes_token = false;
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.core.presence.requests.lock().remove(&self.id);
        if self.owes_token && tokio::runtime::Handle::try_current().is_ok() {
            let (core, id) = (self.core.clone(), self.id);
            self.core.spawn(async move {
                if let Ok(Some(job)) = core.store.find(id).await {
                    core.advance_surely(&job, Event::HolderIs(Holder::Nobody).into(), None).await;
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
