use std::time::Duration;

use stellar_agent_chain::{Keypair, Transfer, sign_payment};
use stellar_agent_devnet::Devnet;
use stellar_agent_facilitator::provision::Provisioner;
use stellar_agent_facilitator::{Facilitator, Problem, Settings};
use stellar_agent_protocol::Amount;
use stellar_agent_protocol::x402::{SettleResponse, reason};

use crate::support::{BUYERS_FUNDS, NETWORK, PRICE, World, assert_unsettled, request};

const RETRYABLE: &str = reason::TRANSACTION_SUBMISSION_RETRYABLE;

#[tokio::test]
async fn the_bid_follows_the_going_rate() {
    let world = World::new(1).await;
    world.devnet.faults().fee_floor(20_000);
    world.devnet.close_ledger();
    let call = world.start_settling(&world.payment().await);
    world.devnet.wait_for_pending(1).await;
    world.devnet.close_ledger();
    world.assert_paid(1);
    assert!(call.await.unwrap().success);
}

#[tokio::test]
async fn a_going_rate_over_the_cap_is_refused_with_both_figures() {
    let world = World::new(1).await;
    world.devnet.faults().fee_floor(200_000);
    world.devnet.close_ledger();
    let payment = world.payment().await;
    let simulation = payment.simulate(&world.rpc).await.unwrap().unwrap();
    let fee = simulation.transaction_data.resource_fee + 400_000;
    let figures = format!("{fee} stroops, over this facilitator's cap of 250000");
    world.assert_refused(&request(&payment), reason::FEE_EXCEEDS_MAXIMUM, &figures).await;
}

#[tokio::test]
async fn the_budget_counts_fees_in_flight_and_then_those_paid() {
    const BUDGET: u64 = 100_000;
    let world =
        World::with_settings(8, Settings { daily_budget: BUDGET, ..Settings::default() }).await;
    assert_eq!(world.facilitator.status().problem, None, "a budget under the cap still pays");
    let mut sent = Vec::new();
    let refusal = loop {
        let mut call = world.start_settling(&world.payment().await);
        tokio::select! {
            () = world.devnet.wait_for_pending(sent.len() + 1) => sent.push(call),
            refusal = &mut call => break refusal.unwrap(),
        }
        assert!(sent.len() < 8, "the budget stopped nothing");
    };
    assert_unsettled(&refusal, RETRYABLE, "daily budget of 100000");
    assert!(!sent.is_empty());
    for call in sent {
        assert!(world.finish(call).await.success);
    }
    while world.settle(&world.payment().await).await.success {}

    let status = world.facilitator.status();
    assert_eq!(
        (status.spent_today, status.problem),
        (world.fees_paid(), Some(Problem::BudgetSpent))
    );
    assert!(status.spent_today <= BUDGET);
    let outage = world.facilitator.verify(&request(&world.payment().await)).await.unwrap_err();
    assert!(outage.to_string().contains("daily budget"), "{outage}");
}

#[tokio::test]
async fn a_transaction_that_fails_is_explained_and_counts_against_the_budget() {
    let world = World::new(1).await;
    let everything = Transfer { amount: BUYERS_FUNDS, ..world.transfer() };
    world.devnet.faults().delay_next_transactions(1, 1);
    let late = world.start_settling(&world.sign(world.authorize(everything)).await);
    world.devnet.wait_for_pending(1).await;

    // The payer spends the money elsewhere first.
    world.settle_elsewhere_first(&world.payment().await).await;

    assert_unsettled(&late.await.unwrap(), reason::TRANSACTION_FAILED, "balance is too low");
    assert!(world.fees_paid() > 0);
    assert_eq!(world.facilitator.status().spent_today, world.fees_paid());
    // It used its sequence number too.
    assert!(world.settle(&world.payment().await).await.success);
}

