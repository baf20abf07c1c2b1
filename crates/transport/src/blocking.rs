//! Slow work, kept off the threads that serve and send requests.

use tokio::task::{JoinError, spawn_blocking};

/// Runs `work` on a thread where it may take seconds, as a stranger's schema can. If it panics,
/// so does the caller.
pub async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match spawn_blocking(work).await.map_err(JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
