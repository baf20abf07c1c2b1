//! Which addresses a client may connect to.
//!
//! The guard stands in for the connector's resolver, so the addresses it checked are the ones
//! dialled, and a name cannot change its answer in between.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};

use http_acl::HttpAcl;
use hyper_util::client::legacy::connect::dns::Name;

use crate::BoxError;

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The addresses that a [guarded](crate::HttpClient::guarded) client may connect to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Only globally routable unicast addresses.
    Public,
    /// Also this machine, for development.
    PublicAndLoopback,
    /// Private networks too.
    Any,
}

impl Reach {
    /// Whether `address` is within this reach.
    pub fn allows(self, address: IpAddr) -> bool {
        match self {
            Self::Public => is_public(address),
            Self::PublicAndLoopback => address.is_loopback() || is_public(address),
            Self::Any => true,
        }
    }

    pub(super) fn check(self, address: IpAddr) -> Result<(), OutOfReach> {
        if self.allows(address) { Ok(()) } else { Err(OutOfReach(address)) }
    }
}

fn is_public(address: IpAddr) -> bool {
    static GLOBAL: LazyLock<HttpAcl> =
        LazyLock::new(|| HttpAcl::builder().ip_acl_default(true).build());
    let unicast = match address {
        IpAddr::V4(address) => !address.is_multicast(),
        // IANA assigns global unicast from 2000::/3 alone. That leaves out multicast, site-local
        // and most ways of wrapping an IPv4 address.
        IpAddr::V6(address) => address.segments()[0] >> 13 == 0b001,
    };
    unicast && GLOBAL.is_ip_allowed(&address).is_allowed()
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is not a public address")]
pub(super) struct OutOfReach(pub(super) IpAddr);

/// The answer of a [`Resolve`].
pub type Resolution<'a> = BoxFuture<'a, io::Result<Vec<IpAddr>>>;

/// Looks up host names. A closure `Fn(&str) -> io::Result<Vec<IpAddr>>` is one.
pub trait Resolve: Send + Sync + 'static {
    /// The addresses of `host`.
    fn resolve<'a>(&'a self, host: &'a str) -> Resolution<'a>;
}

impl<F> Resolve for F
where
    F: Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static,
{
    fn resolve<'a>(&'a self, host: &'a str) -> Resolution<'a> {
        Box::pin(std::future::ready(self(host)))
    }
}

pub(super) struct SystemResolver;

impl Resolve for SystemResolver {
    fn resolve<'a>(&'a self, host: &'a str) -> Resolution<'a> {
        Box::pin(async move {
            Ok(tokio::net::lookup_host((host, 0)).await?.map(|address| address.ip()).collect())
        })
    }
}

#[derive(Clone)]
pub(super) struct Guard {
    pub(super) reach: Reach,
    pub(super) resolver: Arc<dyn Resolve>,
}

type Addresses = Box<dyn Iterator<Item = SocketAddr> + Send>;

impl Guard {
    /// One address out of reach refuses the whole name: no honest host mixes the two kinds.
    fn look_up(&self, host: &str) -> BoxFuture<'static, Result<Addresses, BoxError>> {
        let (Self { reach, resolver }, host) = (self.clone(), host.to_owned());
        Box::pin(async move {
            let addresses = resolver.resolve(&host).await?;
            addresses.iter().try_for_each(|&address| reach.check(address))?;
            // The connector fills in the URL's port.
            Ok(Box::new(addresses.into_iter().map(|ip| SocketAddr::new(ip, 0))) as Addresses)
        })
    }
}

impl reqwest::dns::Resolve for Guard {
    fn resolve(&self, name: reqwest::dns::Name) -> reqwest::dns::Resolving {
        self.look_up(name.as_str())
    }
}

impl tower::Service<Name> for Guard {
    type Response = Addresses;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Addresses, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        self.look_up(name.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn one_private_address_refuses_the_whole_name() {
        let answer = |_: &str| Ok(vec![IpAddr::from([8, 8, 8, 8]), IpAddr::from([10, 0, 0, 1])]);
        let guard = Guard { reach: Reach::Public, resolver: Arc::new(answer) };
        let error = guard.look_up("mixed.test").await.err().unwrap();
        assert_eq!(error.to_string(), "10.0.0.1 is not a public address");
    }
}
