//! Which manifest is checked, and each row of the table of retries.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use serde_json::{Value, json};
use stellar_agent_protocol::{AccountId, Digest, Hashed, Network};
use tokio_util::task::AbortOnDropHandle;

use super::rig::Rig;
use crate::world::{Endpoint, Reply, Site};

const IMPATIENT: &[(&str, &str)] = &[("--retry-for", "0")];

pub fn saw_only_its_manifest_fetched(site: &Site) -> bool {
    site.requests().iter().all(|seen| seen.endpoint == Endpoint::Manifest)
}

#[tokio::test]
async fn a_provider_that_is_not_up_yet_is_waited_for_and_then_gets_its_failing_result() {
    let rig = Rig::start().await;
    let (site, agent) = rig.broken_provider().await;
    let is_up = Arc::new(AtomicBool::new(false));
    let flag = is_up.clone();
    site.intercept(move |_| (!flag.load(Ordering::SeqCst)).then(|| Reply::new(404, &json!({}))));
    let never_up = rig.register(&format!("{}/nothing.json", site.url)).await;
    let (request, in_vain) = (rig.ask(&agent).await, rig.ask(&never_up).await);

    let mut watcher = rig.watch(&[]).await;
    for request in [request, in_vain] {
        let standing = rig.reaches(&watcher, request, "waiting", "not reachable yet").await;
        assert!(standing["nextTryAt"].is_string());
    }
    is_up.store(true, Ordering::SeqCst);
    rig.answered(&watcher, request).await;
    assert_eq!(rig.responses().await, 1);

    watcher.child.kill().await.unwrap();
    let watcher = rig.watch(IMPATIENT).await;
    let record = rig.answered(&watcher, in_vain).await;
    assert_eq!((record.response, record.agent_id), (0, never_up.id));
    let badge = format!("{}/receipts/{}.8004-validated.svg", watcher.url, record.response_hash);
    assert_eq!(rig.get(&badge).await.status(), 404);
}

#[tokio::test]
async fn a_run_that_only_skips_is_made_three_times_and_the_last_is_published() {
    let rig = Rig::start().await;
    let (site, agent) = rig.provider().await;
    site.edit_manifest(|manifest| {
        for service in manifest["services"].as_array_mut().unwrap() {
            service.as_object_mut().unwrap().remove("examples");
        }
    });
    let request = rig.ask(&agent).await;
    let watcher = rig.watch(&[]).await;

    assert_eq!(rig.answered(&watcher, request).await.response, 33);
    // Each run is preceded by a look at the manifest alone.
    let fetches = site.requests().iter().filter(|seen| seen.endpoint == Endpoint::Manifest).count();
    assert_eq!(fetches, 2 * 3);
}

#[tokio::test]
async fn a_request_for_something_else_is_refused_at_once() {
    let rig = Rig::start().await;
    let (site, agent) = rig.provider().await;
    let watcher = rig.watch(&[]).await;

    let mut document = rig.document(&agent);
    document.validator = AccountId([7; 32]);
    let request = rig.ask_with(&agent, &document).await;
    rig.reaches(&watcher, request, "refused", "document names another validator").await;

    let own = rig.register_as(rig.validator.clone(), &site.manifest_url).await;
    rig.reaches(&watcher, rig.ask(&own).await, "refused", "would prove nothing").await;
    assert!(site.requests().is_empty());

    let impostor = rig.register(&site.manifest_url).await;
    rig.reaches(&watcher, rig.ask(&impostor).await, "refused", "manifest names another agent")
        .await;

    site.edit_manifest(|manifest| {
        manifest["payment"]["accepts"][0]["network"] = json!(Network::Pubnet);
    });
    rig.reaches(&watcher, rig.ask(&agent).await, "refused", "manifest names another network").await;
    assert!(saw_only_its_manifest_fetched(&site));
    assert_eq!(rig.responses().await, 0);
}

