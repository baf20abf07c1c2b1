use std::collections::HashSet;
use std::time::Duration;

use stellar_agent_chain::{Authorization, Keypair, Transfer, xdr};
use stellar_agent_facilitator::{Facilitator, Settings, StartError};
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
    assert_eq!(xlm(&world.channels[0]), channel_before);
    assert!(world.fees_paid() > 0);
    assert_eq!(world.facilitator.status().spent_today, world.fees_paid());
}

#[tokio::test]
async fn the_payers_envelope_does_not_set_our_fee() {
    let world = World::new(1).await;
    let payment = world.payment().await;
    let greedy = encode(xdr::Transaction { fee: u32::MAX, ..payment.transaction().clone() });
    let hash = world.settle(&decode(&greedy)).await.transaction_hash().unwrap();
    let record = world.rpc.get_transaction(hash).await.unwrap().found.unwrap();
    let xdr::TransactionEnvelope::TxFeeBump(sent) = record.envelope.decode().unwrap() else {
        panic!("fees are paid by fee bump");
    };
    assert!(sent.tx.fee <= Settings::default().max_fee.into());
}

#[tokio::test]
async fn a_replay_is_refused_also_by_a_facilitator_that_never_saw_the_payment() {
    let mut world = World::new(1).await;
    let payment = world.payment().await;
    assert!(world.settle(&payment).await.success);
    world.assert_refused(&request(&payment), reason::SIMULATION_FAILED, "already spent").await;

    world.facilitator = world.start_another(Settings::default()).await.unwrap();
    world.assert_refused(&request(&payment), reason::SIMULATION_FAILED, "already spent").await;
    world.assert_paid(1);
}

#[tokio::test]
async fn concurrent_repeats_share_one_transaction_and_one_success() {
    let world = World::new(8).await;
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
    let hash = world.devnet.transfers()[0].hash;
    let record = world.rpc.get_transaction(hash).await.unwrap().found.unwrap();
    assert_eq!(world.fees_paid(), record.result.decode().unwrap().fee_charged.unsigned_abs());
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
    let settings = Settings { patience: Duration::from_millis(400), ..Settings::default() };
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
    let pending = holding.await.unwrap();
    assert_unsettled(&pending, reason::SETTLEMENT_PENDING, "may still land");
    world.devnet.close_ledger();
    while !world.settle(&first).await.success {}
    world.assert_paid(1);

    while !world.settle(&second).await.success {}
    world.assert_paid(2);
}

#[tokio::test]
async fn the_payment_that_expires_soonest_goes_first() {
    let world = World::new(1).await;
    let holding = world.start_settling(&world.payment().await);
    world.devnet.wait_for_pending(1).await;
    let mut calls = Vec::new();
    for expiration_ledger in [40, 20, 30] {
        let authorization =
            Authorization { expiration_ledger, ..world.authorize(world.transfer()) };
        calls.push(world.start_settling(&world.sign(authorization).await));
    }
    world.wait_until(|status| (status.free_channels, status.queued) == (0, 3)).await;
    for _ in 0..4 {
        world.devnet.wait_for_pending(1).await;
        world.devnet.close_ledger();
    }
    assert!(holding.await.unwrap().success);
    let transfers = world.devnet.transfers();
    for (call, place) in calls.into_iter().zip([3, 1, 2]) {
        assert_eq!(call.await.unwrap().transaction_hash(), Some(transfers[place].hash));
    }
}

#[tokio::test]
async fn a_shutdown_refuses_what_waits_and_finishes_what_was_sent() {
    let world = World::new(1).await;
    let sent = world.start_settling(&world.payment().await);
    world.devnet.wait_for_pending(1).await;
    let waiting = world.start_settling(&world.payment().await);
    world.wait_until(|status| status.queued == 1).await;
    tokio::join!(world.facilitator.shutdown(), async {
        let refusal = waiting.await.unwrap();
        assert_unsettled(&refusal, reason::TRANSACTION_SUBMISSION_RETRYABLE, "shutting down");
        world.devnet.close_ledger();
    });
    assert_eq!(world.facilitator.status().free_channels, 1);
    assert!(sent.await.unwrap().success);
    world.assert_paid(1);
}

#[tokio::test]
async fn a_bad_set_up_is_named() {
    let mut world = World::new(1).await;
    let (rpc, payer, key) = (world.rpc.clone(), world.fee_payer.clone(), Keypair::random());
    let start = |payer: &Keypair, channels| {
        Facilitator::start(rpc.clone(), payer.clone(), channels, Settings::default())
    };
    assert!(matches!(start(&payer, vec![]).await, Err(StartError::NoChannels)));
    let twice = start(&payer, vec![key.clone(), key.clone()]).await;
    assert!(matches!(twice, Err(StartError::RepeatedChannel(it)) if it == key.account()));
    assert!(matches!(start(&key, vec![payer.clone()]).await, Err(StartError::NoFeePayer(_))));
    let low_cap = world.start_another(Settings { max_fee: 99, ..Settings::default() }).await;
    assert!(low_cap.unwrap_err().to_string().contains("fee cap"));

    world.facilitator = start(&payer, vec![key.clone()]).await.unwrap();
    let response = world.settle(&world.payment().await).await;
    assert_unsettled(&response, reason::SIGNER_SELECTION_FAILED, &key.account().to_string());
}
