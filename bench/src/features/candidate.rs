//! A registered provider on HTTPS, and the steps by which a new validator verifies it.

use std::{fs, future::pending, net::Ipv4Addr, path::PathBuf};

use anyhow::{Context, Result};
use axum::Router;
use stellar_agent_chain::{
    Keypair, Rpc,
    registry::{Registration, Registries},
};
use stellar_agent_protocol::{Digest, manifest::DEFAULT_PATH};
use stellar_agent_transport::{Server, TlsFiles};
use tokio::process::{Child, Command};

use super::{
    probe::{self, Timed, time},
    stall::Stall,
    world::World,
};
use crate::local;

pub struct Candidate<'a> {
    world: &'a World<'a>,
    pub origin: String,
    folder: PathBuf,
    tls: TlsFiles,
    owner: Keypair,
    validator: Keypair,
    stall: Stall,
}

impl<'a> Candidate<'a> {
    /// It sells what the world's provider sells.
    pub async fn open(world: &'a World<'a>) -> Result<Self> {
        let (folder, devnet) = (world.new_folder()?, world.devnet);
        let tls = TlsFiles { cert: folder.join("cert.pem"), key: folder.join("key.pem") };
        let made = rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
        fs::write(&tls.cert, made.cert.pem())?;
        fs::write(&tls.key, made.signing_key.serialize_pem())?;

        let (owner, validator) = (local::payee(devnet).await?, local::payee(devnet).await?);
        let server = https(&tls).await?;
        let origin = server.url();
        let agent = Registration::new("Candidate", &format!("{origin}{DEFAULT_PATH}"), &origin);
        let ids = devnet.register_agents(owner.account(), [agent.data_uri()]).await?;
        let listing = world.listing(&origin, owner.account()).agent_id(ids[0]);
        let stall = Stall::open(world, &folder, server, listing).await?;
        Ok(Self { world, origin, folder, tls, owner, validator, stall })
    }

    /// Its owner's command, or its validator's. `MANIFEST` and `VALIDATOR` stand for theirs.
    pub fn command(&self, line: &str) -> Command {
        let line = line.replace("MANIFEST", &self.stall.manifest_url);
        let line = line.replace("VALIDATOR", &self.validator.account().to_string());
        let key = if line.starts_with("verifier") { &self.validator } else { &self.owner };
        let mut command = self.world.command(&line);
        command.current_dir(&self.folder).env("SSL_CERT_FILE", &self.tls.cert);
        command.env("KEY", &*key.expose_secret());
        command
    }

    pub async fn cli(&self, line: &str) -> Result<Timed> {
        probe::run(&mut self.command(line)).await
    }

    pub async fn request(&self) -> Result<Timed<Digest>> {
        let flags = "--manifest MANIFEST --validator VALIDATOR --source env:KEY --dev --json";
        let asked = self.cli(&format!("provider-kit request-validation {flags}")).await?;
        let hash = asked.text("/requestHash")?.parse()?;
        Ok(asked.map(|_| hash))
    }

    /// Verifies it and serves the receipt, and then times `publish`.
    pub async fn publish(&self, request: Digest) -> Result<Timed> {
        let verify = "verifier verify MANIFEST --pay --validator VALIDATOR --allow-private --json";
        let receipt = self.cli(verify).await?.result;
        fs::write(self.folder.join("receipt.json"), &receipt)?;
        let server = https(&self.tls).await?;
        let flags = format!("--request-hash {request} --response-uri {}/receipt", server.url());
        tokio::spawn(server.serve(Router::new().fallback(async || receipt), pending()));
        self.cli(&format!("verifier publish receipt.json {flags} --source env:KEY")).await
    }

    /// From starting a watcher until the chain has its answer.
    pub async fn watch(&self, request: Digest) -> Result<Timed<Child>> {
        let (address, devnet) = (local::free_address()?, self.world.devnet);
        let mut watch = self.command(&format!(
            "verifier watch --source env:KEY --allow-private --json --host {} --port {} \
             --public-url https://{address} --tls-cert cert.pem --tls-key key.pem",
            address.ip(),
            address.port(),
        ));
        time(async || {
            let (watcher, _) = self.world.start(&mut watch).await?.result;
            while self.score(request).await?.is_none() {
                devnet.wait_for_ledger(devnet.latest_ledger() + 1).await;
            }
            anyhow::Ok(watcher)
        })
        .await
    }

    /// As the chain has it: none until the request is answered. An unknown request is an error.
    pub async fn score(&self, request: Digest) -> Result<Option<u32>> {
        let devnet = self.world.devnet;
        let registries = Registries::new(Rpc::new(devnet.rpc_url(), devnet.network())?);
        let status = registries.validation().status(request).await?.context("no such request")?;
        Ok(status.has_response.then_some(status.response))
    }
}

async fn https(tls: &TlsFiles) -> Result<Server> {
    Ok(Server::bind((Ipv4Addr::LOCALHOST, 0).into(), Some(tls.clone())).await?)
}
