//! Bodies that are too large or too slow are answered without being read to the end.

use std::{convert::Infallible, time::Duration};

use axum::body::{Body, Bytes};
use futures_util::{StreamExt, stream};
use serde_json::{Map, Value, json};
use stellar_agent_provider_kit::Service;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tower::ServiceExt;

use crate::world::{Call, World, echo};

#[tokio::test]
async fn a_declared_size_over_the_limit_is_refused_before_the_body_is_sent() {
    let world = World::new().await;
    let seller = world.sell(echo()).await;
    let mut socket = TcpStream::connect(seller.url.trim_start_matches("http://")).await.unwrap();
    let head = "POST /services/echo/jobs HTTP/1.1\r\nHost: x\r\nCONTENT-type: application/json\r\n\
                Content-Length: 1048577\r\n\r\n";
    socket.write_all(head.as_bytes()).await.unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("connection: close"), "{answer}");
}

#[tokio::test]
async fn a_buyer_who_sends_an_oversized_body_before_reading_still_gets_the_answer() {
    let world = World::new().await;
    let seller = world.sell(echo()).await;
    let mut socket = TcpStream::connect(seller.url.trim_start_matches("http://")).await.unwrap();
    let body = " ".repeat(20 << 20);
    let request = format!(
        "POST /services/echo/jobs HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 413"), "{answer}");
}

#[tokio::test]
async fn an_endless_body_and_a_dripping_one_are_cut_off() {
    let world = World::new().await;
    let seller = world.sell(echo()).await;
    let answer = async |body| {
        let request = Call::new().request("").body(body).unwrap();
        seller.provider.router().oneshot(request).await.unwrap().status()
    };
    let endless = stream::repeat(Ok::<_, Infallible>(Bytes::from(vec![b' '; 4096])));
    assert_eq!(answer(Body::from_stream(endless)).await, 413);

    let dripping = stream::repeat(()).then(async |()| {
        tokio::time::sleep(Duration::from_secs(3)).await;
        Ok::<_, Infallible>(" ")
    });
    assert_eq!(answer(Body::from_stream(dripping)).await, 400);
}

#[tokio::test]
async fn an_input_of_the_largest_size_is_served() {
    let world = World::new().await;
    let count = async |input: Map<String, Value>, _| {
        Ok(Map::from_iter([("bytes".to_owned(), input["text"].as_str().unwrap().len().into())]))
    };
    let seller = world
        .sell(Service::new("echo", "Measures.", "0.01", count).max_input_bytes(10 << 20))
        .await;
    let bytes = (10 << 20) - r#"{"text":""}"#.len();
    let call = Call::with_input(json!({ "text": "x".repeat(bytes) }));
    call.paid(&seller, &world.payment().await).await;
    assert_eq!(world.reaches("succeeded", &call, &seller).await.body["output"]["bytes"], bytes);
}
