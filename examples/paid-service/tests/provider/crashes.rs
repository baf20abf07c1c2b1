//! `kill -9` in each state that the example can be held in, and a restart on the same store.

use stellar_agent_database::{Database, Migrations, params};
use stellar_agent_protocol::{Charged, FailureCode, JobStatus};
use stellar_agent_provider_kit::PaymentState;

use crate::world::{Call, Payment, Product, QUICK, STUCK, Seller, Settle, World, eventually};

/// Kills a seller that has offered the call's payment to a facilitator that does not answer.
async fn kill_while_settling(world: &World, call: &Call) -> Payment {
    let (seller, payment) = (world.start(QUICK).await, world.payment(call).await);
    world.proxy.settles(Settle::Hangs);
    let request = tokio::spawn(call.paid(&seller.url, &payment));
    world.proxy.wait_for_offers(1).await;
    if call.key.is_some() {
        let meanwhile = call.result(&seller.url).await;
        match call.product {
            Product::Report => assert_eq!(meanwhile.status, 409),
            Product::Stats => assert_eq!(meanwhile.job().status, JobStatus::Running),
        }
    }
    seller.kill().await;
    request.await.unwrap().unwrap_err();
    payment
}

/// Kills a seller whose offers have ended, and whose RPC would not say what came of them.
async fn kill_while_uncertain(world: &World, call: &Call, transfer_lands: bool) {
    let (seller, payment) = (world.start(QUICK).await, world.payment(call).await);
    world.proxy.settles(Settle::Busy);
    world.proxy.hide_payments(true);
    let request = tokio::spawn(call.paid(&seller.url, &payment));
    world.proxy.wait_for_offers(1).await;
    if transfer_lands {
        world.proxy.land_last_offer().await;
    }
    world.outlive(&payment);
    let uncertain = call.reaches(JobStatus::PaymentUncertain, &seller.url).await;
    assert_eq!(uncertain.job().charged, Charged::Unknown);
    request.await.unwrap().unwrap();
    seller.kill().await;
    world.proxy.hide_payments(false);
}

#[tokio::test]
async fn while_verifying_there_is_no_job_and_the_same_payment_buys_one_later() {
    for product in Product::BOTH {
        let (world, call) = (World::new().await, Call::new(product));
        let (seller, payment) = (world.start(QUICK).await, world.payment(&call).await);
        world.proxy.hold_verifies(true);
        let request = tokio::spawn(call.paid(&seller.url, &payment));
        world.proxy.wait_for_verifies(1).await;
        seller.kill().await;
        request.await.unwrap().unwrap_err();

        world.proxy.hold_verifies(false);
        let seller = world.start(QUICK).await;
        assert_eq!(call.result(&seller.url).await.status, 404);
        world.assert_charged_for(&[]);
        call.paid(&seller.url, &payment).await.unwrap();
        world.assert_charged_for(&[call.succeeds(&seller.url).await]);
    }
}

#[tokio::test]
async fn while_settling_a_transfer_that_landed_is_found_without_the_facilitator() {
    for (product, runs) in [(Product::Report, 1.0), (Product::Stats, 0.0)] {
        let (world, call) = (World::new().await, Call::new(product));
        kill_while_settling(&world, &call).await;
        world.proxy.land_last_offer().await;

        let seller = world.start(QUICK).await;
        world.assert_charged_for(&[call.succeeds(&seller.url).await]);
        assert_eq!(seller.runs().await, runs, "an output that was stored is not made again");
    }
}

#[tokio::test]
async fn while_settling_a_payment_that_did_not_land_is_offered_again() {
    for (product, runs) in [(Product::Report, 1.0), (Product::Stats, 0.0)] {
        let (world, call) = (World::new().await, Call::new(product));
        kill_while_settling(&world, &call).await;

        world.proxy.settles(Settle::Busy);
        let seller = world.start(QUICK).await;
        // A buyer who lost its answer may sign again. That payment must not be taken too.
        let again = call.paid(&seller.url, &world.payment(&call).await).await.unwrap();
        assert!([202, 409].contains(&again.status), "{again:?}");
        world.proxy.settles(Settle::Honestly);
        world.assert_charged_for(&[call.succeeds(&seller.url).await]);
        assert_eq!(seller.runs().await, runs, "an output that was stored is not made again");
    }
}

