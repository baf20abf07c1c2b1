//! The devnet, its accounts and the facilitators.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use ed25519_dalek::SigningKey;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use stellar_strkey::ed25519::{PrivateKey, PublicKey};
use stellar_xdr::{self as xdr, Limits, ReadXdr, WriteXdr};

use crate::links::{Behind, Link, Past};
use crate::process::Program;
use crate::run::Run;
use crate::supervisor::Server;
use crate::workload::CENT;

/// Testnet's, which the devnet shares.
const USDC: &str = "CBIELTK6YBZJU5UP2WWQEUCYKLPU6AUNZ2BQ4WWFEIE3USCIHMXQDAMA";
const USDC_ISSUER: &str = "GBBD47IF6LWK7P7MDEVSCWR7DPUWV3NY3DTQEVFL4NAT4AQH3ZLLFLA5";
const LEDGER_SECONDS: f64 = 0.5;
/// A payment expires at a ledger, so the ending waits less on a faster chain.
const HURRIED_LEDGER_SECONDS: f64 = 0.05;
/// Ledgers that outlast any payment: they live up to 80 s, and a wallet's idea of the pace can be off.
pub const PAYMENT_LEDGERS: u32 = 200;
const FACILITATORS: usize = 2;
/// More than any wallet's limit, so that only its policy stops it.
const STARTING_USDC: i128 = 1_000_000;

/// A throwaway key, with an account that holds XLM and USDC.
pub struct Account {
    pub address: String,
    pub secret: String,
    pub key: SigningKey,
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
        let health = self.ask("getHealth", json!({})).await?;
        Ok(health["latestLedger"].as_u64().context("no latest ledger")?.try_into()?)
    }

    /// The ledger that closes about `wait` from now, at the storm's pace.
    pub async fn ledger_after(&self, wait: Duration) -> Result<u32> {
        Ok(self.latest_ledger().await? + (wait.as_secs_f64() / LEDGER_SECONDS) as u32)
    }

    /// An account whose key the product will be given, and must keep out of its logs.
    pub async fn account(&self) -> Result<Account> {
        let account = self.strangers_account().await?;
        self.run.evidence.lock().secrets.push(account.secret.clone());
        Ok(account)
    }

    pub async fn strangers_account(&self) -> Result<Account> {
        let key = SigningKey::from_bytes(&Sha256::digest(uuid::Uuid::new_v4()).into());
        let address = format!("{}", PublicKey(key.verifying_key().to_bytes()));
        let secret = format!("{}", PrivateKey(key.to_bytes()).as_unredacted());
        let faucet =
            format!("{}/faucet?addr={address}&amount={STARTING_USDC}", self.devnet.url().await?);
        self.run.http.get(faucet).send().await?.error_for_status()?;
        Ok(Account { address, secret, key })
    }

    /// Whether `address` holds less USDC than it began with.
    pub async fn is_out_of_pocket(&self, address: &str) -> Result<bool> {
        let key = xdr::LedgerKey::Trustline(xdr::LedgerKeyTrustLine {
            account_id: address.parse()?,
            asset: xdr::TrustLineAsset::CreditAlphanum4(xdr::AlphaNum4 {
                asset_code: xdr::AssetCode4(*b"USDC"),
                issuer: USDC_ISSUER.parse()?,
            }),
        });
        let keys = json!({ "keys": [key.to_xdr_base64(Limits::none())?] });
        let found = self.ask("getLedgerEntries", keys).await?;
        let entry = found["entries"][0]["xdr"].as_str().context("no trustline")?;
        match xdr::LedgerEntryData::from_xdr_base64(entry, Limits::none())? {
            xdr::LedgerEntryData::Trustline(line) => {
                Ok(i128::from(line.balance) < STARTING_USDC * 100 * CENT)
            }
            _ => bail!("no trustline"),
        }
    }

    async fn ask(&self, method: &str, params: Value) -> Result<Value> {
        let request = self.run.http.post(format!("{}/rpc", self.devnet.url().await?));
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let mut reply: Value = request.json(&call).send().await?.json().await?;
        ensure!(reply["error"].is_null(), "{method} answered {}", reply["error"]);
        Ok(reply["result"].take())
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

fn devnet(run: &Run, ledger_seconds: f64) -> Program {
    Program::new(run, "stellar-devnet", "devnet")
        .args(["--json", "--port", "0", "--channels", "0", "--data", "devnet"])
        .args(["--ledger-seconds", &ledger_seconds.to_string()])
}
