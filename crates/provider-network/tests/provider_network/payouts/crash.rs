//! A server that is killed while it routes paid calls.

use std::time::Duration;

use serde_json::{Value, json};
use stellar_agent_protocol::JobStatus;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::Business;
use crate::{
    ledger::{first_offer, totals},
    world::{CreditCall, CreditKey, NETWORK_SECRET, Reply, usd},
};

#[tokio::test]
async fn a_killed_server_keeps_what_it_delivered_and_charges_for_nothing_else() {
    let mut it = Business::without_key().await;
    it.world.enrol(&it.node, it.endpoint.offering("echo", "echo", "0.01")).await;
    let key = CreditKey::random();
    key.top_up(&it.world, &it.node).await;
    it.node.network.shutdown().await;
    let mut server = it.command(&["serve", "--json", "--dev", "--port", "0"]);
    server.env("FACILITATOR_URL", it.world.devnet.facilitator_url());
    let mut server = server.env("NETWORK_SECRET", NETWORK_SECRET).spawn().unwrap();
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next_line().await;
    let ready: Value = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
    it.node.url = ready["listening"].as_str().unwrap().into();

    let offer = first_offer(&it.node).await;
    let [done, cut] = [(); 2].map(|()| CreditCall::new(&offer, json!({})));
    let delivered = done.send(&it.node, &key).await.body;
    it.endpoint.always(Reply::Hang);
    tokio::select! {
        answer = cut.send(&it.node, &key) => panic!("{answer:?}"),
        job = it.world.buy(offer["manifest_url"].as_str().unwrap(), "echo", json!({})) => {
            panic!("{job:?}")
        }
        () = it.endpoint.wait_for_calls(3) => {}
    }
    server.kill().await.unwrap();

    it.node = it.world.start().await;
    let books = it.node.network.engine.books();
    let ended = async {
        let is_open = |status: Option<JobStatus>| !status.is_some_and(JobStatus::is_final);
        while books.sales(0, 10).await.unwrap().iter().any(|sale| is_open(sale.status)) {
            it.world.devnet.wait_for_ledger(it.world.devnet.latest_ledger() + 1).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(90), ended).await.unwrap();
    assert_eq!(done.send(&it.node, &key).await.body["output"], delivered["output"]);
    assert_eq!(cut.send(&it.node, &key).await.body["status"], "failed");
    let funds = key.balance(&it.node).await.ok();
    assert_eq!((&funds["credits"], &funds["reserved_atomic"]), (&json!(990), &json!("0")));
    assert_eq!((it.endpoint.seen().len(), totals(&it.node).await.earned), (3, 80_000));
    assert_eq!(it.world.devnet.usdc_balance(it.world.pay_to), usd("1"));
    it.assert_sound().await;
}