#[tokio::test]
async fn while_settling_a_payment_that_lapses_before_the_restart_costs_nothing() {
    for product in Product::BOTH {
        let (world, call) = (World::new().await, Call::new(product));
        world.outlive(&kill_while_settling(&world, &call).await);

        world.proxy.settles(Settle::Honestly);
        let seller = world.start(QUICK).await;
        let answer = call.reaches(JobStatus::Failed, &seller.url).await;
        answer.assert_failed(FailureCode::PaymentFailed, Charged::No);
        assert_eq!(seller.runs().await, 0.0);
        world.assert_charged_for(&[]);
    }
}

#[tokio::test]
async fn while_queued_jobs_keep_their_places() {
    let world = World::new().await;
    let seller = world.start(STUCK).await;
    let (running, queued) = world.crowd(&seller, 3).await;
    seller.kill().await;

    let seller = world.start(STUCK).await;
    seller.takes_over(2).await;
    for (position, call) in (1..).zip(&queued) {
        assert_eq!(call.result(&seller.url).await.job().queue.unwrap().position, position);
    }
    seller.kill().await;

    let seller = world.start(QUICK).await;
    let mut answers = Vec::new();
    for call in queued.iter().chain(&running) {
        answers.push(call.succeeds(&seller.url).await);
    }
    world.assert_charged_for(&answers);
    // With two slots, the third in line starts only when one of the first two has ended.
    let ended = |index: usize| answers[index].job().updated_at;
    assert!(ended(0).min(ended(1)) < ended(2));
}

#[tokio::test]
async fn while_running_a_job_runs_again_on_the_one_payment() {
    let world = World::new().await;
    let seller = world.start(STUCK).await;
    let call = world.start_report(&seller).await;
    seller.kill().await;

    let seller = world.start(QUICK).await;
    world.assert_charged_for(&[call.succeeds(&seller.url).await]);
}

#[tokio::test]
async fn in_each_of_five_runs_a_job_fails_and_a_refund_is_owed() {
    let world = World::new().await;
    let mut seller = world.start(STUCK).await;
    let call = world.start_report(&seller).await;
    // A kill can come before its run is recorded, so it may take more than five.
    let mut kills = 0;
    while call.result(&seller.url).await.job().status == JobStatus::Running {
        assert!(kills < 20, "the job is run again for ever");
        seller.kill().await;
        kills += 1;
        seller = world.start(STUCK).await;
        eventually("a takeover or the end", async || {
            (seller.takeovers() > 0 || call.result(&seller.url).await.status == 200).then_some(())
        })
        .await;
    }
    assert!(kills >= 5, "it was given up after {kills} runs");
    let answer = call.result(&seller.url).await;
    answer.assert_failed(FailureCode::ServiceFailed, Charged::Yes);
    world.assert_charged_for(&[answer]);
    assert!(world.sales().await[0].refund_owed);
}

#[tokio::test]
async fn while_uncertain_a_job_that_was_paid_succeeds() {
    for product in Product::BOTH {
        let (world, call) = (World::new().await, Call::new(product));
        kill_while_uncertain(&world, &call, true).await;

        let seller = world.start(QUICK).await;
        world.assert_charged_for(&[call.succeeds(&seller.url).await]);
    }
}

#[tokio::test]
async fn while_uncertain_a_job_that_was_not_paid_fails_uncharged() {
    for product in Product::BOTH {
        let (world, call) = (World::new().await, Call::new(product));
        kill_while_uncertain(&world, &call, false).await;

        let seller = world.start(QUICK).await;
        let answer = call.reaches(JobStatus::Failed, &seller.url).await;
        answer.assert_failed(FailureCode::PaymentFailed, Charged::No);
        world.assert_charged_for(&[]);
    }
}

