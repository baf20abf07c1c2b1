//! The chain decides, whatever the facilitator says.

use axum::http::StatusCode;
use serde_json::json;
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::Digest;
use stellar_agent_provider_kit::{PaymentState, Service, database::params};

use crate::world::{Call, Gate, Seller, Settle, Verify, World, echo, on_success};

fn both_charges() -> [Service; 2] {
    [echo(), on_success(echo())]
}

#[tokio::test]
async fn a_busy_facilitator_is_offered_the_same_payment_until_it_settles() {
    for (service, is_upfront) in both_charges().into_iter().zip([true, false]) {
        let (world, call) = (World::new().await, Call::new());
        let seller = world.sell(service).await;
        world.facilitator.settles(Settle::busy());
        let held = tokio::spawn(call.paid(&seller, &world.payment().await));

        world.facilitator.wait_for_offers(3).await;
        for meanwhile in [call.result(&seller).await, call.unpaid(&seller).await] {
            match is_upfront {
                true => meanwhile.assert_problem(409, "request_in_progress"),
                false => meanwhile.assert_job("running", false),
            }
        }
        world.facilitator.settles(Settle::Honestly);
        held.await.unwrap().assert_job("succeeded", true);

        let offers = world.facilitator.offers();
        assert!(offers.iter().all(|offer| offer == &offers[0]));
        assert_eq!(world.times_paid(), 1);
    }
}

#[tokio::test]
async fn a_transfer_that_lands_is_delivered_whatever_the_facilitator_answers() {
    for fault in [
        Settle::LandsButSays(
            StatusCode::OK,
            Settle::refusal("settle_exact_stellar_transaction_failed"),
        ),
        Settle::LandsButSays(StatusCode::BAD_GATEWAY, json!("cut off")),
        Settle::LandsAndHangs,
    ] {
        for service in both_charges() {
            let world = World::new().await;
            let seller = world.sell(service).await;
            world.facilitator.settles(fault.clone());
            let answer = Call::new().paid(&seller, &world.payment().await).await;
            answer.assert_job("succeeded", true);
            assert_eq!(
                answer.body["payment"]["transaction"],
                world.devnet.transfers()[0].hash.to_string()
            );
            assert_eq!(world.times_paid(), 1);
        }
    }
}

#[tokio::test]
async fn a_false_success_releases_nothing_even_with_another_jobs_transaction() {
    for is_upfront in [true, false] {
        let (world, gate, call) = (World::new().await, Gate::closed(), Call::new());
        gate.let_through(2);
        let seller =
            world.sell(if is_upfront { gate.echo() } else { on_success(gate.echo()) }).await;
        let honest = Call::new();
        honest.paid(&seller, &world.payment().await).await;
        let receipt = world.reaches("succeeded", &honest, &seller).await.body["payment"].clone();

        world.facilitator.settles(Settle::false_success(receipt["transaction"].as_str().unwrap()));
        let payment = world.payment().await;
        tokio::spawn(call.paid(&seller, &payment));
        world.facilitator.wait_for_offers(3).await;
        world.outlive(&payment);

        world.reaches("failed", &call, &seller).await.assert_failed("payment_failed", false);
        assert_eq!(
            (gate.arrivals().len(), world.times_paid()),
            (if is_upfront { 1 } else { 2 }, 1)
        );
    }
}

#[tokio::test]
async fn a_seller_may_take_the_facilitators_word() {
    let world = World::new().await;
    let seller = world.sell_with(world.settings().trust_facilitator(true), echo()).await;
    world.facilitator.settles(Settle::false_success(&"ab".repeat(32)));
    Call::new().paid(&seller, &world.payment().await).await.assert_job("succeeded", true);
    assert_eq!(world.times_paid(), 0);
}

#[tokio::test]
async fn an_unanswered_settlement_is_decided_with_no_ledger_after_its_own() {
    for service in both_charges() {
        let world = World::on(Devnet::builder().manual_ledgers()).await;
        let (seller, call) = (world.sell(service).await, Call::new());
        world.facilitator.settles(Settle::LandsAndHangs);
        let payment = world.payment().await;
        let held = tokio::spawn(call.paid(&seller, &payment));
        world.devnet.wait_for_pending(1).await;
        let landed_in = world.devnet.close_ledger();

        held.await.unwrap().assert_job("succeeded", true);
        assert_eq!((world.devnet.latest_ledger(), world.times_paid()), (landed_in, 1));
    }
}

