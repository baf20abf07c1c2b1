use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use stellar_agent_transport::http::{Request, Response};
use stellar_agent_transport::{
    Bytes, HttpClient, HttpError, Limits, Server, ServerLimits, TlsFiles,
};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

pub const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
pub const LIMITS: Limits = Limits { deadline: Duration::from_secs(60), max_body: 4096 };
/// For a limit that the test means to run into.
pub const BRIEF: Duration = Duration::from_millis(100);

pub fn hello() -> Router {
    Router::new().route("/", get(|| async { "hello" }))
}

pub async fn serve(router: Router) -> SocketAddr {
    serve_with(router, None, ServerLimits::default()).await
}

pub async fn serve_with(router: Router, tls: Option<TlsFiles>, limits: ServerLimits) -> SocketAddr {
    let server = Server::bind(ANY_PORT, tls).await.unwrap().with_limits(limits);
    let address = server.local_addr();
    tokio::spawn(server.serve(router, std::future::pending()));
    address
}

pub async fn fetch(client: &HttpClient, url: &str) -> Result<Response<Bytes>, HttpError> {
    client.send(Request::get(url).body(Bytes::new()).unwrap(), LIMITS).await
}

/// Answers one request with `reply`, then closes.
pub async fn reply_once(reply: impl Into<Vec<u8>>) -> SocketAddr {
    let (listener, reply) = (TcpListener::bind(ANY_PORT).await.unwrap(), reply.into());
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        read_until(&mut stream, "\r\n\r\n").await;
        stream.write_all(&reply).await.unwrap();
    });
    address
}

pub async fn read_until(stream: &mut TcpStream, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        text.push(stream.read_u8().await.unwrap().into());
    }
    text
}

/// A self-signed certificate for 127.0.0.1 and `seller.test`.
pub struct Identity {
    pub files: TlsFiles,
    pub pem: String,
    _folder: TempDir,
}

impl Identity {
    pub fn new() -> Self {
        let names = ["127.0.0.1".to_owned(), "seller.test".to_owned()];
        let made = rcgen::generate_simple_self_signed(names).unwrap();
        let folder = TempDir::new().unwrap();
        let files = TlsFiles { cert: folder.path().join("cert"), key: folder.path().join("key") };
        std::fs::write(&files.cert, made.cert.pem()).unwrap();
        std::fs::write(&files.key, made.signing_key.serialize_pem()).unwrap();
        Self { files, pem: made.cert.pem(), _folder: folder }
    }

    pub async fn serve(&self, router: Router) -> SocketAddr {
        serve_with(router, Some(self.files.clone()), ServerLimits::default()).await
    }
}
