//! The devnet, its accounts and the facilitators.

use std::sync::Arc;

use anyhow::{Context, Result};
use ed25519_dalek::SigningKey;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use stellar_strkey::ed25519::{PrivateKey, PublicKey};

use crate::links::{Behind, Link, Past};
use crate::process::Program;
use crate::run::Run;
use crate::supervisor::Server;

/// Testnet's, which the devnet shares.
const USDC: &str = "CBIELTK6YBZJU5UP2WWQEUCYKLPU6AUNZ2BQ4WWFEIE3USCIHMXQDAMA";
const LEDGER_SECONDS: &str = "0.5";
/// A payment expires at a ledger, so the ending waits less on a faster chain.
const HURRIED_LEDGER_SECONDS: &str = "0.05";
/// Ledgers that outlast any payment: they live 60 s, and a wallet's idea of the pace can be off.
pub const PAYMENT_LEDGERS: u32 = 150;
const FACILITATORS: usize = 2;
/// More than any wallet's limit, so that only its policy stops it.
const STARTING_USDC: &str = "1000000";

/// A throwaway key, with an account that holds XLM and USDC.
pub struct Account {
    pub address: String,
    pub secret: String,
}

pub struct Chain {
    run: Arc<Run>,
    pub devnet: Server,
    past: Arc<Past>,
}

impl Chain {
    pub async fn start(run: &Arc<Run>) -> Result<Self> {
        let devnet = Server::start(run, devnet(run, LEDGER_SECONDS));
        let chain = Self { run: run.clone(), devnet, past: Arc::default() };
        let first_ledger = chain.latest_ledger().await?;
        let mut evidence = run.evidence.lock();
        (evidence.usdc, evidence.first_ledger) = (USDC.to_owned(), first_ledger);
        Ok(chain)
    }

    /// Starts the devnet again with faster ledgers, and gives its RPC's own URL.
    pub async fn hurry(&self) -> Result<String> {
        Ok(format!("{}/rpc", self.devnet.replace(devnet(&self.run, HURRIED_LEDGER_SECONDS)).await?))
    }

    pub async fn latest_ledger(&self) -> Result<u32> {
        let request = self.run.http.post(format!("{}/rpc", self.devnet.url().await?));
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "getHealth" });
        let health: Value = request.json(&call).send().await?.json().await?;
        Ok(health["result"]["latestLedger"].as_u64().context("no latest ledger")?.try_into()?)
    }

    pub async fn account(&self) -> Result<Account> {
        let key: [u8; 32] = Sha256::digest(uuid::Uuid::new_v4()).into();
        let address =
            format!("{}", PublicKey(SigningKey::from_bytes(&key).verifying_key().to_bytes()));
        let secret = format!("{}", PrivateKey(key).as_unredacted());
        let faucet =
            format!("{}/faucet?addr={address}&amount={STARTING_USDC}", self.devnet.url().await?);
        self.run.http.get(faucet).send().await?.error_for_status()?;
        self.run.evidence.lock().secrets.push(secret.clone());
        Ok(Account { address, secret })
    }

    /// An RPC URL with weather of its own.
    pub async fn rpc_for(&self, user: &str) -> Result<String> {
        let behind = Behind::Rpc(self.past.clone());
        let link = Link::open(&self.run, &format!("{user} rpc"), behind).await?;
        link.lead_to(&self.devnet.address);
        Ok(format!("{}/rpc", link.url))
    }

    /// They share nothing, so one payment can be submitted by both.
    pub async fn start_facilitators(&self) -> Result<Vec<Server>> {
        let mut facilitators = Vec::new();
        for number in 0..FACILITATORS {
            let name = format!("facilitator-{number}");
            let channels = self.run.options.buyers.to_string();
            let program = Program::new(&self.run, "stellar-facilitator", &name)
                .args([
                    "--dev",
                    "--json",
                    "--port",
                    "0",
                    "--source",
                    "env:FEE_KEY",
                    "--data",
                    &name,
                ])
                .args(["--channels", &channels, "--daily-budget", "5000"])
                .env("FEE_KEY", self.account().await?.secret)
                .env("STELLAR_RPC_URL", self.rpc_for(&name).await?);
            facilitators.push(Server::start(&self.run, program));
        }
        for facilitator in &facilitators {
            facilitator.url().await?;
        }
        Ok(facilitators)
    }
}

fn devnet(run: &Run, ledger_seconds: &str) -> Program {
    Program::new(run, "stellar-devnet", "devnet")
        .args(["--json", "--port", "0", "--channels", "0", "--data", "devnet"])
        .args(["--ledger-seconds", ledger_seconds])
}