#[tokio::test]
async fn only_the_payments_that_a_balance_covers_together_are_sent() {
    let world = World::new(8).await;
    let amount = Amount::try_from(BUYERS_FUNDS.units() / 2).unwrap();
    let mut calls = Vec::new();
    for _ in 0..8 {
        let payment = world.sign(world.authorize(Transfer { amount, ..world.transfer() })).await;
        calls.push(world.start_settling(&payment));
        world.wait_until_claimed(&payment).await;
    }
    world.devnet.wait_for_pending(2).await;
    world.devnet.close_ledger();
    let mut successes = 0;
    for call in calls {
        match world.finish(call).await {
            response if response.success => successes += 1,
            refusal => assert_unsettled(&refusal, reason::SIMULATION_FAILED, "balance is too low"),
        }
    }
    assert_eq!(successes, 2);
    assert_eq!(world.devnet.usdc_balance(world.seller.account()), BUYERS_FUNDS);
}

#[tokio::test]
async fn small_payments_and_hasty_payers_are_turned_away() {
    let settings = Settings { min_amount: PRICE, payer_rate_limit: Some(1), ..Settings::default() };
    let world = World::with_settings(1, settings).await;
    let dust = Transfer { amount: Amount::from_units(1), ..world.transfer() };
    let dust = request(&world.sign(world.authorize(dust)).await);
    world.assert_refused(&dust, reason::INVALID_PAYMENT_REQUIREMENTS, "minimum of 100000").await;

    // A stranger cannot use up the payer's allowance.
    let forgery = sign_payment(
        stellar_agent_protocol::Network::Pubnet,
        &world.buyer,
        &world.authorize(world.transfer()),
    )
    .await;
    assert!(!world.settle(&forgery.unwrap()).await.success);
    // Nor does verifying.
    let payment = world.payment().await;
    for _ in 0..2 {
        assert!(world.facilitator.verify(&request(&payment)).await.unwrap().is_valid);
    }
    assert!(world.settle(&payment).await.success);
    world
        .assert_refused(&request(&world.payment().await), RETRYABLE, "1 settlements a minute")
        .await;

    let back =
        Transfer { from: world.transfer().to, to: world.transfer().from, ..world.transfer() };
    let back = sign_payment(NETWORK, &world.seller, &world.authorize(back)).await.unwrap();
    assert!(world.settle(&back).await.success);
}

#[tokio::test]
async fn a_fee_payer_with_only_its_reserve_is_an_outage_to_verify() {
    let devnet = Devnet::builder().ledger_interval(Duration::from_millis(200));
    let world = World::on(devnet, 1, Settings::default()).await;
    let poor = Keypair::random();
    let provisioner = Provisioner::new(world.rpc.clone(), world.fee_payer.clone()).await.unwrap();
    provisioner.create(std::slice::from_ref(&poor)).await.unwrap();
    let start =
        Facilitator::start(world.rpc.clone(), poor, world.channels.clone(), Settings::default());
    let facilitator = start.await.unwrap();
    let outage = facilitator.verify(&request(&world.payment().await)).await.unwrap_err();
    assert!(outage.to_string().contains("too little XLM"), "{outage}");
}

/// Our transaction fails because a stranger's made the same payment first.
async fn lose_a_race(world: &World) -> SettleResponse {
    let payment = world.payment().await;
    world.devnet.faults().delay_next_transactions(1, 1);
    let late = world.start_settling(&payment);
    world.devnet.wait_for_pending(1).await;
    world.settle_elsewhere_first(&payment).await;
    late.await.unwrap()
}

#[tokio::test]
async fn a_failure_warns_that_another_transaction_may_have_paid() {
    let world = World::new(1).await;
    let advice =
        "already spent; another transaction may have made this payment, so check the chain";
    assert_unsettled(&lose_a_race(&world).await, reason::TRANSACTION_FAILED, advice);
    world.assert_paid(1);
}

#[tokio::test]
async fn a_payer_on_probation_is_served_in_order_and_shows_in_the_queue() {
    let world = World::new(4).await;
    assert!(!lose_a_race(&world).await.success);
    let mut calls = vec![world.start_settling(&world.payment().await)];
    world.devnet.wait_for_pending(1).await;
    for waiting in 1..=5 {
        calls.push(world.start_settling(&world.payment().await));
        world.wait_until(|status| (status.queued, status.free_channels) == (waiting, 3)).await;
    }
    for (place, call) in (1..).zip(calls) {
        let hash = world.finish(call).await.transaction_hash();
        assert_eq!(hash, Some(world.devnet.transfers()[place].hash));
    }
    assert_eq!(world.facilitator.status().queued, 0);
}
