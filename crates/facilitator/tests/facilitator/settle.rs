use std::collections::HashSet;
use std::time::Duration;

use stellar_agent_chain::{Keypair, Transfer, xdr};
use stellar_agent_facilitator::{Facilitator, Settings, SetupError};
use stellar_agent_protocol::x402::{SettleResponse, reason};

use crate::support::{
    BUYERS_FUNDS, NETWORK, World, assert_unsettled, decode, encode, request, request_for,
};

#[tokio::test]
async fn a_settlement_moves_the_money_and_costs_the_buyer_no_fee() {
    let world = World::new(1).await;
    let xlm = |key: &Keypair| world.devnet.xlm_balance(key.account()).unwrap();
    let (buyer_before, channel_before) = (xlm(&world.buyer), xlm(&world.channels[0]));
    let response = world.settle(&world.payment().await).await;

    let transfer = world.devnet.transfers()[0];
    assert_eq!(response, SettleResponse::settled(NETWORK, transfer.hash, transfer.from));
    world.assert_paid(1);
    assert_eq!(xlm(&world.buyer), buyer_before);
    assert!(xlm(&world.channels[0]) < channel_before);
}

#[tokio::test]
async fn the_payers_envelope_does_not_set_our_fee() {
    let world = World::new(1).await;
    let payment = world.payment().await;
    let greedy = encode(xdr::Transaction { fee: u32::MAX, ..payment.transaction().clone() });
    let hash = world.settle(&decode(&greedy)).await.transaction_hash().unwrap();
    let record = world.rpc.get_transaction(hash).await.unwrap().found.unwrap();
    let xdr::TransactionEnvelope::Tx(sent) = record.envelope.decode().unwrap() else {
        panic!("no fee bump was made");
    };
    assert!(sent.tx.fee <= Settings::default().max_fee);
}

#[tokio::test]
async fn a_replay_is_refused_also_by_a_facilitator_that_never_saw_the_payment() {
    let mut world = World::new(1).await;
    let payment = world.payment().await;
    assert!(world.settle(&payment).await.success);
    world.assert_refused(&request(&payment), reason::SIMULATION_FAILED, "already spent").await;

    world.facilitator = Facilitator::new(world.rpc.clone(), world.channels.clone()).unwrap();
    world.assert_refused(&request(&payment), reason::SIMULATION_FAILED, "already spent").await;
    world.assert_paid(1);
}

#[tokio::test]
async fn concurrent_repeats_share_one_transaction_and_one_success() {
    let world = World::new(8).await;
    let xlm = || world.channels.iter().map(|key| world.devnet.xlm_balance(key.account()));
    let before: Vec<_> = xlm().collect();
    let payment = world.payment().await;
    // Different bytes are still the same payment.
    let copies = (100..120)
        .map(|fee| decode(&encode(xdr::Transaction { fee, ..payment.transaction().clone() })));
    let calls: Vec<_> = copies.map(|copy| world.start_settling(&copy)).collect();
    let mut successes = 0;
    for call in calls {
        match world.finish(call).await {
            SettleResponse { success: true, .. } => successes += 1,
            refusal => assert_unsettled(&refusal, reason::SIMULATION_FAILED, "already spent"),
        }
    }
    assert_eq!(successes, 1);
    world.assert_paid(1);
    assert_eq!(xlm().zip(before).filter(|(after, before)| after != before).count(), 1);
}

#[tokio::test]
async fn payments_beyond_the_pool_wait_and_every_ledger_is_filled() {
    let world = World::new(4).await;
    let mut calls = Vec::new();
    for _ in 0..12 {
        calls.push(world.start_settling(&world.payment().await));
    }
    for ledger in 1..=3 {
        world.devnet.wait_for_pending(4).await;
        world.devnet.close_ledger();
        world.assert_paid(4 * ledger);
    }
    let mut hashes = HashSet::new();
    for call in calls {
        let response = call.await.unwrap();
        assert!(response.success, "{response:?}");
        hashes.insert(response.transaction);
    }
    assert_eq!(hashes.len(), 12);
}

#[tokio::test]
async fn a_pending_answer_leaves_the_success_for_a_repeat_with_the_same_terms() {
    let settings = Settings { confirmation_timeout: Duration::ZERO, ..Settings::default() };
    let world = World::with_settings(1, settings).await;
    let payment = world.payment().await;
    let pending = world.start_settling(&payment).await.unwrap();
    assert_unsettled(&pending, reason::SETTLEMENT_PENDING, "may still land");
    // With one channel, the next is sent only after the first is known to have landed.
    let next = world.payment().await;
    world.devnet.wait_for_pending(1).await;
    world.devnet.close_ledger();
    world.start_settling(&next).await.unwrap();

    let dearer = Transfer { amount: BUYERS_FUNDS, ..world.transfer() };
    let response = world.facilitator.settle(&request_for(dearer, payment.as_base64())).await;
    assert_unsettled(&response.unwrap(), reason::WRONG_AMOUNT, "amount");
    world.wait_until_claimed(&payment).await;

    let repeat = world.start_settling(&payment).await.unwrap();
    assert!(repeat.success, "{repeat:?}");
    assert_eq!(repeat.transaction, pending.transaction);
    assert!(!world.start_settling(&payment).await.unwrap().success);
}

