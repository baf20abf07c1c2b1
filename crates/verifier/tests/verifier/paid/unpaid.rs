//! "Not charged" is proven from the chain. The cases share one wait for their payments to expire.

use std::sync::Arc;

use stellar_agent_protocol::{Digest, Network, PaymentReceipt, ProblemCode, Timestamp};
use stellar_agent_transport::http::Request;
use stellar_agent_transport::{HttpClient, Limits};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_payment_is_watched_until_it_expires() {
    let world = World::start().await;
    tokio::join!(
        turned_away_under_load(&world),
        turned_away_and_spent_later(&world),
        busy_for_longer_than_the_payment_lives(&world),
        a_valid_payment_refused(&world),
        a_receipt_with_no_transfer(&world),
        failed_free_of_charge(&world),
        said_to_be_free_but_charged(&world),
    );
}

async fn short_lived(world: &World, service: Service) -> Site {
    world.provider().service(service).start().await
}

async fn turned_away_under_load(world: &World) {
    let site = short_lived(world, echo()).await;
    answer_once_at(&site, Stage::Load, Reply::problem(ProblemCode::Unavailable));
    let report = verify(world, &site).await;
    assert_faults(&report, "");
    assert_eq!(report.outcome(Check::Load).evidence["paid"]["refused"], 1);
    assert_eq!(takings(world, &site), (3, usdc("0.02")));
}

async fn turned_away_and_spent_later(world: &World) {
    let site = short_lived(world, echo()).await;
    let (mut stage, mut later) = (stages(), Some((site.url.clone(), Arc::clone(&world.devnet))));
    site.intercept(move |seen| {
        let (origin, devnet) = later.take_if(|_| stage(seen) == Stage::Load)?;
        let mut again = Request::post(origin + &seen.path).body(seen.body.clone()).unwrap();
        *again.headers_mut() = seen.headers.clone();
        tokio::spawn(async move {
            devnet.wait_for_ledger(devnet.latest_ledger() + 30).await;
            let limits = Limits { deadline: Duration::from_secs(60), max_body: 4096 };
            HttpClient::trusted().send(again, limits).await
        });
        Some(Reply::problem(ProblemCode::Unavailable))
    });
    assert_faults(&verify(world, &site).await, "C7 fails Q3");
}

async fn busy_for_longer_than_the_payment_lives(world: &World) {
    let site = short_lived(world, echo()).await;
    site.intercept(|seen| seen.payment().map(|_| Reply::problem(ProblemCode::Unavailable)));
    assert_c4_skipped(&verify(world, &site).await, "stayed busy");
    assert_eq!(takings(world, &site), (1, Amount::ZERO));
}

async fn a_valid_payment_refused(world: &World) {
    let site = short_lived(world, echo()).await;
    site.intercept(|seen| seen.headers.remove("payment-signature").and(None));
    assert_faults(&verify(world, &site).await, "C4 fails §5.6, C5 skipped, C7 skipped");
}

async fn a_receipt_with_no_transfer(world: &World) {
    let (site, payer) = (short_lived(world, echo()).await, world.payer().await);
    let now = Timestamp::now();
    let receipt = PaymentReceipt {
        network: Network::Testnet,
        asset: Network::Testnet.usdc(),
        amount: usdc("0.01"),
        pay_to: site.pay_to,
        payer: payer.account().into(),
        transaction: Digest([7; 32]),
        settled_at: now,
    };
    site.intercept(move |seen| {
        let view = json!({
            "jobId": seen.job(), "service": "echo", "status": "succeeded", "charge": "upfront",
            "charged": true, "createdAt": now, "updatedAt": now, "expiresAt": now,
            "output": { "text": "hi" }, "payment": receipt,
        });
        seen.payment().map(|_| Reply::new(200, &view))
    });
    let report = verify_as(world, &site, payer).await;
    assert_faults(&report, "C4 fails J16, C4 warns P10, C5 skipped, C7 skipped");
    assert_eq!(report.payment, None);
}

async fn failed_free_of_charge(world: &World) {
    let failing = selling(|| Err(ServiceError::public("out of order")));
    let site = short_lived(world, failing.on_success(Duration::from_secs(1))).await;
    assert_faults(&verify(world, &site).await, "C4 fails §5.6, C5 skipped, C7 skipped");
    assert_eq!(takings(world, &site), (1, Amount::ZERO));
}

async fn said_to_be_free_but_charged(world: &World) {
    let site = short_lived(world, echo()).await;
    tamper_at(&site, Stage::Paying, |reply| {
        reply.edit_json(|view| {
            view.as_object_mut().unwrap().retain(|name, _| name != "output" && name != "payment");
            (view["status"], view["charged"]) = (json!("failed"), json!(false));
            view["error"] = json!({ "status": 402, "code": "payment_failed" });
        });
    });
    assert_faults(&verify(world, &site).await, "C4 fails J16, C5 skipped, C7 skipped");
}
