//! A provider, a gateway, a network, a wallet and a bridge, with everything in them at one scale.

use std::{
    collections::HashMap,
    fs,
    future::pending,
    iter::repeat_with,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{Json, Router, routing::post};
use fastrand::Rng;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use stellar_agent_chain::{Keypair, Rpc};
use stellar_agent_devnet::Devnet;
use stellar_agent_payment_client::{Job, Journal, PaymentClient};
use stellar_agent_protocol::{
    Address, Amount, Digest, JobId, JobToken, header,
    x402::{self, PaymentRequired},
};
use stellar_agent_provider_kit::{self as kit, Listing, Provider, Service, Settings};
use stellar_agent_transport::{
    Bytes, HttpClient, Server,
    http::{Request, Response, request::Builder},
};
use tokio::{
    process::{Child, Command},
    sync::Mutex,
};

use super::{
    inputs::*,
    mcp::Host,
    probe::{self, Timed},
};
use crate::{
    client::journal,
    payer::Payer,
    programs::{self, Program},
    seller::store,
    setup::Setup,
};

/// The network's provider that has made every sale. Its tool has the same name.
pub const EARNER: &str = "provider-0";
/// How many set-up calls run at once.
const AT_ONCE: usize = 40;

/// By name.
pub type Programs = HashMap<&'static str, PathBuf>;

pub async fn programs(setup: &Setup) -> Result<Programs> {
    use Program as P;
    let mut paths = Programs::new();
    for it in [P::BRIDGE, P::GATEWAY, P::NETWORK, P::PROVIDER_KIT, P::STELLAR_PAY, P::VERIFIER] {
        paths.insert(it.name, setup.program(it).await?);
    }
    Ok(paths)
}

pub struct World<'a> {
    scale: usize,
    /// Those of the rows that will run.
    sizes: &'a [Size],
    pub devnet: &'a Devnet,
    programs: &'a Programs,
    /// Commands run here, and find their files here.
    pub folder: PathBuf,
    pub http: HttpClient,
    pub payer: Payer,
    pub client: PaymentClient,
    /// The operator's token, the credit key and every job's token.
    secret: JobToken,
    pub input: Value,
    pub input_text: Bytes,
    pub file: Bytes,
    /// The first is `echo` and the second `file`.
    pub services: Vec<String>,
    pub provider: Provider,
    /// The origins of the provider, of the API behind the other two, and of those two.
    pub url: String,
    pub upstream: String,
    pub gateway: String,
    pub network: String,
    network_payee: Address,
    /// [`EARNER`]'s entry in the catalog.
    offer: Value,
    host: Mutex<Option<Host>>,
    servers: Vec<Child>,
}

impl<'a> World<'a> {
    pub async fn open(
        scale: usize,
        sizes: &'a [Size],
        seed: u32,
        devnet: &'a Devnet,
        programs: &'a Programs,
        parent: &Path,
    ) -> Result<Self> {
        let folder = parent.join(scale.to_string());
        fs::create_dir(&folder)?;
        let mut inputs = Inputs(Rng::with_seed(u64::from(seed) << 8 | scale as u64));
        let input = inputs.records(RECORDS.usual * scale);
        let file: Bytes = repeat_with(|| inputs.0.u8(..)).take(FILE.usual * scale * 1000).collect();
        let mut services = vec!["echo".to_owned(), "file".to_owned()];
        services.resize_with(SERVICES.usual * scale, || inputs.word());

        let server = Server::bind((Ipv4Addr::LOCALHOST, 0).into(), None).await?;
        let url = server.url();
        let listing = Listing::new(inputs.word(), &url, payee(devnet).await?);
        let on_sale = services.iter().map(|name| service(name, &file, &mut inputs));
        let settings = Settings::new(devnet.network())
            .rpc_url(devnet.rpc_url())
            .facilitator_url(devnet.facilitator_url())
            .database(folder.join("provider.sqlite"));
        let provider = Provider::start(settings, on_sale.fold(listing, Listing::service)).await?;
        tokio::spawn(server.serve(provider.site(), pending()));

        let payer = Payer::funded(devnet).await?;
        let journal = Journal::open(folder.join("library.sqlite")).await?;
        let client = PaymentClient::new(Rpc::new(devnet.rpc_url(), devnet.network())?, journal);
        let mut world = Self {
            client: client.with_signer(payer.key.clone()).development(),
            http: HttpClient::trusted(),
            secret: JobToken::random(),
            input_text: input.to_string().into(),
            upstream: serve_upstream().await?,
            gateway: String::new(),
            network: String::new(),
            network_payee: payee(devnet).await?,
            offer: Value::Null,
            host: Mutex::default(),
            servers: Vec::new(),
            scale,
            sizes,
            devnet,
            programs,
            folder,
            payer,
            input,
            file,
            services,
            provider,
            url,
        };
        world.write("input.json", &world.input)?;
        world.write("schema.json", &inputs.schema(world.count(FIELDS)))?;
        world.write("openapi.json", &inputs.openapi(world.count(OPERATIONS)))?;
        world.write("receipt.json", &inputs.verification_receipt(world.count(FINDINGS))?)?;
        world.start_gateway().await.context("cannot start the gateway")?;
        world.start_network(&mut inputs).await.context("cannot set up the network")?;
        world.fill_stores().await.context("cannot fill the stores")?;
        Ok(world)
    }

