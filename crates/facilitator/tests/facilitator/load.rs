use futures_util::future::join_all;
use stellar_agent_devnet::Devnet;
use stellar_agent_facilitator::Settings;

use crate::support::{BUYERS_FUNDS, World, request};

/// The ledgers keep a public pace, since that decides how often the clock polls.
#[tokio::test(flavor = "multi_thread")]
async fn a_burst_beyond_the_pool_settles_with_at_most_four_requests_a_payment() {
    const PAYMENTS: usize = 200;
    let world = &World::on(Devnet::builder(), 50, Settings::default()).await;
    world.devnet.fund(world.buyer.account(), BUYERS_FUNDS).await.unwrap();
    let mut requests = Vec::new();
    for _ in 0..PAYMENTS {
        requests.push(request(&world.payment().await));
    }
    let before = world.devnet.rpc_requests();
    join_all(requests.iter().map(|request| async move {
        assert!(world.facilitator.verify(request).await.unwrap().is_valid);
        assert!(world.facilitator.settle(request).await.unwrap().success);
    }))
    .await;
    assert_eq!(world.devnet.transfers().len(), PAYMENTS);
    let made = world.devnet.rpc_requests() - before;
    assert!(made <= 4 * PAYMENTS as u64, "{made} requests");
}
