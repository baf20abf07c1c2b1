//! Processes that crash, stall, or only take or only run jobs. `examples/paid-service` repeats the
//! crashes with a real process and `kill -9`.

use std::time::Duration;

use serde_json::json;
use stellar_agent_provider_kit::{Service, Settings, database::params};

use crate::world::{Call, Gate, Seller, World, echo, on_success, slots};

fn short_lease(world: &World) -> Settings {
    world.settings().lease(Duration::from_secs(1))
}

async fn execute(seller: &Seller, sql: &'static str) {
    let database = seller.provider.engine().database();
    database.write(move |tx| tx.execute(sql, params![])).await.unwrap();
}

async fn has_job(seller: &Seller, sql: &'static str) -> Option<()> {
    let database = seller.provider.engine().database();
    database.read(move |tx| tx.one(sql, params![], |_| Ok(()))).await.unwrap()
}

#[tokio::test]
async fn an_interrupted_run_fails_unless_the_service_may_run_twice() {
    type Charge = fn(Service) -> Service;
    let (upfront, on_success): (Charge, Charge) = (|service| service, on_success);
    for (charge, is_upfront, repeats) in [
        (upfront, true, true),
        (upfront, true, false),
        (on_success, false, true),
        (on_success, false, false),
    ] {
        let (world, gate) = (World::new().await, Gate::closed());
        let terms = |service| if repeats { charge(service).repeatable() } else { charge(service) };
        let call = Call::with_input(json!({ "text": "run" }));
        let crashing = world.sell_with(short_lease(&world), terms(gate.echo())).await;
        call.paid(&crashing, &world.payment().await).await;
        gate.wait_for_arrivals(1).await;
        drop(crashing);
        gate.arrivals()[0].stopped().await;

        let seller = world.sell_with(short_lease(&world), terms(echo())).await;
        if repeats {
            assert_eq!(
                world.reaches("succeeded", &call, &seller).await.body["output"]["text"],
                "2"
            );
        } else {
            world
                .reaches("failed", &call, &seller)
                .await
                .assert_failed("service_failed", is_upfront);
        }
        let owed = seller.provider.books().refunds_owed(0, 10).await.unwrap();
        assert_eq!(owed.len(), usize::from(is_upfront && !repeats));
        assert_eq!(world.times_paid(), usize::from(is_upfront || repeats));
    }
}

#[tokio::test]
async fn a_job_that_keeps_killing_its_process_is_given_up() {
    let (world, gate, call) = (World::new().await, Gate::closed(), Call::new());
    let start = async || {
        world
            .sell_with(world.settings().shutdown_grace(Duration::ZERO), gate.echo().repeatable())
            .await
    };
    let mut seller = start().await;
    call.paid(&seller, &world.payment().await).await;
    for runs in 1..=5 {
        gate.wait_for_arrivals(runs).await;
        seller.provider.engine().shutdown().await;
        seller = start().await;
    }
    world.reaches("failed", &call, &seller).await.assert_failed("service_failed", true);
    assert_eq!(gate.arrivals().len(), 5);
}

#[tokio::test]
async fn a_stale_worker_cannot_finish_a_job_that_was_taken_over() {
    let (world, stale_gate, gate) = (World::new().await, Gate::closed(), Gate::closed());
    let call = Call::with_input(json!({ "text": "run" }));
    let endless_lease = world.settings().lease(Duration::from_secs(3600));
    let stale = world.sell_with(endless_lease, on_success(stale_gate.echo()).repeatable()).await;
    call.paid(&stale, &world.payment().await).await;
    stale_gate.wait_for_arrivals(1).await;

    // As if it had been paused for longer than its lease.
    execute(&stale, "UPDATE job_workers SET alive_until = 0").await;
    let seller = world.sell(on_success(gate.echo()).repeatable()).await;
    gate.wait_for_arrivals(1).await;
    stale_gate.let_through(1);
    stale.provider.engine().shutdown().await;
    call.result(&seller).await.assert_job("running", false);
    assert!(world.facilitator.offers().is_empty());

    gate.let_through(1);
    assert_eq!(world.reaches("succeeded", &call, &seller).await.body["output"]["text"], "2");
}

#[tokio::test]
async fn a_worker_that_finds_its_job_taken_stops_the_handler() {
    let (world, gate) = (World::new().await, Gate::closed());
    let seller = world.sell_with(short_lease(&world), gate.echo()).await;
    Call::new().paid(&seller, &world.payment().await).await;
    gate.wait_for_arrivals(1).await;

    execute(&seller, "UPDATE jobs SET attempt = attempt + 1, worker = 7").await;
    execute(&seller, "UPDATE job_workers SET id = 7").await;
    gate.arrivals()[0].stopped().await;
}

