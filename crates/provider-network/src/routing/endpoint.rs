//! Which URLs a provider may register. The client's guard repeats the check on every connection.

use std::{net::IpAddr, sync::Arc, time::Duration};

use stellar_agent_transport::{HttpClient, Reach, Resolution, Resolve, http::Uri};
use url::{Host, Url};

use crate::{api::ApiError, providers::rules::MAX_URL_CHARS};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);
/// Top-level names that never lead to a public host. Cloud metadata services use `internal`.
const PRIVATE_NAMES: [&str; 3] = ["localhost", "local", "internal"];

/// Why an `endpoint_url` is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum EndpointError {
    /// It is no URL, or too long a one.
    #[error("must be an absolute URL of at most {MAX_URL_CHARS} characters")]
    Malformed,
    /// It is not `https`.
    #[error("must use https; only a network run with --dev accepts http, on loopback")]
    NotHttps,
    /// It holds a user name or password.
    #[error("must hold no credentials; register an auth_token instead")]
    Credentials,
    /// Its host is not publicly routable.
    #[error("must be publicly routable, not a loopback, private or link-local host")]
    NotPublic,
}

impl From<EndpointError> for ApiError {
    fn from(error: EndpointError) -> Self {
        Self::invalid("invalid_endpoint_url", format!("endpoint_url: {error}."))
    }
}

/// The addresses that providers may be at, and how their names are looked up.
#[derive(Clone)]
pub(crate) struct EndpointPolicy {
    reach: Reach,
    resolver: Option<Arc<dyn Resolve>>,
}

impl EndpointPolicy {
    /// Public `https` endpoints and, with `dev`, those on this machine.
    pub fn new(dev: bool, resolver: Option<Arc<dyn Resolve>>) -> Self {
        Self { reach: if dev { Reach::PublicAndLoopback } else { Reach::Public }, resolver }
    }

    /// Checks a URL at registration, without connecting to it. A name that does not resolve yet
    /// passes, since each connection checks it again.
    pub async fn check(&self, endpoint_url: &str) -> Result<(), EndpointError> {
        let url = parse(endpoint_url, self.reach)?;
        if let Some(name) = url.domain()
            && let Ok(Ok(found)) = tokio::time::timeout(LOOKUP_TIMEOUT, self.resolve(name)).await
            && !found.into_iter().all(|address| self.reach.allows(address))
        {
            return Err(EndpointError::NotPublic);
        }
        Ok(())
    }

    pub fn client(&self) -> HttpClient {
        HttpClient::guarded(self.reach).with_resolver(self.clone())
    }
}

impl Resolve for EndpointPolicy {
    fn resolve<'a>(&'a self, host: &'a str) -> Resolution<'a> {
        match &self.resolver {
            Some(resolver) => resolver.resolve(host),
            None => Box::pin(async move {
                Ok(tokio::net::lookup_host((host, 0)).await?.map(|found| found.ip()).collect())
            }),
        }
    }
}

fn parse(text: &str, reach: Reach) -> Result<Url, EndpointError> {
    let url = Some(text).filter(|text| text.len() <= MAX_URL_CHARS).map(Url::parse);
    let url = url.and_then(Result::ok).ok_or(EndpointError::Malformed)?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(EndpointError::NotHttps);
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(EndpointError::Credentials);
    }
    // Calls use the text as it was registered.
    text.parse::<Uri>().map_err(|_| EndpointError::Malformed)?;
    let address: Option<IpAddr> = match url.host().ok_or(EndpointError::Malformed)? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain("localhost") => Some([127, 0, 0, 1].into()),
        Host::Domain(name) => match name.trim_end_matches('.').rsplit_once('.') {
            Some((_, top)) if !PRIVATE_NAMES.contains(&top) => None,
            _ => return Err(EndpointError::NotPublic),
        },
    };
    if address.is_some_and(|address| !reach.allows(address)) {
        return Err(EndpointError::NotPublic);
    }
    if url.scheme() == "http" && !address.is_some_and(|address| address.is_loopback()) {
        return Err(EndpointError::NotHttps);
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::{EndpointError::*, *};

    #[test]
    fn only_public_https_urls_without_credentials_pass() {
        for (url, expected) in [
            ("https://provider.example/execute?v=2", None),
            ("provider.example/execute", Some(Malformed)),
            ("http://provider.example/execute", Some(NotHttps)),
            ("file:///execute", Some(NotHttps)),
            ("https://user:secret@provider.example/", Some(Credentials)),
            ("https://localhost./", Some(NotPublic)),
            ("https://0x7f.1/", Some(NotPublic)),
            ("https://[::ffff:10.0.0.1]/", Some(NotPublic)),
            ("https://169.254.1.1/", Some(NotPublic)),
            ("https://metadata.cloud.INTERNAL/", Some(NotPublic)),
        ] {
            assert_eq!(parse(url, Reach::Public).err(), expected, "{url}");
        }
    }

    #[test]
    fn development_adds_loopback_and_nothing_else() {
        let refusal = |url| parse(url, Reach::PublicAndLoopback).err();
        assert_eq!(refusal("http://localhost:9000/execute"), None);
        assert_eq!(refusal("http://[::1]:9000/execute"), None);
        assert_eq!(refusal("http://provider.example/"), Some(NotHttps));
        assert_eq!(refusal("https://192.168.0.2/"), Some(NotPublic));
    }

    #[tokio::test]
    async fn a_name_is_judged_by_its_addresses() {
        let names = |name: &str| match name {
            "private.example" => Ok(vec![IpAddr::from([10, 0, 0, 1])]),
            _ => Err(std::io::ErrorKind::NotFound.into()),
        };
        let policy = EndpointPolicy::new(false, Some(Arc::new(names)));
        assert_eq!(policy.check("https://private.example/").await, Err(NotPublic));
        assert!(policy.check("https://not-yet.example/").await.is_ok());
    }
}
