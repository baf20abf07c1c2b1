use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use stellar_agent_protocol::header::{IDEMPOTENCY_KEY, JOB_TOKEN, PAYMENT_SIGNATURE};
use stellar_agent_protocol::job::{Charged, JobStatus, JobView};
use stellar_agent_protocol::x402::SettleResponse;
use stellar_agent_protocol::{JobId, JobToken, Network};
use stellar_agent_provider_kit::{Listing, Provider, Service, Settings};
use stellar_agent_transport::Server;
use tempfile::TempDir;

use crate::support::{PRICE, World, post};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

#[derive(serde::Serialize, schemars::JsonSchema)]
struct Count {
    words: usize,
}

fn word_count(name: &str) -> Service {
    let count =
        async |input: Text, _job| Ok(Count { words: input.text.split_whitespace().count() });
    Service::new(name, "Counts the words in a text.", PRICE.usdc().to_string(), count)
        .hold(Duration::from_secs(30))
}

/// Our provider, with one service for each way of charging.
async fn our_provider(world: &World, facilitator_url: String) -> (Provider, TempDir) {
    let folder = TempDir::new().unwrap();
    let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
    let listing = Listing::new("Word tools", server.url(), world.pay_to)
        .service(word_count("upfront"))
        .service(word_count("on-success").on_success(Duration::from_secs(1)));
    let settings = Settings::new(Network::Testnet)
        .rpc_url(world.devnet.rpc_url())
        .facilitator_url(facilitator_url)
        .database(folder.path().join("jobs.sqlite"));
    let provider = Provider::start(settings, listing).await.unwrap();
    tokio::spawn(server.serve(provider.site(), std::future::pending()));
    (provider, folder)
}

/// Has the official client buy from our provider once for each way of charging.
async fn sell_to_the_official_client(
    world: &World,
    facilitator_url: String,
) -> Vec<SettleResponse> {
    let (provider, _folder) = our_provider(world, facilitator_url).await;
    let mut receipts = Vec::new();
    for (count, service) in (1..).zip(["upfront", "on-success"]) {
        let answer = world.official_client_pays(&provider.manifest().create_job_url(service)).await;
        assert_eq!(answer.status, 200, "{service}: {}", answer.body);
        let receipt = answer.receipt.unwrap();
        world.assert_paid(count, &receipt);

        let job: JobView = serde_json::from_str(&answer.body).unwrap();
        assert_eq!((job.status, job.charged), (JobStatus::Succeeded, Charged::Yes));
        assert_eq!(job.payment.map(|payment| payment.transaction), receipt.transaction_hash());
        let output: Value = serde_json::from_str(job.output.unwrap().get()).unwrap();
        assert_eq!(output, json!({ "words": 3 }));
        receipts.push(receipt);
    }
    receipts
}

#[tokio::test]
#[ignore = "needs npm ci in interop/"]
async fn the_official_client_pays_our_provider() {
    let world = World::new().await;
    sell_to_the_official_client(&world, world.devnet.facilitator_url()).await;
}

#[tokio::test]
#[ignore = "needs npm ci in interop/"]
async fn our_provider_settles_through_the_official_facilitator() {
    let world = World::new().await;
    let (facilitator, signer) = world.official_facilitator().await;
    for receipt in sell_to_the_official_client(&world, facilitator.url()).await {
        assert_eq!(world.sender(receipt.transaction_hash().unwrap()).await, signer);
    }
}

/// Pays once, and repeats the request until the job has finished.
async fn buy(world: &World, url: &str, payment: &str) -> JobView {
    let (id, token) = (JobId::random().to_string(), JobToken::random());
    let headers =
        [(IDEMPOTENCY_KEY, &*id), (JOB_TOKEN, token.expose()), (PAYMENT_SIGNATURE, payment)];
    loop {
        let response = post(url, &headers).await;
        match response.status().as_u16() {
            200 => return serde_json::from_slice(response.body()).unwrap(),
            202 | 409 => world.devnet.wait_for_ledger(world.devnet.latest_ledger() + 1).await,
            _ => panic!("{response:?}"),
        }
    }
}

/// One signer sends one transaction a ledger, and the facilitator refuses the others meanwhile.
#[tokio::test]
#[ignore = "needs npm ci in interop/"]
async fn eight_jobs_at_once_all_settle_through_the_official_facilitators_one_signer() {
    const JOBS: usize = 8;
    for service in ["upfront", "on-success"] {
        let world = World::new().await;
        let (facilitator, signer) = world.official_facilitator().await;
        let (provider, _folder) = our_provider(&world, facilitator.url()).await;
        let url = provider.manifest().create_job_url(service);

        let payments = join_all((0..JOBS).map(|_| world.sign_for(&url))).await;
        let jobs = join_all(payments.iter().map(|payment| buy(&world, &url, payment))).await;

        let mut receipts = HashSet::new();
        for job in jobs {
            assert_eq!((job.status, job.charged), (JobStatus::Succeeded, Charged::Yes), "{job:?}");
            assert_eq!(job.output.unwrap().get(), r#"{"words":3}"#);
            let transaction = job.payment.unwrap().transaction;
            assert_eq!(world.sender(transaction).await, signer);
            receipts.insert(transaction);
        }
        world.assert_moved(JOBS as u64);
        assert_eq!(receipts, world.devnet.transfers().iter().map(|it| it.hash).collect());
    }
}
