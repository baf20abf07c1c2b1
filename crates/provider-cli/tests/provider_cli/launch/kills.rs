use serde_json::json;

use super::{CONFIG, Rig, actions};

#[tokio::test]
async fn killed_at_each_step_it_sends_each_transaction_once() {
    let (rig, payee) = (Rig::start().await, stellar_agent_chain::Keypair::random());
    let devnet = &rig.world.devnet;
    devnet.create_account(payee.account()).await.unwrap();
    rig.edit(|config| config["payTo"] = json!(payee.account()));
    let before = rig.sequence(rig.owner.account()).await;
    let launch = || {
        let kit = rig.asking("launch").and(&["--pay-to-source", "env:PAYEE"]);
        kit.env("PAYEE", &*payee.expose_secret())
    };

    for step in ["trustline", "Register the provider", "wallet", "verified"] {
        let mut running = launch().spawn();
        running.logs(&format!("{step}: sending")).await;
        running.kill().await;
    }
    launch().exits(0).await;
    assert_eq!((rig.agents().await, rig.requests().await), (1, 1));
    assert_eq!(rig.sequence(rig.owner.account()).await, before + 3);
    assert_eq!(rig.config()["provider"]["agentId"], 0);
}

#[tokio::test]
async fn a_registration_still_in_the_queue_is_followed_and_not_made_again() {
    let rig = Rig::start().await;
    rig.world.devnet.faults().delay_next_transactions(1, 25);
    let mut first = rig.kit("register").spawn();
    rig.world.devnet.wait_for_pending(1).await;
    first.signal("STOP").await;
    rig.kit("register").exits(1).await.complains("another provider-kit");
    first.kill().await;
    assert!(!rig.world.read(CONFIG).contains("agentId"));

    let second = rig.kit("register").exits(0).await;
    assert_eq!(actions(second.complains("resuming")), ["register"]);
    assert_eq!((rig.agents().await, &rig.config()["provider"]["agentId"]), (1, &json!(0)));
}

#[tokio::test]
async fn lost_replies_and_dropped_transactions_register_once() {
    let rig = Rig::start().await;
    rig.world.devnet.faults().drop_next_transactions(1);
    rig.world.devnet.faults().lose_next_send_replies(3);
    rig.asking("launch").exits(0).await;
    assert_eq!((rig.agents().await, rig.requests().await), (1, 1));
}

#[tokio::test]
async fn two_machines_at_once_register_once() {
    let rig = Rig::start().await;
    std::fs::create_dir(rig.world.path("other")).unwrap();
    rig.world.write("other/config.json", rig.world.read(CONFIG));
    let other = || rig.kit("register").and(&["--config", "other/config.json"]);
    let mut both = (rig.kit("register").spawn(), other().spawn());
    tokio::join!(both.0.end(), both.1.end());

    for run in [rig.kit("register"), other()] {
        assert_eq!(run.exits(0).await.json()["agentId"], 0);
    }
    assert_eq!(rig.agents().await, 1);
}

#[tokio::test]
async fn a_registration_that_loses_its_place_is_sent_again() {
    let rig = Rig::start().await;
    let stranger = rig.world.account("0").await;
    rig.world.devnet.faults().delay_next_transactions(1, 25);
    let running = rig.kit("register").spawn();
    rig.world.devnet.wait_for_pending(1).await;
    let first = rig.registries().identity().register(stranger.account(), "data:,{}");
    first.send(&stranger).await.unwrap();

    assert_eq!(running.exits(0).await.complains("trying again").json()["agentId"], 1);
    assert_eq!((rig.agents().await, &rig.config()["provider"]["agentId"]), (2, &json!(1)));
}
