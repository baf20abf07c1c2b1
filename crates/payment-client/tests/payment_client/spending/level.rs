use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::{Request, StatusCode};
use stellar_agent_chain::Keypair;
use stellar_agent_payment_client::Asked;
use stellar_agent_protocol::verification::{Level, REGISTRY_TAG};
use stellar_agent_protocol::{AccountId, Digest, STANDARD, json};

use super::*;
use crate::world::NETWORK;

/// A new validator, who has anchored level 3 for agent 0 with this hash and payee. Its site is up
/// while the flag is set.
async fn vouch(
    buyer: &Buyer<'_>,
    agents_owner: &Keypair,
    sha256: Digest,
    pay_to: AccountId,
) -> (AccountId, Arc<AtomicBool>) {
    let (key, time) = (Keypair::random(), "2026-11-14T12:00:00Z");
    let (validator, url) = (key.account(), buyer.quote("").await.terms().manifest_url.clone());
    buyer.world.devnet.create_account(validator).await.unwrap();
    let passed = |n| json!({"check": format!("C{n}"), "status": "passed", "failedRules": []});
    let receipt = json::canonical(&json!({
        "standard": STANDARD, "agentId": 0, "network": NETWORK, "validator": validator,
        "startedAt": time, "checkedAt": time, "manifest": {"url": url, "sha256": sha256},
        "level": 3, "score": 100, "scoreDirection": "higher-is-better",
        "results": Vec::from_iter((1..=7).map(passed)),
        "payment": {
            "network": NETWORK, "asset": NETWORK.usdc(), "amount": PRICE, "payTo": pay_to,
            "payer": validator, "transaction": Digest::of("payment"), "settledAt": time,
        },
    }));
    let (receipt, is_up) = (receipt.unwrap(), Arc::new(AtomicBool::new(true)));
    let (hash, flag) = (Digest::of(&receipt), Arc::clone(&is_up));
    let serve =
        async move || flag.load(Ordering::SeqCst).then_some(receipt).ok_or(StatusCode::GONE);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let uri = format!("http://{}/receipt.json", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());

    let (registry, request) = (buyer.client.registries().validation(), Digest(validator.0));
    let ask = registry.request(agents_owner.account(), validator, 0, "data:,", request);
    ask.send(agents_owner).await.unwrap();
    registry.respond(validator, request, 100, &uri, hash, REGISTRY_TAG).send(&key).await.unwrap();
    (validator, is_up)
}

#[tokio::test]
async fn a_minimum_level_takes_a_named_validators_receipt_for_this_manifest_and_payee() {
    let world = World::start_on(NETWORK, |listing| listing.agent_id(0)).await;
    let (buyer, agents_owner) = (Buyer::new(&world, Policy::default()).await, Keypair::random());
    world.devnet.create_account(agents_owner.account()).await.unwrap();
    world.devnet.register_agents(agents_owner.account(), ["data:,{}"]).await.unwrap();
    let hash = buyer.client.offer(&world.url).await.unwrap().sha256();
    let (good, is_up) = vouch(&buyer, &agents_owner, hash, world.pay_to).await;
    let (outdated, _) = vouch(&buyer, &agents_owner, Digest::of("older"), world.pay_to).await;
    let (other_payee, _) = vouch(&buyer, &agents_owner, hash, agents_owner.account()).await;
    let trust = async |validator: AccountId| {
        let validators = vec![validator.into()];
        let policy = Policy { min_level: Level::Recoverable, validators, ..Policy::default() };
        buyer.wallet.set_policy(policy, None).await.unwrap();
    };

    for validator in [outdated, other_payee, Keypair::random().account()] {
        trust(good).await;
        let quote = buyer.quote("").await;
        buyer.client.assess(&quote).await.unwrap();
        trust(validator).await;
        let refusal = refused(buyer.client.sign(quote.approve()).await);
        assert!(matches!(refusal, Refusal::Level { verified: Level::None, .. }), "{refusal:?}");
    }
    trust(good).await;
    buyer.buy().await;

    // The same seller's same service, bought as a plain resource.
    let offer = buyer.client.offer(&world.url).await.unwrap();
    let request = Request::post(offer.manifest().create_job_url("upfront"));
    let request = request.header("content-type", "application/json").body(r#"{"text":""}"#.into());
    let asked = buyer.client.quote_resource(request.unwrap()).await.unwrap();
    let Asked::Priced(quote) = asked else { panic!("{asked:?}") };
    assert!(matches!(refused(buyer.client.sign(quote.approve()).await), Refusal::Level { .. }));

    is_up.store(false, Ordering::SeqCst);
    assert!(matches!(buyer.refusal().await, Refusal::Unverifiable(_)));

    is_up.store(true, Ordering::SeqCst);
    buyer.wallet.set_passphrase(PASSPHRASE, None).await.unwrap();
    let unchosen = Some(format!("{}?another", world.devnet.rpc_url()));
    let agent = Buyer::connect(&world, buyer.wallet.clone(), unchosen).await;
    assert!(matches!(agent.refusal().await, Refusal::OtherNode));
    world.assert_totals(1, 1);
}
