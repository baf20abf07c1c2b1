//! A payment that the facilitator has seen buys its job or is owed back, whoever submits it.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use futures_util::future::join_all;
use serde_json::{Value, json};
use stellar_agent_protocol::x402::reason;
use stellar_agent_provider_kit::{Sale, database::params};

use crate::world::{Answer, Call, Gate, PRICE, Seller, Settle, Verify, World, echo, on_success};

fn invalid() -> Value {
    json!({ "isValid": false, "invalidReason": "insufficient_funds" })
}

fn lands_then_fails() -> Verify {
    Verify::LandsButSays(StatusCode::BAD_GATEWAY, json!("cut off"))
}

#[track_caller]
fn assert_already_used(answer: &Answer) {
    assert_eq!((answer.status, &answer.body["error"]), (402, &json!(reason::PAYMENT_ALREADY_USED)));
}

async fn refund_owed(world: &World, seller: &Seller) -> Sale {
    let books = seller.provider.books();
    world.eventually(async || books.refunds_owed(0, 1).await.unwrap().pop()).await
}

async fn presented(seller: &Seller) -> i64 {
    let (database, sql) =
        (seller.provider.engine().database(), "SELECT COUNT(*) FROM job_presented");
    database.read(|tx| tx.one(sql, params![], |row| row.get(0))).await.unwrap().unwrap()
}

#[tokio::test]
async fn a_repeat_gets_its_job_although_the_payment_was_spent_at_verification() {
    for service in [echo(), on_success(echo())] {
        let world = World::new().await;
        let (seller, call, payment) =
            (world.sell(service).await, Call::new(), world.payment().await);
        world.facilitator.verifies(lands_then_fails());
        call.paid(&seller, &payment).await.assert_problem(503, "unavailable");
        world.facilitator.verifies(Verify::Honestly);
        call.paid(&seller, &payment).await.assert_job("succeeded", true);
        assert_eq!((world.times_paid(), presented(&seller).await), (1, 0));
    }
}

#[tokio::test]
async fn without_a_token_a_repeat_cannot_be_told_from_a_copy_so_the_payment_is_owed_back() {
    let world = World::new().await;
    let (seller, payment) = (world.sell(echo()).await, world.payment().await);
    world.facilitator.verifies(lands_then_fails());
    Call::keyless().paid(&seller, &payment).await.assert_problem(503, "unavailable");
    world.facilitator.verifies(Verify::Says(StatusCode::OK, json!({ "isValid": true })));
    assert_already_used(&Call::keyless().paid(&seller, &payment).await);
    world.outlive(&payment);
    assert_eq!(refund_owed(&world, &seller).await.amount, PRICE);
}

#[tokio::test]
async fn a_buyer_without_a_token_can_repeat_an_unspent_payment_for_the_same_input() {
    let world = World::new().await;
    let (seller, payment) = (world.sell(echo()).await, world.payment().await);
    world.facilitator.verifies(Verify::Says(StatusCode::BAD_GATEWAY, json!("cut off")));
    Call::keyless().paid(&seller, &payment).await.assert_problem(503, "unavailable");
    world.facilitator.verifies(Verify::Honestly);
    assert_already_used(&Call::with_input(json!({ "text": "mine" })).paid(&seller, &payment).await);
    Call::keyless().paid(&seller, &payment).await.assert_job("succeeded", true);
}

#[tokio::test]
async fn a_job_is_watched_for_as_long_as_any_signature_of_its_nonce_lives() {
    let (world, call) = (World::new().await, Call::new());
    let (seller, late) = (world.sell(on_success(echo())).await, world.payment().await);
    let early = world.payment_by(&world.payer, |it| {
        it.nonce = late.authorization.nonce;
        it.expiration_ledger -= 300;
    });
    let early = early.await;
    world.facilitator.verifies(Verify::Says(StatusCode::BAD_GATEWAY, json!("cut off")));
    call.paid(&seller, &late).await.assert_problem(503, "unavailable");
    world.facilitator.verifies(Verify::Honestly);
    world.facilitator.settles(Settle::busy());
    tokio::spawn(call.paid(&seller, &early));
    world.facilitator.wait_for_offers(1).await;

    world.outlive(&early);
    world.devnet.wait_for_ledger(world.devnet.latest_ledger() + 10).await;
    world.facilitator.land(&late).await;
    world.reaches("succeeded", &call, &seller).await;
}

#[tokio::test]
async fn a_flood_of_bad_payments_is_not_passed_on_to_the_rpc() {
    let world = World::new().await;
    let seller = world.sell(echo()).await;
    let lasting = world.payment_by(&world.payer, |it| it.expiration_ledger += 100_000).await;
    let flood = join_all((0..300).map(|_| Call::new().paid(&seller, &lasting))).await;
    let statuses: BTreeSet<_> = flood.iter().map(|answer| answer.status).collect();
    assert_eq!(statuses, [402, 503].into());
    Call::new().paid(&seller, &world.payment().await).await.assert_job("succeeded", true);
}

