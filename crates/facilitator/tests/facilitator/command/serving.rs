//! Who is served, and what outages and signals do to a settlement.

use stellar_agent_chain::Rpc;
use stellar_agent_protocol::x402::reason;
use stellar_agent_transport::Server;
use tokio::io::AsyncReadExt;
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::support::PRICE;

#[tokio::test]
async fn every_route_but_health_needs_a_key() {
    let operator = Operator::new().await;
    let new_key = async || operator.run(&mut operator.bare("new-key")).await.stdout;
    let (first, second, stranger) = (new_key().await, new_key().await, new_key().await);
    std::fs::write(operator.data.path().join("keys"), format!("{first}{second}")).unwrap();
    let [first, second, stranger] = [&first, &second, &stranger].map(|key| key.trim());
    let payment = operator.payment(PRICE).await;

    let running = operator.start(&mut operator.serve("--channels 1 --api-keys-file keys")).await;
    let wrong = [format!("Bearer {stranger}"), format!("Basic {first}"), first.to_owned()];
    for (path, body) in [("/supported", ""), ("/verify", &*payment), ("/settle", &payment)] {
        for header in wrong.iter().map(|it| Some(&**it)).chain([None]) {
            let (status, answer) = running.call(path, header, body).await;
            assert!(status == 401 && answer["error"].is_string(), "{path} {status} {answer}");
        }
    }
    assert_eq!(operator.devnet.pending(), 0);
    assert_eq!(running.call("/supported", Some(&format!("bearer {first}")), "").await.0, 200);
    let header = format!("Bearer {second}");
    let (_, verdict) = operator.closing(running.call("/settle", Some(&header), &payment)).await;
    assert_eq!(verdict["success"], true, "{verdict}");
    let (status, health) = running.health().await;
    assert_eq!((status, &health["status"], &health["channels"]), (200, &"ok".into(), &1.into()));
    for figure in ["freeChannels", "queued", "feeBalance", "settleSeconds"] {
        assert!(health[figure].is_number(), "{figure} in {health}");
    }
    running.stop().await;

    // Keys that are given count under --dev too.
    let mut command = operator.serve("--channels 1 --dev");
    let running = operator.start(command.env("FACILITATOR_API_KEYS", stranger)).await;
    assert_eq!(running.call("/supported", Some(&header), "").await.0, 401);
    assert_eq!(running.call("/supported", Some(&wrong[0]), "").await.0, 200);
}

#[tokio::test]
async fn an_open_facilitator_serves_everyone_but_not_dust() {
    let operator = Operator::new().await;
    let running = operator.start(&mut operator.serve("--channels 1 --open")).await;
    let dust = running.settle(&operator.payment(Amount::from_units(99_999)).await).await;
    assert!(dust["errorMessage"].as_str().unwrap().contains("minimum"), "{dust}");
    let payment = operator.payment(Amount::from_units(100_000)).await;
    assert_eq!(operator.closing(running.settle(&payment)).await["success"], true);
    assert_eq!(operator.devnet.transfers().len(), 1);
}

#[tokio::test]
async fn bad_usage_says_why_spends_nothing_and_shows_no_secret() {
    let operator = Operator::new().await;
    let (funds, secret) = (operator.xlm(), operator.source.expose_secret().to_string());
    std::fs::write(operator.data.path().join("weak"), "hunter2").unwrap();
    std::fs::write(operator.data.path().join("good"), "k".repeat(32)).unwrap();
    for (mut command, words) in [
        (operator.serve(""), "new-key"),
        (operator.serve("--api-keys-file weak"), "at least 32"),
        (operator.serve("--api-keys-file good --open"), "one or the other"),
        (operator.serve("--dev --channels 0"), "1..=1000"),
        (operator.serve("--dev --max-fee 1"), "fee"),
        (operator.serve("--dev --daily-budget lots"), "expected XLM"),
        (operator.bare("--dev"), "--source"),
        (operator.bare("merge"), "--source"),
        (operator.bare(&format!("--dev --source {secret}")), "takes env:VAR"),
        (operator.bare(&format!("--dev --source env:{secret}")), "is not set"),
        (operator.bare("--dev --source env:NETWORK"), "holds no key"),
    ] {
        let finished = operator.run(&mut command).await;
        finished.assert_failed(2, words);
        assert!(!finished.stderr.contains(&secret) && !finished.stderr.contains("hunter2"));
    }
    let mismatch = operator.run(&mut operator.serve("--open --yes --network stellar:pubnet")).await;
    mismatch.assert_failed(1, "not stellar:pubnet");
    assert_eq!(operator.xlm(), funds);

    let help = operator.run(&mut operator.bare("--help")).await.stdout;
    assert!(help.contains("Examples:") && !help.contains(&operator.devnet.rpc_url()));
    assert!(operator.run(&mut operator.bare("completions bash")).await.stdout.contains("--open"));
}

