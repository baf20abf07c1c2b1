//! The real binary, and `kill -9`.
#![cfg(feature = "cli")]

use std::{
    process::Stdio,
    sync::atomic::{AtomicBool, Ordering},
};

use axum::{Json, body::Body};
use stellar_agent_chain::Keypair;
use stellar_agent_payment_client::Job;
use stellar_agent_protocol::Amount;
use stellar_agent_provider_kit::database::Location;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::*;

struct Shop {
    /// For its devnet and buyer.
    market: Market,
    folder: tempfile::TempDir,
    manifest_url: String,
}

impl Shop {
    async fn new(upstream: Value) -> Self {
        let market = sell(upstream.clone()).await;
        let (folder, seller) = (tempfile::tempdir().unwrap(), Keypair::random().account());
        market.devnet.fund(seller, Amount::ZERO).await.unwrap();
        let (socket, base_url) = closed_port();
        let store = match Location::for_test(&folder.path().join("jobs.sqlite")).await.unwrap() {
            Location::Url(url) => url,
            _ => "jobs.sqlite".to_owned(),
        };
        let config = json!({
            "baseUrl": base_url, "network": "stellar:testnet", "payTo": seller, "dev": true,
            "facilitator": market.devnet.facilitator_url(), "rpcUrl": market.devnet.rpc_url(),
            "listen": { "host": "127.0.0.1", "port": socket.local_addr().unwrap().port() },
            "provider": { "name": "Shop" }, "store": store, "leaseSeconds": 2, "holdSeconds": 0,
            "services": [{
                "name": "api", "description": "Calls an API.", "price": "0.01",
                "inputSchema": { "type": "object" }, "outputSchema": { "type": "object" },
                "maxInputBytes": 10 << 20, "upstream": upstream,
            }],
        });
        std::fs::write(folder.path().join("provider.config.json"), config.to_string()).unwrap();
        let path = stellar_agent_protocol::manifest::DEFAULT_PATH;
        Self { market, folder, manifest_url: format!("{base_url}{path}") }
    }

    async fn open(&self) -> Child {
        let mut gateway = Command::new(env!("CARGO_BIN_EXE_stellar-gateway"))
            .args(["serve", "--json"])
            .env_remove("PORT")
            .env("RUST_LOG", "error")
            .current_dir(self.folder.path())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(gateway.stdout.take().unwrap()).lines();
        lines.next_line().await.unwrap().expect("the gateway starts");
        gateway
    }

    async fn buy(&self, input: Value) -> Job {
        let buyer = &self.market.buyer;
        let quote = buyer.quote(&self.manifest_url, "api", input).await.unwrap();
        buyer.pay(quote.approve()).await.unwrap()
    }

    /// Buys a job, and restarts the gateway once the API has seen `requests`.
    async fn buy_across_a_kill(
        &self,
        api: &Api,
        requests: usize,
        input: Value,
        meanwhile: impl Fn(),
    ) -> Job {
        let mut gateway = self.open().await;
        let restart = async {
            api.has_seen(requests).await;
            gateway.kill().await.unwrap();
            meanwhile();
            self.open().await
        };
        tokio::join!(self.buy(input), restart).0
    }
}

#[tokio::test]
async fn the_upstream_job_is_found_again_after_a_kill() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    let api = Api::start(|_, at| {
        let state = if IS_DONE.load(Ordering::Relaxed) { "done" } else { "working" };
        Json(json!({ "job": { "id": format!("job-{at}") }, "state": state, "data": { "n": 1 } }))
    });
    let shop = Shop::new(polling::config(&api)).await;
    let job =
        shop.buy_across_a_kill(&api, 2, json!({}), || IS_DONE.store(true, Ordering::Relaxed)).await;

    assert_eq!(job.output().unwrap().get(), r#"{"n":1}"#);
    assert!(api.lines()[1..].iter().all(|line| line == "GET /jobs/job-0"), "{:?}", api.lines());
}

#[tokio::test]
async fn a_kill_before_the_id_is_known_submits_again_only_if_idempotent() {
    for is_idempotent in [false, true] {
        let api = Api::start(|_, at| match at {
            0 => Body::from_stream(futures_util::stream::pending::<std::io::Result<Bytes>>()),
            _ => json!({ "job": { "id": 1 }, "state": "done", "data": {} }).to_string().into(),
        });
        let mut config = polling::config(&api);
        config["idempotent"] = is_idempotent.into();
        // Large enough to be stored in parts.
        let input = json!({ "numbers": Vec::from_iter(0..100_000) });
        let job = Shop::new(config).await.buy_across_a_kill(&api, 1, input, || ()).await;

        let status = json!(job.view().unwrap().status);
        assert_eq!(status, if is_idempotent { "succeeded" } else { "failed" });
        let submissions = api.lines().iter().filter(|line| *line == "POST /jobs").count();
        assert_eq!(submissions, 1 + usize::from(is_idempotent));
        assert!(api.seen()[submissions - 1].body == api.seen()[0].body);
    }
}

#[tokio::test]
async fn a_gateway_sells_only_while_its_upstream_listens() {
    let port = closed_port();
    let shop = Shop::new(json!({ "url": port.1 })).await;
    let _gateway = shop.open().await;
    assert_eq!(ask(&shop.manifest_url, &json!({})).await.status(), 503);
    let api = Api::start_on(port, ok);
    until_answered(&shop.market, &shop.manifest_url, 402).await;
    assert!(api.seen().is_empty());
    drop(api);
    until_answered(&shop.market, &shop.manifest_url, 503).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_largest_input_arrives_whole_in_under_five_times_its_size() {
    const SIZE: usize = 10 << 20;
    let api = Api::start(ok);
    let shop = Shop::new(json!({ "url": api.url })).await;
    let gateway = shop.open().await;
    let peak = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", gateway.id().unwrap()));
        let status = status.unwrap();
        let kibibytes = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next();
        kibibytes.unwrap().parse::<usize>().unwrap() << 10
    };
    assert!(shop.buy(json!({})).await.output().is_some());
    let before = peak();
    let input = json!({ "text": "x".repeat(SIZE - 11) });
    // The second time, the allocator may hold what the first one freed.
    for _ in 0..2 {
        assert!(shop.buy(input.clone()).await.output().is_some());
    }

    let sent = input.to_string();
    assert!(api.seen()[1].body == sent);
    let extra = peak() - before;
    assert!(extra < 5 * SIZE, "{extra} bytes");
}
