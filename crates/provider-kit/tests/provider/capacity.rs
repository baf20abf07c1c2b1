//! Slots, the queue, and refusals before payment (§5.8).

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use stellar_agent_chain::Keypair;
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::Timestamp;
use stellar_agent_provider_kit::{Capacity, RateLimit, Service};

use crate::world::{Call, Gate, PRICE, Settle, World, echo, on_success, send, slots};

#[tokio::test]
async fn jobs_queue_in_order_and_a_full_service_refuses_before_payment() {
    let (world, gate) = (World::new().await, Gate::closed());
    let seller = world
        .sell(
            gate.echo()
                .capacity(slots(1, 2))
                .expected_duration(Duration::from_secs(20))
                .timeout(Duration::MAX),
        )
        .await;
    let calls = [(); 3].map(|()| Call::new());
    calls[0].paid(&seller, &world.payment().await).await.assert_job("running", true);
    for (call, position) in calls[1..].iter().zip(1..) {
        let before = Timestamp::now();
        let queued = call.paid(&seller, &world.payment().await).await;
        queued.assert_job("queued", true);
        assert_eq!(queued.body["queue"]["position"], position);
        assert_eq!(queued.header("retry-after"), (20 * position).to_string());
        let start: Timestamp =
            queued.body["queue"]["estimatedStartAt"].as_str().unwrap().parse().unwrap();
        assert!(start.as_second() >= before.as_second() + 20 * position);
    }

    let (late, payment) = (Call::new(), world.payment().await);
    late.unpaid(&seller).await.assert_problem(503, "unavailable");
    late.paid(&seller, &payment).await.assert_problem(503, "unavailable");
    calls[2].unpaid(&seller).await.assert_job("queued", true);
    assert_eq!(world.times_paid(), 3);

    gate.let_through(1);
    gate.wait_for_arrivals(2).await;
    assert_eq!(calls[2].status(&seller).await.body["queue"]["position"], 1);
    gate.let_through(3);
    world.reaches("succeeded", &calls[2], &seller).await;
    let order: Vec<_> = gate.arrivals().iter().map(|job| job.id()).collect();
    assert_eq!(order, calls.each_ref().map(Call::id));
    assert_eq!(late.paid(&seller, &payment).await.body["charged"], true);
}

#[tokio::test]
async fn estimates_follow_measured_runs() {
    let (world, gate) = (World::new().await, Gate::closed());
    let capacity = Capacity { max_queue_wait: Duration::from_secs(3000), ..slots(1, 1) };
    let seller = world
        .sell(gate.echo().capacity(capacity).expected_duration(Duration::from_secs(1000)))
        .await;
    gate.let_through(3);
    for _ in 0..3 {
        let call = Call::new();
        call.paid(&seller, &world.payment().await).await;
        world.reaches("succeeded", &call, &seller).await;
    }
    Call::new().paid(&seller, &world.payment().await).await.assert_job("running", true);
    let queued = Call::new().paid(&seller, &world.payment().await).await;
    let time = |value: &serde_json::Value| {
        value.as_str().unwrap().parse::<Timestamp>().unwrap().as_second()
    };
    let wait = time(&queued.body["queue"]["estimatedStartAt"]) - time(&queued.body["createdAt"]);
    assert!(wait < 800, "three quick runs left the estimate at {wait} s");
}

#[tokio::test]
async fn capacity_is_counted_across_processes_and_services_of_one_pool() {
    let (world, gate) = (World::new().await, Gate::closed());
    let services =
        || ["echo", "other"].map(|name| on_success(gate.service(name)).pool("gpu", slots(2, 3)));
    let sellers = [
        world.sell_all(world.settings(), services()).await,
        world.sell_all(world.settings(), services()).await,
    ];

    let calls: Vec<_> =
        (0..12).map(|n| Call { service: ["echo", "other"][n / 6], ..Call::new() }).collect();
    let payments = join_all(calls.iter().map(|_| world.payment())).await;
    let answers = (calls.iter().zip(&payments).enumerate())
        .map(|(n, (call, payment))| call.paid(&sellers[n % 2], payment));
    let answers = join_all(answers).await;
    let count =
        |status: &str| answers.iter().filter(|answer| answer.body["status"] == status).count();
    assert_eq!((count("running"), count("queued")), (2, 3));
    assert_eq!(answers.iter().filter(|answer| answer.status == 503).count(), 7);

    gate.let_through(5);
    for (call, _) in calls.iter().zip(&answers).filter(|(_, answer)| answer.status == 202) {
        world.reaches("succeeded", call, &sellers[0]).await;
    }
    assert_eq!((gate.arrivals().len(), world.times_paid()), (5, 5));
}

#[tokio::test]
async fn a_job_that_waits_for_its_ledger_holds_no_slot() {
    let world = World::new().await;
    let seller = world.sell(on_success(echo()).capacity(slots(1, 0)).hold(Duration::ZERO)).await;
    world.facilitator.settles(Settle::Hangs);
    for settling in 1..=3 {
        Call::new().paid(&seller, &world.payment().await).await.assert_job("running", false);
        world.facilitator.wait_for_offers(settling).await;
    }
}

