//! The registration file that an agent's URI points to.

use base64::prelude::{BASE64_STANDARD, Engine};
use data_url::DataUrl;
use serde_json::{Value, json};
use stellar_agent_protocol::manifest::ProviderInfo;
use stellar_agent_protocol::{Digest, JsonError, Manifest, json};
use stellar_agent_transport::HttpClient;

use super::fetch::{FetchError, fetch};

const TYPE: &str = "https://eips.ethereum.org/EIPS/eip-8004#registration-v1";
const MANIFEST_SERVICE: &str = "stellar-agent-services";
const MANIFEST_VERSION: &str = "1";
const WEB_SERVICE: &str = "web";
/// The most that the 8004 explorer reads.
const MAX_BYTES: usize = 1024 * 1024;

/// A registration file could not be read.
#[derive(Debug, thiserror::Error)]
pub enum RegistrationError {
    /// An `http:` URI.
    #[error("the agent's URI is plain http, which proves nothing of the file's origin; use https")]
    Insecure,
    /// An `ipfs:` URI: valid, but not readable from here.
    #[error("the agent's URI is on IPFS; only data: and https: URIs can be read")]
    Ipfs,
    /// Any other URI, or a `data:` URI that does not decode.
    #[error("the agent's URI is not a valid data: or https: URI")]
    InvalidUri,
    /// The server did not give the file.
    #[error("cannot fetch the registration file")]
    Fetch(#[from] FetchError),
    /// Over the limit.
    #[error("the registration file is larger than {MAX_BYTES} bytes")]
    TooLarge,
    /// Not I-JSON.
    #[error("the registration file is not valid JSON")]
    Json(#[from] JsonError),
    /// JSON of another kind.
    #[error("the registration file is not a JSON object")]
    NotAnObject,
}

/// An agent's registration file. All its text is the owner's, and unknown fields are kept.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Registration(Value);

/// One of the `services` of a registration.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Endpoint<'a> {
    /// Its kind, such as `web`.
    pub name: &'a str,
    /// Its URL.
    pub endpoint: &'a str,
    /// The version of its protocol.
    pub version: Option<&'a str>,
}

impl Registration {
    /// The file that rule I1 asks of the provider whose manifest is at `manifest_url`.
    pub fn for_manifest(manifest_url: &str, manifest: &Manifest) -> Self {
        Self::for_provider(&manifest.provider, manifest_url, &manifest.base_url)
    }

    /// As [`new`](Self::new), with the provider's description if it has one.
    pub fn for_provider(provider: &ProviderInfo, manifest_url: &str, base_url: &str) -> Self {
        let mut file = Self::new(&provider.name, manifest_url, base_url);
        if let Some(description) = &provider.description {
            file.0["description"] = description.as_str().into();
        }
        file
    }

    /// As [`for_manifest`](Self::for_manifest), before there is a manifest.
    pub fn new(name: &str, manifest_url: &str, base_url: &str) -> Self {
        Self(json!({
            "type": TYPE,
            "name": name,
            "services": [
                { "name": MANIFEST_SERVICE, "endpoint": manifest_url, "version": MANIFEST_VERSION },
                { "name": WEB_SERVICE, "endpoint": base_url },
            ],
            "x402": true,
        }))
    }

    /// Reads a file. A field of the wrong type counts as absent.
    pub fn read(bytes: &[u8]) -> Result<Self, RegistrationError> {
        if bytes.len() > MAX_BYTES {
            return Err(RegistrationError::TooLarge);
        }
        let document = json::parse(bytes)?;
        document.is_object().then_some(Self(document)).ok_or(RegistrationError::NotAnObject)
    }

    /// Reads the file at a `data:` or `https:` agent URI. A stranger chose it, so `http` should be
    /// [guarded](HttpClient::guarded).
    pub async fn fetch(http: &HttpClient, uri: &str) -> Result<Self, RegistrationError> {
        let scheme = uri.trim_start().split_once(':').unwrap_or_default().0;
        match scheme.to_ascii_lowercase().as_str() {
            "data" => {
                let decoded = DataUrl::process(uri).ok().and_then(|uri| uri.decode_to_vec().ok());
                Self::read(&decoded.ok_or(RegistrationError::InvalidUri)?.0)
            }
            "https" => Self::read(&fetch(http, uri, MAX_BYTES).await?.1),
            "http" => Err(RegistrationError::Insecure),
            "ipfs" => Err(RegistrationError::Ipfs),
            _ => Err(RegistrationError::InvalidUri),
        }
    }

    /// The agent's name.
    pub fn name(&self) -> Option<&str> {
        self.0["name"].as_str()
    }

    /// What it says of itself.
    pub fn description(&self) -> Option<&str> {
        self.0["description"].as_str()
    }

    /// The services that have a name and an endpoint.
    pub fn services(&self) -> impl Iterator<Item = Endpoint<'_>> {
        self.0["services"].as_array().into_iter().flatten().filter_map(|service| {
            Some(Endpoint {
                name: service["name"].as_str()?,
                endpoint: service["endpoint"].as_str()?,
                version: service["version"].as_str(),
            })
        })
    }

    /// The Provider Standard v1 manifests that it lists (I1), as written.
    pub fn manifest_urls(&self) -> Vec<&str> {
        let is_manifest =
            |it: &Endpoint| it.name == MANIFEST_SERVICE && it.version == Some(MANIFEST_VERSION);
        self.services().filter(is_manifest).map(|it| it.endpoint).collect()
    }

    /// Whether it lists `base_url` as its `web` service.
    pub fn lists_web(&self, base_url: &str) -> bool {
        self.services().any(|it| it.name == WEB_SERVICE && it.endpoint == base_url)
    }

    /// Whether it sets `x402: true`, without which Stellar Agent Search leaves it out.
    pub fn accepts_x402(&self) -> bool {
        self.0["x402"] == true
    }

    /// The whole file.
    pub fn document(&self) -> &Value {
        &self.0
    }

    /// The SHA-256 of its canonical JSON.
    pub fn sha256(&self) -> Result<Digest, JsonError> {
        json::canonical_hash(&self.0)
    }

    /// The file as an agent URI that needs no host.
    pub fn data_uri(&self) -> String {
        format!("data:application/json;base64,{}", BASE64_STANDARD.encode(self.0.to_string()))
    }
}