#[tokio::test]
async fn a_front_that_runs_nothing_is_served_by_a_separate_worker() {
    let (world, unused) = (World::new().await, Gate::closed());
    let service = on_success(unused.echo()).hold(Service::MAX_HOLD);
    let front = world.sell_with(world.settings().run_jobs(false), service).await;
    let _worker = world.sell(on_success(echo())).await;

    // Without a token of its own, the buyer is charged only on the front's word that it is there.
    for call in [Call::new(), Call::keyless()] {
        let answer = call.paid(&front, &world.payment().await).await;
        answer.assert_job("succeeded", true);
        assert_eq!(answer.body["output"]["text"], "hello");
    }
    assert_eq!((unused.arrivals().len(), world.times_paid()), (0, 2));
}

#[tokio::test]
async fn shutdown_waits_for_a_run_that_cannot_be_repeated_and_leaves_queued_ones_their_place() {
    let (world, gate) = (World::new().await, Gate::closed());
    let no_grace = world.settings().shutdown_grace(Duration::ZERO);
    let stopping = world.sell_with(no_grace, gate.echo().capacity(slots(1, 5))).await;
    let (running, queued) = (Call::new(), Call::new());
    running.paid(&stopping, &world.payment().await).await.assert_job("running", true);
    queued.paid(&stopping, &world.payment().await).await.assert_job("queued", true);

    tokio::join!(biased; stopping.provider.engine().shutdown(), async {
        Call::new().unpaid(&stopping).await.assert_problem(503, "unavailable");
        gate.let_through(2);
    });
    running.result(&stopping).await.assert_job("succeeded", true);
    queued.result(&stopping).await.assert_job("queued", true);

    let seller = world.sell(echo()).await;
    world.reaches("succeeded", &queued, &seller).await;
}

#[tokio::test]
async fn a_token_that_is_sent_during_shutdown_counts_as_handed_over() {
    let (world, gate) = (World::new().await, Gate::closed());
    let seller = world.sell(gate.echo().hold(Service::MAX_HOLD)).await;
    let (call, payment) = (Call::keyless(), world.payment().await);
    let (answer, ()) = tokio::join!(call.paid(&seller, &payment), async {
        gate.wait_for_arrivals(1).await;
        tokio::join!(biased; seller.provider.engine().shutdown(), async { gate.let_through(1) });
    });
    answer.assert_job("succeeded", true);

    let sql = "SELECT seq FROM jobs WHERE holder = 2 AND vouched_by IS NULL";
    assert!(has_job(&seller, sql).await.is_some());
}

#[tokio::test]
async fn a_token_that_is_sent_after_the_grace_is_over_counts_as_handed_over() {
    let (world, gate) = (World::new().await, Gate::closed());
    let no_grace = world.settings().shutdown_grace(Duration::ZERO);
    let service = gate.echo().repeatable().hold(Duration::from_secs(2));
    let stopping = world.sell_with(no_grace, service).await;
    let (call, payment) = (Call::keyless(), world.payment().await);
    let (answer, ()) = tokio::join!(call.paid(&stopping, &payment), async {
        gate.wait_for_arrivals(1).await;
        stopping.provider.engine().shutdown().await;
    });
    answer.assert_job("running", true);

    world
        .eventually(async || has_job(&stopping, "SELECT 1 FROM jobs WHERE holder = 2").await)
        .await;
}

#[tokio::test]
async fn a_buyer_who_waits_at_a_front_is_never_booked_as_owed_a_refund() {
    let (world, gate) = (World::new().await, Gate::closed());
    let service = echo().hold(Service::MAX_HOLD);
    let front = world.sell_with(world.settings().run_jobs(false), service).await;
    let _worker = world.sell(gate.echo()).await;
    let (call, payment) = (Call::keyless(), world.payment().await);
    let (answer, ()) = tokio::join!(call.paid(&front, &payment), async {
        gate.wait_for_arrivals(1).await;
        let vouched = "SELECT 1 FROM jobs WHERE vouched_by IS NOT NULL";
        world.eventually(async || has_job(&front, vouched).await).await;
        gate.let_through(1);
    });
    answer.assert_job("succeeded", true);
    assert!(!front.provider.books().sales(0, 1).await.unwrap()[0].refund_owed);
}

