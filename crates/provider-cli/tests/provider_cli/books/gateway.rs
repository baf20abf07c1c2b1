//! The books of a gateway, found through its config.

use std::future::pending;

use serde_json::json;
use stellar_agent_gateway::Gateway;
use stellar_agent_gateway::config::{ConfigFile, Overrides};
use stellar_agent_payment_client::{Journal, PaymentClient};
use stellar_agent_transport::Server;

use crate::approval::browser::play;
use crate::world::shop::Shop;
use crate::world::{World, usdc};

async fn a_failed_call_is_refunded(in_wallet: bool) {
    let (world, shop) = (World::start().await, Shop::open().await);
    let (owner, buyer) = (world.account("0").await, world.account("1").await);
    let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
    let mut config = shop.config();
    config["baseUrl"] = json!(server.url());
    config["payTo"] = json!(owner.account());
    config["facilitator"] = json!(world.devnet.facilitator_url());
    config["rpcUrl"] = json!(world.devnet.rpc_url());
    config["services"][0]["charge"] = json!("upfront");
    world.write("provider.config.json", config.to_string());
    let file = ConfigFile::read(world.path("provider.config.json")).unwrap();
    let config = file.resolve(&Overrides { dev: true, ..Overrides::default() }).unwrap();
    let gateway = Gateway::start(config).await.unwrap();
    let manifest = format!("{}/.well-known/stellar-agent-services.json", server.url());
    tokio::spawn(server.serve(gateway.router(), pending()));

    let journal = Journal::open(world.path("journal.sqlite")).await.unwrap();
    let client = PaymentClient::new(world.rpc(), journal).with_signer(buyer.clone()).development();
    for text in ["hello", "fail"] {
        let quote = client.quote(&manifest, "shout", json!({ "text": text })).await.unwrap();
        client.pay(quote.approve()).await.unwrap();
    }
    world.kit(&["reconcile", "--dev"]).exits(0).await.complains("Refunds are owed");

    let refund = world.kit(&["refund", "--dev"]);
    if in_wallet {
        let mut refund = refund.and(&["--no-open"]).spawn();
        let line = refund.logs("Approve in your wallet").await;
        play("refund", line.split_whitespace().next_back().unwrap(), &owner).await;
        refund.exits(0).await;
    } else {
        refund.and(&["--source", "env:KEY"]).env("KEY", &*owner.expose_secret()).exits(0).await;
    }
    assert_eq!(world.devnet.usdc_balance(buyer.account()), usdc("0.99"));

    let report = world.kit(&["reconcile", "--dev", "--json"]).exits(0).await.json();
    assert_eq!((&report["paymentsConfirmed"], &report["refundsConfirmed"]), (&json!(2), &json!(1)));
    world.kit(&["earnings", "--dev", "--csv"]).exits(0).await.prints("shout,2,0.02,0.01,0,0.01");
}

#[tokio::test]
async fn the_config_is_enough_to_keep_the_books() {
    a_failed_call_is_refunded(false).await;
}

#[tokio::test]
#[ignore = "needs Chromium, and `npm ci` in interop and interop/approval"]
async fn an_owner_approves_a_refund_in_a_wallet() {
    a_failed_call_is_refunded(true).await;
}
