//! What to send, and to whom.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use stellar_agent_chain::convert::underlying_account;
use stellar_agent_chain::xdr;
use stellar_agent_protocol::{Address, Amount};

use super::SendError;

/// A transfer out of the wallet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SendOrder {
    /// Who gets it.
    pub to: Receiver,
    /// In units of 0.0000001, for either asset.
    pub amount: Amount,
    /// Of what.
    pub asset: Asset,
    /// What an exchange tells its customers apart by.
    pub memo: Option<Memo>,
}

/// What a wallet holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Asset {
    /// What services cost.
    Usdc,
    /// What the network's reserve and fees are paid in.
    Xlm,
}

/// A transaction's public note.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Memo {
    /// At most 28 bytes.
    Text(String),
    /// A number. It is a string in JSON, where it might lose digits.
    Id(#[serde(with = "serde_with::As::<serde_with::DisplayFromStr>")] u64),
}

/// A `G…` account, an `M…` account with its customer number, or a `C…` contract.
#[derive(Debug, Clone, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub enum Receiver {
    /// `G…` or `M…`.
    Account(xdr::MuxedAccount),
    /// `C…`.
    Contract([u8; 32]),
}

/// The text is not an address. It is not repeated here, since it may be a secret key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the receiver must be a G…, M… or C… address with a correct checksum")]
pub struct InvalidReceiver;

impl Receiver {
    /// Whose balance grows.
    pub fn holder(&self) -> Address {
        match self {
            Self::Account(account) => underlying_account(account).into(),
            Self::Contract(id) => Address::Contract(*id),
        }
    }

    pub(super) fn is_muxed(&self) -> bool {
        matches!(self, Self::Account(xdr::MuxedAccount::MuxedEd25519(_)))
    }
}

impl Memo {
    pub(super) fn to_xdr(&self) -> Result<xdr::Memo, SendError> {
        match self {
            Self::Id(id) => Ok(xdr::Memo::Id(*id)),
            Self::Text(text) => {
                text.as_bytes().try_into().map(xdr::Memo::Text).or(Err(SendError::LongMemo))
            }
        }
    }
}

impl FromStr for Receiver {
    type Err = InvalidReceiver;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse() {
            Ok(Address::Contract(id)) => Ok(Self::Contract(id)),
            _ => text.trim().parse().map(Self::Account).or(Err(InvalidReceiver)),
        }
    }
}

impl fmt::Display for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Account(account) => account.fmt(f),
            Self::Contract(_) => self.holder().fmt(f),
        }
    }
}

impl fmt::Display for Asset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Usdc => "USDC",
            Self::Xlm => "XLM",
        })
    }
}

impl fmt::Display for SendOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} to {}", self.amount.usdc(), self.asset, self.to)?;
        match &self.memo {
            Some(Memo::Text(text)) => write!(f, " with the text memo {text:?}"),
            Some(Memo::Id(id)) => write!(f, " with the id memo {id}"),
            None => Ok(()),
        }
    }
}
