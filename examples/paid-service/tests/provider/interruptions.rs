//! `kill -9` in the states that only a [`Fixture`] can be held in. The example then takes over.

use stellar_agent_protocol::{Charged, FailureCode, JobStatus};
use stellar_agent_provider_kit::PaymentState;

use crate::{
    crashes::assert_refund_becomes_owed,
    world::{Call, Fixture, Payment, Product, QUICK, Seller, World, eventually},
};

async fn start_job(world: &World, product: Product, seller: &Seller) -> Call {
    let call = world.buy(product, &seller.url).await;
    call.reaches(JobStatus::Running, &seller.url).await;
    call
}

#[tokio::test]
async fn on_success_jobs_that_were_running_or_queued_are_done_and_charged_once() {
    let world = World::new().await;
    let seller = Fixture::Stuck { repeatable: true }.start(&world).await;
    let running = start_job(&world, Product::Stats, &seller).await;
    let queued = world.buy(Product::Stats, &seller.url).await;
    assert_eq!(queued.result(&seller.url).await.job().status, JobStatus::Queued);
    seller.kill().await;
    world.assert_charged_for(&[]);

    let seller = world.start(QUICK).await;
    let answers = [running.succeeds(&seller.url).await, queued.succeeds(&seller.url).await];
    world.assert_charged_for(&answers);
    assert_eq!(seller.runs().await, 2.0);
}

#[tokio::test]
async fn on_success_jobs_whose_payments_lapse_before_the_restart_do_not_run() {
    let world = World::new().await;
    let seller = Fixture::Stuck { repeatable: true }.start(&world).await;
    let running = start_job(&world, Product::Stats, &seller).await;
    let queued = Call::new(Product::Stats);
    let payment = world.payment(&queued).await;
    assert_eq!(queued.paid(&seller.url, &payment).await.unwrap().job().status, JobStatus::Queued);
    seller.kill().await;
    world.outlive(&payment);

    let seller = world.start(QUICK).await;
    for call in [running, queued] {
        let answer = call.reaches(JobStatus::Failed, &seller.url).await;
        answer.assert_failed(FailureCode::Timeout, Charged::No);
    }
    assert_eq!((seller.runs().await, world.proxy.offers()), (0.0, 0));
    world.assert_charged_for(&[]);
}

#[tokio::test]
async fn a_run_that_cannot_be_repeated_fails_and_the_job_behind_it_is_done() {
    for (product, charged) in [(Product::Report, Charged::Yes), (Product::Stats, Charged::No)] {
        let world = World::new().await;
        let seller = Fixture::Stuck { repeatable: false }.start(&world).await;
        let running = start_job(&world, product, &seller).await;
        let queued = world.buy(product, &seller.url).await;
        assert_eq!(queued.result(&seller.url).await.job().status, JobStatus::Queued);
        seller.kill().await;

        let seller = world.start(QUICK).await;
        let failed = running.reaches(JobStatus::Failed, &seller.url).await;
        failed.assert_failed(FailureCode::ServiceFailed, charged);
        let mut paid = vec![queued.succeeds(&seller.url).await];
        let was_paid = charged == Charged::Yes;
        paid.extend(was_paid.then_some(failed));
        world.assert_charged_for(&paid);
        assert_eq!(seller.runs().await, 1.0);
        let owed: Vec<_> = world.sales().await.iter().map(|sale| sale.refund_owed).collect();
        assert_eq!(owed, [was_paid, false]);
    }
}

/// Kills a seller whose one job has failed with its payment never offered, and still valid.
async fn kill_while_watching(world: &World, product: Product) -> Payment {
    // An upfront job gets there only if its buyer, who has no token, leaves before the first offer.
    let (fixture, call) = match product {
        Product::Report => (Fixture::HangsUp, Call::keyless(product)),
        Product::Stats => (Fixture::Failing, Call::new(product)),
    };
    let (seller, payment) = (fixture.start(world).await, world.payment(&call).await);
    let sale = eventually("the job to fail", async || {
        let sale = world.sales().await.pop();
        if sale.is_none() {
            // The claim of an earlier try may yet win, and this one then be refused.
            let _ = call.paid(&seller.url, &payment).await;
        }
        sale.filter(|sale| sale.status == Some(JobStatus::Failed))
    });
    assert_eq!(sale.await.payment, PaymentState::Open);
    seller.kill().await;
    payment
}

#[tokio::test]
async fn a_failed_job_whose_payment_lands_before_the_restart_is_owed_a_refund() {
    for product in Product::BOTH {
        let world = World::new().await;
        world.land(&kill_while_watching(&world, product).await).await;

        let seller = world.start(QUICK).await;
        assert_refund_becomes_owed(&world).await;
        assert_eq!(world.sales().await[0].status, Some(JobStatus::Failed));
        assert_eq!((seller.runs().await, world.proxy.offers()), (0.0, 0));
    }
}

#[tokio::test]
async fn a_failed_job_whose_payment_lapses_after_the_restart_costs_nothing() {
    for product in Product::BOTH {
        let world = World::new().await;
        let payment = kill_while_watching(&world, product).await;

        let seller = world.start(QUICK).await;
        world.outlive(&payment);
        let unpaid =
            async || world.sales().await.pop().filter(|sale| sale.payment == PaymentState::Unpaid);
        assert!(!eventually("the payment to lapse", unpaid).await.refund_owed);
        assert_eq!((seller.runs().await, world.proxy.offers()), (0.0, 0));
        world.assert_charged_for(&[]);
    }
}

#[tokio::test]
async fn a_buyer_whose_token_was_never_sent_is_owed_a_refund_and_one_who_got_it_is_not() {
    for (muted, answered) in [(Product::Stats, Product::Report), (Product::Report, Product::Stats)]
    {
        let world = World::new().await;
        let seller = Fixture::Mute(muted).start(&world).await;
        let (served, unserved) = (Call::keyless(answered), Call::keyless(muted));
        let answer = served.paid(&seller.url, &world.payment(&served).await).await.unwrap();
        assert!(answer.job().job_token.is_some());
        let request = tokio::spawn(unserved.paid(&seller.url, &world.payment(&unserved).await));
        eventually("both jobs to succeed", async || {
            let sales = world.sales().await;
            let done = sales.iter().filter(|sale| sale.status == Some(JobStatus::Succeeded));
            (done.count() == 2 && seller.log().contains("withholding an answer")).then_some(())
        })
        .await;
        assert!(world.sales().await.iter().all(|sale| !sale.refund_owed));
        seller.kill().await;
        request.await.unwrap().unwrap_err();

        let _seller = world.start(QUICK).await;
        let owed = async || Some(world.sales().await).filter(|sales| sales[1].refund_owed);
        assert!(!eventually("a refund to be owed", owed).await[0].refund_owed);
        world.assert_moved(muted.price().checked_add(answered.price()).unwrap());
    }
}
