use std::error::Error;
use std::fmt;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use http::Uri;

use super::guard::OutOfReach;
use crate::{BoxError, causes};

/// A call that produced no complete answer.
///
/// It names the scheme, host and port only: the rest of a URL often holds an API key.
#[derive(Debug)]
pub struct HttpError {
    origin: String,
    kind: Kind,
}

#[derive(Debug)]
pub(super) enum Kind {
    InvalidUrl,
    Blocked(IpAddr),
    Roots(BoxError),
    Connect(BoxError),
    Interrupted(BoxError),
    Deadline(Duration),
    TooLarge(usize),
}

impl HttpError {
    pub(super) fn new(uri: &Uri, kind: Kind) -> Self {
        let scheme = uri.scheme_str().unwrap_or_default();
        let host = uri.host().unwrap_or_default();
        let port = uri.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
        // What looks like the host of a malformed URL may be a piece of its password.
        let origin = match kind {
            Kind::InvalidUrl => String::new(),
            _ => format!("{scheme}://{host}{port}"),
        };
        Self { origin, kind }
    }

    /// True if the request provably did not reach the server. Otherwise it may have been acted on.
    pub fn never_sent(&self) -> bool {
        match self.kind {
            Kind::InvalidUrl | Kind::Blocked(_) | Kind::Roots(_) | Kind::Connect(_) => true,
            Kind::Interrupted(_) | Kind::Deadline(_) | Kind::TooLarge(_) => false,
        }
    }

    /// True if the URL is not an absolute `http` or `https` one.
    pub fn is_invalid_url(&self) -> bool {
        matches!(self.kind, Kind::InvalidUrl)
    }

    /// True if the address guard refused the host.
    pub fn is_blocked(&self) -> bool {
        matches!(self.kind, Kind::Blocked(_))
    }

    /// True if this machine could not make the call: it has no certificates to trust, no network
    /// or no free sockets. That says nothing about the server.
    pub fn is_local_fault(&self) -> bool {
        match &self.kind {
            Kind::Roots(_) => true,
            Kind::Connect(cause) => {
                causes::chain(&**cause).filter_map(|cause| cause.downcast_ref()).any(is_local)
            }
            _ => false,
        }
    }

    /// True if the call ran past its deadline.
    pub fn is_timeout(&self) -> bool {
        matches!(self.kind, Kind::Deadline(_))
    }

    /// True if the answer was larger than the cap.
    pub fn is_too_large(&self) -> bool {
        matches!(self.kind, Kind::TooLarge(_))
    }
}

fn is_local(error: &io::Error) -> bool {
    use io::ErrorKind::{NetworkDown, NetworkUnreachable, OutOfMemory};
    // ENFILE and EMFILE, which have no `ErrorKind`.
    let is_out_of_files = cfg!(unix) && matches!(error.raw_os_error(), Some(23 | 24));
    is_out_of_files || matches!(error.kind(), NetworkDown | NetworkUnreachable | OutOfMemory)
}

impl Kind {
    pub(super) fn from_hyper(error: hyper_util::client::legacy::Error) -> Self {
        if error.is_connect() {
            Self::connecting(error.into())
        } else {
            Self::Interrupted(error.into())
        }
    }

    pub(super) fn from_reqwest(error: reqwest::Error) -> Self {
        let error = error.without_url();
        if error.is_connect() {
            Self::connecting(error.into())
        } else {
            Self::Interrupted(error.into())
        }
    }

    fn connecting(error: BoxError) -> Self {
        let refusal = causes::chain(&*error).find_map(|cause| cause.downcast_ref());
        match refusal {
            Some(&OutOfReach(address)) => Self::Blocked(address),
            None => Self::Connect(error),
        }
    }
}

impl fmt::Display for HttpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = &self.origin;
        match &self.kind {
            Kind::InvalidUrl => write!(f, "the URL is not a valid http:// or https:// URL"),
            Kind::Blocked(address) => {
                write!(f, "refused to call {origin}: {}", OutOfReach(*address))
            }
            Kind::Roots(_) => write!(
                f,
                "cannot load the certificates to trust for {origin}; \
                 install the system's CA bundle or point SSL_CERT_FILE at one"
            ),
            Kind::Connect(_) => write!(f, "cannot connect to {origin}"),
            Kind::Interrupted(_) => write!(f, "the exchange with {origin} broke off"),
            Kind::Deadline(deadline) => write!(f, "{origin} did not answer within {deadline:?}"),
            Kind::TooLarge(limit) => write!(f, "{origin} answered with more than {limit} bytes"),
        }
    }
}

impl Error for HttpError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.kind {
            // The layers above the root cause only say "client error" in several ways.
            Kind::Roots(cause) | Kind::Connect(cause) | Kind::Interrupted(cause) => {
                causes::chain(&**cause).last()
            }
            Kind::InvalidUrl | Kind::Blocked(_) | Kind::Deadline(_) | Kind::TooLarge(_) => None,
        }
    }
}
