use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::routing::{get, post};
use stellar_agent_transport::{
    Bytes, Causes, HttpClient, Server, ServerError, ServerLimits, TlsFiles,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Barrier, oneshot};
use tokio::task::JoinHandle;

use crate::support::{ANY_PORT, BRIEF, Identity, fetch, hello, read_until, serve, serve_with};

const GET: &str = "GET / HTTP/1.1\r\nhost: test\r\n\r\n";

async fn connect_and_send(address: SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

#[tokio::test]
async fn a_handler_sees_the_peer() {
    let peer = |ConnectInfo(peer): ConnectInfo<SocketAddr>| async move { format!("{peer}!") };
    let address = serve(Router::new().route("/", get(peer))).await;
    let mut stream = connect_and_send(address, GET).await;
    let answer = read_until(&mut stream, "!").await;
    assert!(answer.ends_with(&format!("{}!", stream.local_addr().unwrap())), "{answer}");
}

#[tokio::test]
async fn unfinished_headers_and_handshakes_are_dropped() {
    let limits = ServerLimits { header_timeout: BRIEF, ..ServerLimits::default() };
    let identity = Identity::new();
    let plain = serve_with(hello(), None, limits).await;
    let tls = serve_with(hello(), Some(identity.files.clone()), limits).await;
    for (address, start) in [(plain, "GET / HTTP/1.1\r\nho"), (plain, ""), (tls, "")] {
        let mut stream = connect_and_send(address, start).await;
        assert_eq!(stream.read(&mut [0]).await.unwrap_or(0), 0);
    }
}

#[tokio::test]
async fn an_unfinished_body_is_refused() {
    let limits = ServerLimits { body_timeout: BRIEF, ..ServerLimits::default() };
    let router = Router::new().route("/", post(|body: Bytes| async { body }));
    let address = serve_with(router, None, limits).await;
    let start = "POST / HTTP/1.1\r\nhost: test\r\ncontent-length: 9\r\n\r\nhalf";
    let mut answer = String::new();
    connect_and_send(address, start).await.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 400") && answer.contains("did not arrive"), "{answer}");
}

#[tokio::test]
async fn a_peer_that_stops_reading_gives_up_its_place() {
    let limits = ServerLimits { max_connections: 1, body_timeout: BRIEF, ..Default::default() };
    let more_than_socket_buffers = || async { vec![0_u8; 64 << 20] };
    let router = hello().route("/large", get(more_than_socket_buffers));
    let address = serve_with(router, None, limits).await;
    let _stalled = connect_and_send(address, "GET /large HTTP/1.1\r\nhost: test\r\n\r\n").await;
    let response = fetch(&HttpClient::trusted(), &format!("http://{address}")).await.unwrap();
    assert_eq!(response.body(), "hello");
}

#[tokio::test]
async fn connections_past_the_limit_wait_their_turn() {
    let limits = ServerLimits { max_connections: 1, ..ServerLimits::default() };
    let address = serve_with(hello(), None, limits).await;
    let mut first = connect_and_send(address, "").await;
    let mut second = connect_and_send(address, GET).await;
    // Round trips on the first give the server every chance to answer the second.
    for _ in 0..10 {
        first.write_all(GET.as_bytes()).await.unwrap();
        read_until(&mut first, "hello").await;
    }
    assert!(second.try_read(&mut [0]).is_err());
    drop(first);
    read_until(&mut second, "hello").await;
}

/// A server whose handler meets the test at `gate` twice: on entry, and before it answers.
async fn gated(
    limits: ServerLimits,
) -> (SocketAddr, Arc<Barrier>, oneshot::Sender<()>, JoinHandle<()>) {
    let gate = Arc::new(Barrier::new(2));
    let handler_gate = gate.clone();
    let handler = || async move {
        handler_gate.wait().await;
        handler_gate.wait().await;
        "finished"
    };
    let server = Server::bind(ANY_PORT, None).await.unwrap().with_limits(limits);
    let address = server.local_addr();
    let (stop, stopped) = oneshot::channel();
    let router = hello().route("/gated", get(handler));
    (address, gate, stop, tokio::spawn(server.serve(router, async { stopped.await.unwrap() })))
}

const GET_GATED: &str = "GET /gated HTTP/1.1\r\nhost: test\r\n\r\n";

#[tokio::test]
async fn stopping_closes_idle_connections_and_finishes_running_requests() {
    let (address, gate, stop, server) = gated(ServerLimits::default()).await;
    let mut idle = connect_and_send(address, GET).await;
    read_until(&mut idle, "hello").await;
    let mut running = connect_and_send(address, GET_GATED).await;
    gate.wait().await;

    stop.send(()).unwrap();
    assert_eq!(idle.read(&mut [0]).await.unwrap(), 0);
    assert!(!server.is_finished());
    gate.wait().await;
    read_until(&mut running, "finished").await;
    server.await.unwrap();
}

#[tokio::test]
async fn stopping_does_not_wait_past_the_grace_period() {
    let limits = ServerLimits { shutdown_grace: BRIEF, ..ServerLimits::default() };
    let (address, gate, stop, server) = gated(limits).await;
    let mut stuck = connect_and_send(address, GET_GATED).await;
    gate.wait().await;
    stop.send(()).unwrap();
    server.await.unwrap();
    assert_eq!(stuck.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn a_taken_port_is_named() {
    let first = Server::bind(ANY_PORT, None).await.unwrap();
    let error = Server::bind(first.local_addr(), None).await.unwrap_err();
    assert!(error.to_string().starts_with(&format!("cannot listen on {}", first.local_addr())));
}

#[tokio::test]
async fn bad_tls_files_are_named() {
    let (ours, other) = (Identity::new(), Identity::new());
    let TlsFiles { cert, key } = &ours.files;
    let bind = |cert: &std::path::Path, key: &std::path::Path| {
        Server::bind(ANY_PORT, Some(TlsFiles { cert: cert.into(), key: key.into() }))
    };
    for bad in [&cert.with_extension("missing"), key] {
        let error = bind(bad, key).await.unwrap_err();
        assert!(matches!(&error, ServerError::Certificate { path, .. } if path == bad), "{error}");
    }
    for bad in [cert, &other.files.key] {
        let error = bind(cert, bad).await.unwrap_err();
        let text = Causes(&error);
        assert!(matches!(&error, ServerError::Key { path, .. } if path == bad), "{text}");
    }
}
