//! The page in Chromium. `interop/approval/owner.js` plays the owner and the wallet.

use stellar_agent_chain::registry::{Registration, Registries};
use stellar_agent_chain::{LedgerClock, Outcome, Trustline, submit};
use tokio::process::Command;

use super::*;
use crate::world::{ClosedPort, World};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../interop/approval/owner.js");

pub async fn play(scenario: &str, link: &str, key: &Keypair) {
    let mut node = Command::new("node");
    node.args([SCRIPT, scenario]).env("LINK", link).env("OWNER_SECRET", &*key.expose_secret());
    let output = node.kill_on_drop(true).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// A trustline, then a registration that is built once that has landed.
async fn two_steps_land(scenario: &str) {
    let (world, key) = (World::start().await, Keypair::random());
    world.devnet.create_account(key.account()).await.unwrap();
    let (rpc, identity) = (world.rpc(), Registries::new(world.rpc()).identity());
    let (approver, mut links) = approver(NETWORK, None);
    let command = async {
        let owner = approver.account().await.unwrap();
        let sequence = rpc.account(owner).await.unwrap().unwrap().next_sequence();
        let envelope = unsigned(&transaction(owner, sequence, trustline()));
        let signed = approver.sign(&step(), &envelope, owner).await.unwrap();
        let clock = LedgerClock::start(rpc.clone()).await.unwrap();
        assert!(matches!(submit(&clock, &signed).await, Outcome::Landed { .. }));
        approver.done(&step(), signed.hash());

        let step = Step::new("Register", "Lists your service, so that agents can find it.");
        let manifest = "https://api.example/.well-known/stellar-agent-services.json";
        let uri = Registration::new("<img src=x> Weather", manifest, "https://api.example");
        let call = identity.register(owner, &uri.data_uri()).valid_for(approver.lifetime());
        let prepared = call.prepare(owner).await.unwrap();
        let signed = approver.sign(&step, prepared.envelope(), owner).await.unwrap();
        let id = call.submit(&signed).await.unwrap().value;
        approver.done(&step, signed.hash());
        approver.finish(Ok(&format!("You are agent {id}."))).await;
        id
    };
    let owner = async { play(scenario, &links.recv().await.unwrap(), &key).await };
    let (id, ()) = tokio::join!(command, owner);

    assert!(matches!(rpc.trustline(key.account()).await.unwrap(), Trustline::Ready { .. }));
    assert_eq!(identity.wallet(id).await.unwrap(), Some(key.account().into()));
}

#[tokio::test]
#[ignore = "needs Chromium, and `npm ci` in interop and interop/approval"]
async fn an_owner_approves_with_freighter() {
    two_steps_land("freighter").await;
}

#[tokio::test]
#[ignore = "needs Chromium, and `npm ci` in interop and interop/approval"]
async fn an_owner_approves_by_pasted_xdr_and_sep_7_while_a_changed_library_is_refused() {
    two_steps_land("otherWallet").await;
}

#[tokio::test]
#[ignore = "needs Chromium, and `npm ci` in interop and interop/approval"]
async fn an_owner_without_a_wallet_cancels() {
    let (approver, mut links) = approver(NETWORK, None);
    let owner = async { play("cancel", &links.recv().await.unwrap(), &Keypair::random()).await };
    assert!(matches!(tokio::join!(approver.account(), owner).0, Err(ApprovalError::Cancelled)));
}

/// Elsewhere the default browser is not opened through the `PATH`.
#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs Chromium, and `npm ci` in interop and interop/approval"]
async fn launch_opens_one_page_for_all_its_steps() {
    use std::os::unix::fs::PermissionsExt;

    let (world, key) = (World::start().await, Keypair::random());
    world.devnet.create_account(key.account()).await.unwrap();
    let host = ClosedPort::new();
    let object = serde_json::json!({ "type": "object" });
    let config = serde_json::json!({
        "baseUrl": host.url("https"),
        "network": NETWORK,
        "payTo": key.account(),
        "facilitator": world.devnet.facilitator_url(),
        "provider": { "name": "Words", "description": "Counts words." },
        "services": [{
            "name": "count", "description": "Counts words.", "price": "0.01",
            "inputSchema": object, "outputSchema": object,
            "examples": [{ "input": {}, "output": {} }],
            "upstream": { "url": host.url("http") },
        }],
    });
    world.write("provider.config.json", config.to_string());
    world.write("xdg-open", "#!/bin/sh\necho \"$1\" >>\"$0.log\"\n");
    std::fs::set_permissions(world.path("xdg-open"), PermissionsExt::from_mode(0o755)).unwrap();

    let validator = Keypair::random().account().to_string();
    let launch = world.kit(&["launch", "--validator", &validator]).env("PATH", world.path(""));
    let mut launch = launch.spawn();
    let line = launch.logs("Approve in your wallet").await;
    let link = line.split_whitespace().next_back().unwrap();
    play("wholeLaunch", link, &key).await;
    launch.exits(0).await;

    assert_eq!(world.read("xdg-open.log"), format!("{link}\n"));
    let validation = Registries::new(world.rpc()).validation();
    assert_eq!(validation.requests_of_agent(0, 0, 10).await.unwrap().len(), 1);
}
