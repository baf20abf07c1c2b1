//! The example provider's replicas and the gateway's, and what every seller needs.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::json;
use url::Url;

use super::chain::{Account, Chain};
use crate::evidence::Seller;
use crate::links::{self, Behind, Link};
use crate::process::Program;
use crate::run::Run;
use crate::supervisor::Server;
use crate::workload::{CENT, Ware, Work, usdc};

const REPLICAS: usize = 2;
/// Shorter than a pause, so that a process that was only asleep finds its jobs taken over.
const LEASE_SECONDS: u32 = 3;
const MANIFEST_PATH: &str = "/.well-known/stellar-agent-services.json";

/// The sellers opened so far.
pub struct Market<'a> {
    pub run: &'a Arc<Run>,
    pub chain: &'a Chain,
    facilitators: Vec<Server>,
    pub servers: Vec<Server>,
    pub wares: Vec<Ware>,
    pub refunds: Vec<Program>,
}

/// One seller's account and links.
pub struct Stall {
    name: &'static str,
    pub account: Account,
    pub front: Arc<Link>,
    pub rpc: String,
    facilitator: String,
}

impl Stall {
    fn ware(&self, service: &str, work: Work, price: i128, upfront: bool, weight: usize) -> Ware {
        let (seller, service) = (self.name, service.to_owned());
        let manifest_url = self.manifest_url();
        Ware { seller, manifest_url, service, work, price, upfront, offer: None, weight }
    }

    fn manifest_url(&self) -> String {
        format!("{}{MANIFEST_PATH}", self.front.url)
    }
}

impl<'a> Market<'a> {
    pub fn new(run: &'a Arc<Run>, chain: &'a Chain, facilitators: Vec<Server>) -> Self {
        let servers = facilitators.clone();
        Self { run, chain, facilitators, servers, wares: Vec::new(), refunds: Vec::new() }
    }

    pub async fn stall(&self, name: &'static str) -> Result<Stall> {
        let behind = Behind::facilitator();
        let facilitator = Link::open(self.run, &format!("{name} facilitator"), behind).await?;
        self.facilitators.iter().for_each(|server| facilitator.lead_to(&server.address));
        Ok(Stall {
            name,
            account: self.chain.account().await?,
            front: Link::open(self.run, name, Behind::Seller(name, facilitator.clone())).await?,
            rpc: self.chain.rpc_for(name).await?,
            facilitator: facilitator.url.clone(),
        })
    }

    /// Starts `program` several times behind the stall's front.
    pub async fn staff(&mut self, stall: &Stall, program: Program) -> Result<()> {
        let program = program
            .serving(stall.name)
            .env("HOST", "127.0.0.1")
            .env("PORT", "0")
            .env("PAY_TO", &stall.account.address)
            .env("STELLAR_RPC_URL", &stall.rpc)
            .env("FACILITATOR_URL", &stall.facilitator)
            .env("LEASE_SECONDS", LEASE_SECONDS.to_string());
        for number in 0..REPLICAS {
            let replica = program.clone().logging_to(&format!("{}-{number}", stall.name));
            let server = Server::start(self.run, replica);
            server.url().await?;
            stall.front.lead_to(&server.address);
            self.servers.push(server);
        }
        Ok(())
    }

    /// Tells the auditor of a seller, and prepares its refunds.
    pub fn enrol(&mut self, stall: &Stall, manifest_url: &str, store: &str) {
        let is_url = store.contains("://");
        let refund = Program::new(self.run, "provider-kit", &format!("{}-refunds", stall.name))
            .serving(stall.name)
            .args(["refund", "--dev", "--json", "--source", "env:KEY", "--manifest", manifest_url])
            .args(["--store", if is_url { "env:DATABASE_URL" } else { store }])
            .env("KEY", &stall.account.secret)
            .env("STELLAR_RPC_URL", &stall.rpc);
        self.refunds.push(if is_url { refund.env("DATABASE_URL", store) } else { refund });
        let (name, pay_to) = (stall.name.to_owned(), stall.account.address.clone());
        self.run.evidence.lock().sellers.push(Seller { name, pay_to, store: store.to_owned() });
    }