#[tokio::test]
async fn a_payer_gets_no_more_work_than_its_balance_covers() {
    for affordable in [1, 3] {
        let (world, gate, payer) = (World::new().await, Gate::closed(), Keypair::random());
        world.devnet.fund(payer.account(), PRICE.checked_mul(affordable).unwrap()).await.unwrap();
        let service = || on_success(gate.echo()).capacity(slots(100, 0));
        let sellers = [world.sell(service()).await, world.sell(service()).await];

        let payments = join_all((0..20).map(|_| world.payment_by(&payer, |_| {}))).await;
        let answers = payments
            .iter()
            .zip(sellers.iter().cycle())
            .map(|(payment, seller)| Call::new().paid(seller, payment));
        let (taken, refused): (Vec<_>, Vec<_>) =
            join_all(answers).await.into_iter().partition(|answer| answer.status == 202);
        assert_eq!(taken.len() as u64, affordable);
        refused.iter().for_each(|answer| answer.assert_problem(429, "rate_limited"));
        Call::new().paid(&sellers[0], &world.payment().await).await.assert_job("running", false);
    }
}

#[tokio::test]
async fn an_overrunning_handler_is_told_to_stop_and_frees_its_slot() {
    let (world, gate, call) = (World::new().await, Gate::closed(), Call::new());
    let seller =
        world.sell(gate.echo().capacity(slots(1, 0)).timeout(Duration::from_millis(50))).await;
    call.paid(&seller, &world.payment().await).await;
    world.reaches("failed", &call, &seller).await.assert_failed("timeout", true);
    assert!(gate.arrivals()[0].is_stopped());
    assert_eq!(Call::new().unpaid(&seller).await.status, 402);
}

#[tokio::test]
async fn a_handler_that_ignores_the_stop_is_dropped() {
    let world = World::new().await;
    let never = async |it: serde_json::Map<_, _>, _| {
        std::future::pending::<()>().await;
        Ok(it)
    };
    let seller = world
        .sell(Service::new("echo", "Never ends.", "0.01", never).timeout(Duration::from_millis(50)))
        .await;
    Call::new().paid(&seller, &world.payment().await).await.assert_failed("timeout", true);
}

#[tokio::test]
async fn on_success_work_that_cannot_beat_its_payment_is_not_started_or_is_stopped() {
    let (world, gate) = (World::new().await, Gate::closed());
    let seller = world.sell(on_success(gate.echo()).capacity(slots(1, 5))).await;
    let (running, queued, payment) = (Call::new(), Call::new(), world.payment().await);
    running.paid(&seller, &payment).await.assert_job("running", false);
    let shorter = world.payment_by(&world.payer, |it| it.expiration_ledger -= 300).await;
    queued.paid(&seller, &shorter).await.assert_job("queued", false);

    world.outlive(&shorter);
    world.reaches("failed", &queued, &seller).await.assert_failed("timeout", false);
    world.outlive(&payment);
    world.reaches("failed", &running, &seller).await.assert_failed("timeout", false);
    assert_eq!((gate.arrivals().len(), world.facilitator.offers().len()), (1, 0));
    assert!(gate.arrivals()[0].is_stopped());
}

#[tokio::test]
async fn a_payment_that_would_lapse_during_the_work_is_refused() {
    let world = World::on(Devnet::builder().manual_ledgers()).await;
    let payment = world.payment_by(&world.payer, |it| it.expiration_ledger = 6).await;
    let seller = world.sell(echo().on_success(Duration::from_secs(40))).await;
    let refused = Call::new().paid(&seller, &payment).await;
    assert_eq!((refused.status, &refused.body["error"]), (402, &json!("payment_expires_too_soon")));
}

#[tokio::test]
async fn an_eager_caller_gets_429_and_cannot_forge_its_way_past() {
    let world = World::new().await;
    let key_header = Some("X-Forwarded-For".to_owned());
    let limit = RateLimit { requests: 2, window: Duration::from_secs(3600), key_header };
    let seller = world.sell_with(world.settings().rate_limit(limit), echo()).await;
    let ask = async |caller: &str| {
        let call = Call::new();
        send(call.request(&seller).header("x-forwarded-for", caller.as_bytes()), call.input).await
    };
    assert_eq!((ask("2001:db8::1").await.status, ask("2001:db8::2").await.status), (402, 402));
    ask("192.0.2.9, 2001:db8::3").await.assert_problem(429, "rate_limited");
    assert_eq!(ask("192.0.2.9").await.status, 402);
    assert_eq!(ask("192.0.2.9:50001").await.status, 402);
    for same_caller in ["192.0.2.9:50002", "[2001:db8::4]:50003", "[2001:db8::5]", "é, 192.0.2.9"]
    {
        ask(same_caller).await.assert_problem(429, "rate_limited");
    }

    let call = Call::new();
    call.unpaid(&seller).await;
    call.paid(&seller, &world.payment().await).await.assert_job("succeeded", true);
    Call::new().unpaid(&seller).await.assert_problem(429, "rate_limited");
    call.unpaid(&seller).await.assert_job("succeeded", true);
}
