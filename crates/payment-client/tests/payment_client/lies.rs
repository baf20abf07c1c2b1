use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use stellar_agent_chain::SignedPayment;
use stellar_agent_payment_client::{Ending, Job, PayError, Payment, Progress};
use stellar_agent_protocol::{Charged, Digest, JobId, x402};
use tokio::sync::Notify;

use crate::proxy::Fault;
use crate::world::{NETWORK, PRICE, World, output};

/// The view of a finished job, passed off as the view of job `id`.
fn view_as(job: &Job, id: JobId) -> Value {
    let mut view = json!(job.view().unwrap());
    view["jobId"] = json!(id);
    view
}

#[tokio::test]
async fn another_jobs_transaction_does_not_make_this_one_paid() {
    let world = World::start().await;
    let first = world.buy("upfront", "same").await;
    let client = world.client().await;
    let id = client.sign(world.approve("upfront", "same").await.1).await.unwrap();
    world.ever_after(Fault::Invent(200, view_as(&first, id)));
    world.expire(id).await;

    let job = client.recover(id).await.unwrap();
    let view = job.view().unwrap();
    assert_eq!((job.payment, view.charged, view.payment), (Payment::NotCharged, Charged::No, None));
    world.assert_totals(2, 1);
}

#[tokio::test]
async fn not_charged_after_settling_is_shown_as_paid() {
    let world = World::start().await;
    world.ever_after(Fault::EditBody(Arc::new(|view| {
        view["charged"] = false.into();
        view["payment"] = Value::Null;
    })));
    let job = world.buy("upfront", "fail").await;
    world.assert_paid(&job);
    assert_eq!(job.view().unwrap().charged, Charged::Yes);
}

#[tokio::test]
async fn a_second_402_gets_no_second_signature_and_no_second_offer() {
    let world = World::start().await;
    world.on_job([Fault::Answer(402)]);
    let job = world.buy("upfront", "").await;
    assert!(matches!((&job.ending, job.payment), (Some(Ending::Refused { .. }), Payment::Pending)));
    let job = world.client().await.recover(job.id).await.unwrap();
    assert!(matches!(job.ending, Some(Ending::Refused { .. })));
    assert_eq!(world.proxy.payments.lock().len(), 1);
    world.assert_totals(1, 0);
}

#[tokio::test]
async fn a_402_after_settling_is_shown_as_paid_and_the_result_can_still_be_collected() {
    let world = World::start().await;
    world.on_job([Fault::Replace(402), Fault::Answer(404), Fault::Answer(402)]);
    let job = world.buy("upfront", "mine").await;
    assert!(matches!(job.ending, Some(Ending::Refused { .. })));
    world.assert_paid(&job);
    let journal = world.journal().await;
    assert_eq!(journal.unfinished().await.unwrap().first().map(|job| job.id), Some(job.id));
    assert_eq!(output(&world.client().await.recover(job.id).await.unwrap())["text"], "mine");
    assert!(journal.unfinished().await.unwrap().is_empty());

    world.on_job([Fault::Replace(402)]);
    assert_eq!(output(&world.buy("upfront", "at once").await)["text"], "at once");

    // A provider that has no such job is sent the spent payment once more.
    world.on_job([Fault::Replace(402), Fault::Answer(404)]);
    assert_eq!(output(&world.buy("upfront", "again").await)["text"], "again");
    world.assert_totals(3, 3);
}

#[tokio::test]
async fn an_endless_202_ends_with_the_clients_patience_or_the_payments_life() {
    let world = World::start().await;
    let (template, client) = (world.buy("upfront", "").await, world.client().await);
    let id = client.sign(world.approve("upfront", "").await.1).await.unwrap();
    let mut running = view_as(&template, id);
    running["status"] = "running".into();
    world.ever_after(Fault::Invent(202, running));

    let asked_before = world.proxy.tokens.lock().len();
    let error = client.clone().with_patience(Duration::from_millis(1900)).recover(id).await;
    assert!(matches!(error, Err(PayError::Unfinished { job, .. }) if job == id), "{error:?}");
    assert!(world.proxy.tokens.lock().len() - asked_before <= 2, "faster than Retry-After");

    world.expire(id).await;
    let job = client.recover(id).await.unwrap();
    assert!(matches!((&job.ending, job.payment), (Some(Ending::Lapsed), Payment::NotCharged)));
    world.assert_totals(2, 1);
}

#[tokio::test]
async fn another_jobs_view_is_not_taken_for_this_ones() {
    let world = World::start().await;
    let first = world.buy("upfront", "theirs").await;
    world.on_job([Fault::Invent(200, view_as(&first, first.id))]);
    assert_eq!(output(&world.buy("upfront", "ours").await)["text"], "ours");
    world.assert_totals(2, 2);
}

#[tokio::test]
async fn terms_changed_after_the_quote_are_never_signed_for() {
    let world = World::start().await;
    let dearer = json!({
        "x402Version": 2, "error": "the price went up", "resource": {"url": world.url},
        "accepts": [{
            "scheme": "exact", "network": NETWORK, "asset": NETWORK.usdc(), "amount": "200000",
            "payTo": NETWORK.usdc_issuer(), "maxTimeoutSeconds": 60,
        }],
    });
    world.on_job([Fault::Challenge(dearer)]);
    let job = world.buy("upfront", "").await;
    assert!(
        matches!(&job.ending, Some(Ending::Refused { reason }) if reason == "the price went up")
    );
    world.assert_totals(1, 0);

    let sent: Value = x402::decode_header(&world.proxy.payments.lock()[0]).unwrap();
    let sent = SignedPayment::decode(sent["payload"]["transaction"].as_str().unwrap()).unwrap();
    sent.check_terms(NETWORK.usdc(), world.pay_to.into(), PRICE).unwrap();
}

#[tokio::test]
async fn a_receipt_is_the_chains_whatever_the_provider_puts_in_its_own() {
    let world = World::start().await;
    world.ever_after(Fault::EditBody(Arc::new(|view| {
        view["payment"]["transaction"] = json!(Digest::of("no such transaction"));
        view["payment"]["amount"] = "1".into();
    })));
    let job = world.buy("upfront", "").await;
    world.assert_paid(&job);
    let (shown, hash) = (json!(job), world.devnet.transfers()[0].hash);
    for receipt in [&shown["receipt"], &shown["view"]["payment"]] {
        assert_eq!((&receipt["transaction"], &receipt["amount"]), (&json!(hash), &json!(PRICE)));
    }
}

#[tokio::test]
async fn a_claim_to_have_charged_is_not_paid_while_the_payment_is_open() {
    let world = World::start().await;
    let (first, client) = (world.buy("upfront", "same").await, world.client().await);
    let id = client.sign(world.approve("upfront", "same").await.1).await.unwrap();
    world.ever_after(Fault::Invent(200, view_as(&first, id)));
    let confirming = Arc::new(Notify::new());
    let signal = Arc::clone(&confirming);
    let watched = client.clone().on_progress(move |_, progress| {
        if matches!(progress, Progress::Confirming) {
            signal.notify_one();
        }
    });
    tokio::select! {
        job = watched.recover(id) => panic!("{job:?}"),
        () = confirming.notified() => {}
    }
    let job = client.with_patience(Duration::ZERO).recover(id).await.unwrap();
    let shown = json!(job);
    assert_eq!((&shown["payment"], &shown["receipt"]), (&json!("pending"), &Value::Null));
    assert_eq!(job.view().unwrap().charged, Charged::Unknown);
    world.assert_totals(2, 1);
}
