//! Handing a job over: its output, its files, and what the chain says that it cost.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use serde::Serialize;
use serde_json::json;
use stellar_agent_payment_client::{Job, PayError, Payment, PaymentClient};
use stellar_agent_protocol::{JobId, JobStatus};

pub use super::output::failure;
use super::output::{log, print_json, usdc};
use super::save;

/// The flags of the commands that wait for a result.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Collecting {
    /// Save the files that the output names in this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Stop waiting after this long; the job can still be recovered
    #[arg(long, value_name = "SECONDS", default_value_t = 900, value_parser = clap::value_parser!(u64).range(1..))]
    wait: u64,
}

impl Collecting {
    /// Call it before anything is paid.
    pub fn prepare(&self, client: PaymentClient) -> Result<PaymentClient> {
        self.out.as_deref().map(save::prepare).transpose()?;
        Ok(client.with_patience(Duration::from_secs(self.wait)))
    }

    /// Prints one job's result, and fails unless the job succeeded.
    pub async fn hand_over(&self, client: &PaymentClient, job: &Job, json: bool) -> Result<()> {
        let printed = match job.output() {
            _ if json => print_json(&View(job)),
            Some(output) => print_json(output),
            None => Ok(()),
        };
        log(cost(job));
        printed.with_context(|| format!("the result was not shown; {}", to_recover(job.id)))?;
        self.save_files(client, job).await?;
        match failure(job) {
            Some(reason) => bail!("job {}: {reason}", job.id),
            None => Ok(()),
        }
    }

    pub async fn save_files(&self, client: &PaymentClient, job: &Job) -> Result<()> {
        match &self.out {
            Some(folder) => save::files(client, job, folder).await,
            None => Ok(()),
        }
    }
}

/// The job view. A job that the provider never ran has none, and shows as failed.
pub struct View<'a>(pub &'a Job);

impl Serialize for View<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let job = self.0;
        if let Some(view) = job.view() {
            return view.serialize(serializer);
        }
        let mut view = json!({
            "jobId": job.id,
            "service": job.terms.service,
            "status": JobStatus::Failed,
            "charge": job.terms.charge,
            "charged": match job.payment {
                Payment::Paid(_) => json!(true),
                Payment::NotCharged => json!(false),
                Payment::Pending | Payment::Unknown(_) => json!("unknown"),
            },
            "createdAt": job.created_at,
            "error": { "code": job.state(), "detail": failure(job) },
        });
        if let Some(receipt) = job.receipt() {
            view["payment"] = json!(receipt);
        }
        view.serialize(serializer)
    }
}

/// What the chain says that a job cost.
pub fn cost(job: &Job) -> String {
    let (price, id) = (usdc(job.terms.price), job.id);
    match job.payment {
        Payment::Paid(settlement) => {
            format!("Paid {price} in transaction {}", settlement.transaction)
        }
        Payment::NotCharged => "Not charged: the payment expired unspent".to_owned(),
        Payment::Pending => format!(
            "No charge is confirmed so far. {price} was counted against the daily limit when the \
             payment was signed; `stellar-pay recover {id}` looks again"
        ),
        Payment::Unknown(doubt) => format!("Whether {price} was charged is unknown: {doubt}"),
    }
}

/// Adds the command that carries on to the library's error.
pub fn explain(error: PayError) -> anyhow::Error {
    match error {
        PayError::Unfinished { job, .. } | PayError::Rpc { job, .. } => {
            anyhow::Error::new(error).context(format!("no result yet; {}", to_recover(job)))
        }
        PayError::UnknownJob(_) => anyhow!("{error}; `stellar-pay jobs` lists those that are"),
        error => error.into(),
    }
}

/// What to say when a signal stops a purchase.
pub async fn interrupted(client: &PaymentClient, job: JobId) -> anyhow::Error {
    match client.journal().job(job).await {
        Ok(None) => anyhow!("interrupted before anything was signed"),
        _ => anyhow!("interrupted, and the job may have been paid; {}", to_recover(job)),
    }
}

pub fn to_recover(job: JobId) -> String {
    format!("`stellar-pay recover {job}` collects it without paying again")
}
