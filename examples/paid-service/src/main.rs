//! Serves the example provider.

use std::{net::ToSocketAddrs, process::ExitCode, time::Duration};

use anyhow::Context;
use clap::{Parser, Subcommand};
use serde_json::json;
use stellar_agent_provider_kit::{Address, Network, Provider, Settings, protocol::Mode};
use stellar_agent_transport::{
    Server,
    cli::{self, CompletionsArgs, MetricsArgs, TlsArgs},
    shutdown_signal,
};

const MORE_HELP: &str = "\
Also read from the environment:
  STELLAR_RPC_URL      The Stellar RPC. Default: with a loopback origin, a devnet on port 8402
                       if one is running; otherwise the public testnet's
  FACILITATOR_URL      The x402 facilitator. Default: that devnet's, or the public testnet's
  FACILITATOR_API_KEY  Sent to the facilitator as a bearer token
  JOB_DB_PATH          The SQLite job store. Default: ./jobs.sqlite
  DATABASE_URL         A PostgreSQL job store, used instead
  LEASE_SECONDS        How long after a crash its jobs are taken over. Default: 10
  RUN_JOBS=0           Take and serve jobs, but leave running them to other processes
  TRUST_FACILITATOR=1  Release output on the facilitator's word, without asking the RPC

Examples:
  PAY_TO=G… paid-service
  PAY_TO=G… HOST=127.0.0.1 PUBLIC_ORIGIN=https://api.example.com paid-service";

/// Sells text-stats and delayed-report for USDC on Stellar.
#[derive(Parser)]
#[command(version, after_help = MORE_HELP, subcommand_negates_reqs = true)]
struct Arguments {
    /// The address that is paid; an account needs a USDC trustline
    #[arg(long, env = "PAY_TO", required = true)]
    pay_to: Option<Address>,
    /// The address to listen on
    #[arg(long, env = "HOST", default_value = "0.0.0.0")]
    host: String,
    /// The port to listen on; 0 picks a free one
    #[arg(long, env = "PORT", default_value_t = 8787)]
    port: u16,
    /// Where buyers reach this server [default: localhost and the port]
    #[arg(long, env = "PUBLIC_ORIGIN")]
    public_origin: Option<String>,
    /// stellar:testnet or stellar:pubnet
    #[arg(long, env = "NETWORK", default_value_t = Network::Testnet)]
    network: Network,
    /// How long delayed-report takes
    #[arg(long, env = "REPORT_DELAY_SECONDS", default_value = "10", value_parser = seconds)]
    report_delay_seconds: Duration,
    /// Print the manifest's URL as JSON once ready
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    tls: TlsArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print a shell completion script
    Completions(CompletionsArgs),
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

#[tokio::main]
async fn main() -> ExitCode {
    cli::exit_code(run(Arguments::parse()).await)
}

async fn run(arguments: Arguments) -> anyhow::Result<()> {
    if let Some(Command::Completions(completions)) = &arguments.command {
        return Ok(completions.print::<Arguments>()?);
    }
    cli::init_logging("info");
    arguments.metrics.start().await?;
    let stop = shutdown_signal();

    let address = (arguments.host.as_str(), arguments.port).to_socket_addrs().ok();
    let address = address.and_then(|mut all| all.next()).context("HOST is no address or name")?;
    let tls = arguments.tls.files();
    let scheme = if tls.is_some() { "https" } else { "http" };
    let server = Server::bind(address, tls).await?;
    let local_origin = format!("{scheme}://localhost:{}", server.local_addr().port());
    let origin =
        arguments.public_origin.filter(|origin| !origin.is_empty()).unwrap_or(local_origin);

    let mut settings = Settings::from_env(arguments.network)?;
    if Mode::for_url(&origin) == Mode::Development {
        settings = settings.or_local_devnet().await;
    }
    let pay_to = arguments.pay_to.context("PAY_TO is not set")?;
    let listing = paid_service::listing(&origin, pay_to, arguments.report_delay_seconds);
    let provider = Provider::start(settings, listing).await?;

    if arguments.json {
        println!(
            "{}",
            json!({ "manifestUrl": provider.manifest_url(), "listening": server.url() })
        );
    }
    tracing::info!("listening on {}; the manifest is at {}", server.url(), provider.manifest_url());
    provider.serve(server, stop).await;
    Ok(())
}
