use std::time::Duration;

use futures_util::future::join_all;
use stellar_agent_payment_client::Payment;
use stellar_agent_protocol::JobId;

use super::*;
use crate::proxy::Fault;

const HOUR: Duration = Duration::from_secs(3600);

fn pass(world: &World, time: Duration) {
    world.devnet.advance_time(time);
    world.devnet.close_ledgers(2);
}

/// Leaves a payment that has landed and expired, of which the journal knows neither.
async fn pay_and_die(buyer: &Buyer<'_>) -> JobId {
    let world = buyer.world;
    world.on_job([Fault::Swallow]);
    let quote = buyer.quote("").await;
    let id = quote.job_id();
    tokio::select! {
        job = buyer.client.pay(quote.approve()) => panic!("{job:?}"),
        () = world.proxy.swallowed.notified() => {}
    }
    world.expire(id).await;
    id
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn eight_wallets_on_one_file_race_for_the_last_three_payments() {
    let world = World::start().await;
    let buyer = Buyer::new(&world, daily(3)).await;
    let mut racers = Vec::new();
    for _ in 0..8 {
        let racer = buyer.again().await;
        let quote = racer.quote("").await;
        racer.client.assess(&quote).await.unwrap();
        racers.push(async move { racer.client.sign(quote.approve()).await });
    }
    let (won, lost): (Vec<_>, Vec<_>) = join_all(racers).await.into_iter().partition(Result::is_ok);
    assert!(lost.into_iter().all(|it| matches!(refused(it), Refusal::PerDay { .. })));
    assert_eq!(buyer.again().await.spent_and_held().await, (Amount::ZERO, prices(3)));
    for job in won {
        buyer.client.recover(job.unwrap()).await.unwrap();
    }
    assert_eq!(buyer.spent_and_held().await, (prices(3), Amount::ZERO));
    world.assert_totals(3, 3);
}

#[tokio::test]
async fn the_day_rolls_by_the_chains_clock() {
    let world = World::start().await;
    let buyer = Buyer::new(&world, daily(1)).await;
    world.assert_paid(&buyer.buy().await);
    pass(&world, 24 * HOUR - Duration::from_secs(600));
    assert!(
        matches!(buyer.refusal().await, Refusal::PerDay { budget, .. } if budget.spent == PRICE)
    );
    pass(&world, Duration::from_secs(720));
    buyer.client.sign(buyer.quote("").await.approve()).await.unwrap();
    world.assert_totals(2, 1);
}

#[tokio::test]
async fn a_hold_is_released_by_the_chain_and_not_by_the_provider_or_by_time() {
    let world = World::start().await;
    let buyer = Buyer::new(&world, daily(1)).await;
    world.on_job([Fault::Answer(402)]);
    let refused_job = buyer.buy().await;
    pass(&world, 25 * HOUR);
    assert!(
        matches!(buyer.refusal().await, Refusal::PerDay { budget, .. } if budget.held == PRICE)
    );

    world.expire(refused_job.id).await;
    buyer.again().await.buy().await;
    let job = buyer.wallet.journal().job(refused_job.id).await.unwrap().unwrap();
    assert_eq!(job.payment, Payment::NotCharged);
    world.assert_totals(2, 1);
}

#[tokio::test]
async fn a_payment_that_landed_while_the_wallet_was_dead_is_spent_not_released() {
    let world = World::start().await;
    let buyer = Buyer::new(&world, daily(1)).await;
    let id = pay_and_die(&buyer).await;
    let refusal = buyer.again().await.refusal().await;
    assert!(matches!(refusal, Refusal::PerDay { budget, .. } if budget.spent == PRICE));
    buyer.client.recover(id).await.unwrap();
    assert_eq!(buyer.spent_and_held().await, (PRICE, Amount::ZERO));
    world.assert_totals(1, 1);
}

#[tokio::test]
async fn a_payment_that_the_node_has_forgotten_counts_for_one_more_day() {
    let world = World::start().await;
    let buyer = Buyer::new(&world, daily(1)).await;
    pay_and_die(&buyer).await;
    pass(&world, 48 * HOUR);
    world.devnet.faults().history(2);
    world.devnet.close_ledgers(3);
    assert_eq!(buyer.spent_and_held().await, (PRICE, Amount::ZERO));
    pass(&world, 25 * HOUR);
    assert_eq!(buyer.spent_and_held().await, (Amount::ZERO, Amount::ZERO));
}

#[tokio::test]
async fn a_node_that_the_owner_did_not_choose_frees_no_budget() {
    let (world, elsewhere) = (World::start().await, World::start().await);
    let buyer = Buyer::new(&world, daily(2)).await;
    buyer.buy().await;
    let open = buyer.client.sign(buyer.quote("").await.approve()).await.unwrap();
    let open = buyer.wallet.journal().job(open).await.unwrap().unwrap();
    buyer.wallet.set_passphrase(PASSPHRASE, None).await.unwrap();

    // There, days have passed and the open payment has expired unspent.
    elsewhere.devnet.close_ledgers(open.authorization.expiration_ledger);
    pass(&elsewhere, 72 * HOUR);
    let rpc = Some(elsewhere.devnet.rpc_url());
    let agent = Buyer::connect(&elsewhere, buyer.wallet.clone(), rpc).await;
    assert!(matches!(agent.refusal().await, Refusal::PerDay { .. }));
    assert_eq!(buyer.spent_and_held().await, (PRICE, PRICE));

    // Its word ends the wait, and the job is still there for the owner's node to finish.
    assert_eq!(agent.client.confirm(open.id).await.unwrap().payment, Payment::Pending);
    world.on_job([Fault::Answer(503)]);
    let waited = agent.client.recover(open.id).await;
    assert!(matches!(waited, Err(PayError::Unfinished { .. })), "{waited:?}");
    world.assert_paid(&buyer.client.recover(open.id).await.unwrap());
    world.assert_totals(2, 2);
}

#[tokio::test]
async fn another_nodes_paid_is_shown_but_only_the_owners_is_recorded() {
    let world = World::start().await;
    let buyer = Buyer::new(&world, Policy { auto_approve: PRICE, ..daily(1) }).await;
    buyer.wallet.set_passphrase(PASSPHRASE, None).await.unwrap();
    let rpc = Some(format!("{}?another", world.devnet.rpc_url()));
    let job = Buyer::connect(&world, buyer.wallet.clone(), rpc).await.buy().await;
    world.assert_paid(&job);
    let recorded = async || buyer.wallet.journal().job(job.id).await.unwrap().unwrap();
    assert_eq!(recorded().await.payment, Payment::Pending);

    buyer.client.recover(job.id).await.unwrap();
    world.assert_paid(&recorded().await);
    assert_eq!(buyer.spent_and_held().await, (PRICE, Amount::ZERO));
}

#[tokio::test]
async fn what_is_signed_through_another_node_is_not_released_by_the_owners() {
    let (world, elsewhere) = (World::start().await, World::start().await);
    let buyer = Buyer::new(&world, Policy { auto_approve: PRICE, ..daily(1) }).await;
    buyer.wallet.set_passphrase(PASSPHRASE, None).await.unwrap();
    let rpc = Some(elsewhere.devnet.rpc_url());
    let agent = Buyer::connect(&elsewhere, buyer.wallet.clone(), rpc).await;
    let job = agent.client.sign(agent.quote("").await.approve_automatically()).await.unwrap();

    let job = buyer.wallet.journal().job(job).await.unwrap().unwrap();
    world.devnet.close_ledgers(job.authorization.expiration_ledger);
    assert_eq!(buyer.client.confirm(job.id).await.unwrap().payment, Payment::NotCharged);
    assert_eq!(buyer.spent_and_held().await, (PRICE, Amount::ZERO));
}
