//! The test network of a sandbox, and throwaway accounts on it.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use serde::{Deserialize, Serialize};
use stellar_agent_chain::{Keypair, LedgerClock, Rpc};
use stellar_agent_devnet::Devnet;
use stellar_agent_payment_client::{FundStep, Journal, PaymentClient};
use stellar_agent_protocol::{Amount, Network};
use stellar_agent_transport::http::Request;
use stellar_agent_transport::{Bytes, Limits};

use crate::output::{log, usdc};

/// A sandbox never uses real money, whatever network the config names.
pub const NETWORK: Network = Network::Testnet;
/// A fifth of the real wait, so that trying things is quick.
const LEDGER_INTERVAL: Duration = Duration::from_secs(1);
/// Payments that fit in one ledger: enough for the verifier's load check.
const CHANNELS: usize = 64;
/// By this ledger, any clock knows the pace.
const KNOWN_PACE_LEDGER: u32 = 21;
/// What a payment needs beyond the work: to be signed, verified and settled.
const SPARE_LEDGERS: u32 = 8;
const FAUCET: Limits = Limits { deadline: Duration::from_secs(30), max_body: 64 * 1024 };

#[derive(Args)]
#[command(about = None, long_about = None, next_help_heading = "Network")]
pub struct NetworkArgs {
    /// Use Stellar's public testnet instead of a devnet in this process
    #[arg(long)]
    pub testnet: bool,
    /// The test network's RPC, when it is not an embedded devnet [default: the public one]
    #[arg(long, value_name = "URL", env = "STELLAR_RPC_URL", hide_env_values = true)]
    pub rpc: Option<String>,
    /// The facilitator for --testnet [default: the public one]
    #[arg(long, value_name = "URL", requires = "testnet")]
    facilitator: Option<String>,
}

impl NetworkArgs {
    /// The public testnet, or the one that the flags name.
    pub fn endpoints(&self) -> Endpoints {
        let or = |given: &Option<String>, default: Option<&str>| {
            given.as_deref().or(default).unwrap_or_default().to_owned()
        };
        Endpoints {
            rpc_url: or(&self.rpc, NETWORK.default_rpc_url()),
            facilitator_url: or(&self.facilitator, NETWORK.default_facilitator_url()),
            faucet_url: None,
        }
    }

    /// Starts a devnet unless `--testnet` was given: on `port`, or on any other if that is taken.
    pub async fn open(&self, port: u16) -> Result<(Endpoints, Option<Devnet>)> {
        if self.testnet {
            return Ok((self.endpoints(), None));
        }
        if self.rpc.is_some() {
            log("--rpc and STELLAR_RPC_URL are not used without --testnet");
        }
        let port = if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() { port } else { 0 };
        let devnet = Devnet::builder().ledger_interval(LEDGER_INTERVAL).channels(CHANNELS);
        let devnet = devnet.port(port).start().await.context("cannot start the devnet")?;
        Ok((Endpoints::of_devnet(&devnet.url()), Some(devnet)))
    }
}

/// Where a test network answers.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Endpoints {
    pub rpc_url: String,
    pub facilitator_url: String,
    /// Only a devnet has one.
    pub faucet_url: Option<String>,
}

impl Endpoints {
    pub fn of_devnet(origin: &str) -> Self {
        Self {
            rpc_url: format!("{origin}/rpc"),
            facilitator_url: format!("{origin}/facilitator"),
            faucet_url: Some(format!("{origin}/faucet")),
        }
    }

    /// A client with no key, whose journal is in `folder`.
    pub async fn client(&self, folder: &Path) -> Result<PaymentClient> {
        let rpc = Rpc::connect(&self.rpc_url, NETWORK).await;
        let rpc = rpc.context("cannot use the test network's RPC; check --rpc")?;
        let journal = Journal::open(folder.join("journal.sqlite")).await?;
        Ok(PaymentClient::new(rpc, journal).development())
    }

    /// Waits until a payment signed now would outlive `work_seconds` of work. A devnet that is
    /// seconds old looks slower than it is, so payers give their payments too few ledgers.
    pub async fn wait_for_pace(&self, work_seconds: u64, max_timeout_seconds: u32) -> Result<()> {
        if self.faucet_url.is_none() {
            return Ok(());
        }
        // The provider's own measure may be a quarter too fast.
        let work = Duration::from_secs(work_seconds).saturating_mul(4) / 3;
        let needed = work + LEDGER_INTERVAL * SPARE_LEDGERS;
        let rpc = Rpc::new(&self.rpc_url, NETWORK)?;
        for round in 0..KNOWN_PACE_LEDGER {
            // A new clock each time, as the payer's will be.
            let clock = LedgerClock::start(rpc.clone()).await?;
            let now = clock.latest();
            let life = LEDGER_INTERVAL * (now.payment_expiry(max_timeout_seconds) - now.sequence);
            if life >= needed || now.sequence >= KNOWN_PACE_LEDGER {
                break;
            }
            if round == 0 {
                log("Waiting for the new devnet to close a few ledgers");
            }
            let _ = tokio::time::timeout(LEDGER_INTERVAL * 2, clock.next()).await;
        }
        Ok(())
    }

    /// A new account with a trustline and `amount` of test USDC.
    pub async fn throwaway(&self, client: &PaymentClient, amount: Amount) -> Result<Keypair> {
        let key = Keypair::random();
        let fund = async {
            let Some(faucet) = &self.faucet_url else {
                return Ok(client.fund(&key, amount, tell).await.map(drop)?);
            };
            let url = format!("{faucet}?addr={}&amount={}", key.account(), amount.usdc());
            let answer = client.http().send(Request::get(url).body(Bytes::new())?, FAUCET).await?;
            anyhow::ensure!(answer.status().is_success(), "the faucet said {}", answer.status());
            Ok(())
        };
        fund.await.context("cannot fund a throwaway account")?;
        Ok(key)
    }
}

fn tell(step: FundStep) {
    match step {
        FundStep::Friendbot => log("Asking friendbot for a throwaway account"),
        FundStep::Trustline => log("Adding its USDC trustline"),
        FundStep::Buy(amount) => log(format!("Buying {} with test XLM", usdc(amount))),
    }
}
