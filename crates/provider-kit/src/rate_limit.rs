use std::{
    hash::{BuildHasher, RandomState},
    net::{IpAddr, SocketAddr},
    num::NonZero,
    time::Duration,
};

use axum::{
    extract::ConnectInfo,
    http::{HeaderName, request::Parts},
};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};

use crate::StartError;

/// How often one caller may ask to create a job. A paid call takes two requests; repeats of an
/// accepted job and the two reads are never limited. Each process counts for itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RateLimit {
    /// Requests allowed in a window.
    pub requests: u32,
    /// The window.
    pub window: Duration,
    /// The header in which your own proxy names the caller, such as `X-Forwarded-For`. Its last
    /// value counts, since a caller can forge the others. Without one, callers are told apart by
    /// the `ConnectInfo<SocketAddr>` of the connection.
    pub key_header: Option<String>,
}

/// Counts requests against a [`RateLimit`], for an embedder's own routes.
#[derive(Debug)]
pub struct Limiter {
    /// Keyed by a hash, so that a long header costs no more memory than a short one.
    callers: DefaultKeyedRateLimiter<u64>,
    hasher: RandomState,
    key_header: Option<HeaderName>,
}

impl Limiter {
    /// A limiter that has seen no caller yet.
    pub fn new(limit: &RateLimit) -> Result<Self, StartError> {
        let refuse = |problem: &str| StartError::Setting(format!("the rate limit {problem}"));
        let quota = NonZero::new(limit.requests)
            .and_then(|burst| {
                Some(Quota::with_period(limit.window / burst.get())?.allow_burst(burst))
            })
            .ok_or_else(|| refuse("needs requests and a window above zero"))?;
        let key_header = limit.key_header.as_ref().map(HeaderName::try_from).transpose();
        Ok(Self {
            callers: RateLimiter::keyed(quota),
            hasher: RandomState::new(),
            key_header: key_header.map_err(|_| refuse("names an invalid header"))?,
        })
    }

    /// Counts a request. If it is one too many, says how long to wait.
    pub fn check(&self, request: &Parts) -> Result<(), Duration> {
        let refusal = self.callers.check_key(&self.caller(request));
        refusal.map_err(|not_until| not_until.wait_time_from(self.callers.clock().now()))
    }

    /// Frees the memory of callers whose window has passed. Call it now and then.
    pub fn forget_idle_callers(&self) {
        self.callers.retain_recent();
        self.callers.shrink_to_fit();
    }

    fn caller(&self, request: &Parts) -> u64 {
        // As bytes: what a caller put before the proxy's value need not be text.
        let named = (self.key_header.as_ref())
            .and_then(|name| request.headers.get_all(name).iter().next_back())
            .and_then(|values| values.as_bytes().rsplit(|byte| *byte == b',').next())
            .map(<[u8]>::trim_ascii);
        let address = match named.map(|name| address_in(name).ok_or(name)) {
            Some(Err(name)) => return self.hasher.hash_one(name),
            Some(Ok(address)) => Some(address),
            None => request.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip()),
        };
        self.hasher.hash_one(address.map(|address: IpAddr| match address.to_canonical() {
            IpAddr::V4(address) => u128::from(address.to_bits()),
            // One subscriber has a whole /64.
            IpAddr::V6(address) => address.to_bits() | u128::from(u64::MAX),
        }))
    }
}

/// Some proxies add the caller's port, which is new with each connection.
fn address_in(name: &[u8]) -> Option<IpAddr> {
    let name = str::from_utf8(name).ok()?;
    name.trim_matches(['[', ']'])
        .parse()
        .or_else(|_| name.parse().map(|socket: SocketAddr| socket.ip()))
        .ok()
}
