//! From a running FastAPI app to a badge.

use std::future::pending;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use stellar_agent_chain::Keypair;
use stellar_agent_chain::registry::Registries;
use stellar_agent_gateway::{ConfigFile, Gateway, Overrides};
use stellar_agent_protocol::{Digest, Hashed, VerificationReceipt};
use stellar_agent_verifier::watch::{Settings, Watcher};
use stellar_agent_verifier::{Badge, Payer, PayerLimits, Publisher};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::world::shop::{Host, get};
use crate::world::{Folder, World, usdc};

const API_KEY: &str = "known-to-the-gateway-alone";
/// Only so that a fault ends the test.
const GIVE_UP_AFTER: Duration = Duration::from_secs(240);

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The shell command that serves the example.
fn uvicorn(port: &str) -> String {
    let [python, app] = ["target/ci-python/bin/python", "examples/python-upstream"]
        .map(|path| shlex::try_quote(in_repository(path).to_str().unwrap()).unwrap().into_owned());
    format!("exec {python} -B -m uvicorn app:app --app-dir {app} --no-access-log --port {port}")
}

/// Starts the example, and has `init` write a config for it. Returns it with its port.
async fn init(folder: &Folder) -> (Child, String) {
    let mut api = Command::new("sh");
    api.args(["-c", &uvicorn("0")]).env("UPSTREAM_API_KEY", API_KEY);
    let mut api = api.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut log = BufReader::new(api.stderr.take().unwrap()).lines();
    let port = loop {
        let line = log.next_line().await.unwrap().expect("uvicorn starts");
        if let Some((_, rest)) = line.split_once("http://127.0.0.1:") {
            break rest.split(' ').next().unwrap().to_owned();
        }
    };
    tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });

    let document = format!("http://127.0.0.1:{port}/openapi.json");
    let written = folder.kit(&["init", "--openapi", &document]).exits(0).await;
    written.prints("keywords").prints("slug").prints("UPSTREAM_API_KEY");
    (api, port)
}

/// As an owner fills in `.env`.
fn set(folder: &Folder, name: &str, value: impl std::fmt::Display) {
    let (before, blank) = (folder.read(".env"), format!("\n{name}=\n"));
    assert!(before.contains(&blank), "{before}");
    folder.write(".env", before.replace(&blank, &format!("\n{name}={value}\n")));
}

/// Returns its public URL.
async fn watcher(world: &World, validator: Keypair) -> String {
    let server = world.authority.bind().await;
    let (url, http) = (server.url(), world.authority.client());
    let settings = Settings {
        interval: Duration::from_millis(300),
        http: http.clone(),
        ..Settings::new(world.path("watcher"), url.parse().unwrap(), world.devnet.rpc_url())
    };
    let publisher = Publisher::new(Registries::new(world.rpc()), validator);
    let payer = Payer::new(world.account("10").await, PayerLimits::default());
    let watcher = Watcher::open(settings, publisher.with_client(http), payer).await.unwrap();
    tokio::spawn(server.serve(watcher.router(), pending()));
    tokio::spawn(watcher.run(pending()));
    url
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs FastAPI in target/ci-python"]
async fn a_fastapi_app_is_sold_tried_launched_and_verified() {
    let world = World::start().await;
    let (_api, _) = init(&world).await;
    set(&world, "UPSTREAM_API_KEY", API_KEY);

    let mut dev = world.kit(&["dev", "--port", "0", "--devnet-port", "0"]).spawn();
    dev.prints("Ready").await;
    world.kit(&["try"]).exits(0).await.complains("Paid 0.01 USDC");
    let counted =
        world.kit(&["try", "keywords", r#"{"text": "a b b", "limit": 1}"#]).exits(0).await;
    assert_eq!(counted.json(), json!({ "keywords": [{ "word": "b", "count": 2 }] }));
    let slug = world.kit(&["try", "slug", r#"{"title": "Why? #1", "separator": "_"}"#]);
    assert_eq!(slug.exits(0).await.json(), json!({ "slug": "why_1" }));
    let status = || world.kit(&["status"]).env("PORT", "0").exits(0);
    status().await.prints("provider-kit try --save-example");
    world.kit(&["try", "--save-example"]).exits(0).await;
    status().await.prints("provider-kit launch");
    dev.signal("INT").await;
    dev.exits(0).await;

    // The owner has a wallet with XLM and nothing else, and a host with a certificate.
    let (owner, host) = (Keypair::random(), world.authority.bind().await);
    world.devnet.create_account(owner.account()).await.unwrap();
    set(&world, "PAY_TO", owner.account());
    set(&world, "PUBLIC_ORIGIN", host.url());
    let mut config: serde_json::Value =
        serde_json::from_str(&world.read("provider.config.json")).unwrap();
    config["facilitator"] = json!(world.devnet.facilitator_url());
    config["rpcUrl"] = json!(world.devnet.rpc_url());
    config["listen"] = json!({ "host": "127.0.0.1", "port": 0 });
    world.write("provider.config.json", format!("{config:#}"));
    let host = Host::serve(host);

    let validator = world.account("0").await;
    let launched = world
        .kit(&["launch", "--source", "env:OWNER", "--json"])
        .and(&["--validator", &validator.account().to_string()])
        .env("OWNER", &*owner.expose_secret());
    let launched = launched.exits(0).await.json();
    assert_eq!(launched["redeploy"], true);
    let request: Digest = launched["requestHash"].as_str().unwrap().parse().unwrap();
    world.kit(&["check"]).exits(0).await.prints("yes, as agent").prints("stellar-gateway serve");

    let file = ConfigFile::read(world.path("provider.config.json")).unwrap();
    let gateway = Gateway::start(file.resolve(&Overrides::default()).unwrap()).await.unwrap();
    host.deploy(&gateway);
    let watcher_url = watcher(&world, validator).await;

    let registries = Registries::new(world.rpc());
    let answered = async {
        loop {
            match registries.validation().status(request).await.unwrap() {
                Some(record) if record.has_response => return record,
                _ => world.devnet.wait_for_ledger(world.devnet.latest_ledger() + 1).await,
            }
        }
    };
    let record = timeout(GIVE_UP_AFTER, answered).await.expect("the watcher answers");
    let (http, hash) = (world.authority.client(), record.response_hash);
    let fetch = async |kind: &str| {
        get(&http, &format!("{watcher_url}/receipts/{hash}.{kind}")).await.unwrap()
    };
    let receipt = Hashed::<VerificationReceipt>::read(&fetch("json").await).unwrap();
    assert_eq!(record.response, 100, "{}", json!(*receipt));
    for badge in Badge::ALL {
        assert_eq!(fetch(&format!("{}.svg", badge.slug())).await, badge.svg(&receipt));
    }
    assert!(world.devnet.usdc_balance(owner.account()) >= usdc("0.01"));
    let status = world.kit(&["status", "--dev"]).exits(0).await;
    status.prints("Verified    yes").prints("provider-kit earnings");
}

#[tokio::test]
#[ignore = "needs FastAPI in target/ci-python"]
async fn try_starts_the_api_and_waits_for_it() {
    let folder = Folder::new();
    let (mut api, port) = init(&folder).await;
    api.kill().await.unwrap();
    let tried = folder.kit(&["try", "slug", r#"{"title": "A b"}"#, "--with", &uvicorn(&port)]);
    let tried = tried.env("UPSTREAM_API_KEY", API_KEY).exits(0).await;
    assert_eq!(tried.complains("Finished server process").json(), json!({ "slug": "a-b" }));
}