#[tokio::test]
async fn a_job_that_ends_elsewhere_before_its_front_writes_again_is_never_owed_a_refund() {
    let mut world = World::new().await;
    world.store = world.folder.path().join("triggers.sqlite").into();
    let service = echo().hold(Service::MAX_HOLD);
    let front = world.sell_with(world.settings().run_jobs(false), service).await;
    let _worker = world.sell(echo()).await;
    // Any vouch after the claim loses the race, and a refund that is owed for a moment is kept.
    let rig = "CREATE TABLE ever_owed (seq INTEGER);
        CREATE TRIGGER late_vouch BEFORE UPDATE ON jobs
            WHEN old.vouched_by IS NULL AND new.vouched_by IS NOT NULL
            BEGIN SELECT RAISE(IGNORE); END;
        CREATE TRIGGER owed AFTER UPDATE ON jobs WHEN new.refund_owed = 1
            BEGIN INSERT INTO ever_owed VALUES (new.seq); END;";
    front.provider.engine().database().write(move |tx| tx.script(rig)).await.unwrap();

    Call::keyless().paid(&front, &world.payment().await).await.assert_job("succeeded", true);
    assert!(has_job(&front, "SELECT 1 FROM ever_owed").await.is_none());
}

#[tokio::test]
async fn a_store_of_the_first_version_keeps_its_jobs() {
    let (world, call) = (World::new().await, Call::new());
    let old = world.sell(echo()).await;
    call.paid(&old, &world.payment().await).await.assert_job("succeeded", true);
    old.provider.engine().shutdown().await;
    execute(&old, "DROP TABLE job_presented").await;
    execute(&old, "DROP TABLE job_unbooked").await;
    execute(&old, "DROP TABLE job_input_parts").await;
    execute(&old, "DROP TABLE job_refunds").await;
    execute(&old, "ALTER TABLE job_work DROP COLUMN checkpoint").await;
    execute(&old, "DROP INDEX jobs_vouched").await;
    execute(&old, "ALTER TABLE jobs DROP COLUMN vouched_by").await;
    execute(&old, "UPDATE schema_versions SET version = 1 WHERE component = 'jobs'").await;

    call.result(&world.sell(echo()).await).await.assert_job("succeeded", true);
}

#[tokio::test]
async fn a_job_whose_service_is_gone_waits_an_hour_and_is_then_owed_a_refund() {
    let (world, call) = (World::new().await, Call::new());
    let front = world
        .sell_with(
            world.settings().run_jobs(false),
            echo().hold(Duration::ZERO).pool("gpu", slots(1, 5)),
        )
        .await;
    call.paid(&front, &world.payment().await).await.assert_job("queued", true);
    drop(front);

    let (gate, behind_it) = (Gate::closed(), Call { service: "other", ..Call::new() });
    gate.let_through(1);
    let seller = world.sell(gate.service("other").pool("gpu", slots(1, 5))).await;
    behind_it.paid(&seller, &world.payment().await).await;
    world.reaches("succeeded", &behind_it, &seller).await;
    call.result(&seller).await.assert_job("queued", true);
    execute(&seller, "UPDATE jobs SET updated_at = updated_at - 3601000").await;
    world.reaches("failed", &call, &seller).await.assert_failed("service_failed", true);
    assert_eq!(seller.provider.books().refunds_owed(0, 10).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_full_disk_gives_503_before_payment_and_loses_nothing() {
    let (mut world, gate) = (World::new().await, Gate::closed());
    world.store = world.folder.path().join("small.sqlite").into();
    let big = json!({ "text": "a", "padding": "x".repeat(500_000) });
    let large_output = {
        let gate = gate.clone();
        move |_: serde_json::Map<_, _>, job| {
            let gate = gate.clone();
            async move {
                gate.pass(&job).await?;
                Ok(serde_json::Map::from_iter([("text".to_owned(), "y".repeat(500_000).into())]))
            }
        }
    };
    let service = Service::new("echo", "Writes a lot.", "0.01", large_output).hold(Duration::ZERO);
    let seller = world.sell(service).await;
    let limit_pages = async |pages: u32| {
        let database = seller.provider.engine().database();
        let limit =
            || database.write(move |tx| tx.script(&format!("PRAGMA max_page_count = {pages}")));
        // It may share a commit with a write that does not fit.
        world.eventually(async || limit().await.ok()).await;
    };
    let accepted = Call::new();
    accepted.paid(&seller, &world.payment().await).await.assert_job("running", true);

    limit_pages(1).await;
    let (refused, payment) = (Call::with_input(big), world.payment().await);
    refused.paid(&seller, &payment).await.assert_problem(503, "unavailable");
    gate.let_through(2);
    world
        .eventually(async || (Call::new().unpaid(&seller).await.status == 503).then_some(()))
        .await;
    accepted.result(&seller).await.assert_job("running", true);
    assert_eq!(world.times_paid(), 1);

    limit_pages(1_000_000).await;
    world.reaches("succeeded", &accepted, &seller).await;
    refused.paid(&seller, &payment).await;
    world.reaches("succeeded", &refused, &seller).await;
    assert_eq!((gate.arrivals().len(), world.times_paid()), (2, 2));
}
