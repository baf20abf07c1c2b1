use std::net::SocketAddr;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::response::Redirect;
use axum::routing::{get, post};
use stellar_agent_transport::http::{HeaderMap, Request, StatusCode};
use stellar_agent_transport::{Bytes, Causes, HttpClient, Limits, Reach};
use tokio::net::{TcpListener, TcpSocket};

use crate::support::{ANY_PORT, BRIEF, Identity, LIMITS, fetch, hello, reply_once, serve};

/// The same routes over `http` and `https`, which take different paths through the client.
async fn both_schemes(router: Router) -> (HttpClient, [String; 2]) {
    let identity = Identity::new();
    let (plain, tls) = (serve(router.clone()).await, identity.serve(router).await);
    let client = HttpClient::guarded(Reach::PublicAndLoopback).with_root_certificates(identity.pem);
    (client, [format!("http://{plain}"), format!("https://{tls}")])
}

#[tokio::test]
async fn a_body_and_headers_make_the_round_trip() {
    let echo = |headers: HeaderMap, body: Bytes| async move {
        (StatusCode::PAYMENT_REQUIRED, [("x-out", headers["x-in"].clone())], body)
    };
    let (client, origins) = both_schemes(Router::new().route("/", post(echo))).await;
    for origin in origins {
        let request = Request::post(origin).header("x-in", "7").body("ping".into()).unwrap();
        let response = client.send(request, LIMITS).await.unwrap();
        assert_eq!(response.status(), 402);
        assert_eq!(response.headers()["x-out"], "7");
        assert_eq!(response.body(), "ping");
    }
}

#[tokio::test]
async fn a_redirect_is_returned_not_followed() {
    let router = hello().route("/old", get(|| async { Redirect::temporary("/") }));
    let (client, origins) = both_schemes(router).await;
    for origin in origins {
        assert_eq!(fetch(&client, &format!("{origin}/old")).await.unwrap().status(), 307);
    }
}

#[tokio::test]
async fn credentials_in_a_url_become_basic_authentication() {
    let show = |headers: HeaderMap| async move {
        format!("{:?} {:?}", headers["authorization"], headers["host"])
    };
    let (client, origins) = both_schemes(Router::new().route("/", get(show))).await;
    for (client, origin) in
        [(&client, &origins[0]), (&client, &origins[1]), (&HttpClient::trusted(), &origins[0])]
    {
        let (scheme, host) = origin.split_once("://").unwrap();
        let response = fetch(client, &format!("{scheme}://ann:p%40ss@{host}")).await.unwrap();
        assert_eq!(response.body(), &format!(r#""Basic YW5uOnBAc3M=" "{host}""#));
    }
}

#[tokio::test]
async fn the_size_cap_is_exact() {
    let (client, origins) = both_schemes(hello()).await;
    for origin in origins {
        let send = |max_body| {
            let request = Request::get(&origin).body(Bytes::new()).unwrap();
            client.send(request, Limits { max_body, ..LIMITS })
        };
        assert_eq!(send(5).await.unwrap().body(), "hello");
        let error = send(4).await.unwrap_err();
        assert!(error.is_too_large() && !error.never_sent(), "{error}");
    }
}

#[tokio::test]
async fn the_size_cap_holds_whatever_the_headers_say() {
    let undeclared = format!("HTTP/1.1 200 OK\r\n\r\n{}", "x".repeat(LIMITS.max_body + 1));
    let only_declared = "HTTP/1.1 200 OK\r\ncontent-length: 99999999\r\n\r\n".to_owned();
    for reply in [undeclared, only_declared] {
        let url = format!("http://{}", reply_once(reply).await);
        assert!(fetch(&HttpClient::trusted(), &url).await.unwrap_err().is_too_large());
    }
}

#[tokio::test]
async fn a_silent_server_runs_into_the_deadline() {
    let listener = TcpListener::bind(ANY_PORT).await.unwrap();
    let request = Request::get(format!("http://{}", listener.local_addr().unwrap()));
    let limits = Limits { deadline: BRIEF, ..LIMITS };
    let client = HttpClient::trusted();
    let error = client.send(request.body(Bytes::new()).unwrap(), limits).await.unwrap_err();
    assert!(error.is_timeout() && !error.never_sent(), "{error}");
}

#[tokio::test]
async fn a_lost_or_cut_answer_may_have_been_acted_on() {
    for reply in ["", "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf"] {
        let url = format!("http://{}", reply_once(reply).await);
        let error = fetch(&HttpClient::trusted(), &url).await.unwrap_err();
        assert!(!error.never_sent(), "{error}");
    }
}

#[tokio::test]
async fn a_refused_connection_was_never_sent_and_its_error_keeps_secrets() {
    // Bound, so that the port stays ours, but not listening.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(ANY_PORT).unwrap();
    let address = socket.local_addr().unwrap();
    let client =
        HttpClient::guarded(Reach::PublicAndLoopback).with_root_certificates(Identity::new().pem);
    for scheme in ["http", "https"] {
        let url = format!("{scheme}://secret:secret@{address}/secret?key=secret");
        let error = fetch(&client, &url).await.unwrap_err();
        assert!(error.never_sent());
        let text = format!("{} {error:?}", Causes(&error));
        assert!(text.starts_with(&format!("cannot connect to {scheme}://{address}: ")), "{text}");
        assert!(!text.contains("secret"), "{text}");
    }
}

#[tokio::test]
async fn an_unknown_certificate_stops_the_request_before_it_is_sent() {
    let address = Identity::new().serve(hello()).await;
    let client =
        HttpClient::guarded(Reach::PublicAndLoopback).with_root_certificates(Identity::new().pem);
    let error = fetch(&client, &format!("https://{address}")).await.unwrap_err();
    assert!(error.never_sent());
    assert!(Causes(&error).to_string().contains("certificate"), "{error:?}");
}

#[tokio::test]
async fn only_absolute_http_urls_are_taken() {
    let client = HttpClient::trusted().with_resolver(|_: &str| Ok(Vec::new()));
    for url in ["/path", "seller.test:80", "ftp://seller.test/", "http://seller.test:99999/"] {
        let error = fetch(&client, url).await.unwrap_err();
        assert!(error.is_invalid_url() && error.never_sent(), "{url}: {error}");
    }
}

#[tokio::test]
async fn clones_share_a_connection() {
    let peer = |ConnectInfo(peer): ConnectInfo<SocketAddr>| async move { peer.to_string() };
    let (client, origins) = both_schemes(Router::new().route("/", get(peer))).await;
    for origin in origins {
        let first = fetch(&client, &origin).await.unwrap();
        let second = fetch(&client.clone(), &origin).await.unwrap();
        assert_eq!(first.body(), second.body());
    }
}
