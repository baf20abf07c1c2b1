//! `stellar-devnet`: a local Stellar network.

use std::{
    io::{self, Write},
    net::IpAddr,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::Context;
use clap::{Parser, Subcommand};
use serde_json::json;
use stellar_agent_chain::registry::Registry;
use stellar_agent_devnet::{DEFAULT_PORT, Devnet, DevnetBuilder, DevnetError};
use stellar_agent_transport::{cli, shutdown_signal};

const EXAMPLES: &str = "\
Examples:
  stellar-devnet                                     # in memory, on port 8402
  stellar-devnet --ledger-seconds 0.5 --data devnet  # faster, and kept across restarts
  curl 'http://127.0.0.1:8402/faucet?addr=G…&amount=25'

It uses the testnet passphrase, so what you sign here is valid on testnet: use throwaway keys.";

/// A local Stellar network on the real Soroban host, with USDC, an x402 facilitator and Stellar 8004
#[derive(Parser)]
#[command(name = "stellar-devnet", version, after_help = EXAMPLES)]
struct Args {
    /// Address to listen on. Anyone who can reach it can use the faucet and the facilitator
    #[arg(long, default_value = "127.0.0.1")]
    host: IpAddr,
    /// Port to listen on; 0 picks a free one
    #[arg(long, default_value_t = DEFAULT_PORT)]
    port: u16,
    /// Seconds between ledgers; fractions are allowed
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
    ledger_seconds: Duration,
    /// Keep the chain in this folder [default: in memory]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Ledgers of transactions and events to keep [default: 120960]
    #[arg(long, value_name = "LEDGERS")]
    history: Option<u32>,
    /// Soroban transactions that fit in a ledger, and as many classic ones [default: 500]
    #[arg(long, value_name = "N")]
    ledger_capacity: Option<usize>,
    /// The facilitator's channel accounts; 0 turns it off [default: 500]
    #[arg(long, value_name = "N")]
    channels: Option<usize>,
    /// Run this contract as the 8004 identity registry [default: the devnet's own]
    #[arg(long, value_name = "FILE")]
    identity_registry_wasm: Option<PathBuf>,
    /// Run this contract as the 8004 validation registry [default: the devnet's own]
    #[arg(long, value_name = "FILE")]
    validation_registry_wasm: Option<PathBuf>,
    #[command(flatten)]
    tls: cli::TlsArgs,
    /// Once ready, print the endpoints as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Completions(cli::CompletionsArgs),
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    duration.ok_or("expected a number of seconds, such as 5 or 0.2")
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let args = Args::parse();
    cli::init_logging("info");
    cli::exit_code(run(args).await)
}

async fn run(args: Args) -> anyhow::Result<()> {
    if let Some(Command::Completions(completions)) = &args.command {
        return Ok(completions.print::<Args>()?);
    }
    let stop = shutdown_signal();
    let devnet = match builder(&args)?.start().await {
        Err(DevnetError::Setting(rule)) => return Err(cli::UsageError::new(rule).into()),
        started => started?,
    };
    announce(&devnet, &args)?;
    tokio::select! {
        () = stop => {}
        error = devnet.halted() => return Err(error.into()),
    }
    devnet.shutdown().await;
    Ok(())
}

fn builder(args: &Args) -> anyhow::Result<DevnetBuilder> {
    let mut builder = Devnet::builder()
        .host(args.host)
        .port(args.port)
        .tls(args.tls.files())
        .ledger_interval(args.ledger_seconds);
    if let Some(folder) = &args.data {
        builder = builder.data_dir(folder);
    }
    if let Some(ledgers) = args.history {
        builder = builder.history(ledgers);
    }
    if let Some(transactions) = args.ledger_capacity {
        builder = builder.ledger_capacity(transactions);
    }
    if let Some(channels) = args.channels {
        builder = builder.channels(channels);
    }
    if let Some(file) = &args.identity_registry_wasm {
        builder = builder.identity_registry_wasm(read(file)?);
    }
    if let Some(file) = &args.validation_registry_wasm {
        builder = builder.validation_registry_wasm(read(file)?);
    }
    Ok(builder)
}

fn read(file: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}

fn announce(devnet: &Devnet, args: &Args) -> io::Result<()> {
    let (url, network, ledger) = (devnet.url(), devnet.network(), devnet.latest_ledger());
    let facilitator = (args.channels != Some(0)).then(|| devnet.facilitator_url());
    let mut out = io::stdout();
    if args.json {
        let endpoints = json!({
            "url": url,
            "rpcUrl": devnet.rpc_url(),
            "facilitatorUrl": facilitator,
            "friendbotUrl": format!("{url}/friendbot"),
            "faucetUrl": format!("{url}/faucet"),
            "network": network,
            "passphrase": network.passphrase(),
            "usdc": network.usdc(),
            "identityRegistry": Registry::Identity.id(network),
            "validationRegistry": Registry::Validation.id(network),
            "latestLedger": ledger,
        });
        return writeln!(out, "{endpoints}");
    }
    writeln!(out, "Devnet at ledger {ledger}, closing one every {:?}", args.ledger_seconds)?;
    writeln!(out, "  RPC          {}", devnet.rpc_url())?;
    writeln!(out, "  Facilitator  {}", facilitator.as_deref().unwrap_or("off"))?;
    writeln!(out, "  Faucet       {url}/faucet?addr=G…&amount=100")?;
    writeln!(out, "  Friendbot    {url}/friendbot?addr=G…")?;
    writeln!(out, "  Passphrase   {}", network.passphrase())?;
    writeln!(out, "  Identity     {}", Registry::Identity.id(network))?;
    writeln!(out, "  Validation   {}", Registry::Validation.id(network))?;
    writeln!(out, "  USDC         {}", network.usdc())
}
