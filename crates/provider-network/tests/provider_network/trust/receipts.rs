use http::Request;
use serde_json::{Value, json};
use stellar_agent_database::params;
use stellar_agent_protocol::{Digest, JobId, JobToken};
use stellar_agent_provider_network::receipts::{Invalid, Method, verify};

use super::{buy, enrol, eventually, keys, offer};
use crate::world::{Endpoint, Node, Reply, World, send, usd};

const CREDIT_KEY: &str = "a-credit-key-that-only-these-tests-know";
const ROTATE: &str = "receipt-keys/rotate";

/// One credit-paid job. Sending it again recovers it.
struct CreditCall(JobId, JobToken);

impl CreditCall {
    async fn funded(world: &World, node: &Node) -> Self {
        let terms = node.get("/v1/credits", None).await.ok();
        let input = json!({ "key_hash": Digest::of(CREDIT_KEY) });
        let pack = world.buy(terms["manifest_url"].as_str().unwrap(), "credits-1000", input).await;
        assert!(pack.view().unwrap().delivery_receipt.is_none(), "no provider delivered a pack");
        Self(JobId::random(), JobToken::random())
    }

    async fn send(&self, node: &Node) -> Value {
        let request = Request::post(offer(node).await["credit_call_url"].as_str().unwrap())
            .header("authorization", format!("Bearer {CREDIT_KEY}"))
            .header("content-type", "application/json")
            .header("prefer", "wait=30")
            .header("idempotency-key", self.0.to_string())
            .header("job-token", self.1.expose());
        let answer = send(request, r#"{"n":1}"#).await;
        assert_eq!(answer.body["status"], "succeeded", "{}", answer.body);
        answer.body
    }
}

#[tokio::test]
async fn a_receipt_names_the_provider_the_hashes_and_the_settlement() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    enrol(&world, &node, &endpoint, None).await;
    let body = r#"{"result": {"output": {"z": 1.50, "a": "\u00e9"}}}"#;
    endpoint.next([Reply::Status(500), Reply::Body(body)]);
    let failed = buy(&world, &node, json!({})).await;
    assert_eq!((&failed["status"], failed.get("deliveryReceipt")), (&json!("failed"), None));