#[tokio::test]
async fn when_offers_end_the_job_is_uncertain_and_only_the_chain_ends_it() {
    for (service, lands) in
        both_charges().into_iter().flat_map(|it| [(it.clone(), true), (it, false)])
    {
        let (world, call) = (World::new().await, Call::new());
        let settings = world.settings().settle_timeout(std::time::Duration::from_millis(300));
        let seller = world.sell_with(settings, service).await;
        world.facilitator.settles(Settle::Hangs);
        let payment = world.payment().await;
        call.paid(&seller, &payment).await.assert_job("payment_uncertain", "unknown");

        world.devnet.wait_for_ledger(world.devnet.latest_ledger() + 3).await;
        call.paid(&seller, &world.payment().await).await.assert_job("payment_uncertain", "unknown");
        if lands {
            world.facilitator.land(&payment).await;
            world.reaches("succeeded", &call, &seller).await.assert_job("succeeded", true);
        } else {
            world.outlive(&payment);
            world.reaches("failed", &call, &seller).await.assert_failed("payment_failed", false);
        }
        assert_eq!(world.times_paid(), usize::from(lands));
    }
}

#[tokio::test]
async fn a_nonce_spent_on_something_else_pays_for_nothing() {
    let (world, gate, call) = (World::new().await, Gate::closed(), Call::new());
    let seller = world.sell(on_success(gate.echo())).await;
    let payment = world.payment().await;
    call.paid(&seller, &payment).await.assert_job("running", false);

    let elsewhere = stellar_agent_chain::Keypair::random().account();
    world.devnet.fund(elsewhere, stellar_agent_protocol::Amount::ZERO).await.unwrap();
    let decoy = world.payment_by(&world.payer, |it| {
        it.nonce = payment.authorization.nonce;
        it.transfer.to = elsewhere.into();
    });
    let mut decoy = decoy.await;
    decoy.accepted.pay_to = elsewhere.into();
    world.facilitator.land(&decoy).await;
    gate.let_through(1);
    world.facilitator.wait_for_offers(1).await;
    world.outlive(&payment);
    world.reaches("failed", &call, &seller).await.assert_failed("payment_failed", false);
}

#[tokio::test]
async fn an_rpc_outage_withholds_the_output_and_refuses_new_jobs_until_it_ends() {
    let (world, gate, call) = (World::new().await, Gate::closed(), Call::new());
    let seller = world.sell(on_success(gate.echo())).await;
    let payment = world.payment().await;
    call.paid(&seller, &payment).await.assert_job("running", false);
    world.facilitator.land(&payment).await;

    world.devnet.faults().rpc_down(true);
    gate.let_through(1);
    let refused = world
        .eventually(async || Some(Call::new().unpaid(&seller).await).filter(|it| it.status != 402));
    refused.await.assert_problem(503, "unavailable");
    assert_eq!(call.result(&seller).await.status, 202);

    world.devnet.faults().rpc_down(false);
    world.reaches("succeeded", &call, &seller).await.assert_job("succeeded", true);
    assert_eq!(world.times_paid(), 1);
}

#[tokio::test]
async fn the_payment_of_a_failed_job_is_watched_and_owed_back_if_it_lands() {
    let world = World::new().await;
    let seller = world.sell(on_success(echo())).await;
    let books = seller.provider.books();
    let (landing, lapsing) = (world.payment().await, world.payment().await);
    let calls = [(); 2].map(|()| Call::with_input(json!({ "text": "fail" })));
    for (call, payment) in calls.iter().zip([&landing, &lapsing]) {
        call.paid(&seller, payment).await.assert_failed("service_failed", false);
    }
    assert!(
        books.sales(0, 10).await.unwrap().iter().all(|sale| sale.payment == PaymentState::Open)
    );

    world.facilitator.land(&landing).await;
    world.outlive(&lapsing);
    let decided = world.eventually(async || {
        Some(books.sales(0, 10).await.unwrap())
            .filter(|it| it.iter().all(|it| it.payment != PaymentState::Open))
    });
    let decided: Vec<_> =
        decided.await.iter().map(|sale| (sale.payment, sale.refund_owed)).collect();
    assert_eq!(decided, [(PaymentState::Paid, true), (PaymentState::Unpaid, false)]);
    assert_eq!(books.refunds_owed(0, 10).await.unwrap()[0].job_id, calls[0].id());
    calls[0].result(&seller).await.assert_failed("service_failed", false);
}

async fn departure_is_noticed(world: &World, seller: &Seller) {
    let database = seller.provider.engine().database();
    let left = || {
        database.read(|tx| tx.one("SELECT seq FROM jobs WHERE holder = 3", params![], |_| Ok(())))
    };
    world.eventually(async || left().await.unwrap()).await;
}

#[tokio::test]
async fn a_buyer_who_leaves_without_a_token_is_not_charged() {
    let (world, gate) = (World::new().await, Gate::closed());
    let seller = world.sell(on_success(gate.echo()).hold(Service::MAX_HOLD)).await;
    tokio::select! {
        answer = Call::keyless().paid(&seller, &world.payment().await) => panic!("{answer:?}"),
        () = gate.wait_for_arrivals(1) => {}
    }
    let id = gate.arrivals()[0].id();
    departure_is_noticed(&world, &seller).await;
    gate.let_through(1);

    let books = seller.provider.books();
    let sale = world.eventually(async || {
        books.sales(0, 1).await.unwrap().pop().filter(|it| it.failure.is_some())
    });
    assert_eq!(sale.await.job_id, id);
    assert_eq!((world.facilitator.offers().len(), world.times_paid()), (0, 0));
}

