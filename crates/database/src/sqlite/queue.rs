//! Hands requests to a connection's thread in batches.

use std::{
    mem,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

/// Bounds how long one batch keeps other processes from writing.
const MAX_BATCH: usize = 512;
/// The caller that is to wake the thread may be stuck behind a task that blocks its own.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

struct Queue<T> {
    state: Mutex<State<T>>,
    arrived: Condvar,
}

struct State<T> {
    waiting: Vec<T>,
    /// The thread waits, and nobody has yet taken it on to wake it.
    is_asleep: bool,
    is_closed: bool,
}

impl<T> Queue<T> {
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn close(&self) {
        self.lock().is_closed = true;
        self.arrived.notify_one();
    }
}

pub(super) struct Sender<T>(Arc<Queue<T>>);
pub(super) struct Receiver<T>(Arc<Queue<T>>);

pub(super) fn queue<T>() -> (Sender<T>, Receiver<T>) {
    let state = State { waiting: Vec::new(), is_asleep: false, is_closed: false };
    let queue = Arc::new(Queue { state: Mutex::new(state), arrived: Condvar::new() });
    (Sender(queue.clone()), Receiver(queue))
}

impl<T> Sender<T> {
    /// Waking a thread costs more than a read does. So the caller that finds it asleep first lets
    /// the runtime's other ready tasks add their requests; an idle runtime has none, and adds no delay.
    pub async fn send(&self, request: T) {
        struct WakeOnDrop<'a>(&'a Condvar);
        impl Drop for WakeOnDrop<'_> {
            fn drop(&mut self) {
                self.0.notify_one();
            }
        }

        let must_wake = {
            let mut state = self.0.lock();
            if !state.is_closed {
                state.waiting.push(request);
            }
            mem::take(&mut state.is_asleep)
        };
        if must_wake {
            let _wake = WakeOnDrop(&self.0.arrived);
            tokio::task::yield_now().await;
        }
    }
}

impl<T> Receiver<T> {
    /// Waits for requests. `None` means that the sender is gone and nothing is left.
    pub fn next_batch(&self) -> Option<Vec<T>> {
        let mut state = self.0.lock();
        while state.waiting.is_empty() {
            if state.is_closed {
                return None;
            }
            state.is_asleep = true;
            let woken = self.0.arrived.wait_timeout(state, LONGEST_SLEEP);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        let size = state.waiting.len().min(MAX_BATCH);
        Some(state.waiting.drain(..size).collect())
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.0.close();
        self.0.lock().waiting.clear();
    }
}
