//! Turns a request's URL into one that is safe to hand to a connector.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request};
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::error::Kind;
use super::guard::Reach;

/// Checks an IP literal, which connectors dial without asking the resolver, and moves credentials
/// into a header.
pub(super) fn prepare<B>(request: &mut Request<B>, reach: Reach) -> Result<(), Kind> {
    let uri = request.uri();
    let (Some("http" | "https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
        return Err(Kind::InvalidUrl);
    };
    // The connector would take a port that it cannot read for the default one.
    let is_bare = authority.as_str() == authority.host();
    let is_simple = is_bare || (authority.port().is_some() && !authority.as_str().contains('@'));
    if reach == Reach::Any && is_simple {
        return Ok(());
    }

    // The URL is rewritten as parsed, so that the connector reads `0x7f.1` as the guard did.
    let mut url = Url::parse(&uri.to_string()).map_err(|_| Kind::InvalidUrl)?;
    let literal = match url.host() {
        Some(Host::Ipv4(address)) => Some(address.into()),
        Some(Host::Ipv6(address)) => Some(address.into()),
        Some(Host::Domain(_)) | None => None,
    };
    if let Some(address) = literal.filter(|&address| !reach.allows(address)) {
        return Err(Kind::Blocked(address));
    }
    if !url.username().is_empty() || url.password().is_some() {
        request.headers_mut().entry(AUTHORIZATION).or_insert(basic_authentication(&url)?);
        url.set_username("").and(url.set_password(None)).map_err(|()| Kind::InvalidUrl)?;
    }
    *request.uri_mut() = String::from(url).try_into().map_err(|_| Kind::InvalidUrl)?;
    Ok(())
}

fn basic_authentication(url: &Url) -> Result<HeaderValue, Kind> {
    let encoded = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let credentials: Vec<u8> = percent_decode_str(&encoded).collect();
    let mut value = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(credentials)))
        .map_err(|_| Kind::InvalidUrl)?;
    value.set_sensitive(true);
    Ok(value)
}