    let (job, keys) = (buy(&world, &node, json!({ "q": "hi" })).await, keys(&node).await);
    let receipt = verify(&job, &keys).unwrap();
    assert_eq!((&*receipt.issuer, &*receipt.delivery.provider_id), (&*node.url, "acme"));
    assert_eq!(receipt.delivery.request_sha256, Digest::of(r#"{"q":"hi"}"#));
    assert_eq!(receipt.delivery.output_sha256, Digest::of(r#"{"a":"é","z":1.5}"#));
    assert_eq!(receipt.delivery.provider_name, None);
    let payment = receipt.payment;
    assert_eq!((payment.method, payment.amount), (Method::X402, usd("0.011")));
    assert_eq!(payment.payer, world.payer.account().to_string());
    assert_eq!(json!(payment.transaction.unwrap()), job["payment"]["transaction"]);

    let other = json!(Digest::of("other"));
    for (pointer, value, fault) in [
        ("/deliveryReceipt/delivery/provider_id", json!("rival"), Invalid::BadSignature),
        ("/deliveryReceipt/payment/amount", json!("1"), Invalid::BadSignature),
        ("/deliveryReceipt/key_id", json!("other"), Invalid::UnknownKey),
        ("/deliveryReceipt/signature", json!(""), Invalid::Malformed),
        ("/deliveryReceipt/format", json!("other/1"), Invalid::Malformed),
        ("/jobId", failed["jobId"].clone(), Invalid::Mismatch("job")),
        ("/payment/transaction", other, Invalid::Mismatch("payment")),
        ("/output/z", json!(2), Invalid::Mismatch("output")),
    ] {
        let mut changed = job.clone();
        *changed.pointer_mut(pointer).unwrap() = value;
        assert_eq!(verify(&changed, &keys), Err(fault), "{pointer}");
    }
    let mut extended = job["deliveryReceipt"].clone();
    extended["endorsed"] = true.into();
    assert_eq!(verify(&extended, &keys), Err(Invalid::BadSignature));
}

#[tokio::test]
async fn a_credit_call_gets_the_same_receipt_again_after_a_restart() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start_with(|it| it.config.credits.value_usd = usd("0.002")).await;
    enrol(&world, &node, &endpoint, None).await;
    let call = CreditCall::funded(&world, &node).await;
    let job = call.send(&node).await;
    let first = verify(&job, &keys(&node).await).unwrap();
    let payment = &first.payment;
    assert_eq!((payment.method, payment.transaction), (Method::Credits, None));
    assert_eq!(payment.amount, usd("0.012"), "what was debited, in whole credits");
    assert_eq!(call.send(&node).await["deliveryReceipt"], job["deliveryReceipt"]);

    node.stop().await;
    let node = world.start().await;
    let mut again = verify(&call.send(&node).await, &keys(&node).await).unwrap();
    // The restarted node has another port.
    again.issuer = first.issuer.clone();
    assert_eq!((again, endpoint.seen().len()), (first, 1));
}

#[tokio::test]
async fn receipts_outlive_a_rotation_but_not_a_revocation() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    enrol(&world, &node, &endpoint, None).await;
    let (replica, call) = (world.start().await, CreditCall::funded(&world, &node).await);
    let (old, old_keys) = (call.send(&replica).await, keys(&node).await);
    let old_id = verify(&old, &old_keys).unwrap().key_id;

    node.post(ROTATE, None, json!({})).await.refused(401, "operator_token_required");
    node.operate(ROTATE, json!({ "revoke": "other" })).await.refused(404, "key_not_found");
    let new_id = node.operate(ROTATE, json!({})).await.ok()["key_id"].take();
    let published = keys(&replica).await;
    let retired: Vec<_> = published.keys.iter().map(|key| key.retired_at.is_some()).collect();
    assert_eq!(retired, [false, true]);
    verify(&old, &published).unwrap();

    let new = call.send(&node).await;
    assert_eq!(new["deliveryReceipt"]["key_id"], new_id);
    assert_eq!(verify(&new, &old_keys), Err(Invalid::UnknownKey));
    let follows = async || call.send(&replica).await["deliveryReceipt"]["key_id"] == new_id;
    eventually(async || follows().await.then_some(())).await;

    node.operate(ROTATE, json!({ "revoke": old_id })).await.ok();
    assert_eq!(verify(&old, &keys(&replica).await), Err(Invalid::RevokedKey));
    verify(&new, &keys(&replica).await).unwrap();
}

#[tokio::test]
async fn concurrent_rotations_leave_one_secret_and_that_one_sealed() {
    let world = World::new().await;
    let (one, two) = (world.start().await, world.start().await);
    let rotations = [&one, &two, &one, &two].map(|node| node.operate(ROTATE, json!({})));
    for answer in futures_util::future::join_all(rotations).await {
        answer.ok();
    }
    assert_eq!(keys(&one).await.keys.len(), 5);

    let sql = "SELECT sealed_secret, public_key FROM receipt_keys WHERE sealed_secret IS NOT NULL";
    let stored = one
        .network
        .database
        .read(|tx| {
            tx.all(sql, params![], |row| Ok((row.get::<Vec<u8>>(0)?, row.get::<[u8; 32]>(1)?)))
        })
        .await;
    let [(sealed, public_key)] = &stored.unwrap()[..] else { panic!("not exactly one secret") };
    let mut seeds =
        sealed.windows(32).map(|seed| ed25519_dalek::SigningKey::try_from(seed).unwrap());
    assert!(seeds.all(|key| key.verifying_key().as_bytes() != public_key));
}
