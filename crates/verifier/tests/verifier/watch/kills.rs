//! SIGKILL at each step. Every kill point is an exchange that the watcher is held in.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;
use stellar_agent_protocol::Digest;
use tokio::sync::oneshot;

use super::rig::{Rig, reached};

const KEYCHAIN: &[(&str, &str)] = &[("--source", "verifier")];

/// Starts a watcher, and kills it in the `held` exchange. Gives that exchange's request.
async fn kill_in(rig: &Rig, held: oneshot::Receiver<String>) -> String {
    let mut watcher = rig.watch(KEYCHAIN).await;
    let asked = reached(held).await;
    watcher.child.kill().await.unwrap();
    asked
}

fn before_sending(rig: &Rig) -> oneshot::Receiver<String> {
    rig.front.hold(|asked, _| asked.contains("sendTransaction"))
}

fn envelope(asked: &str) -> Value {
    let call: Value = serde_json::from_str(asked.split_once(' ').unwrap().1).unwrap();
    assert!(call["params"]["transaction"].is_string());
    call["params"]["transaction"].clone()
}

/// Restarts the watcher, which must end with one answer on chain. Gives the receipt's hash.
async fn finish(rig: &Rig, request: Digest, signatures: u32) -> Digest {
    let watcher = rig.watch(KEYCHAIN).await;
    let record = rig.answered(&watcher, request).await;
    let standing = rig.reaches(&watcher, request, "answered", "").await;
    assert_eq!(standing["receipt"]["sha256"], record.response_hash.to_string());
    let devnet = &rig.world.devnet;
    devnet.wait_for_ledger(devnet.latest_ledger() + 3).await;
    assert_eq!((rig.responses().await, rig.keychain.state.lock().signatures), (1, signatures));
    record.response_hash
}

#[tokio::test]
async fn killed_at_each_step_it_answers_once() {
    let rig = Rig::start().await;
    let (site, agent) = rig.provider().await;
    let request = rig.ask(&agent).await;

    let listing = rig.front.hold(|asked, answer| asked.contains("simulate") && answer.is_some());
    kill_in(&rig, listing).await;
    let reading_the_document = rig.front.hold(|asked, _| asked.contains("getEvents"));
    kill_in(&rig, reading_the_document).await;

    let has_paid = Arc::new(AtomicBool::new(false));
    let flag = has_paid.clone();
    site.tamper(move |seen, _| {
        flag.fetch_or(seen.payment().is_some(), Ordering::SeqCst);
    });
    let confirming_a_payment = rig.front.hold(move |asked, _| {
        has_paid.load(Ordering::SeqCst)
            && (asked.contains("getTransaction") || asked.contains("getEvents"))
    });
    kill_in(&rig, confirming_a_payment).await;

    let fetching_the_receipt = rig.front.hold(|asked, _| asked.starts_with("/receipts/"));
    let receipt_path = kill_in(&rig, fetching_the_receipt).await;
    let requests_to_the_provider = site.requests().len();

    let (hold, signing) = oneshot::channel();
    rig.keychain.state.lock().hold = Some(hold);
    kill_in(&rig, signing).await;

    let stored = kill_in(&rig, before_sending(&rig)).await;
    let badge = receipt_path.trim().replace(".json", ".8004-validated.svg");
    assert!(!rig.data().join(&badge[1..]).exists());
    assert_eq!(rig.responses().await, 0);

    // Still in the queue when the next watcher starts.
    rig.world.devnet.faults().delay_next_transactions(1, 15);
    let sent =
        rig.front.hold(|asked, answer| asked.contains("sendTransaction") && answer.is_some());
    assert_eq!(envelope(&kill_in(&rig, sent).await), envelope(&stored));

    let receipt = finish(&rig, request, 1).await;
    assert_eq!(receipt_path.trim(), format!("/receipts/{receipt}.json"));
    assert!(rig.data().join(&badge[1..]).exists());
    assert_eq!(site.requests().len(), requests_to_the_provider);
}

#[tokio::test]
async fn killed_after_its_answer_landed_it_sends_no_other() {
    let rig = Rig::start().await;
    let (_site, agent) = rig.broken_provider().await;
    let request = rig.ask(&agent).await;
    let landed = rig.front.hold(|asked, answer| {
        asked.contains("getTransaction") && answer.is_some_and(|it| it.contains("SUCCESS"))
    });
    kill_in(&rig, landed).await;
    finish(&rig, request, 1).await;
}

#[tokio::test]
async fn an_answer_that_can_never_land_is_signed_again_for_the_same_receipt() {
    let rig = Rig::start().await;
    let (_site, agent) = rig.broken_provider().await;
    let request = rig.ask(&agent).await;
    kill_in(&rig, before_sending(&rig)).await;
    // Another transaction of the validator's takes the stored one's sequence number.
    rig.register_as(rig.validator.clone(), &agent.manifest_url).await;

    finish(&rig, request, 2).await;
    assert_eq!(std::fs::read_dir(rig.data().join("receipts")).unwrap().count(), 1);
}

#[tokio::test]
async fn someone_elses_answer_is_never_overwritten() {
    let rig = Rig::start().await;
    let (site, agent) = rig.broken_provider().await;
    let answer_by_hand = async |request| {
        let (validation, validator) = (rig.registries().validation(), rig.validator.account());
        let call = validation.respond(validator, request, 50, "https://a.test", request, "other");
        call.send(&rig.validator).await.unwrap();
    };
    let signed = rig.ask(&agent).await;
    kill_in(&rig, before_sending(&rig)).await;
    let unseen = rig.ask(&agent).await;
    answer_by_hand(signed).await;
    answer_by_hand(unseen).await;
    site.reset();

    let watcher = rig.watch(KEYCHAIN).await;
    for request in [signed, unseen] {
        rig.reaches(&watcher, request, "answered", "did not send").await;
        assert_eq!(rig.answered(&watcher, request).await.response, 50);
    }
    assert_eq!((rig.responses().await, site.requests().len()), (2, 0));
}
