//! Paid jobs from start to finish, for both kinds of charge (§5).

use axum::http::Request;
use futures_util::future::join_all;
use serde_json::json;
use stellar_agent_protocol::{Manifest, Mode, challenge};

use crate::world::{Call, Gate, World, echo, on_success, send};

#[tokio::test]
async fn a_paid_call_gives_the_output_and_a_receipt_for_the_one_transfer() {
    for service in [echo(), on_success(echo())] {
        let world = World::new().await;
        let seller = world.sell(service).await;
        let url = seller.provider.manifest_url();
        let served = send(Request::get(url), "").await;
        let manifest = Manifest::read(&served.bytes, url, Mode::Development).unwrap();

        let call = Call::new();
        let asked = call.unpaid(&seller).await;
        assert_eq!((asked.status, asked.header("cache-control")), (402, "no-store"));
        let findings =
            challenge::check(&asked.x402("payment-required"), &manifest, &manifest.services[0]);
        assert_eq!(findings.iter().count(), 0, "{findings}");

        let answer = call.paid(&seller, &world.payment().await).await;
        answer.assert_job("succeeded", true);
        assert_eq!(answer.body["jobId"], call.id().to_string());
        assert_eq!(answer.body["output"], json!({ "text": "hello" }));
        assert_eq!(answer.body.get("jobToken"), None);
        let transaction = world.devnet.transfers()[0].hash.to_string();
        assert_eq!(answer.body["payment"]["transaction"], transaction);
        assert_eq!(answer.body["payment"]["payer"], world.payer.account().to_string());
        assert_eq!(answer.x402("payment-response")["transaction"], transaction);
        assert_eq!(world.times_paid(), 1);

        assert_eq!(call.result(&seller).await.body, answer.body);
        let status = call.status(&seller).await;
        status.assert_job("succeeded", true);
        assert_eq!(status.body.get("output"), None);
    }
}

#[tokio::test]
async fn upfront_settles_before_the_work_and_on_success_after_it() {
    for is_upfront in [true, false] {
        let (world, gate, call) = (World::new().await, Gate::closed(), Call::new());
        let seller =
            world.sell(if is_upfront { gate.echo() } else { on_success(gate.echo()) }).await;

        let accepted = call.paid(&seller, &world.payment().await).await;
        accepted.assert_job("running", is_upfront);
        assert_eq!(accepted.header("location"), format!("{}/jobs/{}", seller.url, call.id()));
        gate.wait_for_arrivals(1).await;
        assert_eq!(world.times_paid(), usize::from(is_upfront));

        gate.let_through(1);
        world.reaches("succeeded", &call, &seller).await.assert_job("succeeded", true);
        assert_eq!(world.times_paid(), 1);
    }
}

#[tokio::test]
async fn failed_work_is_free_on_success_and_charged_up_front() {
    let failures =
        [("fail", "service_failed"), ("panic", "service_failed"), ("invalid", "output_invalid")];
    for (service, charged) in [(on_success(echo()), false), (echo(), true)] {
        let world = World::new().await;
        let seller = world.sell(service).await;
        for (text, code) in failures {
            let call = Call::with_input(json!({ "text": text }));
            let answer = call.paid(&seller, &world.payment().await).await;
            answer.assert_failed(code, charged);
            assert_eq!(answer.body["error"].get("detail"), None, "a private cause was shown");
        }
        let paid = if charged { failures.len() } else { 0 };
        assert_eq!((world.times_paid(), world.facilitator.offers().is_empty()), (paid, !charged));
        assert_eq!(seller.provider.books().refunds_owed(0, 10).await.unwrap().len(), paid);

        let call = Call::with_input(json!({ "text": "explain" }));
        let explained = call.paid(&seller, &world.payment().await).await;
        assert_eq!(explained.body["error"]["detail"], "Only English is spoken.");
        Call::new().paid(&seller, &world.payment().await).await.assert_job("succeeded", true);
    }
}

