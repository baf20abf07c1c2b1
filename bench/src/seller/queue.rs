//! `paid-service`'s listing with one more service, whose jobs never end and so pile up.

use std::{future::pending, time::Duration};

use anyhow::Result;
use serde_json::{Value, json};
use stellar_agent_provider_kit::{Address, Capacity, Provider, Service, ServiceError, Settings};
use stellar_agent_transport::{cli, shutdown_signal};

use super::NETWORK;
use crate::local;

pub const BLOCKED_PATH: &str = "/services/blocked/jobs";
/// Jobs that take a slot before any is queued.
pub const RUNNING: u32 = 1;
/// Longer than a round.
const HOUR: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, env = "PAY_TO")]
    pay_to: Address,
    // Required, because the defaults are public hosts.
    #[arg(long, env = "STELLAR_RPC_URL")]
    rpc_url: String,
    #[arg(long, env = "FACILITATOR_URL")]
    facilitator_url: String,
}

pub async fn serve(Options { pay_to, rpc_url, facilitator_url }: Options) -> Result<()> {
    cli::init_logging("info");
    let never = async |_: Value, _job| pending::<Result<Value, ServiceError>>().await;
    let blocked = Service::new("blocked", "Never finishes a job.", "0.01", never)
        .input_schema(json!({ "type": "object" }))
        .output_schema(json!({ "type": "object" }))
        .expected_duration(Duration::from_millis(1))
        .timeout(HOUR)
        .hold(Duration::ZERO)
        .capacity(Capacity { concurrency: RUNNING, max_queued: u32::MAX, max_queue_wait: HOUR });

    let server = local::server().await?;
    let listing = paid_service::listing(&server.url(), pay_to, Duration::from_secs(10));
    let settings = Settings::from_env(NETWORK)?.rpc_url(rpc_url).facilitator_url(facilitator_url);
    let provider = Provider::start(settings, listing.service(blocked)).await?;
    println!("{}", json!({ "listening": server.url() }));
    provider.serve(server, shutdown_signal()).await;
    Ok(())
}
