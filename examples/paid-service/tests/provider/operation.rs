//! What an operator sees: shutdown, the queue, metrics and logs.

use std::time::Duration;

use stellar_agent_protocol::JobStatus;

use crate::world::{Call, Product, QUICK, STUCK, Seller, Settle, World, eventually, get};

#[tokio::test]
async fn sigterm_lets_a_running_job_finish() {
    let world = World::new().await;
    let mut seller = world.start(Duration::from_secs(5)).await;
    let call = world.start_report(&seller).await;
    assert_eq!(seller.terminate().await.code(), Some(0));

    // This one could not finish it.
    let seller = world.start(STUCK).await;
    let answer = call.result(&seller.url).await;
    assert_eq!(answer.job().status, JobStatus::Succeeded);
    world.assert_charged_for(&[answer]);
}

#[tokio::test]
async fn two_reports_run_and_eight_wait_and_the_next_buyer_is_refused_before_paying() {
    let world = World::new().await;
    let seller = world.start(STUCK).await;
    let (running, queued) = world.crowd(&seller, 8).await;

    let late = Call::new(Product::Report);
    late.paid(&seller.url, &world.payment(&late).await).await.unwrap().assert_unavailable();
    late.unpaid(&seller.url).await.assert_unavailable();
    assert_eq!(Call::new(Product::Stats).unpaid(&seller.url).await.status, 402);

    let mut answers = Vec::new();
    for call in running.iter().chain(&queued) {
        answers.push(call.result(&seller.url).await);
    }
    let jobs = answers.iter().map(|answer| answer.job());
    let places: Vec<_> = jobs.map(|job| (job.status, job.queue.map(|it| it.position))).collect();
    let mut expected = vec![(JobStatus::Running, None); 2];
    expected.extend((1..=8).map(|position| (JobStatus::Queued, Some(position))));
    assert_eq!(places, expected);
    world.assert_charged_for(&answers);
}

#[tokio::test]
async fn metrics_count_jobs_and_are_not_public() {
    let world = World::new().await;
    let seller = world.start(STUCK).await;
    world.crowd(&seller, 1).await;
    // The gauges are refreshed at the start, and only slowly after it.
    seller.kill().await;
    let seller = world.start(STUCK).await;
    world.buy(Product::Stats, &seller.url).await.succeeds(&seller.url).await;

    assert_eq!(get(format!("{}/metrics", seller.url)).await.status, 404);
    for (name, label, value) in [
        ("provider_jobs_running", "", 2.0),
        ("provider_jobs_queued", "", 1.0),
        ("provider_jobs_total", r#"outcome="succeeded""#, 1.0),
        ("provider_create_job_total", "", 1.0),
    ] {
        eventually(name, async || (seller.metric(name, label).await == value).then_some(())).await;
    }
}

#[tokio::test]
async fn debug_logs_hold_no_token_payment_or_input() {
    const API_KEY: &str = "the-facilitator-key";
    let world = World::new().await;
    let mut command = world.command(QUICK);
    command.env("RUST_LOG", "debug").env("FACILITATOR_API_KEY", API_KEY);
    let mut seller = Seller::start(&mut command).await;

    let mut secrets = vec![("API key", API_KEY.to_owned())];
    for mut call in Product::BOTH.into_iter().flat_map(|it| [Call::new(it), Call::keyless(it)]) {
        // The paths that complain are the ones that log most.
        let (payment, offers) = (world.payment(&call).await, world.proxy.offers());
        world.proxy.settles(Settle::Busy);
        let request = tokio::spawn(call.paid(&seller.url, &payment));
        world.proxy.wait_for_offers(offers + 1).await;
        world.proxy.settles(Settle::Honestly);
        let answer = request.await.unwrap().unwrap();
        let made = || Some((answer.job().job_id, answer.job().job_token.clone()?));
        call.key = call.key.take().or_else(made);
        call.succeeds(&seller.url).await;

        let mut other = Call::new(call.product);
        other.text.clone_from(&call.text);
        assert_eq!(other.paid(&seller.url, &payment).await.unwrap().status, 402);
        other.text = call.text.repeat(1000);
        assert_eq!(other.unpaid(&seller.url).await.body["code"], "invalid_input");

        let tokens = [call.key, other.key].map(|key| key.unwrap().1.expose().to_owned());
        secrets.extend(tokens.map(|token| ("token", token)));
        secrets.extend([("input", call.text), ("payment", payment.transaction)]);
        secrets.push(("payment header", payment.header));
    }
    seller.terminate().await;

    let log = seller.log();
    assert!(log.contains("DEBUG") && log.contains("job finished"));
    for (kind, secret) in secrets {
        let as_numbers = format!("{:?}", secret.as_bytes());
        for form in [&secret, as_numbers.trim_matches(['[', ']'])] {
            assert!(!log.contains(form), "the log holds the {kind} {secret}");
        }
    }
}