    /// It sells what the provider sells.
    async fn start_gateway(&mut self) -> Result<()> {
        // The config must name its own port, so that is found first.
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        self.gateway = format!("http://{address}");
        let service = |service| {
            let mut service: Value = json!(service);
            service["price"] = "0.01".into();
            service["upstream"] = json!({ "url": format!("{}/echo", self.upstream) });
            service
        };
        let config = json!({
            "baseUrl": self.gateway,
            "network": self.devnet.network(),
            "payTo": payee(self.devnet).await?,
            "facilitator": self.devnet.facilitator_url(),
            "rpcUrl": self.devnet.rpc_url(),
            "provider": { "name": "Gateway" },
            "listen": { "host": address.ip(), "port": address.port() },
            "services": self.provider.manifest().services.iter().map(service).collect::<Value>(),
        });
        self.write("provider.config.json", &config)?;
        self.serve("stellar-gateway serve --json").await.map(drop)
    }

    async fn start_network(&mut self, inputs: &mut Inputs) -> Result<()> {
        self.network = self.serve("provider-network serve --dev --json --port 0").await?;
        let application = |number| {
            let id = format!("provider-{number}");
            let offer = json!({
                "tool_name": id,
                "title": format!("Sorts {}", inputs.word()),
                "description": inputs.sentence(),
                "price_usd": "0.002",
                "input_schema": inputs.schema(0),
            });
            json!({
                "provider_id": id,
                "endpoint_url": format!("{}/execute", self.upstream),
                "tool_names": [id],
                "payout_address": self.payer.key.account(),
                "offers": [offer],
            })
        };
        let applications = (0..self.count(PROVIDERS)).map(application);
        many(applications.map(async |application| {
            self.operate("register", &application).await?;
            let id = application["provider_id"].as_str().unwrap_or_default();
            self.operate(&format!("providers/{id}/status"), &json!({ "status": "active" })).await
        }))
        .await?;

        let catalog = self.get(&self.network, "/v1/catalog").await?.json()?;
        let mut offers = catalog["provider_offers"].as_array().into_iter().flatten();
        self.offer = offers.find(|it| it["provider_id"] == EARNER).context("no offer")?.clone();
        let pack = format!("{}/v1/credits/packs/services/credits-100000/jobs", self.network);
        let key = json!({ "key_hash": Digest::of(self.secret.expose()) });
        self.buy(&pack, key.to_string().into()).await?;
        many((0..self.count(CALLS)).map(|_| self.spend_credits("{}".into()))).await?;
        self.write("job.json", &self.spend_credits(self.input_text.clone()).await?.json()?)?;
        let keys = self.get(&self.network, "/.well-known/delivery-receipt-keys").await?;
        self.write("keys.json", &keys.json()?)
    }

    async fn fill_stores(&self) -> Result<()> {
        for home in ["wallet", "history"] {
            let limits = "--max-per-day 100000 --auto-approve 0.01";
            self.cli(&format!("stellar-pay --home {home} policy set {limits}")).await?;
        }
        self.cli(&format!("stellar-pay --home history pay {} echo {{}}", self.url)).await?;
        many((1..self.count(SALES)).map(|_| self.call(json!({})))).await?;
        let (jobs, copies) = (self.count(JOBS).try_into()?, self.folder.join("copies.sqlite"));
        journal::fill(&self.folder.join("history"), jobs)?;
        // Later rows sell more, so the books are read from copies.
        for copy in [&copies, &self.folder.join("sales.sqlite")] {
            store::copy(&self.folder.join("provider.sqlite"), copy)?;
        }
        store::fill(&copies, jobs)?;
        self.cli(&format!("stellar-pay catalog add {}", self.network)).await?;
        self.cli("stellar-pay search --refresh").await.map(drop)
    }

