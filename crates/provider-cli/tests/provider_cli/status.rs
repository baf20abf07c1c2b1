use serde_json::json;
use stellar_agent_chain::Keypair;
use stellar_agent_chain::registry::{Registration, Registries};
use stellar_agent_gateway::{ConfigFile, Gateway, Overrides};
use stellar_agent_protocol::Digest;
use stellar_agent_protocol::manifest::DEFAULT_PATH;
use stellar_agent_transport::Server;

use crate::world::shop::{Host, Shop};
use crate::world::{Folder, World, usdc};

const CONFIG: &str = "provider.config.json";

#[tokio::test]
async fn a_new_project_is_sent_to_dev_and_then_to_launch() {
    let (folder, shop) = (Folder::new(), Shop::open().await);
    folder.kit(&["status"]).exits(1).await.complains("provider-kit init");
    folder.write("my shop.json", shop.config().to_string());
    folder.write(".env", "FACILITATOR_URL=https://facilitator.test\n");
    let kit = |command| folder.kit(&[command, "--config", "my shop.json"]);

    let checked = kit("check").exits(0).await;
    checked.prints("Running     no").prints("provider-kit dev --config 'my shop.json'");
    let mut dev = kit("dev").and(&["--devnet-port", "0"]).spawn();
    dev.prints("Ready").await;
    let status = kit("status").exits(0).await;
    status.prints("under `provider-kit dev`").prints("set PAY_TO to").prints("BASE_URL to");
    status.prints("provider-kit launch --config 'my shop.json'");
    dev.kill().await;
    assert_eq!(kit("status").and(&["--json"]).exits(0).await.json()["running"], json!(null));
}

#[tokio::test]
async fn check_fails_on_a_mistake_that_status_does_not_look_for() {
    let (folder, shop) = (Folder::new(), Shop::open().await);
    let mut config = shop.config();
    config["services"][0]["price"] = json!("0,01");
    config["services"][0]["upstream"]["headers"] = json!({ "X-Key": "env:API_KEY" });
    folder.write(CONFIG, format!("{config:#}"));
    let checked = folder.kit(&["check"]).exits(1).await;
    checked.complains("provider.config.json:").complains("decimal point").complains("API_KEY");
    folder.kit(&["status"]).exits(0).await;
}

#[tokio::test]
async fn each_step_towards_being_verified_names_the_next() {
    let (world, shop) = (World::start().await, Shop::open().await);
    let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
    let (owner, base_url) = (Keypair::random(), server.url());
    let mut config = shop.config();
    config["baseUrl"] = json!(base_url);
    config["payTo"] = json!(owner.account());
    config["facilitator"] = json!(world.devnet.facilitator_url());
    config["rpcUrl"] = json!(world.devnet.rpc_url());
    world.write(CONFIG, config.to_string());
    let host = Host::serve(server);
    let expect = async |row: &str, next: &str| {
        world.kit(&["status", "--dev"]).exits(0).await.prints(row).prints(&format!(":\n  {next}"));
    };
    expect("does not exist", "provider-kit launch --dev").await;

    world.devnet.create_account(owner.account()).await.unwrap();
    let manifest_url = format!("{base_url}{DEFAULT_PATH}");
    let uris = ["https://other.test/manifest.json", &manifest_url];
    let uris = uris.map(|url| Registration::new("Shop", url, &base_url).data_uri());
    let agents = world.devnet.register_agents(owner.account(), uris).await.unwrap();
    let resolve = || ConfigFile::read(world.path(CONFIG)).unwrap().resolve(&Overrides::default());
    let unregistered = resolve().unwrap();
    let mut name = |agent: u32| {
        config["provider"]["agentId"] = json!(agent);
        world.write(CONFIG, config.to_string());
    };
    name(agents[0]);
    expect("lists https://other.test", "provider-kit register").await;
    name(agents[1]);
    expect("cannot receive USDC", "provider-kit trustline").await;
    world.devnet.fund(owner.account(), usdc("0")).await.unwrap();
    expect("Live        no", "stellar-gateway serve --config provider.config.json").await;

    let gateway = Gateway::start(unregistered).await.unwrap();
    host.deploy(&gateway);
    expect("out of date: the live manifest names no agent", "stellar-gateway serve").await;
    gateway.reload(resolve().unwrap()).await.unwrap();
    expect("Live        yes", "provider-kit request-validation --validator G…").await;

    let (registries, validator) = (Registries::new(world.rpc()), Keypair::random().account());
    let (uri, hash) = ("data:application/json,{}", Digest::of("{}"));
    let request = registries.validation().request(owner.account(), validator, agents[1], uri, hash);
    request.send(&owner).await.unwrap();
    expect(&format!("waiting for {validator}"), "provider-kit status").await;

    let status = world.kit(&["status", "--manifest", &base_url, "--dev", "--json"]).exits(0).await;
    let status = status.json();
    assert_eq!((&status["agentId"], &status["trustline"]), (&json!(agents[1]), &json!("ready")));
    assert_eq!(status["verified"]["state"], "waiting");
}
