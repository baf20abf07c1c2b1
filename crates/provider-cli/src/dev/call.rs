//! `provider-kit try`: one paid call from a throwaway account.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use serde_json::Value;
use stellar_agent_chain::local_devnet;
use stellar_agent_gateway::ConfigFile;
use stellar_agent_payment_client::{Job, Offer, PayError, Payment, PaymentClient, Progress};
use stellar_agent_protocol::manifest::Example;
use stellar_agent_protocol::{Charge, JobId, Mode, Network, json};
use stellar_agent_transport::HttpClient;
use stellar_agent_transport::cli::UsageError;
use stellar_agent_verifier::sample_call;
use tempfile::TempDir;
use tokio::sync::Notify;
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::child::stop_requested;
use super::network::{Endpoints, NETWORK};
use super::sandbox::{Ports, Sandbox, SandboxArgs};
use super::session::{Session, Slot};
use crate::openapi::MAX_EXAMPLE_BYTES;
use crate::output::{failure, input, log, one_line, print_json, usdc};

const EXAMPLES: &str = "\
Examples:
  provider-kit try                                  # a service, with its example
  provider-kit try keywords '{\"text\": \"Hello.\"}'
  provider-kit try keywords @input.json --with 'uvicorn app:app'
  provider-kit try --manifest https://api.example.com   # a provider deployed on testnet

It calls the `provider-kit dev` that is running here. If none is, it starts the same for one call.
The money is not real, but the call to your API is.";

/// About two lines of a terminal.
const SHOWN_INPUT_CHARS: usize = 200;
/// Between looks at a job that is running on this machine.
const LOCAL_POLL: Duration = Duration::from_secs(1);

