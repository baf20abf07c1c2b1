use stellar_agent_chain::Authorization;

use crate::support::World;

#[tokio::test]
async fn waiters_wake_on_ledgers_closed_by_hand_and_through_an_outage() {
    let world = World::by_hand().await;
    let clock = world.clock().await;
    let close = async { world.devnet.close_ledger() };
    let (next, closed) = tokio::join!(biased; clock.next(), close);
    assert_eq!((next.sequence, next.closed_at), (closed, world.devnet.latest_close_time()));

    world.devnet.faults().rpc_down(true);
    let closed = world.devnet.close_ledgers(3);
    assert!(clock.refresh().await.unwrap_err().is_outage());
    world.devnet.faults().clear();
    assert_eq!(clock.wait_for(closed).await.sequence, closed);
    assert!(!clock.is_stale());
}

#[tokio::test]
async fn a_lagging_node_does_not_turn_the_clock_back() {
    let world = World::by_hand().await;
    let closed = world.devnet.close_ledgers(10);
    let clock = world.clock().await;
    world.devnet.faults().rpc_behind(5);
    assert_eq!(world.rpc.get_health().await.unwrap().latest_ledger, closed - 5);
    assert_eq!(clock.refresh().await.unwrap().sequence, closed);
}

#[tokio::test]
async fn an_old_clock_accepts_what_a_new_one_signs_however_ledgers_close() {
    for world in [World::by_hand().await, World::ticking().await] {
        let judge = world.clock().await;
        for burst in [0, 1, 500] {
            world.devnet.close_ledgers(burst);
            let payment = Authorization::new(world.transfer(), &world.clock().await.latest(), 60);
            let now = judge.refresh().await.unwrap();
            assert!(
                (now.sequence + 1..=now.furthest_expiry(60)).contains(&payment.expiration_ledger)
            );
        }
    }
}
