//! A running gateway, and changing its config.

use std::future::pending;

use serde_json::{Value, json};
use stellar_agent_chain::Keypair;
use stellar_agent_gateway::{Gateway, ReloadError};
use stellar_agent_provider_kit::{Books, database::Location};

use crate::world::{Folder, World, loopback, with};

async fn start(world: &World, edit: impl FnOnce(Value) -> Value) -> (Gateway, Folder, Value) {
    let server = loopback().await;
    let config = edit(world.config(&server.url()));
    let folder = Folder::holding(&config);
    let gateway = Gateway::start(folder.load().unwrap()).await.unwrap();
    tokio::spawn(server.serve(gateway.router(), pending()));
    (gateway, folder, config)
}

#[tokio::test]
async fn a_reload_changes_what_is_sold_and_a_running_job_keeps_its_terms() {
    let world = World::start().await;
    let held = json!(format!("{}/held", world.api));
    let (gateway, folder, config) = start(&world, |config| {
        let config = with(config, "/services/0/charge", json!("on-success"));
        let config = with(config, "/services/0/expectedDurationSeconds", json!(1));
        let config = with(config, "/services/0/timeoutSeconds", json!(60));
        with(config, "/services/0/upstream/url", held)
    })
    .await;
    let old_url = gateway.provider().manifest_url().to_owned();
    let change = async {
        world.arrived.acquire().await.unwrap().forget();
        let mut config = with(config, "/manifestPath", json!("/offer.json"));
        config["services"][0]["name"] = json!("dearer");
        config["services"][0]["price"] = json!("0.5");
        folder.save(&config);
        gateway.reload(folder.load().unwrap()).await.unwrap();
        world.gate.add_permits(2);
    };
    let (output, ()) = tokio::join!(world.call(&old_url, "echo"), change);
    assert_eq!(output["input"]["text"], "hi");
    assert_eq!(world.earnings(), "0.01");

    let new_url = gateway.provider().manifest_url().to_owned();
    assert!(new_url.ends_with("/offer.json"));
    world.call(&new_url, "dearer").await;
    assert_eq!(world.earnings(), "0.51");
}

#[tokio::test]
async fn a_refused_reload_keeps_the_old_config() {
    let world = World::start().await;
    let (gateway, folder, config) = start(&world, |config| config).await;
    let dearer = with(config, "/services/0/price", json!("9"));

    folder.save(&with(dearer.clone(), "/store", json!("other.sqlite")));
    let error = gateway.reload(folder.load().unwrap()).await.unwrap_err();
    assert_eq!(error.to_string(), "changing store needs a restart");
    folder.save(&with(dearer, "/payTo", json!(Keypair::random().account().to_string())));
    let error = gateway.reload(folder.load().unwrap()).await.unwrap_err();
    assert!(matches!(error, ReloadError::Refused(_)), "{error}");

    world.call(gateway.provider().manifest_url(), "echo").await;
    assert_eq!(world.earnings(), "0.01");
}

#[tokio::test]
#[ignore = "needs PostgreSQL at TEST_DATABASE_URL"]
async fn the_store_may_be_postgresql() {
    let url = Location::new_schema(&std::env::var("TEST_DATABASE_URL").unwrap()).await.unwrap();
    let world = World::start().await;
    let (gateway, folder, _) = start(&world, |config| with(config, "/store", json!(url))).await;
    world.call(gateway.provider().manifest_url(), "echo").await;
    let sales = Books::open(url).await.unwrap().sales(0, 10).await.unwrap();
    assert_eq!((sales.len(), world.earnings().as_str()), (1, "0.01"));
    assert!(!folder.path("jobs.sqlite").exists());
}