/// Pay for one call from a throwaway account, and print its output
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Try {
    /// The service to call [default: the cheapest with an example]
    service: Option<String>,
    /// JSON, @FILE, or - for standard input [default: the service's example]
    input: Option<String>,
    /// Call a provider that is already running on a test network
    #[arg(long, value_name = "URL", conflicts_with_all = ["config", "with", "command"])]
    manifest: Option<String>,
    /// Publish this call as the service's example, which is what a verifier pays for
    #[arg(long, conflicts_with_all = ["manifest", "command"])]
    save_example: bool,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Try {
    /// Fails unless the job succeeded and the chain shows its payment.
    pub async fn run(self, json: bool) -> Result<()> {
        let input = self.input.as_deref().map(|text| input::json(Some(text))).transpose()?;
        let stop = stop_requested()?;
        tokio::select! {
            () = stop => bail!("interrupted"),
            called = self.call(input) => {
                let paid = called?;
                report(&paid.job, json)?;
                if self.save_example { self.save(paid) } else { Ok(()) }
            }
        }
    }

    fn save(&self, Paid { job, input, .. }: Paid) -> Result<()> {
        let output = job.output().context("the job has no output")?.get();
        let example = Example { input, output: json::parse_exact(output.as_bytes())? };
        ensure!(
            serde_json::to_vec(&example)?.len() <= MAX_EXAMPLE_BYTES,
            "the call was not saved: an example may have {MAX_EXAMPLE_BYTES} bytes; try a smaller one"
        );
        let service = &job.terms.service;
        let saved = ConfigFile::read(&self.sandbox.config)?.save_example(service, &example)?;
        log(format!("Saved in {} as the public example of {service}", saved.display()));
        Ok(())
    }

    async fn call(&self, input: Option<Value>) -> Result<Paid> {
        let service = self.service.as_deref();
        if let Some(url) = self.manifest.as_deref().map(str::trim) {
            let order = Order::new(url, service, input).await?;
            return order.pay(&self.network_of(url).await).await;
        }
        let call = async |session: Session| {
            let order = Order::new(&session.manifest_url, service, input).await?;
            if self.save_example {
                ConfigFile::read(&self.sandbox.config)?.service_without_example(&order.service)?;
            }
            session.upstreams.ensure_up(&order.service).await?;
            order.pay(&session.endpoints).await
        };
        if let Some(session) = Slot::of(&self.sandbox.config).session().await? {
            log("Using the `provider-kit dev` that is running here, and starting nothing");
            return call(session).await;
        }

        let ports = Ports { provider: Some(0), devnet: 0 };
        let mut sandbox = Sandbox::start(&self.sandbox, ports).await?;
        let call = call(sandbox.session.clone());
        let paid = tokio::select! {
            error = sandbox.run(|_, _| {}) => Err(error),
            paid = call => paid,
        };
        sandbox.stop().await;
        let paid = paid?;
        if paid.has_files {
            log("The output's files went with this run; they stay while `provider-kit dev` runs");
        }
        Ok(paid)
    }

    /// A provider on this machine is taken to use the devnet, if one is running.
    async fn network_of(&self, manifest_url: &str) -> Endpoints {
        let network = &self.sandbox.network;
        if !network.testnet
            && network.rpc.is_none()
            && Mode::for_url(manifest_url) == Mode::Development
            && let Some(origin) = local_devnet(NETWORK).await
        {
            log(format!("using the devnet at {origin}"));
            return Endpoints::of_devnet(origin);
        }
        network.endpoints()
    }
}

struct Order {
    offer: Offer,
    is_local: bool,
    service: String,
    input: Value,
}

struct Paid {
    job: Job,
    input: Value,
    has_files: bool,
}

impl Order {
    async fn new(manifest_url: &str, service: Option<&str>, input: Option<Value>) -> Result<Self> {
        let offer = Offer::fetch(&HttpClient::trusted(), manifest_url, Mode::Development).await?;
        let manifest = offer.manifest();
        ensure!(
            manifest.payment_option().network != Network::Pubnet,
            "this provider is on mainnet, and `try` has no real money; pay with `stellar-pay pay`"
        );
        let (service, sample) =
            block_in_place(|| sample_call(manifest, service)).ok_or_else(|| {
                let names: Vec<_> = manifest.services.iter().map(|it| it.name.as_str()).collect();
                UsageError::new(format!(
                    "there is no such service; choose from {}",
                    names.join(", ")
                ))
            })?;
        let service = service.name.clone();
        let input = input.or(sample).ok_or_else(|| {
            UsageError::new(format!("{service} has no example; give its input after its name"))
        })?;
        let is_local = Mode::for_url(manifest_url) == Mode::Development;
        Ok(Self { offer, is_local, service, input })
    }

    async fn pay(self, network: &Endpoints) -> Result<Paid> {
        let Self { offer, is_local, service, input } = self;
        log(format!("Calling {service} with {}", one_line(&input.to_string(), SHOWN_INPUT_CHARS)));
        let manifest = offer.manifest();
        let charged_after = manifest.service(&service).filter(|it| it.charge == Charge::OnSuccess);
        let work = charged_after.and_then(|it| it.expected_duration_seconds);
        network
            .wait_for_pace(work.unwrap_or(0), manifest.payment_option().max_timeout_seconds)
            .await?;
        let folder = TempDir::new().context("cannot make a temporary folder")?;
        let working = Arc::new(Notify::new());
        let news = working.clone();
        let client = network.client(folder.path()).await?.on_progress(move |_, step| match step {
            Progress::Working { .. } => news.notify_one(),
            step => tell(*step),
        });
        let client = client.with_http_client(HttpClient::trusted());

        let quote = client.quote_offer(&offer, &service, input.clone()).await?;
        let key = network.throwaway(&client, quote.terms().price).await?;
        log(format!("Paying {} of test money from {}", usdc(quote.terms().price), key.account()));
        let client = client.with_signer(key);
        let id = quote.job_id();
        let mut job = tokio::select! {
            job = client.pay(quote.approve()) => job?,
            job = ask_often(&client, id, &working), if is_local => job?,
        };
        if job.output().is_some() && !job.payment.is_final() {
            job = client.confirm(job.id).await?;
        }
        Ok(Paid { has_files: !client.files_of(&job).is_empty(), job, input })
    }
}

/// Asks after a job sooner than its `Retry-After`, which follows the declared duration. `working`
/// is notified each time that the job is found unfinished.
async fn ask_often(client: &PaymentClient, id: JobId, working: &Notify) -> Result<Job, PayError> {
    let next_look = async || {
        working.notified().await;
        sleep(LOCAL_POLL).await;
    };
    next_look().await;
    loop {
        tokio::select! {
            ended = client.recover(id) => return ended,
            () = next_look() => {}
        }
    }
}

fn tell(step: Progress<'_>) {
    if let Progress::Retrying { trouble, .. } = step {
        log(format!("Asking again: {}", one_line(&trouble.to_string(), SHOWN_INPUT_CHARS)));
    }
}

fn report(job: &Job, json: bool) -> Result<()> {
    match (job.view(), job.output()) {
        (Some(view), _) if json => print_json(&view)?,
        (_, Some(output)) => print_json(output)?,
        _ => {}
    }
    if let Payment::Paid(settlement) = job.payment {
        log(format!("Paid {} in transaction {}", usdc(job.terms.price), settlement.transaction));
    }
    match (failure(job), job.payment) {
        (Some(reason), _) => {
            Err(anyhow!("{reason}").context("the call failed; the provider's log has the cause"))
        }
        (None, Payment::Paid(_)) => Ok(()),
        (None, _) => bail!("the provider gave its output, but the chain shows no payment"),
    }
}
