//! The `headers` and `inputHeaders` keys.

use http::{HeaderMap, HeaderName, HeaderValue};
use stellar_agent_protocol::json::pointer_to;

use super::Checker;
use crate::upstream::{request::IDEMPOTENCY_KEY, secrets::names_credential};

/// The client's own business.
const FRAMING_HEADERS: [&str; 3] = ["content-length", "transfer-encoding", "upgrade"];
/// Servers and proxies route by these.
const ROUTING_HEADERS: [&str; 10] = [
    "connection",
    "forwarded",
    "host",
    "x-forwarded-host",
    "x-forwarded-prefix",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

impl Checker<'_> {
    pub(super) fn headers(&mut self) -> HeaderMap {
        let config = self.config;
        let header = |(name, written): (&String, &String)| {
            let at = format!("/headers{}", pointer_to(name));
            let (name, text) = (self.header_name(&at, name)?, self.resolve(&at, written)?);
            let value = HeaderValue::try_from(text.trim()).ok();
            let mut value =
                self.require(value, &at, "this cannot be a header's value", "keep it to one line")?;
            if text != *written || names_credential(name.as_str()) {
                self.secrets.add_header(name.as_str(), text.trim());
                value.set_sensitive(true);
            }
            Some((name, value))
        };
        config.headers.iter().filter_map(header).collect()
    }

    pub(super) fn input_headers(&mut self, fixed: &HeaderMap) -> Vec<(HeaderName, String)> {
        let config = self.config;
        let header = |(name, field): (&String, &String)| {
            let at = format!("/inputHeaders{}", pointer_to(name));
            self.check_field(&at, field);
            let name = self.header_name(&at, name)?;
            if fixed.contains_key(&name) || name == IDEMPOTENCY_KEY {
                self.note(&at, "this header is already set for every request", "remove it here");
            } else if ROUTING_HEADERS.contains(&name.as_str()) {
                self.note(&at, "a buyer could change the route with this header", "remove it");
            }
            Some((name, field.clone()))
        };
        config.input_headers.iter().filter_map(header).collect()
    }

    fn header_name(&mut self, at: &str, name: &str) -> Option<HeaderName> {
        let name = HeaderName::try_from(name).ok();
        let name =
            self.require(name, at, "this is not a header name", "write it like X-Api-Key")?;
        let name = Some(name).filter(|name| !FRAMING_HEADERS.contains(&name.as_str()));
        self.require(name, at, "the gateway manages this header", "remove it")
    }
}
