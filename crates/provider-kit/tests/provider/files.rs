//! Files in outputs (S8).

use std::time::Duration;

use axum::http::Request;
use serde_json::{Map, Value, json};
use stellar_agent_provider_kit::{FileLocation, Job, Provider, Service};
use stellar_agent_transport::Causes;
use tokio::sync::watch;

use crate::world::{Call, Settle, World, echo, on_success, send};

/// More than one part of a multipart upload.
fn content() -> Vec<u8> {
    (0..=250).collect::<Vec<u8>>().repeat(50_000)
}

/// Returns a file of the type that its input names, and tells the test the URL early.
fn painter(saved: watch::Sender<String>) -> Service {
    let paint = move |input: Map<String, Value>, job: Job| {
        let saved = saved.clone();
        async move {
            let content_type = input["text"].as_str().unwrap();
            let url = job.save_file("a cat/1?.png", content_type, content().as_slice()).await?;
            saved.send_replace(url.clone());
            Ok(Map::from_iter([("url".to_owned(), url.into())]))
        }
    };
    on_success(Service::new("echo", "Paints.", "0.01", paint)).hold(Duration::ZERO)
}

#[tokio::test]
async fn files_are_kept_in_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let count = async || folder.path().read_dir().unwrap().count();
    served_from_payment_until_expiry(folder.path().to_owned().into(), count).await;
}

#[cfg(feature = "s3")]
#[tokio::test]
#[ignore = "needs an S3 server on loopback, named in the AWS_… variables as in .ci/run"]
async fn files_are_kept_in_a_bucket() {
    // Without both, the S3 client would turn to Amazon's hosts.
    let endpoint = std::env::var("AWS_ENDPOINT").unwrap();
    assert!(
        endpoint.starts_with("http://127.0.0.1:") && std::env::var("AWS_ACCESS_KEY_ID").is_ok()
    );
    let bucket = format!("files-{}", fastrand::u64(..));
    assert_eq!(send(Request::put(format!("{endpoint}/{bucket}")), "").await.status, 200);
    let count = async || {
        let keys = send(Request::get(format!("{endpoint}/{bucket}?list-type=2")), "").await.bytes;
        str::from_utf8(&keys).unwrap().matches("<Key>jobs/").count()
    };
    served_from_payment_until_expiry(format!("s3://{bucket}/jobs").as_str().into(), count).await;
}

async fn served_from_payment_until_expiry(place: FileLocation, count: impl AsyncFn() -> usize) {
    let (world, saved) = (World::new().await, watch::Sender::default());
    let settings = || world.settings().files(place.clone());
    let seller = world.sell_with(settings(), painter(saved.clone())).await;
    world.facilitator.settles(Settle::busy());
    let call = Call::with_input(json!({ "text": "image/png" }));
    call.paid(&seller, &world.payment().await).await;
    world.facilitator.wait_for_offers(1).await;
    let url = saved.borrow().clone();
    send(Request::get(&url), "").await.assert_problem(404, "job_not_found");

    world.facilitator.settles(Settle::Honestly);
    assert_eq!(world.reaches("succeeded", &call, &seller).await.body["output"]["url"], url);
    let file = send(Request::get(&url), "").await;
    assert_eq!((file.status, file.header("content-type")), (200, "image/png"));
    assert!(file.bytes == content());
    let part = send(Request::get(&url).header("range", "bytes=1-3"), "").await;
    assert_eq!((part.status, &part.bytes[..]), (206, &[1, 2, 3][..]));
    assert_eq!(part.header("content-range"), "bytes 1-3/12550000");

    let secret = url.strip_prefix(&format!("{}/files/", seller.url)).unwrap();
    let secret = secret.strip_suffix("/a%20cat%2F1%3F.png").unwrap();
    let guess = url.replace(secret, call.key.as_ref().unwrap().1.expose());
    send(Request::get(guess), "").await.assert_problem(404, "job_not_found");

    world.age_by_a_day(&seller).await;
    send(Request::get(&url), "").await.assert_problem(404, "job_not_found");
    assert_eq!(count().await, 1);
    let _sweeper = world.sell_with(settings(), echo()).await;
    world.eventually(async || (count().await == 0).then_some(())).await;
}

#[tokio::test]
async fn a_returned_page_cannot_run_on_the_providers_origin() {
    let mut world = World::new().await;
    world.store = world.folder.path().join("jobs.sqlite").into();
    let seller = world.sell(painter(watch::Sender::default())).await;
    let call = Call::with_input(json!({ "text": "text/html" }));
    call.paid(&seller, &world.payment().await).await;

    let job = world.reaches("succeeded", &call, &seller).await;
    let file = send(Request::get(job.body["output"]["url"].as_str().unwrap()), "").await;
    assert_eq!(file.header("content-disposition"), "attachment");
    assert_eq!(file.header("content-security-policy"), "sandbox");
    assert_eq!(world.folder.path().join("jobs.sqlite.files").read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn a_file_store_that_cannot_be_written_stops_the_start() {
    let world = World::new().await;
    let not_a_folder = world.folder.path().join("file");
    std::fs::write(&not_a_folder, "").unwrap();
    let listing = world.listing("https://example.com", [echo()]);
    let error = Provider::start(world.settings().files(not_a_folder), listing).await.unwrap_err();
    assert!(Causes(&error).to_string().contains("JOB_FILES"));
}
