use std::time::Duration;

use stellar_agent_chain::{Authorization, Rpc};
use stellar_agent_devnet::Faults;
use stellar_agent_facilitator::{Facilitator, Settings};
use stellar_agent_protocol::Network;
use stellar_agent_protocol::x402::{SettleResponse, reason};
use tokio::task::JoinHandle;

use crate::support::{World, assert_unsettled, request};

/// Closes a ledger after each request to the node, for faults that queue nothing to wait for.
async fn finish_on_a_running_chain(
    world: &World,
    call: JoinHandle<SettleResponse>,
) -> SettleResponse {
    let mut seen = world.devnet.rpc_requests();
    while !call.is_finished() {
        if world.devnet.rpc_requests() > seen {
            seen = world.devnet.rpc_requests();
            world.devnet.close_ledger();
        }
        tokio::task::yield_now().await;
    }
    call.await.unwrap()
}

#[tokio::test]
async fn a_ledger_is_read_to_its_end_when_the_node_cuts_pages_short() {
    let world = World::new(5).await;
    world.devnet.faults().short_pages(1);
    let mut calls = Vec::new();
    for _ in 0..5 {
        calls.push(world.start_settling(&world.payment().await));
    }
    world.devnet.wait_for_pending(5).await;
    world.devnet.close_ledger();
    for call in calls {
        assert!(call.await.unwrap().success);
    }
    world.assert_paid(5);
}

#[test]
fn a_lifetime_that_public_nodes_would_refuse_is_out_of_range() {
    let check = |seconds| {
        Settings { transaction_lifetime: Duration::from_secs(seconds), ..Settings::default() }
            .check()
    };
    assert!(check(10).unwrap_err().to_string().contains("over 10 seconds"));
    assert!(check(11).is_ok());
}

#[tokio::test]
async fn a_deferred_dropped_late_or_unacknowledged_transaction_settles_once() {
    let faults: [fn(&Faults); 4] = [
        |faults| faults.try_again_later(2),
        |faults| faults.drop_next_transactions(2),
        |faults| faults.delay_next_transactions(1, 3),
        |faults| faults.lose_next_send_replies(1),
    ];
    let world = World::new(1).await;
    for (count, inject) in (1..).zip(faults) {
        inject(&world.devnet.faults());
        let call = world.start_settling(&world.payment().await);
        let response = finish_on_a_running_chain(&world, call).await;
        assert!(response.success, "fault {count}: {response:?}");
        world.assert_paid(count);
    }
}

#[tokio::test]
async fn an_outage_after_sending_does_not_lose_the_success() {
    let world = World::new(1).await;
    let call = world.start_settling(&world.payment().await);
    world.devnet.wait_for_pending(1).await;
    world.devnet.faults().rpc_down(true);
    world.devnet.close_ledger();
    assert!(world.facilitator.verify(&request(&world.payment().await)).await.is_err());
    world.devnet.faults().rpc_down(false);
    assert!(call.await.unwrap().success);
    world.assert_paid(1);
}

#[tokio::test]
async fn a_node_that_has_not_seen_the_payment_land_yields_no_second_success() {
    let world = World::new(2).await;
    let payment = world.payment().await;
    world.devnet.close_ledgers(3);
    assert!(world.settle(&payment).await.success);
    world.devnet.faults().rpc_behind(2);
    assert_unsettled(&world.settle(&payment).await, reason::SIMULATION_FAILED, "already spent");
    world.assert_paid(1);
}

#[tokio::test]
async fn a_channel_that_was_used_elsewhere_recovers() {
    let world = World::new(1).await;
    assert!(world.settle(&world.payment().await).await.success);
    let other = world.start_another(Settings::default()).await.unwrap();
    let elsewhere = request(&world.payment().await);
    let call = tokio::spawn(async move { other.settle(&elsewhere).await.unwrap() });
    assert!(world.finish(call).await.success);

    assert!(world.settle(&world.payment().await).await.success);
    world.assert_paid(3);
}

#[tokio::test]
async fn an_outbid_transaction_holds_its_channel_until_it_can_never_land_and_is_then_rebid() {
    let world = World::new(1).await;
    let outbid = world.start_settling(&world.payment().await);
    world.devnet.wait_for_pending(1).await;
    world.devnet.faults().fee_floor(5_000);
    let next = world.start_settling(&world.payment().await);
    world.wait_until(|status| status.queued == 1).await;
    world.devnet.close_ledgers(2);
    assert_eq!(world.facilitator.status().queued, 1);
    world.assert_paid(0);

    world.devnet.advance_time(Duration::from_secs(3600));
    world.devnet.close_ledger();
    assert!(world.finish(next).await.success);
    assert!(world.finish(outbid).await.success);
    world.assert_paid(2);
}

#[tokio::test]
async fn a_lagging_node_delays_the_answers_and_frees_no_channel() {
    let world = World::new(4).await;
    world.devnet.close_ledgers(3);
    let mut calls = Vec::new();
    for _ in 0..4 {
        calls.push(world.start_settling(&world.payment().await));
    }
    world.devnet.wait_for_pending(4).await;
    world.devnet.faults().rpc_behind(2);
    world.devnet.close_ledgers(2);
    world.assert_paid(4);
    let asked = world.devnet.rpc_requests();
    world.wait_until(|_| world.devnet.rpc_requests() > asked + 1).await;
    assert_eq!(world.facilitator.status().free_channels, 0);
    world.devnet.close_ledger();
    for call in calls {
        assert!(call.await.unwrap().success);
    }
}

#[tokio::test]
async fn a_node_of_another_network_stops_the_start() {
    let World { devnet, fee_payer, channels, .. } = World::new(1).await;
    let rpc = Rpc::new(devnet.rpc_url(), Network::Pubnet).unwrap();
    let error =
        Facilitator::start(rpc, fee_payer, channels, Settings::default()).await.unwrap_err();
    assert!(error.to_string().contains("not stellar:pubnet"), "{error}");
}

#[tokio::test]
async fn a_payer_whose_node_is_ahead_of_ours_may_sign_for_the_whole_timeout() {
    /// 300 s of the fastest ledgers, which is how a chain closed by hand is judged.
    const TIMEOUT_LEDGERS: u32 = 6_000;
    let world = World::new(1).await;
    let payers_ledger = world.devnet.close_ledgers(5);
    world.devnet.faults().rpc_behind(3);
    for (beyond, is_valid) in [(0, true), (3, false)] {
        let expiration_ledger = payers_ledger + TIMEOUT_LEDGERS + beyond;
        let authorization =
            Authorization { expiration_ledger, ..world.authorize(world.transfer()) };
        let request = request(&world.sign(authorization).await);
        assert_eq!(world.facilitator.verify(&request).await.unwrap().is_valid, is_valid);
    }

    let lenient = Settings { extra_expiry_ledgers: 10, ..Settings::default() };
    let lenient = world.start_another(lenient).await.unwrap();
    for (beyond, is_valid) in [(12, true), (13, false)] {
        let expiration_ledger = payers_ledger + TIMEOUT_LEDGERS + beyond;
        let authorization =
            Authorization { expiration_ledger, ..world.authorize(world.transfer()) };
        let request = request(&world.sign(authorization).await);
        assert_eq!(lenient.verify(&request).await.unwrap().is_valid, is_valid);
    }
}
