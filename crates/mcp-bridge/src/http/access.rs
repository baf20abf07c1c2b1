//! Who may call over HTTP.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use axum::http::uri::Authority;
use stellar_agent_protocol::Digest;
use subtle::ConstantTimeEq;
use url::Url;

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];
/// 128 bits, if they are random and in hexadecimal.
const MIN_TOKEN_CHARS: usize = 32;
/// Catches a token that was typed by holding down a key or two.
const MIN_DISTINCT_CHARS: usize = 8;

/// A setting of [`Access`] that cannot be used. It never quotes a token.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AccessError {
    /// The token is short, or repeats a few characters.
    #[error(
        "the token is too easy to guess: it needs {MIN_TOKEN_CHARS} or more random characters; \
         make one with `openssl rand -hex 32`"
    )]
    WeakToken,
    /// The token would not survive in a header.
    #[error("the token may hold only ASCII letters, digits and punctuation, on one line")]
    MalformedToken,
    /// Not a host name with an optional port.
    #[error("{0:?} is not a host; write it like mcp.example.com or mcp.example.com:8443")]
    Host(String),
    /// Not a web origin.
    #[error("{0:?} is not an origin; write it like https://app.example.com")]
    Origin(String),
}

/// The secret that callers send. Only its hash is kept.
#[derive(Clone)]
pub struct BearerToken(Digest);

impl BearerToken {
    pub(super) fn is(&self, given: &str) -> bool {
        // Hashes have one length, so the time taken does not show the token's either.
        Digest::of(given.trim()).0.ct_eq(&self.0.0).into()
    }
}

impl FromStr for BearerToken {
    type Err = AccessError;

    fn from_str(text: &str) -> Result<Self, AccessError> {
        let token = text.trim_start_matches('\u{feff}').trim();
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(AccessError::MalformedToken);
        }
        let distinct = token.bytes().collect::<BTreeSet<_>>().len();
        if token.len() < MIN_TOKEN_CHARS || distinct < MIN_DISTINCT_CHARS {
            return Err(AccessError::WeakToken);
        }
        Ok(Self(Digest::of(token)))
    }
}

impl fmt::Debug for BearerToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("BearerToken(..)")
    }
}

/// Who may call. `Host` and `Origin` are always checked, and at first may name only this machine.
#[derive(Clone, Debug)]
#[must_use]
pub struct Access {
    pub(super) token: Option<BearerToken>,
    pub(super) hosts: Vec<String>,
    pub(super) origins: Vec<String>,
    pub(super) keeps_sessions: bool,
}

impl Access {
    /// Whoever has `token`. This is the only right choice for a [`Bridge`](crate::Bridge).
    pub fn bearer(token: BearerToken) -> Self {
        Self { token: Some(token), keeps_sessions: true, ..Self::anyone() }
    }

    /// Anyone, [without sessions](Self::without_sessions): for a
    /// [`Passthrough`](crate::Passthrough), which has nothing to spend.
    pub fn anyone() -> Self {
        let origins = |host| [format!("http://{host}:*"), format!("https://{host}:*")];
        Self {
            token: None,
            hosts: LOOPBACK.map(str::to_owned).into(),
            origins: LOOPBACK.into_iter().flat_map(origins).collect(),
            keeps_sessions: false,
        }
    }

    /// Keeps nothing between requests, so that any replica can answer any of them. Clients from
    /// before 2026-07-28 then cannot be asked questions, or told that the tools have changed.
    pub fn without_sessions(self) -> Self {
        Self { keeps_sessions: false, ..self }
    }

    /// Also answers requests for `host`, on any port unless it names one.
    pub fn allow_host(mut self, host: &str) -> Result<Self, AccessError> {
        let is_plain = |host: &Authority| {
            let has_port = host.as_str() != host.host();
            !host.as_str().contains(['@', '*']) && has_port == host.port_u16().is_some()
        };
        let parsed = host.trim().parse().ok().filter(is_plain);
        self.hosts.push(parsed.ok_or_else(|| AccessError::Host(host.to_owned()))?.to_string());
        Ok(self)
    }

    /// Also answers requests whose `Origin` is exactly `origin`.
    pub fn allow_origin(mut self, origin: &str) -> Result<Self, AccessError> {
        let entry = origin_with_port(origin);
        self.origins.push(entry.ok_or_else(|| AccessError::Origin(origin.to_owned()))?);
        Ok(self)
    }
}

/// rmcp would take an origin without a port to mean every port.
fn origin_with_port(text: &str) -> Option<String> {
    let url = Url::parse(text).ok().filter(|url| url.path() == "/")?;
    let host = url.host_str().filter(|host| !host.contains('*'))?;
    Some(format!("{}://{host}:{}", url.scheme(), url.port_or_known_default()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "6f1c0b9e4a7d2385c6f1e0b9a4d73825";

    #[test]
    fn a_token_is_read_as_editors_save_it() {
        let token: BearerToken = format!("\u{feff} {TOKEN}\r\n").parse().unwrap();
        assert!(token.is(TOKEN));
        assert!(!token.is(&TOKEN[1..]) && !token.is(""));
    }

    #[test]
    fn an_unsound_token_is_refused() {
        let fault = |text: &str| text.parse::<BearerToken>().unwrap_err();
        for weak in ["", &TOKEN[1..], &"ab".repeat(32)] {
            assert_eq!(fault(weak), AccessError::WeakToken);
        }
        assert_eq!(fault(&format!("{TOKEN}\n{TOKEN}")), AccessError::MalformedToken);
    }

    #[test]
    fn a_host_or_origin_that_would_match_wrongly_is_refused() {
        for host in ["", "*", "https://example.com", "example.com:port", "me@example.com"] {
            assert!(Access::anyone().allow_host(host).is_err(), "{host}");
        }
        for origin in ["null", "example.com", "https://*.example.com", "https://example.com/a"] {
            assert!(Access::anyone().allow_origin(origin).is_err(), "{origin}");
        }
    }
}
