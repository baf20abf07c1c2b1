use serde_json::json;
use stellar_agent_chain::registry::{Validator, audit};
use stellar_agent_protocol::{Digest, Hashed, VerificationReceipt};
use stellar_agent_verifier::Badge;
use tokio::process::Command;

use super::rig::{Rig, assert_exits};

#[tokio::test]
async fn an_owner_asks_and_the_watcher_pays_publishes_and_serves_the_badges() {
    let rig = Rig::start().await;
    let mut watcher = rig.watch(&[("--source", "verifier")]).await;
    let (site, agent) = rig.provider().await;
    let request = rig.ask(&agent).await;

    let record = rig.answered(&watcher, request).await;
    let (public_url, hash) = (&rig.front.public_url, record.response_hash);
    let url = |kind: &str| format!("{public_url}/receipts/{hash}.{kind}");
    let served = rig.get(&url("json")).await;
    let receipt = Hashed::<VerificationReceipt>::read(served.body()).unwrap();
    assert_eq!((record.response, &*record.tag), (100, "provider-standard-v1"), "{receipt:?}");
    assert_eq!((rig.responses().await, rig.keychain.state.lock().signatures), (1, 1));
    let response_uri = rig.registries().validation().response_uri(request, &record).await.unwrap();
    assert_eq!(response_uri, Some(url("json")));
    assert_eq!(Digest::of(served.body()), hash);
    assert_eq!(
        std::fs::read(rig.data().join(format!("receipts/{hash}.json"))).unwrap(),
        served.body()[..]
    );
    assert_eq!(served.headers()["access-control-allow-origin"], "*");
    assert!(served.headers()["cache-control"].to_str().unwrap().contains("immutable"));

    let paid = rig.world.devnet.transfers().into_iter().filter(|it| it.to == site.pay_to);
    let payment = receipt.payment.as_ref().unwrap();
    assert!(paid.map(|transfer| transfer.hash).any(|it| it == payment.transaction));
    let validator: Validator = rig.validator.account().to_string().parse().unwrap();
    audit(&rig.registries(), &rig.world.authority.client(), request, &[validator]).await.unwrap();

    for badge in Badge::ALL {
        let image = rig.get(&url(&format!("{}.svg", badge.slug()))).await;
        assert_eq!(image.body(), &badge.svg(&receipt));
        assert_eq!(image.headers()["content-type"], "image/svg+xml");
    }
    let page = rig.get(&url("html")).await;
    assert_eq!(page.body(), &stellar_agent_verifier::page::receipt(&receipt, true, public_url));
    assert!(
        page.headers()["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none'")
    );
    let standing = rig.reaches(&watcher, request, "answered", "").await;
    assert_eq!(
        standing["receipt"],
        json!({ "sha256": hash, "url": url("json"), "page": url("html") })
    );
    rig.until(&watcher, "/healthz", |health| health["status"] == "ok").await;

    let unknown = Digest([0; 32]);
    for path in [
        format!("/receipts/{unknown}.json"),
        format!("/receipts/{unknown}.html"),
        format!("/receipts/{hash}.gold.svg"),
        format!("/receipts/{hash}.json%2F..%2F..%2Fwatch.sqlite"),
        format!("/requests/{unknown}.json"),
        "/receipts/..%2Fwatch.sqlite".to_owned(),
        "/metrics".to_owned(),
    ] {
        let missing = rig.get(&format!("{public_url}{path}")).await;
        assert_eq!(missing.status(), 404, "{path}");
        assert_eq!(missing.headers()["cache-control"], "no-store");
    }

    let terminate = format!("kill -TERM {}", watcher.child.id().unwrap());
    Command::new("sh").args(["-c", &terminate]).status().await.unwrap();
    assert_eq!(watcher.child.wait().await.unwrap().code(), Some(0));
}

#[tokio::test]
async fn a_watcher_that_cannot_work_says_why_and_does_not_start() {
    let rig = Rig::start().await;
    let start = async |flags: &[(&str, &str)]| rig.watch_command(flags).output().await.unwrap();
    assert_exits(&start(&[("--network", "mainnet")]).await, 2, "--allow-pubnet");
    assert_exits(&start(&[("--public-url", "http://127.0.0.1")]).await, 2, "https://");
    assert_exits(&start(&[("--interval", "0")]).await, 2, "above zero");
    assert_exits(&start(&[("--max-daily-spend", "0.5")]).await, 2, "--max-spend");
    let no_payer = rig.watch_command(&[]).env_remove("VERIFIER_PAYER_SECRET").output().await;
    assert_exits(&no_payer.unwrap(), 2, "VERIFIER_PAYER_SECRET");

    let mut first = rig.watch(&[]).await;
    assert!(rig.data().join("watch.lock").exists());
    assert_exits(&start(&[]).await, 1, "another watcher");
    first.child.kill().await.unwrap();
    assert_exits(&start(&[("--source", "env:VERIFIER_PAYER_SECRET")]).await, 1, "belongs to");
}
