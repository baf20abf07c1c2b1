//! Buying credits, spending them, and replacing their key.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use serde_json::{Value, json};
use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::Digest;
use stellar_agent_provider_network::Options;
use tokio::{sync::Semaphore, time::timeout};

use crate::{
    ledger::{assert_sound, first_offer, totals},
    world::{Answer, CreditCall, CreditKey, Endpoint, Node, Reply, World, send, usd},
};

/// A pack is ten credits of $0.002.
fn small_packs(options: &mut Options) {
    options.config.credits.value_usd = usd("0.002");
    options.config.credits.packs = vec![10];
}

/// A key with one pack, and an offer at $0.003, which is two credits.
async fn funded(world: &World) -> (Node, Endpoint, Value, CreditKey) {
    let (node, endpoint) = (world.start_with(small_packs).await, Endpoint::start().await);
    world.enrol(&node, endpoint.offering("echo", "echo", "0.003")).await;
    let (offer, key) = (first_offer(&node).await, CreditKey::random());
    assert!(key.top_up(world, &node).await.output().is_some());
    (node, endpoint, offer, key)
}

async fn credits(key: &CreditKey, node: &Node) -> Value {
    key.balance(node).await.ok()["credits"].clone()
}

#[track_caller]
fn assert_problem(answer: &Answer, status: u16, code: &str) {
    assert_eq!((answer.status, &answer.body["code"]), (status, &json!(code)), "{}", answer.body);
    assert_eq!(answer.headers["content-type"], "application/problem+json");
    assert_eq!(answer.headers.contains_key("www-authenticate"), status == 401);
}

#[tokio::test]
async fn one_payment_buys_credits_and_only_a_delivery_spends_them() {
    let world = World::new().await;
    let (node, endpoint, offer, key) = funded(&world).await;
    assert_eq!(credits(&key, &node).await, 10);

    endpoint.next([Reply::Status(500), Reply::Body("")]);
    for _ in 0..2 {
        let job = CreditCall::new(&offer, json!({})).send(&node, &key).await.body;
        assert_eq!((&job["status"], &job["charged"]), (&json!("failed"), &json!(false)));
    }
    assert_eq!(credits(&key, &node).await, 10);

    let call = CreditCall::new(&offer, json!({ "n": 1 }));
    let job = call.send(&node, &key).await.body;
    assert_eq!((&job["output"], &job["charged"]), (&json!({ "n": 1 }), &json!(true)));
    assert_eq!(call.send(&node, &key).await.body, job);
    assert_eq!((credits(&key, &node).await, endpoint.seen().len()), (json!(8), 3));
    assert!(!format!("{:?}", endpoint.seen()).contains(&key.0));

    // The share is of the provider's price, and the rounding is the network's.
    let books = totals(&node).await;
    assert_eq!((books.credits, books.earned, books.revenue), (160_000, 24_000, 16_000));

    key.top_up(&world, &node).await;
    assert_eq!(credits(&key, &node).await, 18);
    assert_sound(&world, &node).await;
}

#[tokio::test]
async fn a_result_is_recovered_on_another_replica_without_the_key() {
    let world = World::new().await;
    let (node, _endpoint, offer, key) = funded(&world).await;
    let call = CreditCall::new(&offer, json!({ "n": 1 }));
    let answer = call.send(&node, &key).await;
    node.stop().await;

    let node = world.start_with(small_packs).await;
    let path = format!("/p/{}/jobs/{}/result", offer["listing_id"].as_str().unwrap(), call.id);
    let request = node.request("GET", &path, None).header("job-token", call.token.expose());
    assert_eq!(send(request, "").await.body["output"], json!({ "n": 1 }));
    assert_eq!(call.send(&node, &key).await.body["output"], answer.body["output"]);
    assert_eq!(credits(&key, &node).await, 8);
}

#[tokio::test]
async fn replicas_cannot_overdraw_an_account_between_them() {
    let world = World::new().await;
    let (first, endpoint, offer, key) = funded(&world).await;
    let nodes = [first, world.start_with(small_packs).await];

    let calls = [(); 16].map(|()| CreditCall::new(&offer, json!({})));
    let sent = calls.iter().zip(nodes.iter().cycle()).map(|(call, node)| call.send(node, &key));
    let (served, refused): (Vec<_>, Vec<_>) =
        join_all(sent).await.into_iter().partition(|it| it.body["status"] == "succeeded");
    assert_eq!((served.len(), endpoint.seen().len()), (5, 5));
    refused.iter().for_each(|answer| assert_problem(answer, 402, "insufficient_credits"));
    assert_eq!(key.balance(&nodes[1]).await.ok()["balance_atomic"], "0");
    assert_sound(&world, &nodes[0]).await;
}

