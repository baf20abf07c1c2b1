//! A job's id and the token that opens it (§5.2).

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::Serialize;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use crate::Digest;
use crate::wire::{ParseError, debug_as_display, inline_schema};

/// 32 bytes as unpadded base64url.
const TOKEN_CHARS: usize = 43;

/// A job's id: the `Idempotency-Key` of its create-job request, a lowercase UUID of any version.
#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct JobId(Uuid);

impl JobId {
    /// A fresh id. It is a UUIDv7, so new jobs land next to each other in a database index.
    pub fn random() -> Self {
        Self(Uuid::now_v7())
    }

    /// The id with these bytes.
    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(Uuid::from_bytes(bytes))
    }

    /// The id's bytes.
    pub const fn as_bytes(&self) -> &[u8; 16] {
        self.0.as_bytes()
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
    }
}

impl FromStr for JobId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Uuid::try_parse(text)
            .ok()
            .filter(|id| id.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == text)
            .map(Self)
            .ok_or(ParseError::expected("a lowercase UUID with hyphens"))
    }
}

/// The secret that lets a buyer read its job. It has no `Display`, and `Debug` hides it.
#[derive(Clone, Serialize, DeserializeFromStr)]
pub struct JobToken(String);

impl JobToken {
    /// A fresh token.
    ///
    /// # Panics
    ///
    /// If the operating system has no source of randomness.
    pub fn random() -> Self {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).expect("the operating system provides randomness");
        Self(URL_SAFE_NO_PAD.encode(bytes))
    }

    /// The token, for the `Job-Token` header.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// What a provider stores in place of the token (J3).
    pub fn hash(&self) -> TokenHash {
        TokenHash(Digest::of(&self.0).0)
    }
}

impl FromStr for JobToken {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let is_base64url = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
        if text.len() == TOKEN_CHARS && text.bytes().all(is_base64url) {
            Ok(Self(text.to_owned()))
        } else {
            Err(ParseError::expected("a job token: 32 random bytes as 43 base64url characters"))
        }
    }
}

impl PartialEq for JobToken {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_bytes().ct_eq(other.0.as_bytes()).into()
    }
}

impl Eq for JobToken {}

impl fmt::Debug for JobToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JobToken(..)")
    }
}

/// The SHA-256 of a [`JobToken`]'s characters. `==` takes constant time (J3).
#[derive(Clone, Copy)]
pub struct TokenHash(pub [u8; 32]);

impl PartialEq for TokenHash {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl Eq for TokenHash {}

impl fmt::Debug for TokenHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TokenHash(..)")
    }
}

debug_as_display!(JobId);
inline_schema!(JobId, {
    "type": "string",
    "pattern": "^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$",
});
inline_schema!(JobToken, { "type": "string", "pattern": "^[A-Za-z0-9_-]{43}$" });