#[tokio::test]
async fn without_a_manifest_of_the_agents_own_a_request_waits_and_is_then_refused() {
    let rig = Rig::start().await;
    let (site, agent) = rig.provider().await;
    site.edit_manifest(|manifest| {
        drop(manifest["provider"].as_object_mut().unwrap().remove("agentId"))
    });
    let mut document = rig.document(&agent);
    document.manifest.url = format!("{}/unlisted.json", site.url);
    let unreadable = rig.register(&site.manifest_url).await;
    let (identity, owner) = (rig.registries().identity(), &unreadable.owner);
    identity
        .set_agent_uri(owner.account(), unreadable.id, "ipfs://file")
        .send(owner)
        .await
        .unwrap();
    let requests = [
        (rig.ask_with(&agent, &document).await, "does not list"),
        (rig.ask(&unreadable).await, "registration cannot be read"),
        (rig.ask(&agent).await, "names no agent"),
    ];

    for (flags, status) in [(&[][..], "waiting"), (IMPATIENT, "refused")] {
        let mut watcher = rig.watch(flags).await;
        for (request, words) in requests {
            rig.reaches(&watcher, request, status, words).await;
        }
        watcher.child.kill().await.unwrap();
    }
    assert!(saw_only_its_manifest_fetched(&site));
    assert_eq!(rig.responses().await, 0);
}

#[tokio::test]
async fn the_document_decides_while_it_can_be_read_and_else_the_registration() {
    let rig = Rig::start().await;
    let (_site, agent) = rig.broken_provider().await;
    // Whoever reads this document refuses the request.
    let foreign = || {
        let mut document = rig.document(&agent);
        document.network = Network::Pubnet;
        Hashed::new(&document).unwrap()
    };
    let forgotten = rig.ask_with(&agent, &foreign()).await;
    let devnet = &rig.world.devnet;
    devnet.close_ledgers(2000);
    devnet.faults().history(1500);

    let (hosted, server) = (foreign(), rig.world.authority.bind().await);
    let (url, bytes) = (server.url(), hosted.canonical().to_vec());
    let app = Router::new().fallback(async move || bytes.clone());
    let _server = AbortOnDropHandle::new(tokio::spawn(server.serve(app, pending())));
    let read = rig.ask_at(&agent, &url, hosted.hash()).await;
    let of_another_hash = rig.ask_at(&agent, &url, Digest([1; 32])).await;

    let watcher = rig.watch(&[]).await;
    rig.reaches(&watcher, read, "refused", "another network").await;
    rig.answered(&watcher, forgotten).await;
    rig.answered(&watcher, of_another_hash).await;
}

#[tokio::test]
async fn the_watchers_own_failures_show_in_plain_words_and_are_ridden_out() {
    let rig = Rig::start().await;
    let (_site, agent) = rig.broken_provider().await;
    let request = rig.ask(&agent).await;
    rig.keychain.state.lock().is_locked = true;
    let watcher = rig.watch_unreachable(&[("--source", "verifier"), ("--retry-for", "0")]).await;
    let reports = async |words: &str| -> Value {
        let health =
            rig.until(&watcher, "/healthz", |it| it["problems"].to_string().contains(words)).await;
        assert_eq!(health["status"], "degraded");
        health
    };

    rig.reaches(&watcher, request, "publishing", "public URL").await;
    *rig.front.upstream.lock() = Some(watcher.url.clone());
    let standing = rig.reaches(&watcher, request, "publishing", "cannot sign").await;
    assert!(!format!("{standing}{}", reports("cannot sign").await).contains("vault"));

    rig.world.devnet.faults().rpc_down(true);
    rig.keychain.state.lock().is_locked = false;
    reports("cannot read the chain").await;
    rig.world.devnet.faults().rpc_down(false);

    let record = rig.answered(&watcher, request).await;
    assert_eq!(standing["receipt"]["sha256"], record.response_hash.to_string());
    rig.until(&watcher, "/healthz", |health| health["status"] == "ok").await;
}

#[tokio::test]
async fn a_receipt_that_grew_too_old_is_not_published() {
    let rig = Rig::start().await;
    let (_site, agent) = rig.broken_provider().await;
    let request = rig.ask(&agent).await;
    let mut watcher = rig.watch_unreachable(&[]).await;
    rig.reaches(&watcher, request, "publishing", "public URL").await;
    watcher.child.kill().await.unwrap();

    let watcher = rig.watch(&[("--max-age", "0"), ("--first-retry", "3600")]).await;
    rig.reaches(&watcher, request, "waiting", "too old").await;
    assert_eq!(rig.responses().await, 0);
}
