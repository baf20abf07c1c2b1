//! What a job is waiting for, on stderr: a line that moves on a terminal, and a log elsewhere.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use stellar_agent_payment_client::{PaymentClient, Progress};
use stellar_agent_protocol::{JobId, JobStatus, QueuePlace, Timestamp};
use stellar_agent_transport::Causes;

use super::output::{log, one_line};

const TICK: Duration = Duration::from_millis(100);
const STEP_CHARS: usize = 300;

/// The line, which is cleared when this is dropped.
pub struct Waiting(ProgressBar);

impl Waiting {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3}  {wide_msg}");
        Self(ProgressBar::new_spinner().with_style(style.expect("the template is fixed")))
    }

    /// A client that reports here.
    pub fn watch(&self, client: &PaymentClient) -> PaymentClient {
        let line = self.0.clone();
        client.clone().on_progress(move |job, progress| tell(&line, job, progress))
    }

    /// Shows the line for as long as `work` takes.
    pub async fn follow<T>(
        self,
        client: &PaymentClient,
        work: impl AsyncFnOnce(PaymentClient) -> T,
    ) -> T {
        work(self.watch(client)).await
    }

    /// Takes the line away while something else is printed.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        self.0.suspend(print)
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

fn tell(line: &ProgressBar, job: JobId, progress: &Progress<'_>) {
    // The id stays on the screen, for a process that is killed with no chance to name it.
    if let Progress::Recorded = progress {
        return line.suspend(|| log(format!("Job {job}")));
    }
    let Some(step) = step(progress, Timestamp::now()) else { return };
    let (step, before) = (one_line(&step, STEP_CHARS), line.message());
    if !line.is_hidden() && before.is_empty() {
        line.enable_steady_tick(TICK);
    } else if line.is_hidden() && step != before {
        log(format!("[{} s] {step}", line.elapsed().as_secs()));
    }
    line.set_message(step);
}

fn step(progress: &Progress<'_>, now: Timestamp) -> Option<String> {
    Some(match progress {
        Progress::Sending => "Sending the request with its payment".to_owned(),
        Progress::Working { queue: Some(place), .. } => queued(place, now),
        Progress::Working { status: JobStatus::Queued, .. } => "Queued".to_owned(),
        Progress::Working { status: JobStatus::PaymentUncertain, .. } => {
            "The provider is waiting for the payment to settle".to_owned()
        }
        Progress::Working { .. } => "Running".to_owned(),
        Progress::Retrying { trouble, .. } => format!("Trying again: {}", Causes(*trouble)),
        Progress::Confirming => "Looking for the payment on the chain".to_owned(),
        Progress::ChainUnavailable(error) => format!("Waiting for the RPC: {}", Causes(*error)),
        _ => return None,
    })
}

fn queued(place: &QueuePlace, now: Timestamp) -> String {
    let start = match place.estimated_start_at.duration_since(now).as_secs() {
        ..=0 => "any moment now".to_owned(),
        seconds @ ..120 => format!("in about {seconds} s"),
        seconds => format!("in about {} min", seconds / 60),
    };
    format!("Queued at position {}, expected to start {start}", place.position)
}
