//! Two real paid calls on a local Stellar network, the second with its response lost.

use std::{future::pending, path::Path, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::{extract::Request, middleware::Next};
use clap::Parser;
use serde_json::json;
use stellar_agent_chain::{Keypair, Rpc};
use stellar_agent_devnet::Devnet;
use stellar_agent_payment_client::{Job, Journal, PaymentClient, Progress, Quote};
use stellar_agent_protocol::{Address, Amount, Network, header};
use stellar_agent_provider_kit::{Provider, Settings};
use stellar_agent_transport::{Server, cli};
use tokio::sync::Notify;

/// The real network takes five seconds.
const LEDGER_INTERVAL: Duration = Duration::from_millis(500);
const REPORT_DELAY: Duration = Duration::from_secs(1);

/// Pays for two calls in USDC on a local Stellar network. Nothing leaves this machine.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  cargo run -p quickstart -- \"Count these words.\"")]
struct Arguments {
    /// The text that text-stats measures
    #[arg(default_value = "Pay once. Always get the result.", allow_hyphen_values = true)]
    text: String,
    /// Print both jobs as JSON
    #[arg(long)]
    json: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    cli::exit_code(run(Arguments::parse()).await)
}

async fn run(arguments: Arguments) -> Result<()> {
    let out = Narrator { to_stderr: arguments.json };
    let folder = tempfile::tempdir()?;

    out.step("1. Start a local Stellar network");
    let devnet = Devnet::builder().ledger_interval(LEDGER_INTERVAL).start().await?;
    let rpc = Rpc::connect(devnet.rpc_url(), Network::Testnet).await?;
    let (buyer, seller) = (Keypair::random(), Address::from(Keypair::random().account()));
    devnet.fund(buyer.account(), Amount::parse_usdc("1")?).await?;
    devnet.fund(seller, Amount::ZERO).await?;
    out.note(format!("RPC     {}", devnet.rpc_url()));
    out.note(format!("buyer   {}, with 1 USDC", buyer.account()));
    out.note(format!("seller  {seller}"));

    out.step("2. Start the example provider");
    let response_lost = Arc::new(Notify::new());
    let provider = start_provider(&devnet, seller, folder.path(), response_lost.clone()).await?;
    out.note(provider.manifest_url());

    out.step("3. Pay for text-stats");
    let journal = folder.path().join("journal.sqlite");
    let client = open_client(&rpc, &journal, out).await?.with_signer(buyer.clone());
    let input = json!({ "text": arguments.text });
    let quote = client.quote(provider.manifest_url(), "text-stats", input).await?;
    out.quote(&quote);
    let stats = client.pay(quote.approve()).await?;
    out.result(&stats)?;

    out.step("4. Pay for delayed-report, and lose the response");
    let input = json!({ "topic": "tides" });
    let quote = client.quote(provider.manifest_url(), "delayed-report", input).await?;
    let job_id = quote.job_id();
    out.quote(&quote);
    tokio::select! {
        () = response_lost.notified() => out.note("the seller is paid, but its answer is lost and the buyer gives up"),
        answer = client.pay(quote.approve()) => anyhow::bail!("an answer got through: {:?}", answer?),
    }
    drop(client);

    out.step("5. Recover it with a new client, which has the journal but no key");
    let report = open_client(&rpc, &journal, out).await?.recover(job_id).await?;
    out.result(&report)?;

    out.step("6. Check the ledger");
    let transfers = devnet.transfers();
    for transfer in &transfers {
        let (amount, ledger) = (transfer.amount.usdc(), transfer.ledger);
        out.note(format!("{amount} USDC in ledger {ledger}, transaction {}", transfer.hash));
    }
    let receipts = [&stats, &report].map(|job| job.receipt().map(|receipt| receipt.transaction));
    ensure!(
        transfers.iter().map(|it| Some(it.hash)).eq(receipts),
        "the transfers are not the jobs'"
    );
    let (left, earned) = (rpc.usdc_balance(buyer.account().into()), rpc.usdc_balance(seller));
    let (left, earned) = (left.await?.usdc(), earned.await?.usdc());
    out.note(format!(
        "2 jobs, 2 transfers: the buyer has {left} USDC and the seller {earned} USDC"
    ));

    if arguments.json {
        println!("{}", json!([stats.view(), report.view()]));
    }
    provider.engine().shutdown().await;
    Ok(())
}

/// Serves the example provider over a network that loses the answer to a paid report.
async fn start_provider(
    devnet: &Devnet,
    seller: Address,
    folder: &Path,
    response_lost: Arc<Notify>,
) -> Result<Provider> {
    let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await?;
    let settings = Settings::new(Network::Testnet)
        .rpc_url(devnet.rpc_url())
        .facilitator_url(devnet.facilitator_url())
        .database(folder.join("jobs.sqlite"));
    let listing = paid_service::listing(&server.url(), seller, REPORT_DELAY);
    let provider = Provider::start(settings, listing).await?;

    let lossy_network = axum::middleware::from_fn(move |request: Request, next: Next| {
        let is_paid_report = request.headers().contains_key(header::PAYMENT_SIGNATURE)
            && request.uri().path().contains("delayed-report");
        let response_lost = response_lost.clone();
        async move {
            let response = next.run(request).await;
            if is_paid_report {
                response_lost.notify_one();
                pending::<()>().await;
            }
            response
        }
    });
    tokio::spawn(server.serve(provider.router().layer(lossy_network), pending()));
    Ok(provider)
}

async fn open_client(rpc: &Rpc, journal: &Path, out: Narrator) -> Result<PaymentClient> {
    let client = PaymentClient::new(rpc.clone(), Journal::open(journal).await?).development();
    Ok(client.on_progress(move |job, progress| match progress {
        Progress::Recorded => out.note(format!("job {job} is in the journal")),
        Progress::Signed { expiration_ledger } => {
            out.note(format!("signed one payment, good until ledger {expiration_ledger}"));
        }
        Progress::Working { status, .. } => out.note(format!("the job is {status}")),
        Progress::Paid(paid) => {
            out.note(format!("the transfer is confirmed in ledger {}", paid.ledger))
        }
        _ => {}
    }))
}

#[derive(Clone, Copy)]
struct Narrator {
    to_stderr: bool,
}

impl Narrator {
    fn step(self, title: &str) {
        if self.to_stderr { eprintln!("{title}") } else { println!("{title}") }
    }

    fn note(self, line: impl AsRef<str>) {
        self.step(&format!("   {}", line.as_ref()));
    }

    fn quote(self, quote: &Quote) {
        let terms = quote.terms();
        self.note(format!("the price is {} USDC, charged {}", terms.price.usdc(), terms.charge));
    }

    fn result(self, job: &Job) -> Result<()> {
        let output = job.output().with_context(|| format!("the job failed: {:?}", job.ending))?;
        self.note(format!("result: {output}"));
        Ok(())
    }
}
