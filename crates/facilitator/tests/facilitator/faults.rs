use std::time::Duration;

use stellar_agent_chain::Rpc;
use stellar_agent_devnet::Faults;
use stellar_agent_facilitator::{Facilitator, Settings};
use stellar_agent_protocol::Network;
use stellar_agent_protocol::x402::{SettleResponse, reason};
use stellar_agent_transport::Causes;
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
async fn an_outbid_transaction_holds_its_channel_until_it_can_never_land() {
    let world = World::new(1).await;
    let Settings { inclusion_fee, transaction_lifetime, .. } = Settings::default();
    world.devnet.faults().fee_floor(inclusion_fee + 1);
    let (outbid, next) = (world.payment().await, world.payment().await);
    let outbid_call = world.start_settling(&outbid);
    world.devnet.wait_for_pending(1).await;
    let next_call = world.start_settling(&next);
    world.wait_until_claimed(&next).await;
    world.devnet.close_ledgers(2);
    world.assert_paid(0);

    world.devnet.advance_time(transaction_lifetime + Duration::from_secs(5));
    world.devnet.close_ledger();
    let refusal = outbid_call.await.unwrap();
    assert_unsettled(&refusal, reason::TRANSACTION_SUBMISSION_RETRYABLE, "expired without");

    world.devnet.faults().fee_floor(inclusion_fee - 1);
    assert!(world.finish(next_call).await.success);
    assert!(world.settle(&outbid).await.success);
    world.assert_paid(2);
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
    let other = Facilitator::new(world.rpc.clone(), world.channels.clone()).unwrap();
    let elsewhere = request(&world.payment().await);
    let call = tokio::spawn(async move { other.settle(&elsewhere).await.unwrap() });
    assert!(world.finish(call).await.success);

    let payment = world.payment().await;
    let refusal = world.settle(&payment).await;
    assert_unsettled(&refusal, reason::TRANSACTION_SUBMISSION_RETRYABLE, "TxBadSeq");
    assert!(world.settle(&payment).await.success);
    world.assert_paid(3);
}

#[tokio::test]
async fn a_node_of_another_network_is_an_outage_that_says_so() {
    let world = World::new(1).await;
    let rpc = Rpc::new(world.devnet.rpc_url(), Network::Pubnet).unwrap();
    let facilitator = Facilitator::new(rpc, world.channels.clone()).unwrap();
    let transfer =
        stellar_agent_chain::Transfer { asset: Network::Pubnet.usdc(), ..world.transfer() };
    let mut request = request(&world.sign(world.authorize(transfer)).await);
    request.payment_requirements.network = Network::Pubnet.to_string();
    request.payment_payload.accepted.network = Network::Pubnet.to_string();
    let outage = facilitator.verify(&request).await.unwrap_err();
    assert!(Causes(&outage).to_string().contains("not stellar:pubnet"), "{outage:?}");
}
