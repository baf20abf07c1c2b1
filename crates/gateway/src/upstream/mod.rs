//! A service whose work is done by an existing HTTP API.

mod answer;
mod call;
mod config;
mod health;
mod poll;
mod prepare;
mod redact;
mod request;
mod route;
mod secrets;

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use stellar_agent_protocol::{InputError, json::Node};
use stellar_agent_provider_kit::{Handler, Job, Service, ServiceError};
use tokio_util::task::AbortOnDropHandle;

use self::{answer::Reader, call::Caller, poll::Poll, request::Template};
pub use self::{
    answer::{empty_output_schema, file_output_schema, result_output_schema},
    config::{BodySource, Encoding, JobEndpoint, PollConfig, UpstreamConfig},
};

/// A checked [`UpstreamConfig`], with its credentials. Clones share connections and health.
#[derive(Clone)]
pub struct Upstream(Arc<Relay>);

/// Keeps an upstream's health up to date until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct HealthWatch {
    _task: AbortOnDropHandle<()>,
}

struct Relay {
    template: Template,
    caller: Caller,
    reader: Reader,
    poll: Option<Poll>,
    is_idempotent: bool,
}

impl Upstream {
    /// A service that this upstream works for. The caller adds its schemas and terms.
    pub fn service(&self, name: &str, description: &str, price: &str) -> Service {
        let service = Service::from_handler(name, description, price, self.0.clone());
        if self.0.is_idempotent || self.0.poll.is_some() { service.repeatable() } else { service }
    }

    /// Whether the output schema promises a file.
    pub(crate) fn answers_with_files(&self) -> bool {
        self.0.reader.expects_file()
    }

    /// Looks at the upstream now, and then from time to time, so that buyers are turned away
    /// before they pay while it is down.
    pub async fn watch(&self) -> HealthWatch {
        let relay = self.0.clone();
        relay.caller.health.probe(&relay.caller.client).await;
        let task =
            tokio::spawn(async move { relay.caller.health.watch(&relay.caller.client).await });
        HealthWatch { _task: AbortOnDropHandle::new(task) }
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream").finish_non_exhaustive()
    }
}

impl Handler for Relay {
    fn check(&self, input: Node<'_>) -> Result<(), InputError> {
        self.template.check(input)
    }

    fn unavailable_for(&self) -> Option<Duration> {
        self.caller.health.unavailable_for()
    }

    fn run(
        self: Arc<Self>,
        input: Bytes,
        job: Job,
    ) -> BoxFuture<'static, Result<Bytes, ServiceError>> {
        Box::pin(async move {
            tokio::select! {
                biased;
                output = self.work(input, &job) => output,
                () = job.stopped() => Err("the job was stopped".into()),
            }
        })
    }
}

impl Relay {
    async fn work(&self, input: Bytes, job: &Job) -> Result<Bytes, ServiceError> {
        let is_rerun = job.run() > 1;
        if is_rerun
            && let Some(poll) = &self.poll
            && let Some(id) = job.checkpoint().await?
        {
            drop(input);
            return Box::pin(poll.follow(self, &id, job)).await;
        }
        if is_rerun && !self.is_idempotent {
            // The first run may have reached the upstream, and left no id to ask about.
            return Err(ServiceError::public("The provider stopped while the job was running."));
        }
        let request = self.template.fill(input, job.id())?;
        let answer = self.caller.call(request, self.is_idempotent, job).await?;
        match &self.poll {
            Some(poll) => Box::pin(poll.follow(self, &poll.id_in(answer.body())?, job)).await,
            None => self.reader.output(answer, job).await,
        }
    }
}
