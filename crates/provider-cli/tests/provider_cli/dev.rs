use std::future::pending;
use std::net::TcpListener;
use std::time::Duration;

use serde_json::{Map, Value, json};
use stellar_agent_protocol::{Address, Network};
use stellar_agent_provider_kit::{Listing, Provider, Service, Settings};
use stellar_agent_transport::{HttpClient, Server};
use tokio::time::timeout;

use crate::world::shop::{Shop, get};
use crate::world::{ClosedPort, Folder, Kit, Running, World, usdc};

const CONFIG: &str = "provider.config.json";
const DEV: &[&str] = &["dev", "--port", "0", "--devnet-port", "0"];

async fn project() -> (Folder, Shop) {
    let (folder, shop) = (Folder::new(), Shop::open().await);
    folder.write(CONFIG, shop.config().to_string());
    (folder, shop)
}

async fn ready(dev: Kit) -> (Running, Value) {
    let mut dev = dev.spawn();
    let ready = serde_json::from_str(&dev.prints("manifestUrl").await).unwrap();
    (dev, ready)
}

async fn manifest(ready: &Value) -> Value {
    let body = get(&HttpClient::trusted(), ready["manifestUrl"].as_str().unwrap()).await;
    serde_json::from_slice(&body.unwrap()).unwrap()
}