    /// The URL of a new PostgreSQL database, by way of a proxy, if there is a server.
    pub async fn new_database(&self, seller: &'static str) -> Result<Option<String>> {
        let Some(server) = &self.run.options.postgres else { return Ok(None) };
        let database = create_database(server).await.context("cannot use --postgres")?;
        Ok(Some(links::postgres::open(self.run, seller, &database).await?.to_string()))
    }

    pub async fn open_provider(
        &mut self,
        name: &'static str,
        database: Option<String>,
    ) -> Result<()> {
        let stall = self.stall(name).await?;
        let (variable, store) = match database {
            Some(url) => ("DATABASE_URL", url),
            None => ("JOB_DB_PATH", self.file("provider.sqlite")),
        };
        let program = Program::new(self.run, "paid-service", name)
            .args(["--json"])
            .env("PUBLIC_ORIGIN", &stall.front.url)
            .env("REPORT_DELAY_SECONDS", "0.1")
            .env(variable, &store);
        self.staff(&stall, program).await?;
        self.enrol(&stall, &stall.manifest_url(), &store);
        self.wares.push(stall.ware("text-stats", Work::TextStats, CENT, false, 5));
        self.wares.push(stall.ware("delayed-report", Work::Report, 2 * CENT, true, 1));
        Ok(())
    }

    pub async fn open_gateway(&mut self, api: &str) -> Result<()> {
        let (stall, store) = (self.stall("gateway").await?, self.file("gateway.sqlite"));
        let wares = [
            stall.ware("echo", Work::Echo, CENT, false, 4),
            stall.ware("echo-upfront", Work::Echo, CENT, true, 3),
        ];
        let services = wares.each_ref().map(|ware| {
            json!({
                "name": ware.service,
                "description": "Repeats a marker.",
                "price": usdc(ware.price),
                "charge": if ware.upfront { "upfront" } else { "on-success" },
                "expectedDurationSeconds": 2,
                "capacity": { "concurrency": 64 },
                "inputSchema": { "type": "object" },
                "outputSchema": { "type": "object" },
                "upstream": {
                    "url": format!("{api}/echo"),
                    "headers": { "Authorization": "env:API_TOKEN" },
                    // Upfront work is not repeated after a crash, and so ends in refunds.
                    "idempotent": !ware.upfront,
                },
            })
        });
        let config = json!({
            "baseUrl": stall.front.url,
            "network": "stellar:testnet",
            "payTo": stall.account.address,
            "facilitator": stall.facilitator,
            "rpcUrl": stall.rpc,
            "store": store,
            "listen": { "host": "127.0.0.1" },
            "leaseSeconds": LEASE_SECONDS,
            "provider": { "name": "Echoes" },
            "services": services,
        });
        std::fs::write(self.run.path("gateway.json"), config.to_string())?;
        let program = Program::new(self.run, "stellar-gateway", "gateway")
            .args(["serve", "--json", "--config", "gateway.json"])
            .env("API_TOKEN", self.run.secret());
        self.staff(&stall, program).await?;
        self.enrol(&stall, &stall.manifest_url(), &store);
        self.wares.extend(wares);
        Ok(())
    }

    pub fn file(&self, name: &str) -> String {
        self.run.path(name).display().to_string()
    }
}

async fn create_database(server: &Url) -> Result<Url> {
    let (client, connection) =
        tokio_postgres::connect(server.as_str(), tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    let name = format!("campaign_{}", uuid::Uuid::new_v4().simple());
    client.batch_execute(&format!("CREATE DATABASE {name}")).await?;
    let mut database = server.clone();
    database.set_path(&name);
    Ok(database)
}