#[tokio::test]
async fn a_key_that_cannot_pay_is_refused_again_without_the_writer() {
    let world = World::new().await;
    let (node, _endpoint, offer, old) = funded(&world).await;
    let (key, call) = (CreditKey::random(), || CreditCall::new(&offer, json!({})));
    node.post("/v1/credits/rotate", Some(&old.0), key.named()).await.ok();
    let paid = [(); 5].map(|()| call());
    join_all(paid.iter().map(|call| call.send(&node, &key))).await;
    let refusals = async || {
        let (short, replaced) = (call().send(&node, &key).await, call().send(&node, &old).await);
        let keyless = send(call().bare(&node, &key), "{}").await;
        assert_problem(&short, 402, "insufficient_credits");
        assert_problem(&replaced, 401, "invalid_credit_key");
        [short.body, replaced.body, keyless.body]
    };
    let first = refusals().await;

    let (holding, (release, released)) = (Arc::new(Semaphore::new(0)), std::sync::mpsc::channel());
    let (held, released) = (holding.clone(), parking_lot::Mutex::new(released));
    let hold = node.network.database.write(move |_| {
        held.add_permits(1);
        let _: Result<(), _> = released.lock().recv();
        Ok::<_, DatabaseError>(())
    });
    let (written, again) = tokio::join!(hold, async {
        let _release = release;
        holding.acquire().await.unwrap().forget();
        timeout(Duration::from_secs(30), refusals()).await
    });
    written.unwrap();
    assert_eq!(again.expect("a refusal waited for the writer"), first);

    // What it has paid for is still its own, and new credits count at once, from any replica.
    for key in [&key, &old] {
        assert_eq!(paid[4].send(&node, key).await.body["status"], "succeeded");
    }
    key.top_up(&world, &world.start_with(small_packs).await).await;
    assert_eq!(call().send(&node, &key).await.body["status"], "succeeded");
}

#[tokio::test]
async fn a_replaced_key_stops_at_once_everywhere_and_its_running_call_still_ends() {
    let world = World::new().await;
    let (node, endpoint, offer, old) = funded(&world).await;
    let (other, new) = (world.start_with(small_packs).await, CreditKey::random());
    let gate = Arc::new(Semaphore::new(0));
    endpoint.next([Reply::Gated(gate.clone())]);
    let rotate = async |from: &CreditKey, to: &CreditKey| {
        other.post("/v1/credits/rotate", Some(&from.0), to.named()).await
    };

    let running = CreditCall::new(&offer, json!({}));
    let (answer, ()) = tokio::join!(running.send(&node, &old), async {
        endpoint.wait_for_calls(1).await;
        rotate(&old, &new).await.ok();
        let funds = new.balance(&node).await.ok();
        assert_eq!((&funds["credits"], &funds["reserved_atomic"]), (&json!(8), &json!("40000")));
        gate.add_permits(1);
    });
    assert_eq!(answer.body["status"], "succeeded");

    let next = CreditCall::new(&offer, json!({}));
    assert_problem(&next.send(&node, &old).await, 401, "invalid_credit_key");
    old.balance(&node).await.refused(401, "invalid_credit_key");
    assert_eq!(next.send(&node, &new).await.body["status"], "succeeded");
    assert_eq!(credits(&new, &node).await, 6);

    // Its answer may have been lost.
    rotate(&old, &new).await.ok();
    rotate(&old, &CreditKey::random()).await.refused(401, "invalid_credit_key");
    rotate(&new, &old).await.refused(409, "credit_key_taken");
    assert!(old.top_up(&world, &node).await.output().is_none());
    assert_eq!(world.devnet.usdc_balance(world.pay_to), usd("0.02"));
    assert_sound(&world, &node).await;
}

#[tokio::test]
async fn a_wrong_key_hash_or_listing_is_refused_and_costs_nothing() {
    let world = World::new().await;
    let (node, endpoint, offer, key) = funded(&world).await;
    let call = CreditCall::new(&offer, json!({}));
    for wrong in [CreditKey::random(), CreditKey(Digest::of(&key.0).to_string())] {
        assert_problem(&call.send(&node, &wrong).await, 401, "invalid_credit_key");
    }
    node.get("/v1/credits/balance", None).await.refused(401, "invalid_credit_key");

    for listing in ["credit-packs", "nothing", "%FF"] {
        let path = format!("/v1/credits/calls/{listing}/services/credits-10/jobs");
        assert_problem(
            &node.post(&path, Some(&key.0), key.named()).await,
            404,
            "service_not_found",
        );
    }
    for body in [json!({ "key_hash": key.0 }), CreditKey(String::new()).named(), json!({})] {
        let pack = node.post("/v1/credits/packs/services/credits-10/jobs", None, body.clone());
        assert_problem(&pack.await, 400, "invalid_input");
        let rotation = node.post("/v1/credits/rotate", Some(&key.0), body).await;
        assert!(!rotation.refused(400, "invalid_request").contains(&key.0));
    }
    assert_eq!((credits(&key, &node).await, endpoint.seen().len()), (json!(10), 0));
}

#[tokio::test]
async fn a_provider_knows_an_account_by_one_name_across_rotations() {
    let world = World::new().await;
    let (node, endpoint, offer, old) = funded(&world).await;
    let new = CreditKey::random();
    CreditCall::new(&offer, json!({})).send(&node, &old).await;
    let rotated = node.post("/v1/credits/rotate", Some(&old.0), new.named()).await.ok();
    CreditCall::new(&offer, json!({})).send(&node, &new).await;
    let names: Vec<_> = endpoint.seen().iter().map(|it| it.body["account_id"].clone()).collect();
    assert_eq!(names, vec![rotated["account_id"].clone(); 2]);
}