#[tokio::test]
async fn once_finished_jobs_read_the_same_and_their_payments_stay_spent() {
    let world = World::new().await;
    let seller = world.start(QUICK).await;
    let (mut jobs, mut charged) = (Vec::new(), Vec::new());
    for (product, end) in Product::BOTH
        .into_iter()
        .flat_map(|product| [(product, JobStatus::Succeeded), (product, JobStatus::Failed)])
    {
        let (call, offers) = (Call::new(product), world.proxy.offers());
        let (payment, fails) = (world.payment(&call).await, end == JobStatus::Failed);
        world.proxy.settles(if fails { Settle::Busy } else { Settle::Honestly });
        let request = tokio::spawn(call.paid(&seller.url, &payment));
        if fails {
            world.proxy.wait_for_offers(offers + 1).await;
            world.outlive(&payment);
        }
        request.await.unwrap().unwrap();
        let before = call.reaches(end, &seller.url).await;
        jobs.push((call, payment, before.bytes.clone()));
        charged.extend((!fails).then_some(before));
    }
    seller.kill().await;

    world.proxy.settles(Settle::Honestly);
    let seller = world.start(QUICK).await;
    for (call, payment, before) in jobs {
        assert_eq!(call.result(&seller.url).await.bytes, before);
        assert_eq!(call.paid(&seller.url, &payment).await.unwrap().bytes, before);
        let replay = Call::new(call.product).paid(&seller.url, &payment).await.unwrap();
        assert_eq!(replay.body["error"], "payment_already_used", "{replay:?}");
    }
    world.assert_charged_for(&charged);
}

#[tokio::test]
async fn a_buyer_whose_token_died_with_the_process_is_not_settled() {
    for product in Product::BOTH {
        let world = World::new().await;
        let payment = kill_while_settling(&world, &Call::keyless(product)).await;

        world.proxy.settles(Settle::Honestly);
        let _seller = world.start(QUICK).await;
        let has_status =
            async |status| (world.sales().await[0].status == Some(status)).then_some(());
        eventually("offers to end", async || has_status(JobStatus::PaymentUncertain).await).await;
        world.outlive(&payment);
        eventually("the job to fail", async || has_status(JobStatus::Failed).await).await;

        assert_eq!(world.proxy.offers(), 1);
        assert_eq!(world.sales().await[0].payment, PaymentState::Unpaid);
        world.assert_charged_for(&[]);
    }
}

pub async fn assert_refund_becomes_owed(world: &World) {
    let owed = async || world.sales().await.pop().filter(|sale| sale.refund_owed);
    let sale = eventually("a refund to be owed", owed).await;
    world.assert_charged_only(&sale);
}

#[tokio::test]
async fn a_buyer_whose_token_died_is_owed_a_transfer_that_lands_after_the_takeover() {
    for product in Product::BOTH {
        let world = World::new().await;
        kill_while_settling(&world, &Call::keyless(product)).await;

        let seller = world.start(QUICK).await;
        seller.takes_over(1).await;
        world.proxy.land_last_offer().await;
        assert_refund_becomes_owed(&world).await;
    }
}

#[tokio::test]
async fn a_buyer_whose_token_died_is_owed_a_transfer_that_is_seen_before_the_takeover() {
    for product in Product::BOTH {
        let (world, call) = (World::new().await, Call::keyless(product));
        let seller = Seller::start(world.command(QUICK).env("LEASE_SECONDS", "600")).await;
        world.proxy.settles(Settle::Hangs);
        tokio::spawn(call.paid(&seller.url, &world.payment(&call).await));
        world.proxy.wait_for_offers(1).await;
        seller.kill().await;
        world.proxy.land_last_offer().await;

        let _seller = world.start(QUICK).await;
        let has_ended =
            async || world.sales().await.pop()?.status.filter(|status| status.is_final());
        eventually("the transfer to end the job", has_ended).await;
        // Until its lease lapses, the dead process looks like one that is about to answer.
        assert!(!world.sales().await[0].refund_owed);
        let no_tables = Migrations { component: "test", sqlite: &[], postgres: &[] };
        let store = Database::open(&world.store, &no_tables).await.unwrap();
        let lapse = "DELETE FROM job_workers WHERE id IN (SELECT vouched_by FROM jobs)";
        store.write(move |tx| tx.execute(lapse, params![])).await.unwrap();
        assert_refund_becomes_owed(&world).await;
    }
}

#[tokio::test]
async fn a_buyer_whose_front_dies_while_a_worker_settles_is_owed_a_refund() {
    let (world, call) = (World::new().await, Call::keyless(Product::Stats));
    let front = Seller::start(world.command(QUICK).env("RUN_JOBS", "0")).await;
    let _worker = world.start(QUICK).await;
    world.proxy.settles(Settle::Hangs);
    let request = tokio::spawn(call.paid(&front.url, &world.payment(&call).await));
    world.proxy.wait_for_offers(1).await;
    front.kill().await;
    request.await.unwrap().unwrap_err();

    world.proxy.land_last_offer().await;
    assert_refund_becomes_owed(&world).await;
}
