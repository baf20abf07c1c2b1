//! A validator with its watcher, and owners who ask it.

use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::time::Duration;

use axum::http::{Request, Response};
use serde_json::Value;
use stellar_agent_chain::Keypair;
use stellar_agent_chain::registry::{Registration, Registries, ValidationStatus};
use stellar_agent_chain::rpc::{EventFilter, Start, TopicSegment};
use stellar_agent_chain::xdr::ScVal;
use stellar_agent_protocol::{Digest, Hashed, Network, Timestamp, ValidationRequest};
use stellar_agent_transport::{Bytes, HttpClient};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::front::{Front, LIMITS};
use super::keychain::Keychain;
use crate::world::{Site, World};

/// Only so that a fault ends its test.
const GIVE_UP_AFTER: Duration = Duration::from_secs(240);

pub struct Rig {
    pub world: World,
    pub validator: Keypair,
    pub payer: Keypair,
    pub front: Front,
    pub keychain: Keychain,
    pub folder: TempDir,
    /// Flags for every watcher. A test's own replace those of the same name.
    pub flags: Vec<(&'static str, String)>,
    http: HttpClient,
}

pub struct Agent {
    pub id: u32,
    pub owner: Keypair,
    pub manifest_url: String,
}

pub struct Running {
    pub child: Child,
    /// Its own origin, without the front.
    pub url: String,
}

impl Rig {
    pub async fn start() -> Self {
        Self::with_payer_holding("10").await
    }

    pub async fn with_payer_holding(usdc: &str) -> Self {
        let world = World::on(World::devnet().channels(6)).await;
        let (validator, payer) = tokio::join!(world.account("0"), world.account(usdc));
        let (front, folder) = (Front::start(&world).await, TempDir::new().unwrap());
        let keychain = Keychain::install(folder.path(), validator.clone()).await;
        let flags = [
            ("--source", "env:VALIDATOR_SECRET"),
            ("--public-url", &front.public_url),
            ("--host", "127.0.0.1"),
            ("--port", "0"),
            ("--interval", "0.3"),
            ("--first-retry", "0.1"),
            ("--allow-private", ""),
        ];
        let flags = flags.map(|(flag, value)| (flag, value.to_owned())).into();
        let http = world.authority.client();
        Self { world, validator, payer, front, keychain, folder, flags, http }
    }

    pub fn registries(&self) -> Registries {
        Registries::new(self.world.rpc())
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("verifier-data")
    }

    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_verifier"));
        command
            .args([name, "--json", "--rpc", &self.front.rpc_url])
            .current_dir(self.folder.path())
            .env_clear()
            .env("PATH", self.folder.path())
            .env("RUST_LOG", std::env::var("RUST_LOG").unwrap_or("error".into()))
            .env("SSL_CERT_FILE", &self.world.authority.pem_file)
            .env("VALIDATOR_SECRET", &*self.validator.expose_secret())
            .env("VERIFIER_PAYER_SECRET", &*self.payer.expose_secret())
            .kill_on_drop(true);
        command
    }

    pub fn watch_command(&self, flags: &[(&str, &str)]) -> Command {
        let usual = self.flags.iter().map(|(flag, value)| (*flag, value.as_str()));
        let usual = usual.filter(|(flag, _)| flags.iter().all(|(given, _)| given != flag));
        let words = usual.chain(flags.iter().copied()).flat_map(|(flag, value)| [flag, value]);
        let mut command = self.command("watch");
        command.args(words.filter(|word| !word.is_empty()));
        command
    }

    pub async fn watch(&self, flags: &[(&str, &str)]) -> Running {
        let running = self.watch_unreachable(flags).await;
        *self.front.upstream.lock() = Some(running.url.clone());
        running
    }

    /// A watcher that the public URL does not lead to.
    pub async fn watch_unreachable(&self, flags: &[(&str, &str)]) -> Running {
        let mut child = self.watch_command(flags).stdout(Stdio::piped()).spawn().unwrap();
        let ready = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await;
        let ready: Value = serde_json::from_str(&ready.unwrap().expect("it starts")).unwrap();
        Running { child, url: ready["listening"].as_str().unwrap().to_owned() }
    }

    /// Registers a new owner's agent for the manifest at `manifest_url`.
    pub async fn register(&self, manifest_url: &str) -> Agent {
        self.register_as(self.world.account("0").await, manifest_url).await
    }

