use std::{num::NonZero, sync::LazyLock, thread};

use tokio::sync::Semaphore;

/// Up to this size, reading and checking JSON takes well under a millisecond.
const INLINE_BYTES: usize = 32 << 10;

/// A parsed document can be thirty times its text, so only one per core exists at a time.
static PARSERS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(thread::available_parallelism().map_or(1, NonZero::get)));

/// Runs `work` on a document of `bytes`, off the async threads if it is large.
pub(crate) async fn if_large<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if bytes <= INLINE_BYTES {
        return work();
    }
    let turn = PARSERS.acquire().await;
    let work = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    match work.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
