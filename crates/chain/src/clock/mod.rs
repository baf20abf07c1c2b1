//! The ledger clock: one poller that any number of tasks read and wait on.

mod pace;
mod time;

use std::sync::Arc;
use std::time::Duration;

use stellar_agent_transport::Causes;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use self::pace::Pace;
pub use self::time::LedgerTime;
use crate::{Rpc, RpcError};

/// How long `start` watches a chain that is only seconds old: four of the fastest ledgers.
const FIRST_LOOK: Duration = Duration::from_millis(220);

/// The latest ledger and the pace of the chain. It never steps backwards.
///
/// Clones share one background task, which stops with the last of them. It polls about once a
/// ledger, and more often around a ledger's close while somebody waits.
#[derive(Debug, Clone)]
pub struct LedgerClock {
    shared: Arc<Shared>,
    _poller: Arc<AbortOnDropHandle<()>>,
}

#[derive(Debug)]
struct Shared {
    rpc: Rpc,
    /// Its receivers are the waiters. They are woken by new ledgers only.
    pace: watch::Sender<Pace>,
    new_waiter: Notify,
}

impl LedgerClock {
    /// Reads the latest ledger and starts to follow the chain.
    pub async fn start(rpc: Rpc) -> Result<Self, RpcError> {
        let pace = watch::Sender::new(Pace::new(&rpc.history().await?, Instant::now()));
        let shared = Arc::new(Shared { rpc, pace, new_waiter: Notify::new() });
        let poller = AbortOnDropHandle::new(tokio::spawn(Arc::clone(&shared).follow()));
        let clock = Self { shared, _poller: Arc::new(poller) };
        // A chain that closes nothing in that time keeps its rough measure.
        let _ = timeout(FIRST_LOOK, clock.wait_until(|pace| !pace.is_rough())).await;
        Ok(clock)
    }

    /// The client that the clock polls.
    pub fn rpc(&self) -> &Rpc {
        &self.shared.rpc
    }

    /// The latest ledger seen. While nobody waits it can be five seconds behind the node.
    pub fn latest(&self) -> LedgerTime {
        self.shared.pace.borrow().latest()
    }

    /// Asks the node now. Do so before refusing anything for being ahead of [`latest`](Self::latest).
    pub async fn refresh(&self) -> Result<LedgerTime, RpcError> {
        self.shared.poll().await?;
        Ok(self.latest())
    }

    /// Whether the node has been failing, lagging or silent for so long that
    /// [`latest`](Self::latest) may be several ledgers old.
    pub fn is_stale(&self) -> bool {
        self.shared.pace.borrow().is_stale(Instant::now())
    }

    /// Waits until ledger `sequence` has closed. It waits through an outage: give it a time-out.
    pub async fn wait_for(&self, sequence: u32) -> LedgerTime {
        self.wait_until(|pace| pace.latest().sequence >= sequence).await
    }

    /// Waits for a ledger after [`latest`](Self::latest).
    pub async fn next(&self) -> LedgerTime {
        self.wait_for(self.latest().sequence.saturating_add(1)).await
    }

    async fn wait_until(&self, is_reached: impl Fn(&Pace) -> bool) -> LedgerTime {
        if !is_reached(&self.shared.pace.borrow()) {
            let mut waiter = self.shared.pace.subscribe();
            self.shared.new_waiter.notify_one();
            // This fails only without a sender, and `self` holds it.
            let _ = waiter.wait_for(is_reached).await;
        }
        self.latest()
    }
}

impl Shared {
    async fn follow(self: Arc<Self>) {
        loop {
            let due = self.pace.borrow().next_poll(self.pace.receiver_count() > 0);
            tokio::select! {
                biased;
                () = sleep_until(due) => {
                    if let Err(error) = self.poll().await {
                        tracing::debug!(error = %Causes(&error), "the ledger clock missed a poll");
                    }
                }
                () = self.new_waiter.notified() => {}
            }
        }
    }

    async fn poll(&self) -> Result<(), RpcError> {
        let history = self.rpc.history().await;
        self.pace.send_if_modified(|pace| match &history {
            Ok(history) => pace.answered(history, Instant::now()),
            Err(_) => {
                pace.failed(Instant::now());
                false
            }
        });
        self.pace.send_if_modified(|pace| {
            if history.is_ok() && pace.gives_up_on_node(Instant::now()) {
                self.rpc.leave_stalled_node();
            }
            false
        });
        history.map(drop)
    }
}