#[tokio::test]
async fn goods_that_the_bookkeeper_delivers_need_no_token() {
    let (world, gate) = (World::new().await, Gate::closed());
    let seller = world.sell(gate.echo().hold(Service::MAX_HOLD).delivered_by_bookkeeper()).await;
    tokio::select! {
        answer = Call::keyless().paid(&seller, &world.payment().await) => panic!("{answer:?}"),
        () = gate.wait_for_arrivals(1) => {}
    }
    departure_is_noticed(&world, &seller).await;
    gate.let_through(1);
    let books = seller.provider.books();
    let sale = world.eventually(async || {
        let sale = books.sales(0, 1).await.unwrap().pop();
        sale.filter(|it| it.status == Some(stellar_agent_protocol::JobStatus::Succeeded))
    });
    assert_eq!((sale.await.refund_owed, world.times_paid()), (false, 1));
}

#[tokio::test]
async fn a_buyer_who_leaves_without_a_token_after_paying_is_owed_a_refund() {
    let (world, gate) = (World::new().await, Gate::closed());
    let seller = world.sell(gate.echo().hold(Service::MAX_HOLD)).await;
    tokio::select! {
        answer = Call::keyless().paid(&seller, &world.payment().await) => panic!("{answer:?}"),
        () = gate.wait_for_arrivals(1) => {}
    }
    departure_is_noticed(&world, &seller).await;
    gate.let_through(1);
    let books = seller.provider.books();
    let owed = world.eventually(async || books.refunds_owed(0, 1).await.unwrap().pop()).await;
    assert_eq!((owed.job_id, world.times_paid()), (gate.arrivals()[0].id(), 1));

    let refund = Digest([9; 32]);
    assert!(books.mark_refunded(owed.job_id, refund).await.unwrap());
    assert!(!books.mark_refunded(owed.job_id, Digest([8; 32])).await.unwrap());
    assert!(books.refunds_owed(0, 1).await.unwrap().is_empty());
    assert_eq!(books.sales(0, 1).await.unwrap()[0].refund, Some(refund));
}

#[tokio::test]
async fn a_buyer_who_was_handed_its_token_is_charged_and_served_later() {
    let (world, gate) = (World::new().await, Gate::closed());
    let seller = world.sell(on_success(gate.echo())).await;
    let accepted = Call::keyless().paid(&seller, &world.payment().await).await;
    accepted.assert_job("running", false);

    gate.let_through(1);
    world
        .reaches("succeeded", &Call::from_answer(&accepted), &seller)
        .await
        .assert_job("succeeded", true);
    assert!(seller.provider.books().refunds_owed(0, 1).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_wrong_facilitator_cannot_pass_off_an_old_transfer_or_a_far_expiry() {
    let (world, gate) = (World::new().await, Gate::closed());
    let old = world.payment().await;
    world.facilitator.land(&old).await;
    let seller = world.sell(gate.echo()).await;
    world.facilitator.verifies(Verify::Says(StatusCode::OK, json!({ "isValid": true })));
    world.facilitator.settles(Settle::false_success(&world.devnet.transfers()[0].hash.to_string()));
    Call::new().paid(&seller, &old).await.assert_failed("payment_failed", false);

    let lasting = world.payment_by(&world.payer, |it| it.expiration_ledger += 100_000).await;
    let refused = Call::new().paid(&seller, &lasting).await;
    assert_eq!(refused.body["error"], "invalid_exact_stellar_signature_expiration_too_far");
    assert!(gate.arrivals().is_empty());
}

#[tokio::test]
async fn an_offer_that_is_never_answered_is_made_again() {
    let world = World::new().await;
    let seller = world.sell(on_success(echo())).await;
    world.facilitator.settles(Settle::Hangs);
    let call = Call::new();
    tokio::spawn(call.paid(&seller, &world.payment().await));
    world.facilitator.wait_for_offers(1).await;
    world.facilitator.settles(Settle::Honestly);
    world.reaches("succeeded", &call, &seller).await;
}

#[tokio::test]
async fn a_job_stays_uncertain_until_an_rpc_remembers_its_ledger() {
    let (world, call) = (World::new().await, Call::new());
    let settings = world.settings().settle_timeout(std::time::Duration::from_millis(100));
    let stopped = world.sell_with(settings, echo()).await;
    world.facilitator.settles(Settle::Hangs);
    let payment = world.payment().await;
    call.paid(&stopped, &payment).await.assert_job("payment_uncertain", "unknown");
    stopped.provider.engine().shutdown().await;
    world.facilitator.land(&payment).await;
    world.outlive(&payment);

    world.devnet.faults().history(20);
    let seller = world.sell(echo()).await;
    world.devnet.wait_for_ledger(world.devnet.latest_ledger() + 10).await;
    call.result(&seller).await.assert_job("payment_uncertain", "unknown");
    world.devnet.faults().clear();
    world.reaches("succeeded", &call, &seller).await;
}
