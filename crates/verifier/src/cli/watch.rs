//! `verifier watch`.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use futures_util::FutureExt;
use serde_json::json;
use stellar_agent_protocol::flags::{network, trimmed, usdc};
use stellar_agent_protocol::{Address, Amount, Network};
use stellar_agent_transport::cli::{MetricsArgs, TlsArgs, UsageError};
use stellar_agent_transport::{Server, shutdown_signal};
use stellar_agent_verifier::watch::{PublicUrl, Settings, WatchLimits, Watcher};

use super::files;
use super::flags::{ChainArgs, PayerArgs, ReachArgs};
use super::publish::{ValidatorArgs, hours, seconds};

const EXAMPLES: &str = "\
The test payer's S… key is read from VERIFIER_PAYER_SECRET.

Examples:
  verifier watch --source verifier --public-url https://verifier.example.com --data /var/lib/verifier
  verifier watch --source verifier --public-url https://verifier.example.com \\
      --network mainnet --allow-pubnet --rpc https://rpc.example.com --max-daily-spend 5";

/// Answer the validation requests that name a validator, and serve their receipts and badges
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Watch {
    #[command(flatten)]
    validator: ValidatorArgs,
    /// The HTTPS URL at which this server is reached. Every answer on chain links there
    #[arg(long, value_name = "URL")]
    public_url: PublicUrl,
    /// Where state and receipts are kept
    #[arg(long, value_name = "DIR", default_value = "./verifier-data")]
    data: PathBuf,
    /// testnet or mainnet. Mainnet also needs --allow-pubnet
    #[arg(long, default_value = "testnet", value_parser = network)]
    network: Network,
    /// How often the registry is read
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    interval: Duration,
    /// Address to listen on
    #[arg(long, default_value = "0.0.0.0")]
    host: IpAddr,
    /// Port to listen on; 0 picks a free one
    #[arg(long, env = "PORT", default_value_t = 8080)]
    port: u16,
    #[command(flatten)]
    tls: TlsArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
    #[command(flatten)]
    reach: ReachArgs,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    payer: PayerArgs,
    #[command(flatten)]
    chain: ChainArgs,
}

#[derive(Args)]
#[command(about = None, long_about = None, next_help_heading = "Limits")]
struct LimitArgs {
    /// The most to sign for in any 24 hours
    #[arg(long, value_name = "USDC", default_value = "10.00", value_parser = usdc)]
    max_daily_spend: Amount,
    /// How soon a payee can be paid for another request
    #[arg(long, value_name = "HOURS", default_value = "1", value_parser = hours)]
    payee_cooldown: Duration,
    /// How many providers are checked at once
    #[arg(long, value_name = "N", default_value_t = WatchLimits::default().concurrency)]
    concurrency: NonZeroUsize,
    /// The most that a job is followed; a provider that needs longer is refused
    #[arg(long, value_name = "HOURS", default_value = "4", value_parser = hours)]
    max_job_time: Duration,
    /// What a run gets besides its waits for jobs and payments
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = seconds)]
    check_time: Duration,
    /// The pause before the first retry; later ones double, up to an hour
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    first_retry: Duration,
    /// How long a provider that is not reachable yet is checked again
    #[arg(long, value_name = "HOURS", default_value = "24", value_parser = hours)]
    retry_for: Duration,
    /// Serve only the agents of these owners (repeatable)
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', value_parser = trimmed::<Address>)]
    allow_owner: Vec<Address>,
    /// Never serve the agents of these owners (repeatable)
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', value_parser = trimmed::<Address>)]
    deny_owner: Vec<Address>,
}

impl From<LimitArgs> for WatchLimits {
    fn from(flags: LimitArgs) -> Self {
        Self {
            max_daily_spend: flags.max_daily_spend,
            payee_cooldown: flags.payee_cooldown,
            concurrency: flags.concurrency,
            max_job_time: flags.max_job_time,
            check_time: flags.check_time,
            first_retry: flags.first_retry,
            retry_for: flags.retry_for,
            allowed_owners: flags.allow_owner.into_iter().collect(),
            denied_owners: flags.deny_owner.into_iter().collect(),
        }
    }
}

impl Watch {
    pub async fn run(self, json: bool) -> Result<()> {
        let stop = shutdown_signal().shared();
        let network = self.network;
        let limits = WatchLimits::from(self.limits);
        limits.check(self.payer.limits(), network).map_err(UsageError::new)?;
        let payer = self.payer.payer()?;
        let signer = self.validator.signer().await?;
        let publisher = self.validator.publisher(self.chain.registries(network).await?, signer);
        let validator = publisher.validator();

        self.metrics.start().await?;
        let rpc_url = self.chain.rpc.as_deref().or(network.default_rpc_url()).unwrap_or_default();
        let settings = Settings {
            interval: self.interval,
            limits,
            http: self.reach.http(),
            ..Settings::new(self.data, self.public_url, rpc_url)
        };
        let watcher = Watcher::open(settings, publisher, payer).await?;
        let server = Server::bind(SocketAddr::new(self.host, self.port), self.tls.files()).await?;
        let url = server.url();
        if json {
            let ready = json!({ "listening": url, "network": network, "validator": validator });
            files::print(format_args!("{ready}\n"))?;
        } else {
            files::print(format_args!("Listening on {url}, as {validator} on {network}\n"))?;
        }
        tokio::join!(server.serve(watcher.router(), stop.clone()), watcher.run(stop));
        Ok(())
    }
}
