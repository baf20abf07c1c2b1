//! Two processes on PostgreSQL, behind nginx.

use std::time::Duration;

use futures_util::future::try_join_all;
use stellar_agent_database::Location;

use crate::world::{
    Answer, Call, Nginx, Product, QUICK, Relay, STUCK, Seller, Settle, World, eventually, get,
};

const COPIES: usize = 50;

async fn world_on_postgres() -> (World, String) {
    let world = World::new().await;
    let Location::Url(url) = world.store.clone() else { panic!("set TEST_DATABASE_URL") };
    (world, url)
}

/// Sends one payment with every call, and lets none be verified until `racers` are waiting for it.
async fn race(world: &World, calls: &[Call], racers: usize, trust: &str) -> (Vec<Answer>, Answer) {
    let mut command = world.command(QUICK);
    command.env("TRUST_FACILITATOR", trust);
    let replicas = [Seller::start(&mut command).await, Seller::start(&mut command).await];
    let nginx = Nginx::start(replicas.each_ref());
    let challenge = calls[0].unpaid(&nginx.url).await;
    assert!(challenge.headers.contains_key("payment-required"), "{challenge:?}");

    let payment = world.payment(&calls[0]).await;
    world.proxy.hold_verifies(true);
    let requests = calls.iter().map(|call| call.paid(&nginx.url, &payment));
    let (answers, ()) = tokio::join!(try_join_all(requests), async {
        world.proxy.wait_for_verifies(racers).await;
        world.proxy.hold_verifies(false);
    });
    let answers = answers.unwrap();

    let winner = answers.iter().position(|answer| answer.job.is_some()).unwrap();
    let result = calls[winner].succeeds(&nginx.url).await;
    assert_eq!(world.sales().await.len(), 1);
    for replica in &replicas {
        assert!(replica.metric("provider_create_job_total", "").await > 1.0);
    }
    (answers, result)
}

#[tokio::test]
#[ignore = "needs PostgreSQL and nginx"]
async fn fifty_copies_of_one_request_make_one_job_and_one_transfer() {
    for product in Product::BOTH {
        let (world, _) = world_on_postgres().await;
        // Each replica verifies one copy, and answers 409 to the rest meanwhile.
        let (answers, result) = race(&world, &vec![Call::new(product); COPIES], 2, "0").await;
        assert!(answers.iter().all(|it| [200, 202, 409].contains(&it.status)), "{answers:?}");
        world.assert_charged_for(&[result]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and nginx"]
async fn one_payment_for_fifty_jobs_makes_one_job_and_one_transfer() {
    for product in Product::BOTH {
        // By default they race to store the payment, and one is verified. Otherwise all are, and
        // race for the claim.
        for (trust, racers) in [("0", 1), ("1", COPIES)] {
            let (world, _) = world_on_postgres().await;
            let calls: Vec<_> = (0..COPIES).map(|_| Call::new(product)).collect();
            let (answers, result) = race(&world, &calls, racers, trust).await;
            let refused = answers.iter().filter(|it| it.body["error"] == "payment_already_used");
            assert_eq!(refused.count(), COPIES - 1, "{answers:?}");
            world.assert_charged_for(&[result]);
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and nginx"]
async fn a_replica_finishes_the_jobs_of_one_that_was_killed() {
    let (world, _) = world_on_postgres().await;
    // Alone at first, so that the jobs are surely its own.
    let doomed = world.start(STUCK).await;
    let (running, queued) = world.crowd(&doomed, 1).await;
    let survivor = world.start(QUICK).await;
    let nginx = Nginx::start([&doomed, &survivor]);
    doomed.kill().await;

    let later = world.buy(Product::Stats, &nginx.url).await;
    let mut answers = Vec::new();
    for call in running.iter().chain(&queued).chain([&later]) {
        answers.push(call.succeeds(&nginx.url).await);
    }
    world.assert_charged_for(&answers);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and nginx"]
async fn without_the_database_buyers_are_refused_before_paying_and_nothing_is_lost() {
    let (world, database_url) = world_on_postgres().await;
    let relay = Relay::start(&database_url).await;
    let mut command = world.command(Duration::from_secs(3));
    command.env("DATABASE_URL", &relay.url);
    let replicas = [Seller::start(&mut command).await, Seller::start(&mut command).await];
    let nginx = Nginx::start(replicas.each_ref());
    let all_report = async |status| {
        for replica in &replicas {
            let health = async || get(format!("{}/healthz", replica.url)).await.status;
            eventually("/healthz", async || (health().await == status).then_some(())).await;
        }
    };

    let mut calls = Vec::new();
    for _ in 0..3 {
        calls.push(world.buy(Product::Report, &nginx.url).await);
    }
    let (settling, offers) = (Call::new(Product::Stats), world.proxy.offers());
    world.proxy.settles(Settle::Busy);
    let request = tokio::spawn(settling.paid(&nginx.url, &world.payment(&settling).await));
    world.proxy.wait_for_offers(offers + 1).await;

    // This transfer lands when nobody can write it down.
    relay.cut(true);
    all_report(503).await;
    world.proxy.settles(Settle::Honestly);
    eventually("the transfer", async || (world.devnet.transfers().len() == 4).then_some(())).await;
    let refused = Call::new(Product::Stats);
    let payment = world.payment(&refused).await;
    for call in [&refused, &Call::keyless(Product::Stats)] {
        call.unpaid(&nginx.url).await.assert_unavailable();
        call.paid(&nginx.url, &payment).await.unwrap().assert_unavailable();
    }
    calls[0].result(&nginx.url).await.assert_unavailable();

    relay.cut(false);
    all_report(200).await;
    request.await.unwrap().unwrap();
    refused.paid(&nginx.url, &payment).await.unwrap();
    let mut answers = Vec::new();
    for call in calls.iter().chain([&settling, &refused]) {
        answers.push(call.succeeds(&nginx.url).await);
    }
    world.assert_charged_for(&answers);
}
