use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use parking_lot::Mutex;
use serde_json::{Value, json};
use stellar_agent_chain::registry::anchors;
use stellar_agent_protocol::{Digest, Hashed, Network, VerificationReceipt};
use stellar_agent_verifier::Verifier;
use tokio_util::task::AbortOnDropHandle;

use super::rig::{Rig, assert_exits};

#[tokio::test]
async fn publish_refuses_whatever_is_off_before_signing_and_answers_once() {
    let rig = Rig::start().await;
    let (site, agent) = rig.broken_provider().await;
    let request = rig.ask(&agent).await;
    let report = Verifier::new(rig.world.tls_options()).run(&site.manifest_url).await;
    let receipt = report.receipt(rig.validator.account()).unwrap();

    let (hosted, server) = (Arc::new(Mutex::new(Vec::new())), rig.world.authority.bind().await);
    let (url, served) = (format!("{}/receipt.json", server.url()), hosted.clone());
    let app = Router::new()
        .route("/receipt.json", axum::routing::get(async move || served.lock().clone()));
    let _server = AbortOnDropHandle::new(tokio::spawn(server.serve(app, pending())));
    let publish = async |bytes: &[u8], request: Digest, url: &str, source: &str| {
        std::fs::write(rig.folder.path().join("receipt.json"), bytes).unwrap();
        let mut command = rig.command("publish");
        command.args(["receipt.json", "--response-uri", url, "--source", source]);
        command.args(["--request-hash", &request.to_string()]).output().await.unwrap()
    };

    const DAY: Duration = Duration::from_secs(86_400);
    type Edit = fn(&mut VerificationReceipt);
    let edits: [(Edit, &str); 6] = [
        (|receipt| receipt.score = 100, "not a valid verification receipt"),
        (|receipt| receipt.checked_at -= DAY, "too long ago"),
        (|receipt| receipt.checked_at += DAY, "in the future"),
        (|receipt| receipt.agent_id = None, "names no agent"),
        (|receipt| receipt.agent_id = Some(99), "not about this agent"),
        (|receipt| receipt.network = Network::Pubnet, "stellar:pubnet"),
    ];
    for (edit, words) in edits {
        let mut edited = (*receipt).clone();
        edit(&mut edited);
        let bytes = stellar_agent_protocol::json::canonical(&json!(edited)).unwrap();
        hosted.lock().clone_from(&bytes);
        assert_exits(&publish(&bytes, request, &url, "verifier").await, 1, words);
    }
    let another_validators =
        Hashed::new(&VerificationReceipt { validator: rig.payer.account(), ..(*receipt).clone() })
            .unwrap();
    let output =
        publish(another_validators.canonical(), request, &url, "env:VERIFIER_PAYER_SECRET").await;
    assert_exits(&output, 1, "names another validator");

    let bytes = receipt.canonical();
    *hosted.lock() = [bytes, b"\n"].concat();
    for (request, url, source, code, words) in [
        (Digest([1; 32]), url.clone(), "verifier", 1, "no such request"),
        (request, url.clone(), "env:VERIFIER_PAYER_SECRET", 1, "sign with that key"),
        (request, url.replace("https", "http"), "verifier", 2, "https://"),
        (request, format!("{url}.missing"), "verifier", 1, "upload it first"),
        (request, url.clone(), "verifier", 1, "other bytes"),
    ] {
        assert_exits(&publish(bytes, request, &url, source).await, code, words);
    }
    assert_eq!(rig.keychain.state.lock().signatures, 0);

    *hosted.lock() = bytes.to_vec();
    let output = publish(bytes, request, &url, "verifier").await;
    assert_exits(&output, 0, "");
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(printed["responseHash"], json!(receipt.hash()));
    let record = rig.registries().validation().status(request).await.unwrap().unwrap();
    assert_eq!(anchors(&record, &receipt), Ok(()));

    assert_exits(&publish(bytes, request, &url, "verifier").await, 1, "has an answer already");
    assert_eq!(rig.responses().await, 1);
}
