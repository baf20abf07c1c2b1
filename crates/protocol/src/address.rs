//! Stellar addresses, checked when they are parsed.

use std::{fmt, str::FromStr};

use serde_with::{DeserializeFromStr, SerializeDisplay};
use stellar_strkey::{Contract, ed25519::PublicKey};

use crate::wire::{ParseError, debug_as_display, inline_schema};

/// A Stellar account (`G…`): an Ed25519 public key.
#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct AccountId(pub [u8; 32]);

/// Something that can hold USDC: an account or a contract. Never a muxed (`M…`) account.
#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub enum Address {
    /// An account (`G…`).
    Account([u8; 32]),
    /// A contract (`C…`).
    Contract([u8; 32]),
}

impl Address {
    /// The account, unless this is a contract.
    pub fn account(self) -> Option<AccountId> {
        match self {
            Self::Account(key) => Some(AccountId(key)),
            Self::Contract(_) => None,
        }
    }
}

impl From<AccountId> for Address {
    fn from(account: AccountId) -> Self {
        Self::Account(account.0)
    }
}

impl fmt::Display for AccountId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Address::from(*self).fmt(f)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Account(key) => f.pad(&PublicKey(key).to_string()),
            Self::Contract(id) => f.pad(&Contract(id).to_string()),
        }
    }
}

impl FromStr for AccountId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        PublicKey::from_string(text).map(|key| Self(key.0)).map_err(|_| {
            ParseError::expected("a Stellar account (G…, 56 characters) with a correct checksum")
        })
    }
}

impl FromStr for Address {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let address = if text.starts_with('C') {
            Contract::from_string(text).map(|id| Self::Contract(id.0))
        } else {
            PublicKey::from_string(text).map(|key| Self::Account(key.0))
        };
        address.map_err(|_| {
            ParseError::expected(
                "a Stellar address (G… or C…, 56 characters) with a correct checksum",
            )
        })
    }
}

debug_as_display!(AccountId);
debug_as_display!(Address);
inline_schema!(AccountId, { "type": "string", "pattern": "^G[A-D][A-Z2-7]{54}$" });
inline_schema!(Address, { "type": "string", "pattern": "^[GC][A-D][A-Z2-7]{54}$" });
