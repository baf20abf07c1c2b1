//! One accepted connection, from handshake to close.

use std::net::SocketAddr;
use std::pin::pin;

use axum::Router;
use axum::extract::ConnectInfo;
use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::Service;

use super::ServerLimits;
use super::body::TimedBody;
use crate::{BoxError, Causes};

/// Bytes of request line and headers. A signed payment takes about 2 KiB; hyper's default of
/// 400 KiB would let a full house of slow peers hold gigabytes.
const MAX_HEAD_BYTES: usize = 64 * 1024;

pub(super) struct Connection {
    pub(super) peer: SocketAddr,
    pub(super) router: Router,
    pub(super) limits: ServerLimits,
    pub(super) stopping: CancellationToken,
}

impl Connection {
    pub(super) async fn run(self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        if let Err(error) = self.try_run(stream, tls).await {
            tracing::debug!(peer = %self.peer, error = %Causes(&*error), "connection ended early");
        }
    }

    async fn try_run(&self, stream: TcpStream, tls: Option<TlsAcceptor>) -> Result<(), BoxError> {
        stream.set_nodelay(true)?;
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(self.limits.body_timeout));
        let stream = pin!(stream);
        let Some(tls) = tls else { return self.answer(stream).await };

        // Boxed so that plain connections do not carry the room for TLS state.
        Box::pin(async {
            let handshake = timeout(self.limits.header_timeout, tls.accept(stream));
            match self.stopping.run_until_cancelled(handshake).await {
                Some(stream) => self.answer(stream??).await,
                None => Ok(()),
            }
        })
        .await
    }

    async fn answer(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Result<(), BoxError> {
        let service = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(self.peer));
            let request = request.map(|body| TimedBody::new(body, self.limits.body_timeout));
            // A router is always ready.
            self.router.clone().call(request)
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.limits.header_timeout)
                .max_buf_size(MAX_HEAD_BYTES)
                .serve_connection(TokioIo::new(stream), service)
        );
        tokio::select! {
            biased;
            result = connection.as_mut() => return Ok(result?),
            () = self.stopping.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        Ok(connection.await?)
    }
}
