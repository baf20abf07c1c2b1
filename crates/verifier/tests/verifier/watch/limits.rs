//! Strangers can neither drain the payer, nor starve each other, nor reach private addresses.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::Router;
use serde_json::json;
use stellar_agent_protocol::Digest;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::retries::saw_only_its_manifest_fetched;
use super::rig::Rig;
use crate::world::usdc;

#[tokio::test]
async fn a_provider_outside_the_published_limits_is_refused_and_gets_no_score() {
    let rig = Rig::start().await;
    let (site, agent) = rig.provider().await;
    let (denied, unlisted) =
        (rig.register(&site.manifest_url).await, rig.register(&site.manifest_url).await);
    let [owner, denied_owner] = [&agent, &denied].map(|agent| agent.owner.account().to_string());
    let flags = [
        ("--max-price", "0.005"),
        ("--max-job-time", "0.5"),
        ("--allow-owner", &owner),
        ("--allow-owner", &denied_owner),
        ("--deny-owner", &denied_owner),
    ];
    let watcher = rig.watch(&flags).await;

    let limits = rig.until(&watcher, "/limits.json", |_| true).await;
    let expected = json!({
        "validator": rig.validator.account(),
        "network": "stellar:testnet",
        "maxPriceUsdc": "0.005",
        "maxSpendUsdc": usdc("1").usdc().to_string(),
        "maxDailySpendUsdc": usdc("10").usdc().to_string(),
        "payeeCooldownSeconds": 3600,
        "concurrency": 8,
        "maxJobSeconds": 1800,
        "checkSeconds": 600,
        "retryForSeconds": 86_400,
        "listedOwnersOnly": true,
    });
    assert_eq!(limits, expected);
    for (agent, words) in
        [(agent, "at most 0.005 USDC"), (denied, "does not serve"), (unlisted, "does not serve")]
    {
        rig.reaches(&watcher, rig.ask(&agent).await, "refused", words).await;
    }
    assert!(saw_only_its_manifest_fetched(&site));
    assert_eq!(rig.responses().await, 0);
}

#[tokio::test]
async fn requests_wait_for_an_empty_payer_then_for_the_cooldown_and_the_daily_limit() {
    let rig = Rig::with_payer_holding("0.99").await;
    let (site, agent) = rig.provider().await;
    let (first, second) = (rig.ask(&agent).await, rig.ask(&agent).await);
    let mut watcher = rig.watch(&[("--retry-for", "0")]).await;

    rig.reaches(&watcher, first, "waiting", "needs funding").await;
    let health = rig.until(&watcher, "/healthz", |health| health["status"] == "degraded").await;
    assert!(health["problems"][0].as_str().unwrap().contains("test payer"));
    assert!(site.requests().is_empty());

    rig.world.devnet.fund(rig.payer.account(), usdc("5")).await.unwrap();
    assert_eq!(rig.answered(&watcher, first).await.response, 100);
    let earned = rig.world.devnet.usdc_balance(site.pay_to);
    rig.reaches(&watcher, second, "waiting", "cooldown").await;

    watcher.child.kill().await.unwrap();
    let watcher = rig.watch(&[("--max-daily-spend", "1"), ("--payee-cooldown", "0")]).await;
    let third = rig.ask(&agent).await;
    rig.reaches(&watcher, third, "waiting", "daily spend limit").await;
    assert_eq!((rig.world.devnet.usdc_balance(site.pay_to), rig.responses().await), (earned, 1));
}

#[tokio::test]
async fn a_provider_that_shows_one_price_and_asks_another_is_neither_paid_nor_scored() {
    let rig = Rig::start().await;
    let (site, agent) = rig.provider().await;
    let fetches = AtomicU32::new(0);
    site.edit_manifest(move |manifest| {
        if fetches.fetch_add(1, Ordering::SeqCst).is_multiple_of(2) {
            manifest["services"][0]["price"]["amount"] = "1".into();
        }
    });
    let watcher = rig.watch(&[]).await;

    rig.reaches(&watcher, rig.ask(&agent).await, "refused", "changed").await;
    assert!(site.requests().iter().all(|seen| seen.payment().is_none()));
    assert_eq!(rig.responses().await, 0);
}

