//! One accepted connection, from handshake to close.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite};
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
/// What is read and thrown away after the last answer: three times the largest input.
const LINGER_BYTES: u64 = 32 << 20;
const LINGER_TIME: Duration = Duration::from_secs(5);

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
        let mut stream = pin!(stream);
        match tls {
            None => self.answer(stream.as_mut()).await?,
            // Boxed so that plain connections do not carry the room for TLS state.
            Some(tls) => Box::pin(self.answer_in_tls(stream.as_mut(), tls)).await?,
        }
        self.linger(stream).await;
        Ok(())
    }

    async fn answer_in_tls(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        tls: TlsAcceptor,
    ) -> Result<(), BoxError> {
        let handshake = timeout(self.limits.header_timeout, tls.accept(stream));
        match self.stopping.run_until_cancelled(handshake).await {
            Some(stream) => self.answer(stream??).await,
            None => Ok(()),
        }
    }

    /// Closing on unread bytes resets the connection, and a peer that is still sending a refused
    /// body would never see why.
    async fn linger(&self, stream: impl AsyncRead + Unpin) {
        let (mut rest, mut nowhere) = (stream.take(LINGER_BYTES), io::sink());
        let discard = timeout(LINGER_TIME, io::copy(&mut rest, &mut nowhere));
        self.stopping.run_until_cancelled(discard).await;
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
