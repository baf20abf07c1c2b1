//! What a conforming provider or its network may do, and the verifier must ride out.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use parking_lot::Mutex;
use stellar_agent_chain::{Rpc, SignedTransaction};
use stellar_agent_protocol::ProblemCode;

use super::*;

/// A fault, and the stage of the request that must follow the first paid one.
type Detour = (fn(&Site), Stage);

#[tokio::test(flavor = "multi_thread")]
async fn every_detour_ends_with_one_payment_for_each_job() {
    let world = World::start().await;
    let detours: [Detour; 6] = [
        (
            |site| answer_once_at(site, Stage::Paying, Reply::problem(ProblemCode::Unavailable)),
            Stage::PayingAgain,
        ),
        (|site| answer_once_at(site, Stage::Paying, Reply::lost()), Stage::Result),
        (|site| tamper_at(site, Stage::Paying, |reply| *reply = Reply::lost()), Stage::Result),
        (
            |site| {
                tamper_at(site, Stage::Paying, |reply| {
                    *reply = Reply::problem(ProblemCode::RequestInProgress);
                });
            },
            Stage::Result,
        ),
        (
            |site| tamper_at(site, Stage::Paying, |reply| rewind(reply, "payment_uncertain")),
            Stage::Result,
        ),
        (|site| tamper_at(site, Stage::Load, |reply| *reply = Reply::lost()), Stage::Repeat),
    ];
    let run = async |(detour, next): Detour| {
        let site = open(&world, echo()).await;
        detour(&site);
        assert_faults(&verify(&world, &site).await, "");
        assert_eq!(takings(&world, &site), (3, usdc("0.03")));
        let requests = site.requests();
        let mut after = requests.iter().map(stages()).skip_while(|stage| *stage != Stage::Paying);
        assert_eq!(after.nth(1), Some(next));
    };
    join_all(detours.map(run)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_is_polled_no_sooner_than_the_provider_says() {
    let world = World::start().await;
    let site = open(&world, echo()).await;
    let times = Arc::new(Mutex::new(Vec::new()));
    let (answered, polled) = (Arc::clone(&times), Arc::clone(&times));
    tamper_at(&site, Stage::Paying, move |reply| {
        rewind(reply, "running");
        reply.set_header("retry-after", "3");
        answered.lock().push(Instant::now());
    });
    tamper_at(&site, Stage::Result, move |_| polled.lock().push(Instant::now()));

    assert_faults(&verify(&world, &site).await, "");
    let times = times.lock();
    // A slow machine can only lengthen the gap.
    assert!(times[1] - times[0] >= Duration::from_secs(3));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_cannot_be_waited_for_is_skipped() {
    let world = World::start().await;
    let site = open(&world, echo()).await;
    tamper_at(&site, Stage::Paying, |reply| {
        rewind(reply, "payment_uncertain");
        reply.set_header("retry-after", "86400");
    });
    assert_c4_skipped(&verify(&world, &site).await, "uncertain payment");

    let site = open(&world, echo().expected_duration(Duration::from_secs(90_000))).await;
    assert_c4_skipped(&verify(&world, &site).await, "expected to take 90000 s");
    assert_eq!(takings(&world, &site), (0, Amount::ZERO));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_the_standard_leaves_open_is_no_fault() {
    let world = World::start().await;
    let site = open(&world, echo()).await;
    site.edit_manifest(|manifest| {
        manifest["services"][0].as_object_mut().unwrap().remove("capacity");
    });
    let (url, network) = (world.devnet.rpc_url(), world.devnet.network());
    site.tamper(move |seen, reply| match (reply.status, seen.job()) {
        (404, Some(job)) => reply.edit_json(|problem| {
            problem["detail"] = json!(format!("There is no job {job}."));
            problem["traceId"] = json!(fastrand::u64(..));
        }),
        (200, Some(_)) => reply.edit_json(|view| {
            let hash = &mut view["payment"]["transaction"];
            let rpc = Rpc::new(&url, network).unwrap();
            let inner = inner_hash(&rpc, hash.as_str().unwrap());
            // On a runtime of its own: every thread of the test's may be waiting for this hook.
            let look_up = || tokio::runtime::Runtime::new().unwrap().block_on(inner);
            *hash = std::thread::scope(|scope| scope.spawn(look_up).join().unwrap());
        }),
        _ => {}
    });

    let report = verify(&world, &site).await;
    assert_faults(&report, "");
    assert_eq!(takings(&world, &site), (6, usdc("0.06")));
    let on_chain = &report.outcome(Check::PaidCall).evidence["transaction"];
    assert_ne!(json!(report.payment.unwrap().transaction), *on_chain);
}

/// The other hash of a transaction that was sent in a fee bump.
async fn inner_hash(rpc: &Rpc, outer: &str) -> Value {
    let record = rpc.get_transaction(outer.parse().unwrap()).await.unwrap().found.unwrap();
    let transaction = SignedTransaction::new(rpc.network(), record.envelope.decode().unwrap());
    json!(transaction.unwrap().inner_hash())
}
