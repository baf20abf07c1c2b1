//! A provider, a gateway, a network, a wallet and bridges at one scale, and what a user does there.

mod network;
mod open;

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use stellar_agent_chain::Keypair;
use stellar_agent_devnet::Devnet;
use stellar_agent_payment_client::{Job, PaymentClient};
use stellar_agent_protocol::{
    AccountId, JobId, JobToken, header,
    x402::{self, PaymentRequired},
};
use stellar_agent_provider_kit::{Listing, Provider, Service};
use stellar_agent_transport::{
    Bytes, HttpClient,
    http::{Request, Response, request::Builder},
};
use tokio::{
    process::{Child, Command},
    sync::Mutex,
};

pub use self::{network::EARNER, open::programs};
use super::{
    inputs::{STORES, Size},
    mcp::Host,
    probe::{self, Timed, time},
};
use crate::{
    payer::Payer,
    programs::{self, Program},
};

/// How many set-up calls run at once.
const AT_ONCE: usize = 40;

/// By name.
type Programs = HashMap<&'static str, PathBuf>;

pub struct World<'a> {
    scale: usize,
    /// Those of the rows that will run.
    sizes: &'a [Option<Size>],
    pub devnet: &'a Devnet,
    programs: &'a Programs,
    /// Commands run here, and find their files here.
    pub folder: PathBuf,
    pub http: HttpClient,
    pub payer: Payer,
    pub client: PaymentClient,
    /// The operator's token, the credit key, the bridge's token and every job's token.
    secret: JobToken,
    pub input: Value,
    pub input_text: Bytes,
    pub file: Bytes,
    /// The first is `echo` and the second `file`.
    pub services: Vec<String>,
    on_sale: Vec<Service>,
    pub provider: Provider,
    /// The origins of the provider, of the API behind the other two, and of those two.
    pub url: String,
    pub upstream: String,
    pub gateway: String,
    pub network: String,
    /// The MCP endpoints of a bridge with the wallet, and of one without.
    pub bridge: String,
    pub passthrough: String,
    /// Receives the network's sales, and pays its providers.
    treasury: Keypair,
    /// Where all of the network's providers are paid.
    pub payout_address: AccountId,
    /// Where credits buy each provider's offer, [`EARNER`]'s first.
    credit_urls: Vec<String>,
    host: Mutex<Option<Host>>,
    servers: Vec<Child>,
}

impl World<'_> {
    pub fn count(&self, size: Size) -> usize {
        let is_unused = STORES.contains(&size) && !self.sizes.contains(&Some(size));
        if is_unused { 2 } else { size.usual * self.scale }
    }

    pub fn read(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&fs::read(self.folder.join(name))?)?)
    }

    pub fn write(&self, name: impl AsRef<Path>, document: &Value) -> Result<()> {
        Ok(fs::write(self.folder.join(name), document.to_string())?)
    }

    pub fn new_folder(&self) -> Result<PathBuf> {
        Ok(tempfile::tempdir_in(&self.folder)?.keep())
    }

    /// The provider's services, for another provider to sell.
    pub fn listing(&self, origin: &str, pay_to: AccountId) -> Listing {
        self.on_sale.iter().cloned().fold(Listing::new("Copy", origin, pay_to), Listing::service)
    }

    /// A paid call through the library.
    pub async fn call(&self, input: Value) -> Result<Job> {
        let quote = self.client.quote(&self.url, "echo", input).await?;
        Ok(self.client.pay(quote.approve()).await?)
    }

    pub async fn get(&self, origin: &str, path: &str) -> Result<Timed> {
        self.send(Request::get(format!("{origin}{path}")), Bytes::new()).await
    }

    /// With the secret as both kinds of token.
    pub async fn send(&self, request: Builder, body: Bytes) -> Result<Timed> {
        let request = request.header("authorization", format!("Bearer {}", self.secret.expose()));
        Ok(probe::send(&self.http, self.json(request), body, 200).await?.map(Response::into_body))
    }

    fn json(&self, request: Builder) -> Builder {
        request.header("content-type", "application/json").header("job-token", self.secret.expose())
    }

    pub async fn ask_price(&self, url: &str, input: Bytes) -> Result<Timed<PaymentRequired>> {
        let answer = probe::send(&self.http, self.json(new_job(url)), input, 402).await?;
        let challenge = answer.result.headers().get(header::PAYMENT_REQUIRED);
        let challenge = x402::decode_header(challenge.context("no challenge")?.as_bytes())?;
        Ok(answer.map(|_| challenge))
    }

    /// Times only the request that carries the payment.
    pub async fn buy(&self, url: &str, input: Bytes) -> Result<Timed> {
        let challenge = self.ask_price(url, input.clone()).await?.result;
        let payment = x402::encode_header(&self.payer.pay(&challenge).await?);
        let request = self.json(new_job(url)).header(header::PAYMENT_SIGNATURE, payment);
        Ok(probe::send(&self.http, request, input, 200).await?.map(Response::into_body))
    }

    /// Runs a command line, whose words are separated by spaces.
    pub async fn cli(&self, line: &str) -> Result<Timed> {
        probe::run(&mut self.command(line)).await
    }

    /// Times a program that stays running, until its first line.
    pub async fn start(&self, command: &mut Command) -> Result<Timed<(Child, Value)>> {
        let log = self.new_folder()?.join("log");
        time(async || programs::start(command, &log).await).await
    }

    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let name = words.next().unwrap_or_default();
        let mut command = programs::isolated(&self.programs[name]);
        if name == Program::STELLAR_PAY.name {
            command.arg("--dev");
        }
        if name == Program::BRIDGE.name {
            command
                .args(["--dev", "--manifest", &self.url])
                .env("STELLAR_MCP_TOKEN", self.secret.expose());
        }
        let key = self.payer.key.expose_secret();
        command
            .args(words)
            .current_dir(&self.folder)
            .env("TMPDIR", &self.folder)
            .env("STELLAR_RPC_URL", self.devnet.rpc_url())
            .env("FACILITATOR_URL", self.devnet.facilitator_url())
            .env("STELLAR_PAY_HOME", self.folder.join("wallet"))
            .envs([("STELLAR_PAY_SECRET", &*key), ("VERIFIER_PAYER_SECRET", &*key)]);
        if name == Program::NETWORK.name {
            command
                .env("PAY_TO", self.treasury.account().to_string())
                .env("KEY", &*self.treasury.expose_secret())
                .env("OPERATOR_TOKEN", self.secret.expose())
                .env("PROVIDER_NETWORK_URL", &self.network);
        }
        command
    }

    pub async fn start_bridge(&self, home: &str) -> Result<Host> {
        Host::connect(
            self.command("stellar-mcp-bridge").env("STELLAR_PAY_HOME", self.folder.join(home)),
        )
        .await
    }

    /// Asks a bridge on stdio that stays running.
    pub async fn mcp(&self, method: &str, params: Value) -> Result<Timed> {
        let mut slot = self.host.lock().await;
        let host = match &mut *slot {
            Some(host) => host,
            None => slot.insert(self.start_bridge("wallet").await?),
        };
        host.ask(method, params).await
    }

    pub async fn tool(&self, name: &str, arguments: &Value) -> Result<Timed> {
        self.mcp("tools/call", json!({ "name": name, "arguments": arguments })).await
    }
}

/// Runs `steps`, several at a time.
pub async fn many<T>(steps: impl Iterator<Item: Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(steps).buffer_unordered(AT_ONCE).try_collect().await
}

fn new_job(url: &str) -> Builder {
    Request::post(url).header("idempotency-key", JobId::random().to_string())
}
