//! The registries' arguments and results as contract values.

use stellar_agent_protocol::{Address, Digest};

use crate::convert::{address_value, field, sc_address};
use crate::xdr::{self, ScVal};

pub(super) fn address(address: impl Into<Address>) -> ScVal {
    ScVal::Address(sc_address(address.into()))
}

pub(super) fn text(text: &str) -> ScVal {
    ScVal::String(xdr::ScString(text.try_into().expect("no text here reaches 4 GiB")))
}

pub(super) fn hash(hash: Digest) -> ScVal {
    ScVal::Bytes(xdr::ScBytes(hash.0.try_into().expect("32 bytes are within the limit")))
}

/// What a registry returns or publishes.
pub(super) trait FromValue: Sized {
    fn from_value(value: &ScVal) -> Option<Self>;
}

/// The field `name` of a struct.
pub(super) fn get<T: FromValue>(value: &ScVal, name: &str) -> Option<T> {
    T::from_value(field(value, name)?)
}

impl FromValue for () {
    fn from_value(value: &ScVal) -> Option<Self> {
        matches!(value, ScVal::Void).then_some(())
    }
}

impl FromValue for bool {
    fn from_value(value: &ScVal) -> Option<Self> {
        if let ScVal::Bool(flag) = value { Some(*flag) } else { None }
    }
}

impl FromValue for u32 {
    fn from_value(value: &ScVal) -> Option<Self> {
        match value {
            ScVal::U32(number) => Some(*number),
            // The validation registry keeps ledger numbers in 64 bits.
            ScVal::U64(number) => (*number).try_into().ok(),
            _ => None,
        }
    }
}

impl FromValue for String {
    fn from_value(value: &ScVal) -> Option<Self> {
        // A contract's string is any bytes, and a stranger's must not spoil a whole page.
        if let ScVal::String(text) = value { Some(text.to_utf8_string_lossy()) } else { None }
    }
}

impl FromValue for Digest {
    fn from_value(value: &ScVal) -> Option<Self> {
        let ScVal::Bytes(bytes) = value else { return None };
        bytes.as_slice().try_into().ok().map(Self)
    }
}

impl FromValue for Address {
    fn from_value(value: &ScVal) -> Option<Self> {
        address_value(value)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &ScVal) -> Option<Self> {
        if matches!(value, ScVal::Void) { Some(None) } else { T::from_value(value).map(Some) }
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: &ScVal) -> Option<Self> {
        let ScVal::Vec(Some(items)) = value else { return None };
        items.iter().map(T::from_value).collect()
    }
}
