//! The forms that values take in a node's JSON.

use std::fmt;
use std::marker::PhantomData;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_with::{DeserializeAs, DisplayFromStr, PickFirst, Same};
use stellar_agent_protocol::Timestamp;

use crate::convert::{CHAIN_DEPTH, from_base64, to_base64};
use crate::xdr::{self, ReadXdr, WriteXdr};

/// How much of a node's own text an error repeats, in characters.
const EXCERPT_CHARS: usize = 200;

/// An integer, which nodes send as a number or as a string.
pub(super) type Number = PickFirst<(Same, DisplayFromStr)>;

/// A time in whole seconds since 1970.
pub(super) struct Seconds;

impl<'de> DeserializeAs<'de, Timestamp> for Seconds {
    fn deserialize_as<D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
        Timestamp::from_second(Number::deserialize_as(deserializer)?).map_err(D::Error::custom)
    }
}

/// Base64 XDR, read at once.
pub(super) struct Xdr;

impl<'de, T: ReadXdr> DeserializeAs<'de, T> for Xdr {
    fn deserialize_as<D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        Encoded::deserialize(deserializer)?.decode().map_err(D::Error::custom)
    }
}

/// XDR that is read on demand, so that a stranger's unreadable transaction spoils no page.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Encoded<T>(String, #[serde(skip)] PhantomData<fn() -> T>);

impl<T: ReadXdr> Encoded<T> {
    /// Reads the value.
    pub fn decode(&self) -> Result<T, xdr::Error> {
        from_base64(&self.0, CHAIN_DEPTH)
    }
}

impl<T: WriteXdr> From<&T> for Encoded<T> {
    fn from(value: &T) -> Self {
        Self(to_base64(value), PhantomData)
    }
}

impl<T> fmt::Debug for Encoded<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Encoded({} characters)", self.0.len())
    }
}

/// The start of a node's text, fit for a log or a terminal. What follows the first line of a
/// host error is its event log, which can hold signatures.
pub(crate) fn excerpt(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    line.chars().filter(|c| !c.is_control()).take(EXCERPT_CHARS).collect()
}
