//! `recover`: collecting what was already paid for. Its client has no signer.

use std::pin::pin;

use anyhow::{Result, bail, ensure};
use clap::Args;
use futures_util::{StreamExt, stream};
use stellar_agent_payment_client::{Job, PaymentClient};
use stellar_agent_protocol::JobId;
use stellar_agent_transport::shutdown_signal;

use super::outcome::{self, Collecting};
use super::output::{JsonList, log, print_json};
use super::progress::Waiting;
use super::{Session, flags};

/// Enough that a few dead providers do not hold up the rest.
const AT_ONCE: usize = 16;

const EXAMPLES: &str = "\
Examples:
  stellar-pay recover
  stellar-pay recover 0b9f7c1e-5d0a-4c53-9f1e-2a6d8c4b7e10 --out results

With --json: the job's view, or without an id a list of views.";

/// Collect one job, or every unfinished one. It never signs, so it cannot pay twice
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Recover {
    /// The job [default: all that are unfinished]
    #[arg(value_name = "JOB-ID", value_parser = flags::trimmed::<JobId>)]
    job: Option<JobId>,
    #[command(flatten)]
    collecting: Collecting,
}

impl Recover {
    pub async fn run(self, session: &Session) -> Result<()> {
        let client = self.collecting.prepare(session.client(&session.wallet().await?).await?)?;
        let collect = async {
            let Some(id) = self.job else { return self.all(&client, session.json).await };
            let job = Waiting::new().follow(&client, async |client| client.recover(id).await).await;
            self.collecting.hand_over(&client, &job.map_err(outcome::explain)?, session.json).await
        };
        tokio::select! {
            result = collect => result,
            () = shutdown_signal() => match self.job {
                Some(job) => bail!("interrupted; {}", outcome::to_recover(job)),
                None => bail!("interrupted; `stellar-pay recover` carries on from here"),
            },
        }
    }

    /// A job that turns out to have failed has been recovered all the same.
    async fn all(&self, client: &PaymentClient, json: bool) -> Result<()> {
        let ids: Vec<_> = client.journal().unfinished().await?.iter().map(|job| job.id).collect();
        let total = ids.len();
        if total == 0 {
            log(
                "No job is unfinished. To see a result again, give its id from `stellar-pay jobs`.",
            );
        }
        let (mut views, mut left) = (json.then(JsonList::default), 0);
        let waiting = Waiting::new();
        let watched = waiting.watch(client);
        // Tasks, so that the others go on while one job's files are saved.
        let recover = |id| {
            let client = watched.clone();
            tokio::spawn(async move { (id, client.recover(id).await) })
        };
        let mut recoveries = pin!(stream::iter(ids).map(recover).buffer_unordered(AT_ONCE));
        while let Some((id, recovered)) = recoveries.next().await.transpose()? {
            let handed_over = match recovered {
                Ok(job) => {
                    waiting.aside(|| show(&job, views.as_mut()))?;
                    self.collecting.save_files(client, &job).await
                }
                Err(error) => Err(error.into()),
            };
            if let Err(error) = handed_over {
                left += 1;
                waiting.aside(|| log(format!("Job {id}: {}", one_error(&error))));
            }
        }
        drop(waiting);
        views.map(JsonList::end).transpose()?;
        ensure!(
            left == 0,
            "{left} of {total} jobs were not collected; try each again later with `stellar-pay recover <job-id>`"
        );
        Ok(())
    }
}

fn one_error(error: &anyhow::Error) -> String {
    stellar_agent_protocol::printable(&format!("{error:#}"))
}

fn show(job: &Job, views: Option<&mut JsonList>) -> Result<()> {
    let state = outcome::failure(job).unwrap_or_else(|| job.state().to_owned());
    log(format!("Job {}: {state}. {}", job.id, outcome::cost(job)));
    match (views, job.output()) {
        (Some(views), _) => views.push(&outcome::View(job)),
        (None, Some(output)) => print_json(output),
        (None, None) => Ok(()),
    }
}
