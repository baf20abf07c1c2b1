//! The two documents whose hashes go on chain: a request to be verified, and the verifier's receipt.
//!
//! ```
//! use stellar_agent_protocol::{AccountId, Hashed, Network, ValidationRequest};
//!
//! let url = "https://api.example.com/.well-known/stellar-agent-services.json";
//! let now = "2026-10-26T10:00:00Z".parse()?;
//! let request = ValidationRequest::new(42, Network::Testnet, url, AccountId([7; 32]), now);
//! let request = Hashed::new(&request)?;
//!
//! let read_back = Hashed::<ValidationRequest>::from_data_uri(&request.data_uri())?;
//! assert_eq!((read_back.agent_id, read_back.hash()), (42, request.hash()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod receipt;
mod request;

use std::ops::Deref;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use data_url::DataUrl;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

pub use receipt::{
    Check, CheckResult, CheckStatus, CheckedManifest, Level, Observation, ScoreDirection, Tool,
    VerificationReceipt,
};
pub use request::{RequestedManifest, ValidationRequest};

use crate::json::{self, JsonError};
use crate::{Digest, InputError, printable, schema::Schema};

/// The `tag` of this standard's records in the 8004 Validation Registry.
pub const REGISTRY_TAG: &str = "provider-standard-v1";

/// The largest document, in bytes. A receipt with every finding it may hold is under this.
pub const MAX_BYTES: usize = 1024 * 1024;

/// Why a document was refused.
#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    /// Larger than [`MAX_BYTES`].
    #[error("the document is larger than {MAX_BYTES} bytes")]
    TooLarge,
    /// Not a `data:` URI that decodes.
    #[error("expected a data: URI")]
    NotDataUri,
    /// Not I-JSON.
    #[error(transparent)]
    Json(#[from] JsonError),
    /// Fields that break the document's rules.
    #[error("{}", .0.iter().map(InputError::to_string).collect::<Vec<_>>().join("; "))]
    Invalid(Vec<InputError>),
}

/// A document that is named by its hash.
pub trait Document: Serialize + DeserializeOwned {
    /// Its JSON Schema.
    fn schema() -> &'static Schema;

    /// The rules that the schema cannot state.
    fn check(&self) -> Result<(), InputError> {
        Ok(())
    }
}

/// A valid document with its canonical bytes.
///
/// The bytes come from the original, not from the typed view: unknown fields and the spelling of
/// times count towards the hash.
#[derive(Debug, Clone, PartialEq)]
pub struct Hashed<T> {
    document: T,
    canonical: Vec<u8>,
}

impl<T: Document> Hashed<T> {
    /// Checks a document that is about to be published.
    pub fn new(document: &T) -> Result<Self, DocumentError> {
        let bytes =
            serde_json::to_vec(document).map_err(|error| invalid("", &error.to_string()))?;
        Self::read(&bytes)
    }

    /// Reads and checks a document. A published file must also equal
    /// [`canonical`](Self::canonical), since the chain holds the hash of the file.
    pub fn read(bytes: &[u8]) -> Result<Self, DocumentError> {
        if bytes.len() > MAX_BYTES {
            return Err(DocumentError::TooLarge);
        }
        let original = json::parse(bytes)?;
        T::schema().validate(&original).map_err(DocumentError::Invalid)?;
        let document = typed::<T>(&original)?;
        document.check().map_err(|error| DocumentError::Invalid(vec![error]))?;
        Ok(Self { document, canonical: json::canonical(&original)? })
    }

    /// Reads and checks the document that a `data:` URI holds.
    pub fn from_data_uri(uri: &str) -> Result<Self, DocumentError> {
        // Percent-encoding, the wordiest form, takes three characters a byte.
        if uri.len() > 3 * MAX_BYTES {
            return Err(DocumentError::TooLarge);
        }
        let decoded = DataUrl::process(uri).ok().and_then(|uri| uri.decode_to_vec().ok());
        Self::read(&decoded.ok_or(DocumentError::NotDataUri)?.0)
    }
}

impl<T> Hashed<T> {
    /// The bytes to publish: RFC 8785 canonical JSON, with no final newline.
    pub fn canonical(&self) -> &[u8] {
        &self.canonical
    }

    /// The SHA-256 of those bytes: the `request_hash` or `response_hash` on chain.
    pub fn hash(&self) -> Digest {
        Digest::of(&self.canonical)
    }

    /// Those bytes as a URI that needs no host.
    pub fn data_uri(&self) -> String {
        format!("data:application/json;base64,{}", BASE64.encode(&self.canonical))
    }
}

impl<T> Deref for Hashed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.document
    }
}

/// Fails on what a pattern cannot see: a wrong checksum, or a date that does not exist.
fn typed<T: DeserializeOwned>(original: &Value) -> Result<T, DocumentError> {
    serde_path_to_error::deserialize(original).map_err(|error| {
        let segments = error.path().iter().map(|segment| segment.to_string());
        let pointer: String =
            segments.map(|name| format!("/{}", name.trim_matches(['[', ']']))).collect();
        invalid(&pointer, &error.inner().to_string())
    })
}

fn invalid(pointer: &str, message: &str) -> DocumentError {
    DocumentError::Invalid(vec![InputError::new(pointer, printable(message))])
}
