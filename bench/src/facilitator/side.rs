//! One facilitator on a devnet of its own, and a seller's calls to it.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use stellar_agent_chain::{Authorization, Keypair, LedgerTime, Rpc, Transfer, make_payment};
use stellar_agent_devnet::Devnet;
use stellar_agent_interop::Script;
use stellar_agent_protocol::{
    Address, Amount, Digest,
    x402::{
        ExactTerms, FacilitatorRequest, PaymentPayload, PaymentRequirements, SettleResponse,
        VerifyResponse,
    },
};
use stellar_agent_transport::{Bytes, HttpClient, Limits, http::Request};

use super::{LEDGER, NETWORK};
use crate::{local, programs};

const PRICE: Amount = Amount::from_units(100_000);
/// Long enough for a payment that is signed before a load to outlast it.
const MAX_TIMEOUT_SECONDS: u32 = 300;
/// Stock sellers give a facilitator 90 s.
const LIMITS: Limits = Limits { deadline: Duration::from_secs(90), max_body: 64 * 1024 };

pub struct Side {
    pub name: &'static str,
    /// Dropping it kills the facilitator, before its devnet goes.
    _process: Box<dyn Send>,
    pub devnet: Devnet,
    url: String,
    client: HttpClient,
}

/// A signed payment whose payer makes no other.
pub struct Payment {
    pub payer: Address,
    body: Bytes,
}

/// The transaction that the facilitator named, or its reason for refusing.
pub type Answer = Result<Digest, String>;

impl Side {
    pub async fn ours(program: &Path, channels: u32, folder: &Path) -> Result<Self> {
        let devnet = start_devnet().await?;
        let source = funded_key(&devnet).await?;
        let mut command = programs::isolated(program);
        command.env("SOURCE_SECRET", source.expose_secret().as_str());
        command.args(["--dev", "--json", "--port", "0", "--source", "env:SOURCE_SECRET"]);
        command.args(["--rpc", &devnet.rpc_url(), "--channels", &channels.to_string()]);
        command.arg("--data").arg(folder.join("data"));
        let (child, address) = programs::serve(command, &folder.join("facilitator.log")).await?;
        Ok(Self::new("stellar-facilitator", Box::new(child), devnet, format!("http://{address}")))
    }

    pub async fn peer(channels: u32) -> Result<Self> {
        let devnet = start_devnet().await?;
        let mut signers = Vec::new();
        for _ in 0..channels {
            signers.push(funded_key(&devnet).await?);
        }
        let script = Script::facilitator(&devnet.rpc_url(), &signers);
        let server = script.ledger_seconds(LEDGER.as_secs()).serve().await?;
        let url = server.url();
        Ok(Self::new("@x402/stellar", Box::new(server), devnet, url))
    }

    fn new(name: &'static str, process: Box<dyn Send>, devnet: Devnet, url: String) -> Self {
        Self { name, _process: process, devnet, url, client: HttpClient::trusted() }
    }

    /// Funds `count` new payers, and has each sign a payment to one new payee.
    pub async fn sign(&self, count: u32) -> Result<Vec<Payment>> {
        let rpc = Rpc::new(self.devnet.rpc_url(), NETWORK)?;
        let (asset, pay_to) = (NETWORK.usdc(), local::payee(&self.devnet).await?.account().into());
        let requirements = PaymentRequirements::from(ExactTerms {
            network: NETWORK,
            asset,
            pay_to,
            amount: PRICE,
            max_timeout_seconds: MAX_TIMEOUT_SECONDS,
        });
        let mut payments = Vec::new();
        for _ in 0..count {
            let key = Keypair::random();
            let payer = key.account().into();
            self.devnet.fund(payer, PRICE).await?;
            let now = LedgerTime {
                sequence: self.devnet.latest_ledger(),
                closed_at: self.devnet.latest_close_time(),
                interval: LEDGER,
            };
            let transfer = Transfer { asset, from: payer, to: pay_to, amount: PRICE };
            let authorization = Authorization::new(transfer, &now, MAX_TIMEOUT_SECONDS);
            let signed = make_payment(&rpc, &key, &authorization).await?;
            let payload = PaymentPayload::new(requirements.clone(), signed.as_base64());
            let request = FacilitatorRequest::new(payload, requirements.clone());
            payments.push(Payment { payer, body: serde_json::to_vec(&request)?.into() });
        }
        Ok(payments)
    }

    /// Verifies and then settles, once, as a stock seller does.
    pub async fn pay(&self, payment: &Payment) -> Result<Answer> {
        let verified: VerifyResponse = self.post("verify", payment).await?;
        if !verified.is_valid {
            return Ok(Err(verified.invalid_reason.unwrap_or_default()));
        }
        let settled: SettleResponse = self.post("settle", payment).await?;
        let transaction = settled.transaction_hash().filter(|_| settled.success);
        Ok(transaction.ok_or(settled.error_reason.unwrap_or_default()))
    }

    async fn post<T: DeserializeOwned>(&self, route: &str, payment: &Payment) -> Result<T> {
        let request = Request::post(format!("{}/{route}", self.url));
        let request = request.header("content-type", "application/json");
        let response = self.client.send(request.body(payment.body.clone())?, LIMITS).await?;
        let (status, body) = (response.status(), response.into_body());
        ensure!(
            status.is_success(),
            "/{route} gave {status}: {:?}",
            String::from_utf8_lossy(&body)
        );
        Ok(serde_json::from_slice(&body)?)
    }
}

async fn start_devnet() -> Result<Devnet> {
    Ok(Devnet::builder().ledger_interval(LEDGER).channels(0).start().await?)
}

async fn funded_key(devnet: &Devnet) -> Result<Keypair> {
    let key = Keypair::random();
    devnet.create_account(key.account()).await?;
    Ok(key)
}
