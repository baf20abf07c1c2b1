//! What a service's function is given and may return, and that function with its types erased.

use std::{error::Error, fmt, marker::PhantomData, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::{Amount, InputError, JobId, Timestamp, json::Node};
use tokio::io::AsyncRead;
use tokio_util::sync::CancellationToken;

use crate::{FileError, Payer, files::Files, state::Record, store::Store};

/// The job that a handler is working on.
#[derive(Clone)]
pub struct Job(pub(crate) Arc<Run>);

pub(crate) struct Run {
    pub record: Record,
    pub deadline: Timestamp,
    pub stop: CancellationToken,
    pub note: Mutex<Option<Value>>,
    pub files: Arc<Files>,
    pub store: Store,
}

impl Job {
    /// The job's id. It is the same on every run, so it suits an upstream idempotency key.
    pub fn id(&self) -> JobId {
        self.0.record.id
    }

    /// Who pays.
    pub fn payer(&self) -> Payer {
        Payer::of(&self.0.record.tender)
    }

    /// What the payer is charged for this job.
    pub fn price(&self) -> Amount {
        self.0.record.price()
    }

    /// When the job, and its payment, were accepted.
    pub fn created_at(&self) -> Timestamp {
        self.0.record.created_at
    }

    /// 1, unless a [repeatable](crate::Service::repeatable) job was interrupted.
    pub fn run(&self) -> u32 {
        self.0.record.runs
    }

    /// When the result stops being of use: the service's timeout, or sooner if an `on-success`
    /// payment is expected to lapse first.
    pub fn deadline(&self) -> Timestamp {
        self.0.deadline
    }

    /// Completes when the work should stop. The handler then has two seconds to clean up.
    pub async fn stopped(&self) {
        self.0.stop.cancelled().await;
    }

    /// Whether the work should stop, for code that cannot await.
    pub fn is_stopped(&self) -> bool {
        self.0.stop.is_cancelled()
    }

    /// The service's [context](crate::Service::context) at the time of the sale.
    pub fn context(&self) -> &Value {
        &self.0.record.terms.context
    }

    /// Stores a file, and returns the URL to put in the output.
    ///
    /// The URL cannot be guessed. It works from when the job succeeds until the job expires.
    /// `content` may be a `&[u8]`, or a stream such as a [`tokio::fs::File`].
    pub async fn save_file(
        &self,
        name: &str,
        content_type: &str,
        content: impl AsyncRead + Unpin,
    ) -> Result<String, FileError> {
        self.0.files.save(&self.0.record, name, content_type, content).await
    }

    /// Saves how far the work has come, such as the id of a job at another system, for a later
    /// run of a [repeatable](crate::Service::repeatable) job. It is on disk on return, and is
    /// erased when the job ends.
    ///
    /// False if the job has been taken from this run, which should then stop.
    pub async fn save_checkpoint(&self, checkpoint: &str) -> Result<bool, DatabaseError> {
        self.0.store.save_checkpoint(&self.0.record, checkpoint.to_owned()).await
    }

    /// What this or an earlier run [saved](Self::save_checkpoint) last.
    pub async fn checkpoint(&self) -> Result<Option<String>, DatabaseError> {
        self.0.store.checkpoint(self.0.record.seq).await
    }

    /// Attaches a note to the job's [`Sale`](crate::Sale), saved when the run ends.
    ///
    /// The buyer never sees it. It is kept for good, so leave inputs and outputs out of it.
    pub fn set_note(&self, note: Value) {
        *self.0.note.lock() = Some(note);
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("id", &self.id()).finish_non_exhaustive()
    }
}

/// Why a handler failed.
///
/// `?` converts any error. That goes to the log, and the buyer learns only that the service
/// failed. Use [`public`](Self::public) for what the buyer should read.
#[derive(Debug)]
pub struct ServiceError(pub(crate) Cause);

#[derive(Debug)]
pub(crate) enum Cause {
    Private(Box<dyn Error + Send + Sync>),
    Public(String),
}

impl ServiceError {
    /// A failure whose message the buyer sees as the job's `error.detail`.
    pub fn public(message: impl Into<String>) -> Self {
        Self(Cause::Public(message.into()))
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for ServiceError {
    fn from(error: E) -> Self {
        Self(Cause::Private(error.into()))
    }
}

/// A service's work on JSON text, for [`Service::from_handler`](crate::Service::from_handler).
///
/// It suits a service that passes its input on unread. Most are simpler as a typed function.
pub trait Handler: Send + Sync {
    /// Refuses, before any payment, an input that passed the schema but cannot be worked on.
    fn check(&self, input: Node<'_>) -> Result<(), InputError>;

    /// While the work is known to be impossible, when to ask again. Buyers then get 503 before
    /// they pay. It is called for every request, so it must not block.
    fn unavailable_for(&self) -> Option<Duration> {
        None
    }

    /// Takes and gives JSON text. The input has passed the schema, and the output must too.
    fn run(
        self: Arc<Self>,
        input: Bytes,
        job: Job,
    ) -> BoxFuture<'static, Result<Bytes, ServiceError>>;
}

pub(crate) struct Typed<F, I>(pub F, pub PhantomData<fn(I)>);

impl<F, I, O, Fut> Handler for Typed<F, I>
where
    F: Fn(I, Job) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<O, ServiceError>> + Send,
    I: DeserializeOwned + 'static,
    O: Serialize,
{
    fn check(&self, input: Node<'_>) -> Result<(), InputError> {
        if serde_json::to_vec(&input).and_then(|text| serde_json::from_slice::<I>(&text)).is_ok() {
            return Ok(());
        }
        // Tracking the path costs time, so only a refused input pays for it.
        serde_path_to_error::deserialize::<_, I>(&input.to_value()).map(drop).map_err(|error| {
            InputError {
                pointer: pointer_to(error.path()),
                message: crate::text::shortened(&error.inner().to_string(), 200).into_owned(),
            }
        })
    }

    fn run(
        self: Arc<Self>,
        input: Bytes,
        job: Job,
    ) -> BoxFuture<'static, Result<Bytes, ServiceError>> {
        Box::pin(async move {
            // Serde's message would quote the input, which must stay out of the log.
            let work = serde_json::from_slice(&input)
                .map(|typed| self.0(typed, job))
                .map_err(|_| "the stored input no longer fits the handler's type")?;
            drop(input);
            Ok(serde_json::to_vec(&work.await?)?.into())
        })
    }
}

fn pointer_to(path: &serde_path_to_error::Path) -> String {
    use serde_path_to_error::Segment;

    path.iter()
        .map_while(|segment| match segment {
            Segment::Seq { index } => Some(format!("/{index}")),
            Segment::Map { key } | Segment::Enum { variant: key } => {
                Some(stellar_agent_protocol::json::pointer_to(key))
            }
            Segment::Unknown => None,
        })
        .collect()
}