    async fn serve(&mut self, line: &str) -> Result<String> {
        let log = self.folder.join(format!("server-{}.log", self.servers.len()));
        let (child, address) = programs::serve(self.command(line), &log).await?;
        self.servers.push(child);
        Ok(format!("http://{address}"))
    }

    fn write(&self, name: &str, document: &Value) -> Result<()> {
        Ok(fs::write(self.folder.join(name), document.to_string())?)
    }
}

/// What a user can do.
impl World<'_> {
    pub fn count(&self, size: Size) -> usize {
        let is_unused = STORES.contains(&size) && !self.sizes.contains(&size);
        if is_unused { 2 } else { size.usual * self.scale }
    }

    pub fn read(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&fs::read(self.folder.join(name))?)?)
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

    async fn operate(&self, path: &str, body: &Value) -> Result<Timed> {
        let url = format!("{}/v1/provider-network/{path}", self.network);
        self.send(Request::post(url), body.to_string().into()).await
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

    pub fn credit_call_url(&self) -> &str {
        self.offer["credit_call_url"].as_str().unwrap_or_default()
    }

    pub async fn spend_credits(&self, input: Bytes) -> Result<Timed> {
        self.send(new_job(self.credit_call_url()), input).await
    }

    /// Runs a command line, whose words are separated by spaces.
    pub async fn cli(&self, line: &str) -> Result<Timed> {
        probe::run(&mut self.command(line)).await
    }

    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let name = words.next().unwrap_or_default();
        let mut command = programs::isolated(&self.programs[name]);
        if name == Program::STELLAR_PAY.name {
            command.arg("--dev");
        }
        let key = self.payer.key.expose_secret();
        command
            .args(words)
            .current_dir(&self.folder)
            .env("STELLAR_RPC_URL", self.devnet.rpc_url())
            .env("FACILITATOR_URL", self.devnet.facilitator_url())
            .env("STELLAR_PAY_HOME", self.folder.join("wallet"))
            .envs([("STELLAR_PAY_SECRET", &*key), ("VERIFIER_PAYER_SECRET", &*key)]);
        if name == Program::NETWORK.name {
            command
                .env("PAY_TO", self.network_payee.to_string())
                .env("OPERATOR_TOKEN", self.secret.expose())
                .env("PROVIDER_NETWORK_URL", &self.network);
        }
        command
    }

    pub async fn start_bridge(&self, home: &str) -> Result<Host> {
        let line = format!("stellar-mcp-bridge --dev --manifest {}", self.url);
        Host::connect(self.command(&line).env("STELLAR_PAY_HOME", self.folder.join(home))).await
    }

    /// Asks a bridge that stays running.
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

async fn payee(devnet: &Devnet) -> Result<Address> {
    let account = Keypair::random().account();
    devnet.fund(account, Amount::ZERO).await?;
    Ok(account.into())
}

/// `file` returns a file, and every other service its input.
fn service(name: &str, file: &Bytes, inputs: &mut Inputs) -> Service {
    let (file, schema) = (file.clone(), inputs.schema(FIELDS.usual));
    let service = if name == "file" {
        let save = move |_: Value, job: kit::Job| {
            let file = file.clone();
            async move { Ok(json!({ "url": job.save_file("a.png", "image/png", &*file).await? })) }
        };
        Service::new(name, inputs.sentence(), "0.01", save).output_schema(json!({"type": "object"}))
    } else {
        let example = inputs.records(1);
        Service::new(name, inputs.sentence(), "0.01", async |input: Value, _job| Ok(input))
            .output_schema(schema.clone())
            .example(example.clone(), example)
    };
    service.input_schema(schema).on_success(Duration::from_secs(5))
}

/// An API and a network's provider, both of which return their input.
async fn serve_upstream() -> Result<String> {
    let server = Server::bind((Ipv4Addr::LOCALHOST, 0).into(), None).await?;
    let url = server.url();
    let execute =
        async |Json(call): Json<Value>| Json(json!({ "output": call["body"]["arguments"] }));
    let echo = async |body: Bytes| ([("content-type", "application/json")], body);
    let api = Router::new().route("/echo", post(echo)).route("/execute", post(execute));
    tokio::spawn(server.serve(api, pending()));
    Ok(url)
}
