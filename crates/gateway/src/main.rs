//! `stellar-gateway`: sells an existing HTTP API from a config file.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{Args, Parser, Subcommand};
use serde_json::json;
use stellar_agent_gateway::{Config, ConfigErrors, ConfigFile, Gateway, Overrides, config};
use stellar_agent_transport::{
    Server,
    cli::{self, CompletionsArgs, MetricsArgs, TlsArgs},
    shutdown_signal,
};

const EXAMPLES: &str = "\
Examples:
  stellar-gateway serve --config provider.config.json
  stellar-gateway check && kill -HUP $PID     Take a changed config without a restart
  stellar-gateway schema > gateway-config.schema.json

`provider-kit init` writes a config. A value such as \"env:PAY_TO\" is read from the environment,
or from the .env file beside the config.";

/// Sells an existing HTTP API to AI agents for USDC on Stellar. It holds no key.
#[derive(Parser)]
#[command(name = "stellar-gateway", version, after_help = EXAMPLES)]
struct Arguments {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Take payments and call the API. SIGHUP reloads the config; SIGTERM stops gracefully
    #[command(after_help = EXAMPLES)]
    Serve {
        #[command(flatten)]
        config: ConfigArgs,
        #[command(flatten)]
        tls: TlsArgs,
        #[command(flatten)]
        metrics: MetricsArgs,
    },
    /// Show the config's mistakes, without calling any server
    #[command(after_help = EXAMPLES)]
    Check(ConfigArgs),
    /// Print the config's JSON Schema, for editors
    #[command(after_help = EXAMPLES)]
    Schema,
    Completions(CompletionsArgs),
}

#[derive(Args)]
struct ConfigArgs {
    /// The config file
    #[arg(long, value_name = "FILE", default_value = config::DEFAULT_FILE)]
    config: PathBuf,
    /// The Stellar RPC [default: the config's rpcUrl, else STELLAR_RPC_URL]
    #[arg(long, value_name = "URL")]
    rpc: Option<String>,
    /// Accept a loopback http:// base URL, and use a running devnet if no RPC is named
    #[arg(long)]
    dev: bool,
}

impl ConfigArgs {
    fn load(&self) -> Result<Config, ConfigErrors> {
        let overrides =
            Overrides { rpc_url: self.rpc.clone(), dev: self.dev, ..Overrides::default() };
        ConfigFile::read(&self.config)?.resolve(&overrides)
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    cli::init_logging("info");
    cli::exit_code(run(Arguments::parse()).await)
}

async fn run(Arguments { json, command }: Arguments) -> anyhow::Result<()> {
    match command {
        Command::Serve { config, tls, metrics } => {
            metrics.start().await?;
            serve(&config, &tls, json).await
        }
        Command::Check(config) => check(&config, json),
        Command::Schema => Ok(writeln!(io::stdout(), "{:#}", config::json_schema())?),
        Command::Completions(completions) => Ok(completions.print::<Arguments>()?),
    }
}

fn check(arguments: &ConfigArgs, json: bool) -> anyhow::Result<()> {
    let loaded = arguments.load();
    let mut out = io::stdout();
    match &loaded {
        Ok(config) if json => {
            let (url, manifest) = (config.manifest_url(), config.manifest());
            writeln!(
                out,
                "{}",
                json!({ "manifestUrl": url, "manifest": manifest, "mistakes": [] })
            )?;
        }
        Err(mistakes) if json => writeln!(out, "{}", json!({ "mistakes": mistakes }))?,
        Ok(config) => {
            writeln!(out, "The config is sound. At {} it sells:", config.manifest_url())?;
            for service in &config.manifest().services {
                let price = service.price.amount.usdc();
                writeln!(out, "  {}: {price} USDC, {}", service.name, service.charge)?;
            }
        }
        Err(_) => {}
    }
    Ok(loaded.map(drop)?)
}

async fn serve(arguments: &ConfigArgs, tls: &TlsArgs, json: bool) -> anyhow::Result<()> {
    // Until it is listened for, SIGHUP ends the process.
    #[cfg(unix)]
    let mut hangups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
    let stop = shutdown_signal();
    let config = arguments.load()?;
    let manifest_url = config.manifest_url().to_owned();
    let server = Server::bind(config.listen(), tls.files()).await?;
    let gateway = Gateway::start(config).await?;
    if json {
        writeln!(
            io::stdout(),
            "{}",
            json!({ "manifestUrl": manifest_url, "listening": server.url() })
        )?;
    }
    tracing::info!("listening on {}; the manifest is at {manifest_url}", server.url());

    let reloads = async {
        #[cfg(unix)]
        while hangups.recv().await.is_some() {
            let reload = async { anyhow::Ok(gateway.reload(arguments.load()?).await?) };
            match reload.await {
                Ok(()) => tracing::info!("reloaded the config"),
                Err(error) => tracing::error!("kept the old config: {error:#}"),
            }
        }
        std::future::pending().await
    };
    tokio::select! {
        () = gateway.serve(server, stop) => Ok(()),
        never = reloads => never,
    }
}
