//! Strict JSON reading (RFC 7493, I-JSON) and canonical writing (RFC 8785).
//!
//! ```
//! use stellar_agent_protocol::json;
//!
//! let input = json::parse_exact(br#"{"width": 60.0, "scale": 1.50}"#)?;
//! assert_eq!(json::canonical(&input)?, br#"{"scale":1.5,"width":60}"#);
//!
//! let refused = json::parse_exact(br#"{"ids": [9007199254740993]}"#).unwrap_err();
//! assert_eq!(refused.pointer(), "/ids/0");
//! # Ok::<(), json::JsonError>(())
//! ```

mod canonical;
mod compare;
mod document;
mod number;
mod read;
mod tape;

pub use canonical::{binding_hash, canonical, canonical_hash};
pub use document::{Document, Node};
pub(crate) use document::{Items, Members};
pub use read::{parse, parse_exact};
pub(crate) use tape::Kind;

pub use crate::pointer::pointer_to;
use crate::{InputError, pointer};

/// How deep arrays and objects may nest. It bounds every recursive walk, and leaves a document
/// room to travel inside another under the limit of 128 that many parsers have.
pub const MAX_DEPTH: usize = 100;

/// The longest text that is read: 1 GiB, so that every offset in a [`Document`] fits 32 bits.
pub const MAX_BYTES: usize = 1 << 30;

/// The largest integer that every JSON implementation reads exactly: 2⁵³ − 1.
pub const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// Why a document was refused, and where. It quotes no value from the document.
#[derive(Debug, thiserror::Error)]
#[error("{}{kind}", pointer::prefix(.pointer))]
pub struct JsonError {
    pointer: String,
    kind: JsonErrorKind,
}

/// What is wrong with a document.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JsonErrorKind {
    /// Not JSON, not UTF-8, or a lone surrogate.
    #[error("not valid JSON: {0}")]
    Syntax(serde_json::Error),
    /// Parsers disagree on which of two equal keys counts.
    #[error("this key appears twice in its object")]
    DuplicateKey,
    /// `serde_json` gives keys that start with `$serde_json::private::` a meaning of their own,
    /// and would hand on something other than what was sent.
    #[error("this key is reserved; rename it")]
    ReservedKey,
    /// Longer than [`MAX_BYTES`].
    #[error("the text is longer than {MAX_BYTES} bytes")]
    TooLong,
    /// Nested deeper than [`MAX_DEPTH`].
    #[error("arrays and objects nest more than {MAX_DEPTH} deep")]
    TooDeep,
    /// A number beyond ±[`MAX_SAFE_INTEGER`], other than a float of at most 15 significant digits.
    #[error(
        "beyond ±{MAX_SAFE_INTEGER}, only a float of up to 15 digits (such as 6.02e23) travels \
         exactly in JSON; send this number as a string"
    )]
    NumberTooLarge,
    /// A number with digits that a double cannot hold.
    #[error("this number would be rounded to another value; send fewer digits, or a string")]
    NumberTooPrecise,
}

impl JsonError {
    /// A JSON Pointer to the value at fault; empty for the whole document.
    pub fn pointer(&self) -> &str {
        &self.pointer
    }

    /// What is wrong.
    pub fn kind(&self) -> &JsonErrorKind {
        &self.kind
    }

    /// Whether the fault is a number that would not arrive unchanged.
    pub fn is_inexact_number(&self) -> bool {
        matches!(self.kind, JsonErrorKind::NumberTooLarge | JsonErrorKind::NumberTooPrecise)
    }

    /// The same error, seen from the array or object that holds the value under `key`.
    fn within(self, key: &str) -> Self {
        Self { pointer: pointer::shortened(&(pointer::child("", key) + &self.pointer)), ..self }
    }
}

impl From<JsonErrorKind> for JsonError {
    fn from(kind: JsonErrorKind) -> Self {
        Self { pointer: String::new(), kind }
    }
}

impl From<JsonError> for InputError {
    fn from(error: JsonError) -> Self {
        Self { message: error.kind.to_string(), pointer: error.pointer }
    }
}
