//! A request, in the form that the journal keeps to repeat it. No I/O.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::json;
use stellar_agent_protocol::{Digest, Mode, header};
use stellar_agent_transport::Bytes;
use stellar_agent_transport::http::{HeaderValue, Method, Request};
use url::Url;

use super::ResourceError;

/// The largest body of a request for a resource, in bytes. It is a service's largest input.
pub const MAX_RESOURCE_BODY_BYTES: usize = 10 << 20;
const RESERVED_HEADERS: [&str; 4] =
    [header::PAYMENT_SIGNATURE, "content-length", "transfer-encoding", "host"];

/// More than a person reads before answering, and little enough to store with each approval.
const PREVIEW_BYTES: usize = 4096;

/// What a request sends beyond its method and path, for whoever approves it. It may hold secrets,
/// so keep it out of logs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RequestPreview {
    /// The URL's query, as it is sent.
    pub query: Option<String>,
    /// The headers' names. Their values are where keys usually go.
    pub headers: Vec<String>,
    /// The body's first 4 KiB, with U+FFFD for what is not UTF-8.
    pub body: String,
    /// The size of the whole body.
    pub body_bytes: usize,
}

/// Its query, headers and body may hold secrets.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ResourceOrder {
    pub(super) method: String,
    pub(super) url: Url,
    headers: Vec<(String, String)>,
    /// In base64.
    body: String,
}

impl ResourceOrder {
    pub(super) fn new(request: &Request<Bytes>, mode: Mode) -> Result<Self, ResourceError> {
        let url = Url::parse(&request.uri().to_string()).or(Err(ResourceError::InvalidUrl))?;
        mode.check_manifest_url(url.as_str()).or(Err(ResourceError::InvalidUrl))?;
        if request.body().len() > MAX_RESOURCE_BODY_BYTES {
            return Err(ResourceError::BodyTooLarge);
        }
        let headers = request.headers().iter().map(|(name, value)| {
            let name = name.to_string();
            if RESERVED_HEADERS.iter().any(|reserved| reserved.eq_ignore_ascii_case(&name)) {
                return Err(ResourceError::ReservedHeader(name));
            }
            match str::from_utf8(value.as_bytes()) {
                Ok(value) => Ok((name, value.to_owned())),
                Err(_) => Err(ResourceError::InvalidHeader(name)),
            }
        });
        Ok(Self {
            method: request.method().to_string(),
            url,
            headers: headers.collect::<Result<_, _>>()?,
            body: BASE64_STANDARD.encode(request.body()),
        })
    }

    /// `None` if the journal's copy is damaged.
    pub(super) fn request(&self, payment: Option<&str>) -> Option<Request<Bytes>> {
        let mut request = Request::builder().method(self.method.as_str()).uri(self.url.as_str());
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in headers.chain(payment.map(|it| (header::PAYMENT_SIGNATURE, it))) {
            let mut value = HeaderValue::from_bytes(value.as_bytes()).ok()?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        request.body(BASE64_STANDARD.decode(&self.body).ok()?.into()).ok()
    }

    /// Whether sending it twice does no more than sending it once.
    pub(super) fn is_idempotent(&self) -> bool {
        self.method.parse().is_ok_and(|method: Method| method.is_idempotent())
    }

    /// The URL without its query, which may hold a key.
    pub(super) fn public_url(&self) -> &str {
        &self.url[..url::Position::AfterPath]
    }

    pub(crate) fn preview(&self) -> RequestPreview {
        let body = BASE64_STANDARD.decode(&self.body).unwrap_or_default();
        RequestPreview {
            query: self.url.query().map(str::to_owned),
            headers: self.headers.iter().map(|(name, _)| name.clone()).collect(),
            body: String::from_utf8_lossy(&body[..body.len().min(PREVIEW_BYTES)]).into_owned(),
            body_bytes: body.len(),
        }
    }

    /// Ties an approval to the whole request.
    pub(super) fn sha256(&self) -> Digest {
        Digest::of(json!(self).to_string())
    }
}

impl fmt::Debug for ResourceOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ResourceOrder({} {})", self.method, self.public_url())
    }
}
