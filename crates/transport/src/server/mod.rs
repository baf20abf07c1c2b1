//! Incoming HTTP.

mod body;
mod connection;
mod tls;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;
use std::{fmt, io};

use axum::Router;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use self::connection::Connection;
pub use self::tls::TlsFiles;
use crate::BoxError;

/// Connections that the kernel holds until we accept them; the usual 128 drops bursts.
const BACKLOG: u32 = 4096;
/// The pause after running out of file descriptors, which would otherwise spin the loop.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What one peer, or all together, may cost a [`Server`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServerLimits {
    /// Open connections; further ones wait in the kernel's backlog. Default 10,000.
    pub max_connections: usize,
    /// Time for a TLS handshake, and for each request's headers, idle time before them included.
    /// Default 30 s.
    pub header_timeout: Duration,
    /// Time for a request's body to arrive, and for a peer that stopped reading to resume.
    /// Default 60 s.
    pub body_timeout: Duration,
    /// Time that running requests get after the signal to stop. Default 25 s, under the 30 s after
    /// which Kubernetes kills.
    pub shutdown_grace: Duration,
}

impl Default for ServerLimits {
    fn default() -> Self {
        Self {
            max_connections: 10_000,
            header_timeout: Duration::from_secs(30),
            body_timeout: Duration::from_secs(60),
            shutdown_grace: Duration::from_secs(25),
        }
    }
}

/// Why a [`Server`] did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    /// The address is taken, or not this machine's.
    #[error("cannot listen on {address}; choose another address or port")]
    Bind {
        /// The address asked for.
        address: SocketAddr,
        /// What the system said.
        source: io::Error,
    },
    /// The certificate file is missing or holds no certificate.
    #[error("cannot read a PEM certificate chain from {}", path.display())]
    Certificate {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: BoxError,
    },
    /// The key file is missing, holds no key, or belongs to another certificate.
    #[error("cannot read the certificate's PEM private key from {}", path.display())]
    Key {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: BoxError,
    },
}

/// A listening HTTP/1.1 server. Handlers find the peer in `ConnectInfo<SocketAddr>`.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    limits: ServerLimits,
}

impl Server {
    /// Listens on `address`; port 0 picks a free one. Peers wait until [`serve`](Self::serve).
    pub async fn bind(address: SocketAddr, tls: Option<TlsFiles>) -> Result<Self, ServerError> {
        let tls = match tls {
            Some(files) => Some(files.acceptor().await?),
            None => None,
        };
        let (listener, address) =
            listen(address).map_err(|source| ServerError::Bind { address, source })?;
        Ok(Self { listener, address, tls, limits: ServerLimits::default() })
    }

    /// Replaces the default limits.
    #[must_use]
    pub fn with_limits(self, limits: ServerLimits) -> Self {
        Self { limits, ..self }
    }

    /// The address listened on.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The scheme and address listened on, such as `http://127.0.0.1:8402`.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Serves until `shutdown` completes, then stops listening and lets running requests finish
    /// within the grace period. Dropping the future closes every connection at once.
    pub async fn serve(self, router: Router, shutdown: impl Future<Output = ()>) {
        let Self { listener, tls, limits, .. } = self;
        // Turns handlers into routes now; axum would otherwise do so on every request.
        let router = router.with_state(());
        let stopping = CancellationToken::new();
        let mut connections = JoinSet::new();
        let mut shutdown = pin!(shutdown);
        loop {
            tokio::select! {
                biased;
                () = &mut shutdown => break,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < limits.max_connections => {
                    match accepted {
                        Ok((stream, peer)) => {
                            // A token of its own, so that connections share no lock when polled.
                            let stopping = stopping.child_token();
                            let connection =
                                Connection { peer, router: router.clone(), limits, stopping };
                            connections.spawn(connection.run(stream, tls.clone()));
                        }
                        Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                        Err(error) => {
                            tracing::warn!(%error, "cannot accept a connection");
                            tokio::time::sleep(ACCEPT_PAUSE).await;
                        }
                    }
                }
            }
        }

        drop(listener);
        stopping.cancel();
        let drained = async { while connections.join_next().await.is_some() {} };
        if tokio::time::timeout(limits.shutdown_grace, drained).await.is_err() {
            tracing::warn!(connections = connections.len(), "closing requests that did not finish");
            connections.shutdown().await;
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("url", &self.url()).field("limits", &self.limits).finish()
    }
}

fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // Lets a restart take the port back at once. On Windows it would let anyone take it.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let listener = socket.listen(BACKLOG)?;
    let address = listener.local_addr()?;
    Ok((listener, address))
}
