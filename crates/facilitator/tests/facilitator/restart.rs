use std::time::Duration;

use stellar_agent_chain::SignedPayment;
use stellar_agent_facilitator::{Settings, StartError, store};
use stellar_agent_protocol::x402::reason;
use tempfile::TempDir;

use crate::support::{World, assert_unsettled, request};

async fn world_on_disk() -> (World, Settings, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let settings = Settings { store: folder.path().join("store.db").into(), ..Settings::default() };
    (World::with_settings(1, settings.clone()).await, settings, folder)
}

/// Leaves a payment's transaction queued at the node, with no caller.
async fn send_and_leave(world: &World) -> SignedPayment {
    let payment = world.payment().await;
    let call = world.start_settling(&payment);
    world.devnet.wait_for_pending(1).await;
    call.abort();
    assert!(call.await.unwrap_err().is_cancelled());
    payment
}

#[tokio::test]
async fn a_transaction_in_flight_keeps_its_channel_and_its_one_success_across_crashes() {
    let (mut world, settings, _folder) = world_on_disk().await;
    let payment = send_and_leave(&world).await;
    world.crash_and_restart(settings.clone()).await;
    assert_eq!(world.facilitator.status().free_channels, 0);
    world.devnet.close_ledger();
    world.wait_until(|status| status.free_channels == 1).await;

    world.crash_and_restart(settings.clone()).await;
    assert!(world.facilitator.verify(&request(&payment)).await.unwrap().is_valid);
    let response = world.settle(&payment).await;
    assert!(response.success, "{response:?}");
    assert_eq!(response.transaction_hash(), Some(world.devnet.transfers()[0].hash));

    world.crash_and_restart(settings).await;
    world.assert_refused(&request(&payment), reason::SIMULATION_FAILED, "already spent").await;
    assert_eq!(world.facilitator.status().spent_today, world.fees_paid());
    world.assert_paid(1);
}

#[tokio::test]
async fn a_transaction_that_landed_while_nothing_ran_is_found() {
    let (mut world, settings, _folder) = world_on_disk().await;
    let payment = send_and_leave(&world).await;
    world.facilitator = world.start_another(Settings::default()).await.unwrap();
    assert_eq!(store::unresolved(&settings.store).await.unwrap(), 1);
    world.devnet.close_ledgers(60);

    world.crash_and_restart(settings).await;
    assert!(world.facilitator.verify(&request(&payment)).await.unwrap().is_valid);
    assert!(world.settle(&payment).await.success);
    assert!(world.settle(&world.payment().await).await.success);
    assert_eq!(world.facilitator.status().spent_today, world.fees_paid());
    world.assert_paid(2);
}

#[tokio::test]
async fn beyond_the_nodes_history_an_outcome_is_pending_unless_the_sequence_number_tells() {
    for has_landed in [true, false] {
        let (mut world, settings, _folder) = world_on_disk().await;
        let payment = send_and_leave(&world).await;
        world.facilitator = world.start_another(Settings::default()).await.unwrap();
        if !has_landed {
            world.devnet.advance_time(Duration::from_secs(3600));
        }
        world.devnet.close_ledger();
        world.devnet.advance_time(Duration::from_secs(3600));
        world.devnet.close_ledgers(10);
        world.devnet.faults().history(3);

        world.crash_and_restart(settings).await;
        world.wait_until(|status| status.free_channels == 1).await;
        let response = world.settle(&payment).await;
        if has_landed {
            assert_unsettled(&response, reason::SETTLEMENT_PENDING, "");
            assert_eq!(response.transaction_hash(), Some(world.devnet.transfers()[0].hash));

            world.devnet.faults().history(None);
            assert!(world.settle(&payment).await.success);
            assert_unsettled(
                &world.settle(&payment).await,
                reason::SIMULATION_FAILED,
                "already spent",
            );
        } else {
            assert!(response.success, "{response:?}");
        }
        world.assert_paid(1);
    }
}

#[tokio::test]
async fn a_store_serves_one_facilitator() {
    let (world, settings, _folder) = world_on_disk().await;
    let (second, count) =
        tokio::join!(world.start_another(settings.clone()), store::unresolved(&settings.store));
    assert!(matches!(second, Err(StartError::StoreInUse(_))));
    assert!(matches!(count, Err(StartError::StoreInUse(_))));
}

#[tokio::test]
async fn an_unknown_outcome_that_proves_a_failure_is_reported_as_one() {
    let (mut world, settings, _folder) = world_on_disk().await;
    world.devnet.faults().delay_next_transactions(1, 1);
    let payment = send_and_leave(&world).await;
    world.facilitator = world.start_another(Settings::default()).await.unwrap();
    world.settle_elsewhere_first(&payment).await;
    world.devnet.advance_time(Duration::from_secs(3600));
    world.devnet.close_ledgers(10);
    world.devnet.faults().history(3);

    world.crash_and_restart(settings).await;
    assert_unsettled(&world.settle(&payment).await, reason::SETTLEMENT_PENDING, "");
    world.devnet.faults().history(None);
    assert_unsettled(&world.settle(&payment).await, reason::TRANSACTION_FAILED, "failed in ledger");
}

#[tokio::test]
async fn a_store_from_before_a_network_reset_stops_the_start() {
    let (world, settings, _folder) = world_on_disk().await;
    world.devnet.close_ledgers(150);
    send_and_leave(&world).await;
    drop(world);

    let error = World::new(1).await.start_another(settings).await.unwrap_err();
    assert!(error.to_string().contains("if the network was reset, use an empty store"), "{error}");
}
