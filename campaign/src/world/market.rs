//! What every seller needs: an account, links, a store, replicas and a way to refund.

use std::sync::Arc;

use anyhow::{Context, Result};
use url::Url;

use super::chain::{Account, Chain};
use crate::evidence::Seller;
use crate::links::{self, Behind, Link};
use crate::process::Program;
use crate::run::Run;
use crate::supervisor::Server;
use crate::workload::Ware;

const REPLICAS: usize = 2;
/// Shorter than a pause, so that a process that was only asleep finds its jobs taken over.
pub const LEASE_SECONDS: u32 = 3;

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
    pub name: &'static str,
    pub account: Account,
    pub front: Arc<Link>,
    pub rpc: String,
    pub facilitator: String,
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