#[tokio::test]
async fn a_repeat_gets_the_same_job_and_is_never_charged() {
    let world = World::new().await;
    let seller = world.sell(on_success(echo())).await;
    let (call, payment) = (Call::with_input(r#"{"text":"hi","n":1.0}"#), world.payment().await);
    let first = call.paid(&seller, &payment).await;
    first.assert_job("succeeded", true);

    let respelled = Call { input: r#"{ "n": 1, "text": "h\u0069" }"#.into(), ..call.clone() };
    assert_eq!(respelled.unpaid(&seller).await.body, first.body);
    assert_eq!(call.paid(&seller, &payment).await.body, first.body);
    assert_eq!(call.paid(&seller, &world.payment().await).await.body, first.body);
    assert_eq!((world.times_paid(), world.facilitator.offers().len()), (1, 1));

    let other_input = Call { input: r#"{"text":"other"}"#.into(), ..call.clone() };
    let invalid_input = Call { input: "{}".into(), ..call.clone() };
    for reuse in [other_input, invalid_input, call.with_other_token()] {
        reuse.paid(&seller, &payment).await.assert_problem(422, "idempotency_key_reused");
    }
}

#[tokio::test]
async fn a_wrong_token_and_an_unknown_job_look_the_same() {
    let world = World::new().await;
    let seller = world.sell(echo()).await;
    let call = Call::new();
    call.paid(&seller, &world.payment().await).await.assert_job("succeeded", true);

    let expected = Call::new().result(&seller).await;
    expected.assert_problem(404, "job_not_found");
    let url = format!("{}/jobs/{}", seller.url, call.id());
    for answer in [
        call.with_other_token().result(&seller).await,
        call.with_other_token().status(&seller).await,
        send(Request::get(&url), "").await,
        send(Request::get(format!("{}/jobs/%ff", seller.url)), "").await,
        send(Request::get(format!("{}/jobs/", seller.url)), "").await,
        send(Request::get(&url).header("job-token", "short"), "").await,
        send(Request::get(format!("{}/jobs/no-uuid/result", seller.url)), "").await,
    ] {
        assert_eq!((answer.status, &answer.bytes), (404, &expected.bytes));
    }
}

#[tokio::test]
async fn a_buyer_without_a_key_is_given_one_once() {
    let world = World::new().await;
    let seller = world.sell(on_success(echo())).await;
    let answer = Call::keyless().paid(&seller, &world.payment().await).await;
    answer.assert_job("succeeded", true);

    let again = Call::from_answer(&answer).result(&seller).await;
    assert_eq!(again.body["output"], answer.body["output"]);
    assert_eq!(again.body.get("jobToken"), None);
}

#[tokio::test]
async fn a_closed_connection_does_not_cancel_a_job() {
    let (world, gate, call) = (World::new().await, Gate::closed(), Call::new());
    let seller = world.sell(on_success(gate.echo()).hold(std::time::Duration::MAX)).await;
    tokio::select! {
        answer = call.paid(&seller, &world.payment().await) => panic!("{answer:?}"),
        () = gate.wait_for_arrivals(1) => {}
    }
    gate.let_through(1);
    assert_eq!(world.reaches("succeeded", &call, &seller).await.body["output"]["text"], "hello");
    assert_eq!(world.times_paid(), 1);
}

#[tokio::test]
async fn copies_of_one_request_make_one_job() {
    let (world, gate, call) = (World::new().await, Gate::closed(), Call::new());
    let seller = world.sell(gate.echo()).await;
    let payment = world.payment().await;
    for answer in join_all((0..20).map(|_| call.paid(&seller, &payment))).await {
        match answer.status {
            409 => answer.assert_problem(409, "request_in_progress"),
            _ => answer.assert_job("running", true),
        }
    }
    gate.let_through(20);
    world.reaches("succeeded", &call, &seller).await;
    assert_eq!((gate.arrivals().len(), world.times_paid()), (1, 1));
}
