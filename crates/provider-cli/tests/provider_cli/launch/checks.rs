use serde_json::json;
use stellar_agent_chain::{Keypair, TransactionBuilder, operation};
use stellar_agent_protocol::{Network, Timestamp};

use super::Rig;
use crate::world::World;

#[tokio::test]
async fn every_problem_is_named_with_its_fix_before_anything_is_signed() {
    let rig = Rig::start().await;
    let before = rig.sequence(rig.owner.account()).await;
    let closed = rig.host.url("http");
    rig.edit(|config| {
        config["baseUrl"] = json!(closed);
        config["facilitator"] = json!(closed);
    });
    let ran = rig.asking("launch").and(&["--dev", "--rpc", &closed]).exits(1).await;
    ran.complains("set baseUrl").complains("check facilitator").complains("--rpc");
    assert_eq!(rig.sequence(rig.owner.account()).await, before);
}

#[tokio::test]
async fn mainnet_needs_an_rpc_and_a_facilitator_of_its_own() {
    let rig = Rig::start().await;
    rig.edit(|config| config["network"] = json!(Network::Pubnet));
    let folder: &crate::world::Folder = &rig.world;
    let ran = folder.kit(&["launch", "--dry-run"]).exits(1).await;
    ran.complains("mainnet has no default RPC")
        .complains("does not settle exact payments on stellar:pubnet");

    let mut rig = Rig::in_world(World::on(World::devnet().network(Network::Pubnet)).await).await;
    rig.asking("launch").exits(0).await;
    assert_eq!(rig.requests().await, 1);

    rig.owner = Keypair::random();
    let unfunded = rig.owner.account();
    rig.edit(|config| config["payTo"] = json!(unfunded));
    rig.kit("launch").exits(1).await.complains("send it 5 XLM");
}

#[tokio::test]
async fn an_account_without_xlm_is_told_how_much_it_needs() {
    let (mut rig, poor) = (Rig::start().await, Keypair::random());
    let rich = std::mem::replace(&mut rig.owner, poor.clone());
    rig.edit(|config| config["payTo"] = json!(poor.account()));
    rig.kit("launch").exits(1).await.complains("does not exist").complains("friendbot");

    let soon = Timestamp::from_second(Timestamp::now().as_second() + 60).unwrap();
    let create =
        TransactionBuilder::new(rich.account(), rig.sequence(rich.account()).await + 1, soon)
            .operation(operation::create_account(poor.account(), 12_000_000));
    let clock = stellar_agent_chain::LedgerClock::start(rig.world.rpc()).await.unwrap();
    stellar_agent_chain::submit(&clock, &create.sign(Network::Testnet, &[&rich]).await.unwrap())
        .await;
    rig.kit("launch").exits(1).await.complains("needs about 0.5").complains("has 0.2");
}

#[tokio::test]
async fn setting_only_the_wallet_needs_xlm_too() {
    let (rig, payee) = (Rig::start().await, Keypair::random());
    rig.kit("register").exits(0).await;
    rig.edit(|config| config["payTo"] = json!(payee.account()));

    // The owner gives away all but its reserve.
    let owner = rig.owner.account();
    let spare = rig.world.devnet.xlm_balance(owner).unwrap() - 10_000_000 - 100;
    let gift = TransactionBuilder::new(owner, rig.sequence(owner).await + 1, Timestamp::MAX)
        .operation(operation::create_account(payee.account(), spare));
    let clock = stellar_agent_chain::LedgerClock::start(rig.world.rpc()).await.unwrap();
    stellar_agent_chain::submit(&clock, &gift.sign(Network::Testnet, &[&rig.owner]).await.unwrap())
        .await;

    let register = rig.kit("register").and(&["--pay-to-source", "env:PAYEE", "--dry-run"]);
    let ran = register.env("PAYEE", &*payee.expose_secret()).exits(1).await;
    ran.complains("needs about").complains("and has 0;");
}

#[tokio::test]
async fn a_request_that_could_earn_nothing_is_refused() {
    let (rig, payee) = (Rig::start().await, Keypair::random().account());
    let owner = rig.owner.account().to_string();
    rig.asking("request-validation").exits(1).await.complains("provider-kit register");
    rig.kit("launch").and(&["--validator", &owner]).exits(1).await.complains("own owner");
    assert_eq!(rig.agents().await, 0);

    rig.kit("register").exits(0).await;
    let stranger = rig.world.account("0").await;
    let ask = || rig.asking("request-validation");
    ask().env("OWNER", &*stranger.expose_secret()).exits(1).await.complains("does not control");
    rig.kit("request-validation")
        .and(&["--validator", &owner])
        .exits(1)
        .await
        .complains("own owner");
    ask().and(&["--out", "missing/request.json"]).exits(1).await.complains("check --out");
    ask().and(&["--dry-run"]).exits(0).await;
    rig.edit(|config| config["payTo"] = json!(payee));
    ask().exits(1).await.complains("[I3]");
    rig.edit(|config| config["provider"]["agentId"] = json!(7));
    ask().exits(1).await.complains("there is no agent 7");
    assert_eq!(rig.requests().await, 0);
}
