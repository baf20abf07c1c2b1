use std::fs;
use std::future::pending;

use axum::{Router, routing::get};
use serde_json::json;
use stellar_agent_chain::registry::{Registration, Registries};
use stellar_agent_protocol::verification::REGISTRY_TAG;
use stellar_agent_protocol::{AccountId, Address, Digest, ProblemCode};
use tempfile::TempDir;
use tokio_util::task::AbortOnDropHandle;

use super::{names_in, text, verifier};
use crate::world::{Reply, World};

/// The ledgers for which the node keeps events.
const HISTORY: u32 = 600;

#[tokio::test(flavor = "multi_thread")]
async fn a_receipt_is_read_back_from_the_chain_even_once_its_event_is_gone() {
    let world = World::on(World::devnet().history(HISTORY)).await;
    let (owner, validator) = tokio::join!(world.account("0"), world.account("0"));
    let registries = Registries::new(world.rpc());
    let (identity, validation) = (registries.identity(), registries.validation());
    let agent = identity.total_agents().await.unwrap();
    let site = world.provider().tls().agent_id(agent).pay_to(owner.account()).start().await;
    let uri = Registration::for_manifest(&site.manifest_url, site.provider.manifest()).data_uri();
    identity.register(owner.account(), &uri).send(&owner).await.unwrap();
    let request = Digest::of("a request");
    let ask = validation.request(owner.account(), validator.account(), agent, "data:,", request);
    ask.send(&owner).await.unwrap();

    let (folder, account) = (TempDir::new().unwrap(), validator.account().to_string());
    let verify = verifier(&["verify", &site.manifest_url, "--allow-private", "--json"]);
    let verify = verify.and(&["--validator", &account, "--out", text(folder.path())]);
    let hash = Digest::of(verify.on(&world).exits(0).await.stdout);
    let path = folder.path().join(format!("{hash}.json"));
    let server = world.authority.bind().await;
    let (public_url, route) = (server.url(), format!("/receipts/{hash}.json"));
    let file = path.clone();
    let files = Router::new().route(&route, get(async move || fs::read(&file).unwrap()));
    let _server = AbortOnDropHandle::new(tokio::spawn(server.serve(files, pending())));

    let hex = request.to_string();
    let badge = || verifier(&["badge", text(&path), "--request-hash", &hex]).on(&world);
    let audit = || verifier(&["audit", &hex, "--allow-private"]).on(&world);
    let receipt_url = format!("{public_url}{route}");
    let answer = async |score| {
        let from = validator.account();
        let call = validation.respond(from, request, score, &receipt_url, hash, REGISTRY_TAG);
        call.send(&validator).await.unwrap();
    };

    badge().exits(1).await.complains("no response yet");
    audit().exits(1).await.complains("no response yet");
    answer(100).await;
    badge().exits(1).await.complains("score on chain");
    audit().exits(1).await.complains("score on chain");
    assert_eq!(names_in(folder.path()).len(), 1);

    answer(33).await;
    badge().exits(0).await.prints(&format!("{hash}.8004-validated.svg"));
    let elsewhere = Address::Contract([7; 32]).to_string();
    badge().and(&["--validation-registry", &elsewhere]).exits(1).await;
    let ran = audit().exits(0).await;
    ran.prints("Level 1 of 3").prints("8004 validated").prints("still the one that was verified");
    let stranger = AccountId([7; 32]).to_string();
    audit().and(&["--validator", &stranger]).exits(1).await.complains("not among those given");
    let guarded = verifier(&["audit", &hex]).on(&world).exits(1).await;
    guarded.complains("not a public address").complains("--allow-private");

    world.devnet.close_ledgers(HISTORY + 1);
    audit().exits(1).await.complains("@https://");
    let named = format!("{account}@{public_url}");
    let audit = || audit().and(&["--validator", &named, "--json"]);
    let found = audit().exits(0).await.json();
    assert_eq!((&found["level"], &found["agentId"]), (&json!(1), &json!(agent)));
    assert_eq!(found["audit"]["receipt"], json!({ "url": receipt_url, "sha256": hash }));
    assert_eq!(found["audit"]["liveManifest"]["status"], "same");

    site.edit_manifest(|manifest| manifest["services"][0]["price"]["amount"] = json!("1"));
    assert_eq!(audit().exits(1).await.json()["audit"]["liveManifest"]["status"], "changed");
    site.intercept(|_| Some(Reply::problem(ProblemCode::JobNotFound)));
    assert_eq!(audit().exits(1).await.json()["audit"]["liveManifest"]["status"], "unreadable");

    fs::write(&path, fs::read_to_string(&path).unwrap() + "\n").unwrap();
    audit().exits(1).await.complains("hash that is on chain");
}