#[tokio::test]
async fn a_caller_who_leaves_cancels_a_waiting_payment_but_not_a_sent_one() {
    let world = World::new(1).await;
    let (sent, waiting) = (world.payment().await, world.payment().await);
    let sent_call = world.start_settling(&sent);
    world.devnet.wait_for_pending(1).await;
    let waiting_call = world.start_settling(&waiting);
    world.wait_until_claimed(&waiting).await;
    for call in [sent_call, waiting_call] {
        call.abort();
        assert!(call.await.unwrap_err().is_cancelled());
    }

    // It queues behind both, so by its answer they are done with.
    assert!(world.settle(&world.payment().await).await.success);
    world.assert_paid(2);
    assert!(world.settle(&sent).await.success);
    assert!(world.facilitator.verify(&request(&waiting)).await.unwrap().is_valid);
    world.assert_paid(2);
}

#[tokio::test]
async fn a_payment_that_waits_too_long_is_refused_as_retryable() {
    let settings = Settings { queue_timeout: Duration::from_millis(300), ..Settings::default() };
    let world = World::with_settings(1, settings).await;
    let (first, second) = (world.payment().await, world.payment().await);
    // On a busy machine even a free channel can take longer than that.
    let holding = loop {
        let mut call = world.start_settling(&first);
        tokio::select! {
            () = world.devnet.wait_for_pending(1) => break call,
            _ = &mut call => {}
        }
    };
    let refusal = world.start_settling(&second).await.unwrap();
    assert_unsettled(&refusal, reason::TRANSACTION_SUBMISSION_RETRYABLE, "nothing was sent");
    assert!(world.finish(holding).await.success);
    world.assert_paid(1);

    while !world.settle(&second).await.success {}
    world.assert_paid(2);
}

#[tokio::test]
async fn funds_spent_twice_are_named_whether_the_second_payment_was_sent_or_waiting() {
    for (channels, reason) in [(2, reason::TRANSACTION_FAILED), (1, reason::SIMULATION_FAILED)] {
        let world = World::new(channels).await;
        let everything = Transfer { amount: BUYERS_FUNDS, ..world.transfer() };
        let mut calls = Vec::new();
        for _ in 0..2 {
            let payment = world.sign(world.authorize(everything)).await;
            calls.push(world.start_settling(&payment));
            world.wait_until_claimed(&payment).await;
        }
        world.devnet.wait_for_pending(channels).await;
        world.devnet.close_ledger();
        let mut responses = Vec::new();
        for call in calls {
            responses.push(call.await.unwrap());
        }
        responses.sort_by_key(|response| response.success);
        assert_unsettled(&responses[0], reason, "balance is too low");
        assert!(responses[1].success);
        assert_eq!(world.devnet.usdc_balance(world.seller.account()), BUYERS_FUNDS);

        // A failed transaction used its sequence number too.
        world.devnet.fund(world.buyer.account(), BUYERS_FUNDS).await.unwrap();
        for _ in 0..channels {
            assert!(world.settle(&world.payment().await).await.success);
        }
    }
}

#[tokio::test]
async fn a_bad_set_up_is_named() {
    let mut world = World::new(1).await;
    let (rpc, key) = (world.rpc.clone(), Keypair::random());
    assert_eq!(Facilitator::new(rpc.clone(), []).unwrap_err(), SetupError::NoChannels);
    let twice = Facilitator::new(rpc.clone(), [key.clone(), key.clone()]);
    assert_eq!(twice.unwrap_err(), SetupError::RepeatedChannel(key.account()));
    let low_bid = Settings { inclusion_fee: 99, ..Settings::default() };
    let low_bid = Facilitator::with_settings(rpc.clone(), [key.clone()], low_bid);
    assert!(matches!(low_bid, Err(SetupError::InclusionFee { bid: 99, .. })));

    world.facilitator = Facilitator::new(rpc, [key.clone()]).unwrap();
    let response = world.settle(&world.payment().await).await;
    assert_unsettled(&response, reason::SIGNER_SELECTION_FAILED, &key.account().to_string());
}