#[tokio::test]
async fn one_owners_silent_provider_and_many_requests_hold_up_nobody_else() {
    let rig = Rig::start().await;
    let (arrived, mut arrivals) = mpsc::unbounded_channel();
    let server = rig.world.authority.bind().await;
    let flooder = rig.register(&format!("{}/manifest.json", server.url())).await;
    let app = Router::new().fallback(async move || {
        arrived.send(()).unwrap();
        pending::<()>().await;
    });
    let _server = AbortOnDropHandle::new(tokio::spawn(server.serve(app, pending())));
    let mut flood = Vec::new();
    for _ in 0..6 {
        flood.push(rig.ask(&flooder).await);
    }
    let (_site, agent) = rig.broken_provider().await;
    let request = rig.ask(&agent).await;

    let watcher = rig.watch(&[("--concurrency", "2"), ("--first-retry", "3600")]).await;
    arrivals.recv().await;
    rig.answered(&watcher, request).await;
    rig.reaches(&watcher, flood[5], "waiting", "for its turn").await;
}

#[tokio::test]
async fn one_round_finds_a_request_behind_a_full_page_of_others() {
    let rig = Rig::start().await;
    let (site, agent) = rig.broken_provider().await;
    let flooder = rig.register(&site.manifest_url).await;
    let devnet = &rig.world.devnet;
    let flood = async {
        for byte in 0..100 {
            rig.ask_at(&flooder, "data:,", Digest([byte; 32])).await;
        }
    };
    let hurry = async {
        loop {
            devnet.wait_for_pending(1).await;
            devnet.close_ledger();
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        () = flood => {}
        () = hurry => {}
    }
    let request = rig.ask(&agent).await;

    let denied = flooder.owner.account().to_string();
    let watcher = rig.watch(&[("--interval", "3600"), ("--deny-owner", &denied)]).await;
    rig.answered(&watcher, request).await;
    assert_eq!(rig.responses().await, 1);
}

#[tokio::test]
async fn a_run_that_passes_its_deadline_is_made_three_times_and_gets_no_score() {
    let rig = Rig::start().await;
    let server = rig.world.authority.bind().await;
    let agent = rig.register(&format!("{}/manifest.json", server.url())).await;
    let fetches = Arc::new(AtomicU32::new(0));
    let counted = fetches.clone();
    // The look before each run is answered, and the run itself is not.
    let app = Router::new().fallback(async move || {
        if !counted.fetch_add(1, Ordering::SeqCst).is_multiple_of(2) {
            pending::<()>().await;
        }
        "{}"
    });
    let _server = AbortOnDropHandle::new(tokio::spawn(server.serve(app, pending())));

    let watcher = rig.watch(&[("--check-time", "3")]).await;
    rig.reaches(&watcher, rig.ask(&agent).await, "refused", "did not end within 3 s").await;
    assert_eq!((fetches.load(Ordering::SeqCst), rig.responses().await), (2 * 3, 0));
}

#[tokio::test]
async fn by_default_a_private_address_is_neither_reached_nor_scored() {
    let mut rig = Rig::start().await;
    rig.flags.retain(|(flag, _)| *flag != "--allow-private");
    let (site, agent) = rig.provider().await;
    let private_manifest = rig.ask_at(&agent, &site.url, Digest([1; 32])).await;
    let hosted = rig.register(&site.manifest_url).await;
    let (identity, owner) = (rig.registries().identity(), &hosted.owner);
    identity.set_agent_uri(owner.account(), hosted.id, &site.url).send(owner).await.unwrap();
    let private_registration = rig.ask(&hosted).await;

    let watcher = rig.watch(&[("--retry-for", "0")]).await;
    rig.reaches(&watcher, private_manifest, "refused", "manifest was not read").await;
    rig.reaches(&watcher, private_registration, "refused", "registration cannot be read").await;
    assert_eq!((site.requests().len(), rig.responses().await), (0, 0));
}
