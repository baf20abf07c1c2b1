//! What to send, and to whom.

use std::fmt;

use serde::{Deserialize, Serialize};
use stellar_agent_chain::{Receiver, xdr};
use stellar_agent_protocol::Amount;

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
