//! Outgoing HTTP.
//!
//! `https` goes through reqwest, which is set up on first use because loading the platform's roots
//! is slow. Plain `http` is how a seller talks to a facilitator beside it, twice per paid job, so
//! it goes straight to hyper's pool.

mod error;
mod guard;
mod target;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::USER_AGENT;
use http::uri::Scheme;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Body;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::crypto::aws_lc_rs::default_provider;
use tokio::sync::OnceCell;

pub use self::error::HttpError;
use self::error::Kind;
use self::guard::{Guard, SystemResolver};
pub use self::guard::{Reach, Resolution, Resolve};
use crate::BoxError;

/// Gives up on a silent host early enough that the caller still learns that nothing was sent.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Under Node's 5 s keep-alive, so that we never write to a connection the server is closing.
const PLAIN_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// Several ledgers, so that polling pays for one handshake; under our own server's 30 s.
const TLS_IDLE_TIMEOUT: Duration = Duration::from_secs(25);

const DEFAULT_USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("stellar-agent/", env!("CARGO_PKG_VERSION")));

/// The bounds on one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Time for the whole call, from resolving the name to the last byte of the answer.
    pub deadline: Duration,
    /// Largest response body, in bytes.
    pub max_body: usize,
}

/// An HTTP/1.1 client that follows no redirects and repeats no request a server may have seen.
///
/// It is cheap to create, and clones share their connections. Certificates are checked against
/// the platform's roots, or on Linux against `SSL_CERT_FILE` and `SSL_CERT_DIR` if either is set.
/// Credentials in a URL become Basic authentication.
#[derive(Clone)]
pub struct HttpClient(Arc<Inner>);

struct Inner {
    settings: Settings,
    plain: Client<HttpConnector<Guard>, Full<Bytes>>,
    tls: OnceCell<reqwest::Client>,
}

#[derive(Clone)]
struct Settings {
    guard: Guard,
    trusted: bool,
    extra_roots: Vec<u8>,
}

impl HttpClient {
    /// A client for URLs that the operator configured. It connects anywhere, and honours
    /// `HTTPS_PROXY` and `NO_PROXY` for `https`; plain `http` is never proxied.
    pub fn trusted() -> Self {
        Self::with_reach(Reach::Any, true)
    }

    /// A client for URLs that strangers chose. It connects only to addresses within `reach`, and
    /// to the very addresses it checked. It ignores proxies, which would resolve the name again.
    pub fn guarded(reach: Reach) -> Self {
        Self::with_reach(reach, false)
    }

    /// Looks names up with `resolver` instead of the system's. Its answers are still checked.
    #[must_use]
    pub fn with_resolver(self, resolver: impl Resolve) -> Self {
        let mut settings = self.0.settings.clone();
        settings.guard.resolver = Arc::new(resolver);
        Self::new(settings)
    }

    /// Also trusts the certificates in `pem`, such as those of a private authority.
    #[must_use]
    pub fn with_root_certificates(self, pem: impl AsRef<[u8]>) -> Self {
        let mut settings = self.0.settings.clone();
        settings.extra_roots.extend_from_slice(pem.as_ref());
        settings.extra_roots.push(b'\n');
        Self::new(settings)
    }

    fn with_reach(reach: Reach, trusted: bool) -> Self {
        let guard = Guard { reach, resolver: Arc::new(SystemResolver) };
        Self::new(Settings { guard, trusted, extra_roots: Vec::new() })
    }

    fn new(settings: Settings) -> Self {
        let mut connector = HttpConnector::new_with_resolver(settings.guard.clone());
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let plain = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(PLAIN_IDLE_TIMEOUT)
            .build(connector);
        Self(Arc::new(Inner { settings, plain, tls: OnceCell::new() }))
    }

    /// Sends `request` and reads the whole answer. Every status is `Ok`, redirects included.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        limits: Limits,
    ) -> Result<Response<Bytes>, HttpError> {
        let uri = request.uri().clone();
        tokio::time::timeout(limits.deadline, self.exchange(request, limits.max_body))
            .await
            .unwrap_or(Err(Kind::Deadline(limits.deadline)))
            .map_err(|kind| HttpError::new(&uri, kind))
    }

    async fn exchange(
        &self,
        mut request: Request<Bytes>,
        max_body: usize,
    ) -> Result<Response<Bytes>, Kind> {
        target::prepare(&mut request, self.0.settings.guard.reach)?;
        request.headers_mut().entry(USER_AGENT).or_insert(DEFAULT_USER_AGENT);
        if request.uri().scheme() == Some(&Scheme::HTTP) {
            let response = self.0.plain.request(request.map(Full::new)).await;
            read(response.map_err(Kind::from_hyper)?, max_body).await
        } else {
            // Boxed so that its size does not weigh on the future of every plain call.
            Box::pin(self.exchange_over_tls(request, max_body)).await
        }
    }

    async fn exchange_over_tls(
        &self,
        request: Request<Bytes>,
        max_body: usize,
    ) -> Result<Response<Bytes>, Kind> {
        let request = reqwest::Request::try_from(request).map_err(|_| Kind::InvalidUrl)?;
        let set_up = || async {
            let settings = self.0.settings.clone();
            tokio::task::spawn_blocking(move || tls_client(settings)).await?
        };
        let client = self.0.tls.get_or_try_init(set_up).await.map_err(Kind::Roots)?;
        let response = client.execute(request).await.map_err(Kind::from_reqwest)?;
        read(Response::<reqwest::Body>::from(response), max_body).await
    }
}

impl fmt::Debug for HttpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { guard, trusted, .. } = &self.0.settings;
        f.debug_struct("HttpClient")
            .field("reach", &guard.reach)
            .field("trusted", trusted)
            .finish_non_exhaustive()
    }
}

fn tls_client(settings: Settings) -> Result<reqwest::Client, BoxError> {
    // A process's first random bytes cost AWS-LC 25 ms of gathering entropy. This way that passes
    // while the roots are read and the connection opens, and not in the handshake.
    tokio::task::spawn_blocking(|| default_provider().secure_random.fill(&mut [0]));
    let Settings { guard, trusted, mut extra_roots } = settings;
    // The verifiers of macOS and Windows do not read this variable themselves.
    if let Some(path) = std::env::var_os("SSL_CERT_FILE") {
        extra_roots.extend(std::fs::read(path)?);
    }
    let builder = reqwest::Client::builder()
        .tls_certs_merge(reqwest::Certificate::from_pem_bundle(&extra_roots)?)
        .dns_resolver(guard)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(TLS_IDLE_TIMEOUT);
    Ok(if trusted { builder } else { builder.no_proxy() }.build()?)
}

async fn read<B>(response: Response<B>, max_body: usize) -> Result<Response<Bytes>, Kind>
where
    B: Body<Data = Bytes, Error: Into<BoxError>>,
{
    let (head, body) = response.into_parts();
    if body.size_hint().lower() > max_body as u64 {
        return Err(Kind::TooLarge(max_body));
    }
    match Limited::new(body, max_body).collect().await {
        Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
        Err(error) if error.is::<LengthLimitError>() => Err(Kind::TooLarge(max_body)),
        Err(error) => Err(Kind::Interrupted(error)),
    }
}