#[tokio::test]
async fn a_payment_that_was_spent_and_called_invalid_is_owed_back() {
    let (world, gate, call) = (World::new().await, Gate::closed(), Call::new());
    let seller = world.sell(gate.echo()).await;
    let payment = world.payment().await;
    world.facilitator.verifies(Verify::LandsButSays(StatusCode::OK, invalid()));
    assert_eq!(call.paid(&seller, &payment).await.status, 402);

    world.outlive(&payment);
    let owed = refund_owed(&world, &seller).await;
    let transfer = world.devnet.transfers()[0].hash;
    assert_eq!((owed.job_id, owed.amount, owed.transaction), (call.id(), PRICE, Some(transfer)));
    call.result(&seller).await.assert_failed("payment_failed", false);
    assert!(gate.arrivals().is_empty());
}

#[tokio::test]
async fn a_payment_spent_while_its_provider_dies_is_owed_back_after_the_restart() {
    let world = World::new().await;
    let (crashing, payment) = (world.sell(echo()).await, world.payment().await);
    world.facilitator.verifies(Verify::LandsAndHangs);
    tokio::select! {
        answer = Call::keyless().paid(&crashing, &payment) => panic!("{answer:?}"),
        _ = world.eventually(async || world.devnet.transfers().pop()) => drop(crashing),
    }
    world.outlive(&payment);
    assert_eq!(refund_owed(&world, &world.sell(echo()).await).await.amount, PRICE);
}

#[tokio::test]
async fn the_refund_is_owed_even_if_another_payment_bought_a_job_with_that_id() {
    let (world, call) = (World::new().await, Call::new());
    let (seller, first) = (world.sell(echo()).await, world.payment().await);
    world.facilitator.verifies(Verify::LandsButSays(StatusCode::OK, invalid()));
    assert_eq!(call.paid(&seller, &first).await.status, 402);
    world.facilitator.verifies(Verify::Honestly);
    call.paid(&seller, &world.payment().await).await.assert_job("succeeded", true);

    world.outlive(&first);
    assert_ne!(refund_owed(&world, &seller).await.job_id, call.id());
    call.result(&seller).await.assert_job("succeeded", true);
}

#[tokio::test]
async fn nobody_else_buys_with_a_payment_that_the_facilitator_has_seen() {
    let (world, call) = (World::new().await, Call::new());
    let (seller, payment) = (world.sell(echo()).await, world.payment().await);
    world.facilitator.verifies(Verify::Says(StatusCode::BAD_GATEWAY, json!("cut off")));
    call.paid(&seller, &payment).await.assert_problem(503, "unavailable");

    world.facilitator.verifies(Verify::Says(StatusCode::OK, json!({ "isValid": true })));
    assert_already_used(&Call::with_input(json!({ "text": "mine" })).paid(&seller, &payment).await);
    for has_landed in [false, true] {
        if has_landed {
            world.facilitator.land(&payment).await;
        }
        assert_already_used(&Call::new().paid(&seller, &payment).await);
        assert_already_used(&Call::keyless().paid(&seller, &payment).await);
    }
    call.paid(&seller, &payment).await.assert_job("succeeded", true);
}

#[tokio::test]
async fn a_nonce_that_is_signed_again_is_watched_until_its_last_expiry() {
    let (world, call) = (World::new().await, Call::new());
    let (seller, late) = (world.sell(echo()).await, world.payment().await);
    let early = world.payment_by(&world.payer, |it| {
        it.nonce = late.authorization.nonce;
        it.expiration_ledger -= 300;
    });
    let early = early.await;
    let witness = world.payment_by(&world.payer, |it| it.expiration_ledger -= 290).await;
    world.facilitator.verifies(Verify::Says(StatusCode::OK, invalid()));
    for payment in [&early, &late, &early, &witness] {
        assert_eq!(call.paid(&seller, payment).await.body["error"], "insufficient_funds");
    }
    world.outlive(&witness);
    world.eventually(async || (presented(&seller).await < 2).then_some(())).await;

    world.facilitator.land(&late).await;
    world.outlive(&late);
    assert_eq!(refund_owed(&world, &seller).await.job_id, call.id());
}

#[tokio::test]
async fn refused_payments_and_copies_of_old_transfers_leave_nothing_behind() {
    let world = World::new().await;
    let old = world.payment().await;
    world.facilitator.land(&old).await;
    let (seller, unspent) = (world.sell(echo()).await, world.payment().await);
    world.facilitator.verifies(Verify::Says(StatusCode::OK, invalid()));
    for payment in [&old, &unspent] {
        let call = Call::new();
        for _ in 0..2 {
            assert_eq!(call.paid(&seller, payment).await.body["error"], "insufficient_funds");
        }
    }
    assert_eq!(presented(&seller).await, 2);

    world.outlive(&unspent);
    world.eventually(async || (presented(&seller).await == 0).then_some(())).await;
    assert!(seller.provider.books().sales(0, 1).await.unwrap().is_empty());
}