/// A second way to the devnet's RPC, at a URL with a key in it. It is down once the task ends.
async fn relay(devnet: &Devnet) -> (String, AbortOnDropHandle<()>) {
    let server = Server::bind("127.0.0.1:0".parse().unwrap(), None).await.unwrap();
    let (url, target) = (format!("{}/secret-key", server.url()), devnet.rpc_url());
    let forward = async move |body: Bytes| {
        let request = http::Request::post(target).header("content-type", "application/json");
        let limits = Limits { deadline: Duration::from_secs(60), max_body: 1 << 24 };
        let response = HttpClient::trusted().send(request.body(body).unwrap(), limits).await;
        response.unwrap().map(axum::body::Body::from)
    };
    let serving = server.serve(axum::Router::new().fallback(forward), std::future::pending());
    (url, AbortOnDropHandle::new(tokio::spawn(serving)))
}

#[tokio::test]
async fn a_settlement_outlives_its_rpc_node() {
    let operator = Operator::new().await;
    let (first, first_node) = relay(&operator.devnet).await;
    let flags = format!("--dev --channels 1 --rpc {first},{}", operator.devnet.rpc_url());
    let mut running = operator.start(operator.serve(&flags).stderr(Stdio::piped())).await;

    let payment = operator.payment(PRICE).await;
    let outage = async {
        first_node.abort();
        first_node.await.unwrap_err();
    };
    let verdict = running.settle_with(&operator.devnet, &payment, outage).await;
    assert_eq!(verdict["success"], true, "{verdict}");
    assert!(Rpc::connect(first, NETWORK).await.is_err());

    let (mut stderr, mut log) = (running.child.stderr.take().unwrap(), String::new());
    running.stop().await;
    stderr.read_to_string(&mut log).await.unwrap();
    assert!(log.contains("changing RPC node") && !log.contains("secret-key"), "{log}");
}

#[tokio::test]
async fn health_is_503_when_it_cannot_settle() {
    let operator = Operator::new().await;
    let flags = "--dev --channels 1 --daily-budget 0.0000001";
    let running = operator.start(&mut operator.serve(flags)).await;
    let (status, health) = running.health().await;
    assert_eq!((status, &health["status"]), (503, &"unavailable".into()), "{health}");
    assert_eq!(health["problem"], "budget_spent");
    assert!(health["reason"].as_str().unwrap().contains("daily budget"), "{health}");
}

#[tokio::test]
async fn sigterm_lets_a_sent_settlement_finish() {
    let operator = Operator::new().await;
    let mut running = operator.start(&mut operator.serve("--dev --channels 1")).await;
    let payment = operator.payment(PRICE).await;
    let stop_listening = async {
        running.signal("TERM").await;
        let address = running.url.trim_start_matches("http://");
        while tokio::net::TcpStream::connect(address).await.is_ok() {}
    };
    let verdict = running.settle_with(&operator.devnet, &payment, stop_listening).await;
    assert_eq!(verdict["success"], true, "{verdict}");
    assert_eq!(running.child.wait().await.unwrap().code(), Some(0));
}

#[tokio::test]
async fn after_a_kill_a_sent_payment_succeeds_exactly_once() {
    for lands_while_down in [true, false] {
        let operator = Operator::new().await;
        let serve = || operator.serve("--dev --channels 1");
        let payment = operator.payment(PRICE).await;
        let mut running = operator.start(&mut serve()).await;
        let mut unanswered = Box::pin(running.settle(&payment));
        tokio::select! {
            early = &mut unanswered => panic!("nothing was sent: {early}"),
            () = operator.devnet.wait_for_pending(1) => running.signal("KILL").await,
        }
        drop(unanswered);
        running.child.wait().await.unwrap();
        let refusal = operator.merge().output().await.unwrap();
        assert!(String::from_utf8_lossy(&refusal.stderr).contains("may still land"));
        if lands_while_down {
            operator.devnet.close_ledger();
        }

        let mut running = Running::start(&mut serve()).await;
        let repeats = async { tokio::join!(running.settle(&payment), running.settle(&payment)) };
        let repeats = <[Value; 2]>::from(operator.closing(repeats).await);
        let [transfer] = operator.devnet.transfers()[..] else { panic!("not one transfer") };
        let successes: Vec<_> = repeats.iter().filter(|it| it["success"] == true).collect();
        assert_eq!(successes.len(), 1, "{repeats:?}");
        assert_eq!(successes[0]["transaction"], transfer.hash.to_string());

        running.child.kill().await.unwrap();
        let running = Running::start(&mut serve()).await;
        assert_eq!(running.settle(&payment).await["errorReason"], reason::SIMULATION_FAILED);
        running.stop().await;
        assert_eq!(operator.run(&mut operator.merge()).await.json()["merged"], 1);
    }
}