#[tokio::test]
async fn dev_sells_a_mainnet_config_for_test_money_and_try_pays_it() {
    let (folder, shop) = project().await;
    let mut config = shop.config();
    config["network"] = json!("stellar:pubnet");
    config["store"] = json!("real.sqlite");
    config["facilitatorHeaders"] = json!({ "Authorization": "env:NOT_SET" });
    config["provider"]["agentId"] = json!(7);
    folder.write(CONFIG, config.to_string());
    let (dev, ready) = ready(folder.kit(DEV).and(&["--json"])).await;

    let manifest = manifest(&ready).await;
    let terms = &manifest["payment"]["accepts"][0];
    assert_eq!((&terms["network"], &terms["payTo"]), (&json!("stellar:testnet"), &ready["payTo"]));
    assert_eq!(manifest["provider"].get("agentId"), None);

    let tried = folder.kit(&["try"]).exits(0).await;
    tried.complains("running here").complains("Paid 0.01 USDC in transaction");
    assert_eq!(tried.json(), json!({ "text": "HELLO" }));
    folder.write("input.json", "\u{feff}{\"text\": \"file\"}\r\n");
    let view = folder.kit(&["try", "shout", "@input.json", "--json"]).exits(0).await.json();
    assert_eq!((&view["output"]["text"], &view["charged"]), (&json!("FILE"), &json!(true)));

    folder.kit(&["try", "whisper"]).exits(2).await.complains("choose from shout");
    folder.kit(&["try", "shout", "{"]).exits(2).await.complains("cannot use the input");
    folder.kit(&["try", "shout", r#"{"text": 1}"#]).exits(1).await.complains("/text");
    assert_eq!(shop.calls(), 2);
    let failed = folder.kit(&["try", "shout", r#"{"text": "fail"}"#]).exits(1).await;
    assert!(!failed.complains("the call failed").stderr.contains("Paid"));

    let rpc = ready["devnet"]["rpcUrl"].as_str().unwrap();
    let rpc = stellar_agent_chain::Rpc::new(rpc, Network::Testnet).unwrap();
    let payee = rpc.trustline(ready["payTo"].as_str().unwrap().parse().unwrap()).await.unwrap();
    assert!(
        matches!(payee, stellar_agent_chain::Trustline::Ready { balance, .. } if balance == usdc("0.02"))
    );

    folder.kit(DEV).exits(1).await.complains("already running");
    dev.signal("TERM").await;
    dev.exits(0).await;
    assert!(!folder.path("real.sqlite").exists());
}

#[tokio::test]
async fn try_starts_what_is_not_running_even_after_dev_was_killed() {
    let (folder, shop) = project().await;
    let mut dev = folder.kit(DEV).spawn();
    dev.prints("Ready").await;
    dev.kill().await.prints("shout (0.01 USDC)").prints("provider-kit try\n");

    let tried = folder.kit(&["try"]).exits(0).await;
    assert!(!tried.complains("Paid 0.01 USDC").stderr.contains("running here"));
    assert_eq!((tried.json(), shop.calls()), (json!({ "text": "HELLO" }), 1));
}

#[tokio::test]
async fn try_does_not_wait_out_the_declared_duration() {
    let (folder, shop) = project().await;
    let mut config = shop.config();
    config["services"][0]["charge"] = json!("upfront");
    config["services"][0]["expectedDurationSeconds"] = json!(600);
    folder.write(CONFIG, config.to_string());
    let mut tried = folder.kit(&["try"]).spawn();
    tried.logs("Paying").await;
    // The gateway asks for a wait of a minute.
    let tried = timeout(Duration::from_secs(50), tried.exits(0)).await.expect("it waited");
    assert_eq!((tried.json(), shop.calls()), (json!({ "text": "HELLO" }), 1));
}

#[tokio::test]
async fn a_verifier_is_asked_only_once_a_call_is_saved_as_an_example() {
    let (world, shop) = (World::start().await, Shop::open().await);
    let mut config = shop.config();
    config["services"][0].as_object_mut().unwrap().remove("examples");
    let host = ClosedPort::new();
    config["baseUrl"] = json!(host.url("https"));
    config["payTo"] = json!(world.account("0").await.account());
    config["facilitator"] = json!(world.devnet.facilitator_url());
    let before = format!("{config:#}");
    world.write(CONFIG, &before);
    let validator = world.account("0").await.account().to_string();
    let launch = world.kit(&["launch", "--dry-run", "--validator", &validator]);
    launch.exits(1).await.complains("provider-kit try --save-example");

    let save = |input| world.kit(&["try", "shout", input, "--save-example"]);
    save(r#"{"text": "fail"}"#).exits(1).await;
    save(r#"{"text": "hi"}"#).exits(0).await;
    save(r#"{"text": "again"}"#).exits(1).await.complains("has an example already");
    let added = r#"      "examples": [{"input":{"text":"hi"},"output":{"text":"HI"}}],"#;
    let name = "\"name\": \"shout\",\n";
    assert_eq!(world.read(CONFIG), before.replace(name, &format!("{name}{added}\n")));
    assert_eq!(shop.calls(), 2);
}

#[tokio::test]
async fn dev_follows_the_config_and_keeps_the_last_good_one() {
    let (folder, shop) = project().await;
    let (mut dev, ready) = ready(folder.kit(DEV).and(&["--json"])).await;
    let price = async || manifest(&ready).await["services"][0]["price"]["amount"].clone();

    folder.write(CONFIG, "{ \"baseUrl\": ");
    dev.logs("Still serving").await;
    assert_eq!(price().await, "100000");
    folder.write(CONFIG, shop.config().to_string().replace("0.01", "0.05"));
    dev.logs("Reloaded").await;
    assert_eq!(price().await, "500000");
}

#[tokio::test]
async fn what_stops_a_start_is_named_with_its_fix() {
    let (folder, shop) = project().await;
    Folder::new().kit(&["try"]).exits(1).await.complains("provider-kit init");

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let on_taken_ports = || folder.kit(&["dev", "--port", &port, "--devnet-port", &port]);
    on_taken_ports().exits(1).await.complains("--port");
    on_taken_ports().and(&["--", "/bin/true"]).exits(1).await.complains("--port");
    folder.kit(DEV).and(&["--", "./absent"]).exits(1).await.complains("cannot run `./absent`");
    folder.kit(DEV).and(&["--", "/bin/false"]).exits(1).await.complains("`/bin/false` ended");

    // Bound but not listening, so that nothing else can take the port.
    let silent = tokio::net::TcpSocket::new_v4().unwrap();
    silent.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = silent.local_addr().unwrap();
    let mut config = shop.config();
    config["services"][0]["upstream"]["url"] = json!(format!("http://{address}/shout"));
    folder.write(CONFIG, config.to_string());
    folder.kit(&["try"]).exits(1).await.complains(&format!("not listening on {address}"));
    let crashed = folder.kit(&["try", "--with", "echo no such module; exit 3"]).exits(1).await;
    assert_eq!(crashed.complains("no such module").complains("--with command ended").stdout, "");
}

/// `exits` reads the pipes to their end, which a surviving process would hold open.
#[tokio::test]
async fn stopping_dev_stops_all_that_its_commands_started() {
    for signal in ["INT", "HUP"] {
        let (folder, _shop) = project().await;
        let with = "(trap '' TERM; echo started; exec /bin/sleep 300) & wait";
        let mut dev = folder.kit(DEV).and(&["--with", with]).spawn();
        dev.logs("started").await;
        dev.prints("Ready").await;
        dev.signal(signal).await;
        dev.exits(0).await;
    }
}

/// `kill` too reads the pipes to their end.
#[tokio::test]
async fn killing_dev_kills_all_that_its_commands_started() {
    let (folder, _shop) = project().await;
    let mut dev =
        folder.kit(DEV).and(&["--with", "(echo started; exec /bin/sleep 300) & wait"]).spawn();
    dev.logs("started").await;
    dev.prints("Ready").await;
    assert_eq!(dev.kill().await.code, None);
}

async fn echo_provider(settings: Settings, server: Server, pay_to: Address) -> String {
    let echo = async |input: Map<String, Value>, _| Ok(input);
    let listing = Listing::new("Echo", server.url(), pay_to);
    let listing = listing.service(Service::new("echo", "Echoes.", "0.02", echo));
    let provider = Provider::start(settings, listing).await.unwrap();
    tokio::spawn(server.serve(provider.site(), pending()));
    provider.manifest_url().to_owned()
}

/// Not a test: the provider that the next one has `try` run.
#[tokio::test]
#[ignore = "run by another test"]
async fn provider_command() {
    let variable = |name| std::env::var(name).unwrap();
    if std::env::var_os("AS_PROVIDER").is_some() {
        let address = format!("{}:{}", variable("HOST"), variable("PORT")).parse().unwrap();
        let settings = Settings::from_env(variable("NETWORK").parse().unwrap()).unwrap();
        let server = Server::bind(address, None).await.unwrap();
        assert_eq!(server.url(), variable("PUBLIC_ORIGIN"));
        echo_provider(settings, server, variable("PAY_TO").parse().unwrap()).await;
        pending().await
    }
}

#[tokio::test]
async fn a_provider_command_gets_the_sandbox_in_place_of_its_production_settings() {
    let (folder, this) = (Folder::new(), std::env::current_exe().unwrap());
    let tried = folder
        .kit(&["try", "echo", r#"{"a": 1}"#, "--", this.to_str().unwrap()])
        .and(&["--ignored", "--exact", "dev::provider_command"])
        .env("AS_PROVIDER", "1")
        .env("NETWORK", "stellar:pubnet")
        .env("DATABASE_URL", "unusable://production");
    assert_eq!(tried.exits(0).await.complains("Paid 0.02 USDC").json(), json!({ "a": 1 }));
    assert!(!folder.path("jobs.sqlite").exists());
}

#[tokio::test]
async fn on_testnet_the_throwaway_accounts_come_from_friendbot() {
    let (world, shop) = (World::start().await, Shop::open().await);
    world.write(CONFIG, shop.config().to_string());
    let flags = ["--testnet", "--facilitator", &world.devnet.facilitator_url(), "--json"];
    let (_dev, ready) = ready(world.kit(DEV).and(&flags)).await;
    world.kit(&["try"]).exits(0).await.complains("friendbot").prints("HELLO");
    let payee: Address = ready["payTo"].as_str().unwrap().parse().unwrap();
    assert_eq!(world.devnet.usdc_balance(payee), usdc("0.01"));
}

#[tokio::test]
async fn try_pays_a_running_provider_but_never_on_mainnet() {
    for (network, code, earned) in [(Network::Testnet, 0, "0.02"), (Network::Pubnet, 1, "0")] {
        let world = World::on(World::devnet().network(network)).await;
        let payee = world.account("0").await.account();
        let settings = Settings::new(network)
            .rpc_url(world.devnet.rpc_url())
            .facilitator_url(world.devnet.facilitator_url())
            .database(world.path("jobs.sqlite"));
        let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
        let url = echo_provider(settings, server, payee.into()).await;
        let tried = world.kit(&["try", "--manifest", &url]).exits(code).await;
        tried.complains(if code == 0 { "Paid" } else { "on mainnet" });
        assert_eq!(world.devnet.usdc_balance(payee), usdc(earned));
    }
}

#[tokio::test]
async fn try_pays_for_slow_work_on_a_devnet_that_has_just_started() {
    let (folder, shop) = project().await;
    let mut config = shop.config();
    config["services"][0]["expectedDurationSeconds"] = json!(20);
    folder.write(CONFIG, config.to_string());
    folder.kit(&["try"]).exits(0).await.complains("Paid 0.01 USDC");
}