    pub async fn register_as(&self, owner: Keypair, manifest_url: &str) -> Agent {
        let base_url = manifest_url.split("/.well-known").next().unwrap();
        let uri = Registration::new("Test", manifest_url, base_url).data_uri();
        let call = self.registries().identity().register(owner.account(), &uri);
        Agent { id: call.send(&owner).await.unwrap(), owner, manifest_url: manifest_url.into() }
    }

    /// The example provider over TLS, registered by its payee.
    pub async fn provider(&self) -> (Site, Agent) {
        let owner = self.world.account("0").await;
        let id = self.registries().identity().total_agents().await.unwrap();
        let site = self.world.provider().tls().agent_id(id).pay_to(owner.account()).start().await;
        let agent = self.register_as(owner, &site.manifest_url).await;
        (site, agent)
    }

    /// A provider that scores 0 at once, for tests that are not about the checks.
    pub async fn broken_provider(&self) -> (Site, Agent) {
        let (site, agent) = self.provider().await;
        site.edit_manifest(|manifest| manifest["services"] = 0.into());
        (site, agent)
    }

    pub fn document(&self, agent: &Agent) -> ValidationRequest {
        let (url, validator) = (&agent.manifest_url, self.validator.account());
        ValidationRequest::new(agent.id, Network::Testnet, url, validator, Timestamp::now())
    }

    pub async fn ask(&self, agent: &Agent) -> Digest {
        self.ask_with(agent, &self.document(agent)).await
    }

    pub async fn ask_with(&self, agent: &Agent, document: &ValidationRequest) -> Digest {
        let document = Hashed::new(document).unwrap();
        self.ask_at(agent, &document.data_uri(), document.hash()).await
    }

    pub async fn ask_at(&self, agent: &Agent, uri: &str, hash: Digest) -> Digest {
        let (owner, validator) = (agent.owner.account(), self.validator.account());
        let call = self.registries().validation().request(owner, validator, agent.id, uri, hash);
        call.send(&agent.owner).await.unwrap();
        hash
    }

    pub async fn get(&self, url: &str) -> Response<Bytes> {
        self.http.send(Request::get(url).body(Bytes::new()).unwrap(), LIMITS).await.unwrap()
    }

    /// What `watcher` serves at `path`, after the first ledger at which `is_ready` holds.
    pub async fn until(
        &self,
        watcher: &Running,
        path: &str,
        is_ready: impl Fn(&Value) -> bool,
    ) -> Value {
        let (devnet, started) = (&self.world.devnet, std::time::Instant::now());
        loop {
            let response = self.get(&format!("{}{path}", watcher.url)).await;
            let served = serde_json::from_slice(response.body()).unwrap();
            if is_ready(&served) {
                return served;
            }
            assert!(started.elapsed() < GIVE_UP_AFTER, "{path} stayed at {served}");
            devnet.wait_for_ledger(devnet.latest_ledger() + 1).await;
        }
    }

    /// Waits until `request` has this status, with `words` in its reason.
    pub async fn reaches(
        &self,
        watcher: &Running,
        request: Digest,
        status: &str,
        words: &str,
    ) -> Value {
        let is_there = |it: &Value| {
            let is_there =
                it["status"] == status && it["reason"].as_str().unwrap_or_default().contains(words);
            let is_over = it["status"] == "answered" || it["status"] == "refused";
            assert!(is_there || !is_over, "expected {status} ({words}), but it ended as {it}");
            is_there
        };
        self.until(watcher, &format!("/requests/{request}.json"), is_there).await
    }

    /// The record of `request`, once the watcher has answered it.
    pub async fn answered(&self, watcher: &Running, request: Digest) -> ValidationStatus {
        self.reaches(watcher, request, "answered", "").await;
        self.registries().validation().status(request).await.unwrap().unwrap()
    }

    /// How many `validation_response` events the chain has.
    pub async fn responses(&self) -> usize {
        let name = TopicSegment::Is(ScVal::Symbol("validation_response".try_into().unwrap()));
        let filter = EventFilter {
            contract_ids: vec![self.registries().validation().id()],
            topics: vec![vec![name, TopicSegment::Rest]],
        };
        let rpc = self.world.rpc();
        let start = Start::Ledger(rpc.history().await.unwrap().oldest_ledger);
        rpc.get_events(&start, None, &[filter], 100).await.unwrap().events.len()
    }
}

/// Waits for an exchange that a test holds.
pub async fn reached(held: tokio::sync::oneshot::Receiver<String>) -> String {
    tokio::time::timeout(GIVE_UP_AFTER, held).await.expect("the watcher gets there").unwrap()
}

pub fn assert_exits(output: &Output, code: i32, words: &str) {
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(code) && errors.contains(words), "{words}: {output:?}");
}
