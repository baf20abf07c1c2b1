//! Keeps costly JSON work off the async threads, without taxing the cheap and usual case.

use std::{num::NonZero, sync::LazyLock, thread};

use stellar_agent_protocol::{InputError, Schema, json::Document};
use tokio::{
    runtime::{Builder, Runtime},
    sync::Semaphore,
};

/// Up to this size, reading JSON takes well under a millisecond.
const INLINE_BYTES: usize = 32 << 10;

/// Checking a document takes a core, and memory beside its text, so only one per core is checked.
static PARSERS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(thread::available_parallelism().map_or(1, NonZero::get)));

/// The allocator keeps a document's memory for the thread that parsed it. In the shared blocking
/// pool that would be a different thread each time.
static PARSER_THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().thread_name("parser").build();
    runtime.expect("a runtime without drivers needs no resource")
});

#[derive(Clone, Copy)]
pub(crate) enum Effort {
    Quick,
    Full,
}

impl Effort {
    /// `None` if it takes more effort to tell.
    pub fn validate(
        self,
        schema: &Schema,
        value: &Document,
    ) -> Option<Result<(), Vec<InputError>>> {
        match self {
            Self::Quick => schema.is_plainly_valid(value).then_some(Ok(())),
            Self::Full => Some(schema.validate_document(value)),
        }
    }
}

/// Tries `work` here if the document is small. If it is not, or `work` gives `None`, runs it on a
/// blocking thread with full effort.
pub(crate) async fn check<T: Send + 'static>(
    bytes: usize,
    work: impl Fn(Effort) -> Option<T> + Send + 'static,
) -> T {
    if bytes <= INLINE_BYTES
        && let Some(done) = work(Effort::Quick)
    {
        return done;
    }
    let turn = PARSERS.acquire().await;
    let work = PARSER_THREADS.spawn_blocking(move || {
        let _turn = turn;
        work(Effort::Full).expect("full effort gives a verdict")
    });
    match work.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
