//! Starting a world's servers, and filling its stores.

use std::{fs, future::pending, iter::repeat_with, path::Path, time::Duration};

use anyhow::{Context, Result};
use axum::{Json, Router, routing::post};
use fastrand::Rng;
use serde_json::{Value, json};
use stellar_agent_chain::Rpc;
use stellar_agent_devnet::Devnet;
use stellar_agent_payment_client::{Journal, PaymentClient};
use stellar_agent_protocol::JobToken;
use stellar_agent_provider_kit::{self as kit, Listing, Service};
use stellar_agent_transport::{Bytes, HttpClient};
use tokio::sync::Mutex;

use super::{Programs, World, many};
use crate::{
    client::journal, features::inputs::*, local, payer::Payer, programs::Program, seller::store,
    setup::Setup,
};

pub async fn programs(setup: &Setup) -> Result<Programs> {
    use Program as P;
    let mut paths = Programs::new();
    for it in [
        P::BRIDGE,
        P::FACILITATOR,
        P::GATEWAY,
        P::NETWORK,
        P::PROVIDER_KIT,
        P::STELLAR_PAY,
        P::VERIFIER,
    ] {
        paths.insert(it.name, setup.program(it).await?);
    }
    Ok(paths)
}

impl<'a> World<'a> {
    pub async fn open(
        scale: usize,
        sizes: &'a [Option<Size>],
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

        let server = local::server().await?;
        let url = server.url();
        let listing = Listing::new(inputs.word(), &url, local::payee(devnet).await?.account());
        let on_sale: Vec<_> =
            services.iter().map(|name| service(name, &file, &mut inputs)).collect();
        let listing = on_sale.iter().cloned().fold(listing, Listing::service);
        let provider = local::provider(devnet, &folder.join("provider.sqlite"), listing).await?;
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
            bridge: String::new(),
            passthrough: String::new(),
            treasury: local::payee(devnet).await?,
            payout_address: local::payee(devnet).await?.account(),
            credit_urls: Vec::new(),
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
            on_sale,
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
        let bridge = "stellar-mcp-bridge --json --port 0";
        world.bridge = world.serve(bridge, "url").await?;
        world.passthrough = world.serve(&format!("{bridge} --passthrough"), "url").await?;
        Ok(world)
    }

    /// It sells what the provider sells.
    async fn start_gateway(&mut self) -> Result<()> {
        let address = local::free_address()?;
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
            "payTo": local::payee(self.devnet).await?.account(),
            "facilitator": self.devnet.facilitator_url(),
            "rpcUrl": self.devnet.rpc_url(),
            "provider": { "name": "Gateway" },
            "listen": { "host": address.ip(), "port": address.port() },
            "services": self.provider.manifest().services.iter().map(service).collect::<Value>(),
        });
        self.write("provider.config.json", &config)?;
        self.serve("stellar-gateway serve --json", "listening").await.map(drop)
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

    /// Gives the URL that the server announces under `key`.
    pub(super) async fn serve(&mut self, line: &str, key: &str) -> Result<String> {
        let (server, ready) = self.start(&mut self.command(line)).await?.result;
        self.servers.push(server);
        Ok(ready[key].as_str().context("the server names no URL")?.to_owned())
    }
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
    let server = local::server().await?;
    let url = server.url();
    let execute =
        async |Json(call): Json<Value>| Json(json!({ "output": call["body"]["arguments"] }));
    let echo = async |body: Bytes| ([("content-type", "application/json")], body);
    let api = Router::new().route("/echo", post(echo)).route("/execute", post(execute));
    tokio::spawn(server.serve(api, pending()));
    Ok(url)
}
