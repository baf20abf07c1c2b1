use serde_json::json;
use stellar_agent_chain::registry::Registration;
use stellar_agent_chain::{Keypair, Trustline};
use stellar_agent_protocol::{Hashed, ValidationRequest};

use super::{CONFIG, Rig, actions};
use crate::world::ClosedPort;

async fn registration(rig: &Rig) -> Registration {
    let uri = rig.registries().identity().agent_uri(0).await.unwrap().unwrap();
    Registration::fetch(&rig.world.authority.client(), &uri).await.unwrap()
}

#[tokio::test]
async fn launch_does_what_is_missing_and_nothing_twice() {
    let rig = Rig::start().await;
    let first = rig.asking("launch").and(&["--out", "request.json"]).exits(0).await;
    assert_eq!(actions(&first), ["trustline", "register", "request-validation"]);
    assert_eq!(first.prints("Deploy now, with provider.agentId 0").json()["redeploy"], true);
    assert_eq!(rig.config()["provider"]["agentId"], 0);

    let trustline = rig.world.rpc().trustline(rig.owner.account()).await.unwrap();
    assert!(matches!(trustline, Trustline::Ready { .. }));
    let file = registration(&rig).await;
    assert_eq!(
        (file.manifest_urls(), file.description()),
        (vec![rig.manifest_url().as_str()], Some("Counts words."))
    );
    assert!(file.lists_web(&rig.base_url()) && file.accepts_x402());

    let written = rig.world.read("request.json");
    let request = Hashed::<ValidationRequest>::read(written.as_bytes()).unwrap();
    assert_eq!(request.canonical(), written.as_bytes());
    assert_eq!(first.json()["requestHash"], json!(request.hash()));
    let validation = rig.registries().validation();
    let record = validation.status(request.hash()).await.unwrap().unwrap();
    assert_eq!(record.validator.to_string(), rig.validator);
    let uri = validation.request_uri(request.hash(), &record).await.unwrap();
    assert_eq!(uri, Some(request.data_uri()));

    // With nothing to sign it needs neither a key nor a page.
    let again = rig.world.kit(&["launch", "--json", "--validator", &rig.validator]).exits(0).await;
    assert!(actions(&again).is_empty());
    assert_eq!(again.json()["requestHash"], first.json()["requestHash"]);

    rig.asking("request-validation").exits(0).await;
    assert_eq!((rig.agents().await, rig.requests().await), (1, 2));
}

#[tokio::test]
async fn a_dry_run_prices_the_steps_and_changes_nothing() {
    let rig = Rig::start().await;
    let before = (rig.world.read(CONFIG), rig.sequence(rig.owner.account()).await);
    let ran = rig.asking("launch").and(&["--dry-run"]).exits(0).await;
    assert_eq!(actions(&ran), ["trustline", "register", "request-validation"]);
    assert!(ran.json()["steps"][1]["maxFeeStroops"].as_u64().unwrap() > 100);
    rig.world.kit(&["register", "--dry-run"]).exits(0).await.prints("To do: Register the provider");
    assert_eq!((rig.world.read(CONFIG), rig.sequence(rig.owner.account()).await), before);
    assert!(!rig.world.path(".provider-kit").exists());
}

#[tokio::test]
async fn a_fresh_checkout_finds_its_agent_among_others() {
    let rig = Rig::start().await;
    let (stranger, identity) = (rig.world.account("0").await, rig.registries().identity());
    let copy = Registration::new("Copy", &rig.manifest_url(), &rig.base_url()).data_uri();
    identity.register(stranger.account(), &copy).send(&stranger).await.unwrap();
    let checkout = rig.world.read(CONFIG);
    assert_eq!(rig.kit("register").exits(0).await.json()["agentId"], 1);
    identity.register(stranger.account(), &copy).send(&stranger).await.unwrap();

    rig.world.write(CONFIG, checkout);
    std::fs::remove_dir_all(rig.world.path(".provider-kit")).unwrap();
    assert!(actions(rig.kit("register").exits(0).await.complains("registered already")).is_empty());
    assert_eq!((rig.agents().await, &rig.config()["provider"]["agentId"]), (3, &json!(1)));
}

#[tokio::test]
async fn a_payee_that_is_not_the_owner_becomes_the_wallet() {
    let (rig, payee) = (Rig::start().await, Keypair::random());
    rig.world.devnet.create_account(payee.account()).await.unwrap();
    rig.edit(|config| config["payTo"] = json!(payee.account()));
    rig.kit("launch").exits(1).await.complains("only payTo");
    rig.kit("register").exits(1).await.complains("add --pay-to-source");
    let wrong = rig.kit("launch").and(&["--pay-to-source", "env:OWNER"]);
    wrong.exits(2).await.complains("but payTo is");
    assert_eq!(rig.agents().await, 0);

    let launch = rig.asking("launch").and(&["--pay-to-source", "env:PAYEE"]);
    let ran = launch.env("PAYEE", &*payee.expose_secret()).exits(0).await;
    assert_eq!(actions(&ran), ["trustline", "register", "set-wallet", "request-validation"]);
    let identity = rig.registries().identity();
    assert_eq!(identity.wallet(0).await.unwrap(), Some(payee.account().into()));
    assert_eq!(identity.owner(0).await.unwrap(), Some(rig.owner.account().into()));
}

#[tokio::test]
async fn a_provider_that_moves_keeps_its_agent() {
    let rig = Rig::start().await;
    rig.asking("launch").exits(0).await;
    let moved = ClosedPort::new();
    rig.edit(|config| config["baseUrl"] = json!(moved.url("https")));
    rig.asking("request-validation").exits(1).await.complains("[I1]");
    rig.asking("launch").exits(1).await.complains("--update");

    let ran = rig.asking("launch").and(&["--update"]).exits(0).await;
    assert_eq!(actions(&ran), ["update-registration", "request-validation"]);
    assert!(registration(&rig).await.lists_web(&moved.url("https")));
    assert_eq!(rig.agents().await, 1);
}
