//! A config in a folder, and a devnet, an API and a buyer around it.

use std::{
    fs,
    future::pending,
    path::PathBuf,
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::{Json, Router, http::HeaderMap, routing::post};
use serde_json::{Value, json};
use stellar_agent_chain::{Keypair, Rpc};
use stellar_agent_devnet::Devnet;
use stellar_agent_gateway::{Config, ConfigErrors, ConfigFile, Overrides, config::Environment};
use stellar_agent_payment_client::{Job, Journal, PaymentClient};
use stellar_agent_protocol::{AccountId, Amount};
use stellar_agent_transport::Server;
use tempfile::TempDir;
use tokio::{net::TcpSocket, sync::Semaphore};

pub const PAYEE: AccountId = AccountId([7; 32]);

/// A port of ours that refuses connections.
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

/// A URL at which nothing answers, for as long as the tests run.
pub fn nowhere(path: &str) -> String {
    static PORT: LazyLock<(TcpSocket, String)> = LazyLock::new(closed_port);
    format!("{}{path}", PORT.1)
}

/// A sound config that names only this machine.
pub fn sample() -> Value {
    json!({
        "baseUrl": "https://localhost",
        "network": "stellar:testnet",
        "payTo": PAYEE.to_string(),
        "facilitator": nowhere("/facilitator"),
        "rpcUrl": nowhere("/rpc"),
        "listen": { "host": "127.0.0.1", "port": 0 },
        "provider": { "name": "Echoes" },
        "services": [{
            "name": "echo",
            "description": "Answers with its input.",
            "price": "0.01",
            "inputSchema": { "type": "object" },
            "outputSchema": { "type": "object" },
            "upstream": { "url": nowhere("/echo") },
        }],
    })
}

/// `config` with the value at `pointer` set; its parent must exist.
pub fn with(mut config: Value, pointer: &str, value: Value) -> Value {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    config.pointer_mut(parent).unwrap()[key] = value;
    config
}

pub struct Folder(TempDir);

impl Folder {
    pub fn holding(config: &Value) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.save(config);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn config(&self) -> PathBuf {
        self.path("provider.config.json")
    }

    pub fn save(&self, config: &Value) {
        fs::write(self.config(), format!("{config:#}")).unwrap();
    }

    pub fn read(&self) -> ConfigFile {
        ConfigFile::read(self.config()).unwrap()
    }

    /// The config as it loads with no variable set.
    pub fn load(&self) -> Result<Config, ConfigErrors> {
        let file = ConfigFile::read(self.config())?.with_environment(Environment::default());
        file.resolve(&Overrides::default())
    }
}

pub struct World {
    pub devnet: Devnet,
    pub buyer: PaymentClient,
    /// `/echo` answers with its input and its `x-key` header. `/held` does so once let through.
    pub api: String,
    /// Gains a permit for each call that reaches `/held`.
    pub arrived: Arc<Semaphore>,
    pub gate: Arc<Semaphore>,
    _journal: TempDir,
}

impl World {
    pub async fn start() -> Self {
        let devnet = Devnet::builder().ledger_interval(Duration::from_millis(100));
        let (devnet, key) = (devnet.start().await.unwrap(), Keypair::random());
        devnet.fund(key.account(), Amount::parse_usdc("100").unwrap()).await.unwrap();
        devnet.fund(PAYEE, Amount::ZERO).await.unwrap();
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal::open(folder.path().join("journal.sqlite")).await.unwrap();
        let rpc = Rpc::new(devnet.rpc_url(), devnet.network()).unwrap();
        let buyer = PaymentClient::new(rpc, journal).with_signer(key).development();

        let echo = async |headers: HeaderMap, Json(input): Json<Value>| {
            let key = headers.get("x-key").map(|key| key.len());
            Json(json!({ "input": input, "keyLength": key }))
        };
        let (arrived, gate) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
        let signals = (arrived.clone(), gate.clone());
        let held = async move |headers, input| {
            signals.0.add_permits(1);
            signals.1.acquire().await.unwrap().forget();
            echo(headers, input).await
        };
        let routes = Router::new().route("/echo", post(echo)).route("/held", post(held));
        let server = loopback().await;
        let api = server.url();
        tokio::spawn(server.serve(routes, pending()));
        Self { devnet, buyer, api, arrived, gate, _journal: folder }
    }

    /// The sample, pointed at this world.
    pub fn config(&self, base_url: &str) -> Value {
        let mut config = sample();
        config["baseUrl"] = base_url.into();
        config["facilitator"] = self.devnet.facilitator_url().into();
        config["rpcUrl"] = self.devnet.rpc_url().into();
        with(config, "/services/0/upstream/url", format!("{}/echo", self.api).into())
    }

    pub async fn pay(&self, manifest_url: &str, service: &str) -> Job {
        let quote = self.buyer.quote(manifest_url, service, json!({ "text": "hi" })).await.unwrap();
        self.buyer.pay(quote.approve()).await.unwrap()
    }

    /// Pays for a job that must succeed, and gives its output.
    pub async fn call(&self, manifest_url: &str, service: &str) -> Value {
        let job = self.pay(manifest_url, service).await;
        let output = job.output().unwrap_or_else(|| panic!("{:?} {:?}", job.ending, job.view()));
        serde_json::from_str(output.get()).unwrap()
    }

    pub fn earnings(&self) -> String {
        self.devnet.usdc_balance(PAYEE).usdc().to_string()
    }
}

pub async fn loopback() -> Server {
    Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap()
}
