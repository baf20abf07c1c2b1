//! The name check against ENS's own contracts.

use std::process::Stdio;

use http::Request;
use serde_json::{Value, json};
use stellar_agent_chain::Keypair;
use stellar_agent_provider_network::receipts::verify;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{assert_verdict, binding, buy, claim, enrol, eventually, keys, origin};
use crate::world::{Endpoint, World, send};

const DAY: u64 = 86_400;
const ORIGINS: &str = "org.x402.origins";
const PAYTO: &str = "org.x402.payto";

struct Ethereum {
    url: String,
    _process: Child,
}

impl Ethereum {
    /// A chain on which `acme.eth` is registered for 30 days.
    async fn start() -> Self {
        let mut process = Command::new("node")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../interop/ens/chain.js"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let url = lines.next_line().await.unwrap().expect("run `npm ci` in interop/ens");
        let chain = Self { url, _process: process };
        chain.call("ens_register", json!(["acme", 30 * DAY])).await;
        chain
    }

    async fn call(&self, method: &str, params: Value) {
        let body = json!({ "id": 1, "method": method, "params": params });
        let answer = send(Request::post(&self.url), body.to_string()).await.body;
        assert!(answer.get("result").is_some(), "{answer}");
    }

    async fn vouch(&self, name: &str, origin: &str, payee: &str) {
        self.call("ens_setResolver", json!([name])).await;
        self.call("ens_setText", json!([name, ORIGINS, origin])).await;
        self.call("ens_setStellarAddress", json!([name, payee])).await;
    }
}

#[tokio::test]
#[ignore = "needs the npm packages of interop/ens"]
async fn a_name_gets_each_verdict_as_its_records_and_age_change() {
    let (world, endpoint, chain) =
        (World::new().await, Endpoint::start().await, Ethereum::start().await);
    let node = world.start_with(|it| it.config.ens.rpc_url = Some(chain.url.clone())).await;
    let member = enrol(&world, &node, &endpoint, Some("acme.eth")).await;
    let check = async || claim(&node, &member, "acme.eth").await;
    assert_verdict(&binding(&node, &member).await, "inconclusive", "no-records");
    assert_verdict(&claim(&node, &member, "nobody.eth").await, false, "name-expired");
    chain.call("ens_setResolver", json!(["acme.eth"])).await;
    assert_verdict(&check().await, "inconclusive", "no-records");

    chain
        .vouch("acme.eth", "https://other.example", &Keypair::random().account().to_string())
        .await;
    assert_verdict(&check().await, false, "origin-not-listed");
    let origins = format!("https://other.example {}", origin(&endpoint));
    chain.call("ens_setText", json!(["acme.eth", ORIGINS, origins])).await;
    assert_verdict(&check().await, false, "payto-not-listed");
    assert!(
        buy(&world, &node, json!({})).await["deliveryReceipt"]["delivery"]
            .get("provider_name")
            .is_none()
    );

    let account = format!("stellar:testnet:{}", member.payout_address);
    chain.call("ens_setText", json!(["acme.eth", PAYTO, account])).await;
    assert_eq!(check().await["matched_by"], PAYTO);
    chain.call("ens_setStellarAddress", json!(["acme.eth", member.payout_address])).await;
    let bound = check().await;
    assert_verdict(&bound, true, "payee-bound");
    assert_eq!(
        (&bound["matched_by"], &bound["parent_can_control"]),
        (&json!("addr"), &json!(false))
    );
    let receipt = verify(&buy(&world, &node, json!({})).await, &keys(&node).await).unwrap();
    let named = json!({ "name": "acme.eth", "checked_at": bound["checked_at"] });
    assert_eq!(json!(receipt.delivery.provider_name), named);

    chain.call("ens_createSubname", json!(["api", "acme.eth"])).await;
    assert_verdict(&claim(&node, &member, "api.acme.eth").await, "inconclusive", "no-records");
    chain.vouch("api.acme.eth", origin(&endpoint), &member.payout_address).await;
    let subname = claim(&node, &member, "api.acme.eth").await;
    assert_verdict(&subname, true, "payee-bound");
    assert_eq!(subname["parent_can_control"], true);

    chain.call("evm_increaseTime", json!([30 * DAY])).await;
    assert_verdict(&check().await, "inconclusive", "name-in-grace");
    chain.call("evm_increaseTime", json!([90 * DAY])).await;
    assert_verdict(&check().await, false, "name-expired");
    assert_verdict(&claim(&node, &member, "api.acme.eth").await, false, "name-expired");
}

#[tokio::test]
#[ignore = "needs the npm packages of interop/ens"]
async fn the_schedule_notices_changed_records_and_a_new_payee_needs_its_own() {
    let (world, endpoint, chain) =
        (World::new().await, Endpoint::start().await, Ethereum::start().await);
    let start = world.start_with(|options| {
        options.config.ens.rpc_url = Some(chain.url.clone());
        options.config.ens.recheck_seconds = 1;
    });
    let node = start.await;
    let member = enrol(&world, &node, &endpoint, Some("acme.eth")).await;
    chain.vouch("acme.eth", origin(&endpoint), &member.payout_address).await;
    eventually(async || (binding(&node, &member).await["verdict"] == true).then_some(())).await;

    node.update(&member, json!({ "payout_address": world.payee().await })).await.ok();
    assert_verdict(&binding(&node, &member).await, false, "payto-not-listed");
}
