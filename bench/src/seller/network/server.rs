//! A `provider-network` process, used as its operator, providers and buyers use it.

use std::{fs, path::Path, sync::LazyLock, time::Duration};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use stellar_agent_protocol::{
    Digest, JobId, JobToken, header,
    x402::{self, PaymentRequired},
};
use stellar_agent_transport::{
    Bytes, HttpClient, Limits,
    http::{Request, request::Builder},
};

use super::{CREDITS_PER_PACK, PACKS, PRICE, SHARE};
use crate::{
    programs,
    seller::{market::Market, requests::BODY, sellers::Running},
};

/// The operator's token, the store's secret and the buyer's credit key, for one run.
pub static SECRET: LazyLock<String> = LazyLock::new(|| JobToken::random().expose().to_owned());
/// The store's name in `--data`.
pub const STORE: &str = "network.sqlite";
/// The same for every process, as it is across a real restart. Nothing connects to it.
const PUBLIC_URL: &str = "http://localhost";
/// A purchase waits for a ledger, and the largest catalog is some 50 MB.
const LIMITS: Limits = Limits { deadline: Duration::from_secs(60), max_body: 128 << 20 };

pub struct Server {
    pub running: Running,
    http: HttpClient,
}

impl Server {
    /// Starts one with the default terms.
    pub async fn start(program: &Path, market: &Market, data: &Path, log: &Path) -> Result<Self> {
        let mut command = programs::isolated(program);
        command
            .args(["serve", "--dev", "--json", "--port", "0", "--public-url", PUBLIC_URL, "--data"])
            .arg(data)
            .env("PAY_TO", market.terms.pay_to.to_string())
            .env("FACILITATOR_URL", market.devnet.facilitator_url())
            .env("STELLAR_RPC_URL", market.devnet.rpc_url())
            .envs([("OPERATOR_TOKEN", &*SECRET), ("NETWORK_SECRET", &*SECRET)]);
        Ok(Self { running: Running::native(command, log).await?, http: HttpClient::trusted() })
    }

    /// Registers and activates a provider with one offer, which the stub serves.
    pub async fn enrol(&self, market: &Market, id: &str, tool: &str) -> Result<()> {
        let application = json!({
            "provider_id": id,
            "endpoint_url": format!("{}/execute", market.stub_url),
            "tool_names": [tool],
            "revenue_share_bps": SHARE * 10_000 / PRICE,
            "payout_address": market.payers[0],
            "offers": [{
                "tool_name": tool,
                "title": "Text statistics",
                "price_usd": "0.001",
                "input_schema": {
                    "type": "object",
                    "properties": { "text": { "type": "string", "maxLength": 100_000 } },
                    "required": ["text"],
                },
            }],
        });
        self.operate("register", application).await?;
        self.operate(&format!("providers/{id}/status"), json!({ "status": "active" })).await
    }

    /// Buys the credits with payments that the devnet really settles.
    pub async fn buy_credits(&self, market: &Market) -> Result<()> {
        try_join_all((0..PACKS).map(|_| self.buy_pack(market))).await.map(drop)
    }

    /// Where credits buy each offer of the catalog.
    pub async fn offer_paths(&self) -> Result<Vec<String>> {
        let catalog: Value = serde_json::from_slice(&self.get("/v1/catalog").await?)?;
        let path = |offer: &Value| {
            Some(offer["credit_call_url"].as_str()?.strip_prefix(PUBLIC_URL)?.to_owned())
        };
        let offers = catalog["provider_offers"].as_array();
        let paths = offers.and_then(|offers| offers.iter().map(path).collect());
        paths.context("the catalog has another shape")
    }

    /// Has `provider-network receipt verify` check each job's receipt, input and output.
    pub async fn verify(&self, program: &Path, jobs: &[Vec<u8>], scratch: &Path) -> Result<()> {
        let keys = self.get("/.well-known/delivery-receipt-keys").await?;
        fs::write(scratch.join("keys.json"), keys)?;
        fs::write(scratch.join("input.json"), BODY)?;
        for job in jobs {
            fs::write(scratch.join("job.json"), job)?;
            let mut command = programs::isolated(program);
            command
                .args(["receipt", "verify", "job.json", "--keys", "keys.json"])
                .args(["--input", "input.json"]);
            programs::output(command.current_dir(scratch)).await?;
        }
        Ok(())
    }

    async fn buy_pack(&self, market: &Market) -> Result<()> {
        let path = format!("/v1/credits/packs/services/credits-{CREDITS_PER_PACK}/jobs");
        let input = Bytes::from(json!({ "key_hash": Digest::of(&*SECRET) }).to_string());
        let (id, token) = (JobId::random().to_string(), JobToken::random());
        let job =
            || self.post(&path).header("idempotency-key", &id).header("job-token", token.expose());
        let asked = self.http.send(job().body(input.clone())?, LIMITS).await?;
        let challenge = asked.headers().get(header::PAYMENT_REQUIRED);
        let challenge = challenge.with_context(|| format!("no price: {:?}", asked.body()))?;
        let challenge: PaymentRequired = x402::decode_header(challenge.as_bytes())?;
        let payment = x402::encode_header(&market.signer.pay(&challenge).await?);
        self.send(job().header(header::PAYMENT_SIGNATURE, payment), input).await.map(drop)
    }

    async fn operate(&self, path: &str, body: Value) -> Result<()> {
        let request = self.post(&format!("/v1/provider-network/{path}"));
        let request = request.header("authorization", format!("Bearer {}", *SECRET));
        self.send(request, body.to_string().into()).await.map(drop)
    }

    fn post(&self, path: &str) -> Builder {
        Request::post(self.url(path)).header("content-type", "application/json")
    }

    async fn get(&self, path: &str) -> Result<Bytes> {
        self.send(Request::get(self.url(path)), Bytes::new()).await
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.running.address)
    }

    async fn send(&self, request: Builder, body: Bytes) -> Result<Bytes> {
        let request = request.body(body)?;
        let path = request.uri().path().to_owned();
        let (head, body) = self.http.send(request, LIMITS).await?.into_parts();
        ensure!(head.status == 200, "{path}: {} {}", head.status, body.escape_ascii());
        Ok(body)
    }
}
