//! What a seller and a buyer send each other.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};
use serde_with::skip_serializing_none;

use super::{ARE_FEES_SPONSORED, EXACT, VERSION, reason};
use crate::wire::{integer, null_as_default};
use crate::{Address, Amount, AmountError, Network, ParseError};

/// What is being paid for.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    /// The public URL of the request (P5).
    pub url: String,
    /// What the resource does.
    pub description: Option<String>,
    /// The media type of the answer.
    pub mime_type: Option<String>,
    /// Every other field, such as `serviceName` and `tags`, kept so that a buyer echoes it.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Resource {
    /// The resource at `url`, with nothing else said about it.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }
}

/// One way to pay, in any scheme on any network. Build ours with `From<ExactTerms>`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentRequirements {
    /// The payment scheme, such as `exact`.
    pub scheme: String,
    /// The network's CAIP-2 name.
    pub network: String,
    /// The price, in the asset's base units.
    pub amount: String,
    /// The asset's address.
    pub asset: String,
    /// Who is paid.
    pub pay_to: String,
    /// About how long a signed payment stays valid.
    #[serde(deserialize_with = "integer")]
    pub max_timeout_seconds: u32,
    /// Terms that belong to the scheme.
    #[serde(default, deserialize_with = "null_as_default")]
    pub extra: Map<String, Value>,
    /// Every other field, kept so that a buyer echoes it.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// The terms of an `exact` payment on Stellar.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExactTerms {
    /// The network.
    pub network: Network,
    /// The asset contract.
    pub asset: Address,
    /// Who is paid.
    pub pay_to: Address,
    /// The price.
    pub amount: Amount,
    /// About how long a signed payment stays valid.
    pub max_timeout_seconds: u32,
}

/// Why [`PaymentRequirements`] are not an `exact` payment on Stellar.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum TermsError {
    /// Another scheme.
    #[error("scheme: expected exact")]
    Scheme,
    /// Another network.
    #[error("network: {0}")]
    Network(ParseError),
    /// `asset` is not a contract.
    #[error("asset: expected a contract address (C…) with a correct checksum")]
    Asset,
    /// `payTo` is not an address.
    #[error("payTo: {0}")]
    PayTo(ParseError),
    /// `amount` is not a count of base units.
    #[error("amount: {0}")]
    Amount(AmountError),
}

impl TermsError {
    /// The reason that a facilitator gives for it.
    pub const fn reason(self) -> &'static str {
        match self {
            Self::Scheme => reason::UNSUPPORTED_SCHEME,
            Self::Network(_) => reason::INVALID_NETWORK,
            Self::Asset | Self::PayTo(_) | Self::Amount(_) => reason::INVALID_PAYMENT_REQUIREMENTS,
        }
    }
}

impl PaymentRequirements {
    /// The checked terms, if this is an `exact` payment on Stellar.
    pub fn exact(&self) -> Result<ExactTerms, TermsError> {
        if self.scheme != EXACT {
            return Err(TermsError::Scheme);
        }
        Ok(ExactTerms {
            network: self.network.parse().map_err(TermsError::Network)?,
            asset: match self.asset.parse() {
                Ok(contract @ Address::Contract(_)) => contract,
                _ => return Err(TermsError::Asset),
            },
            pay_to: self.pay_to.parse().map_err(TermsError::PayTo)?,
            amount: self.amount.parse().map_err(TermsError::Amount)?,
            max_timeout_seconds: self.max_timeout_seconds,
        })
    }

    /// Whether the facilitator pays the network's fees.
    pub fn are_fees_sponsored(&self) -> bool {
        self.extra.get(ARE_FEES_SPONSORED) == Some(&Value::Bool(true))
    }

    /// Whether a buyer's `accepted` entry is this offer. A buyer may add to `extra`, but may
    /// change nothing.
    pub fn is_accepted_by(&self, accepted: &Self) -> bool {
        self.scheme == accepted.scheme
            && self.network == accepted.network
            && self.amount == accepted.amount
            && self.asset == accepted.asset
            && self.pay_to == accepted.pay_to
            && self.max_timeout_seconds == accepted.max_timeout_seconds
            && self.extra.iter().all(|(key, value)| accepted.extra.get(key) == Some(value))
    }
}

impl From<ExactTerms> for PaymentRequirements {
    fn from(terms: ExactTerms) -> Self {
        Self {
            scheme: EXACT.to_owned(),
            network: terms.network.to_string(),
            amount: terms.amount.to_string(),
            asset: terms.asset.to_string(),
            pay_to: terms.pay_to.to_string(),
            max_timeout_seconds: terms.max_timeout_seconds,
            extra: super::sponsored_fees(),
            other: Map::new(),
        }
    }
}

/// A challenge: the `PAYMENT-REQUIRED` header of a 402.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentRequired {
    /// The protocol version.
    #[serde(deserialize_with = "integer")]
    pub x402_version: u32,
    /// Why the payment that came with the request was refused.
    pub error: Option<String>,
    /// What is being paid for.
    pub resource: Resource,
    /// The ways to pay.
    pub accepts: Vec<PaymentRequirements>,
    /// Extensions by name, such as `bazaar`.
    pub extensions: Option<Map<String, Value>>,
}

impl PaymentRequired {
    /// A challenge with one way to pay.
    pub fn new(resource: Resource, requirements: PaymentRequirements) -> Self {
        let accepts = vec![requirements];
        Self { x402_version: VERSION, error: None, resource, accepts, extensions: None }
    }
}

/// A signed payment: the `PAYMENT-SIGNATURE` header. `Debug` hides the signed part.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentPayload {
    /// The protocol version.
    #[serde(deserialize_with = "integer")]
    pub x402_version: u32,
    /// The challenge's resource, echoed.
    pub resource: Option<Resource>,
    /// The way to pay that the buyer chose.
    pub accepted: PaymentRequirements,
    /// The signed part.
    pub payload: SchemePayload,
    /// The challenge's extensions, echoed. They can dwarf the payment and a seller only passes
    /// them on, so they stay unparsed.
    pub extensions: Option<Box<RawValue>>,
}

impl PaymentPayload {
    /// A payment of `accepted` by `transaction` (base64 XDR) that echoes nothing.
    pub fn new(accepted: PaymentRequirements, transaction: impl Into<String>) -> Self {
        let payload = SchemePayload(Map::from_iter([(
            "transaction".to_owned(),
            Value::String(transaction.into()),
        )]));
        Self { x402_version: VERSION, resource: None, accepted, payload, extensions: None }
    }

    /// Echoes the challenge's resource and extensions, as x402 asks of a buyer.
    #[must_use]
    pub fn echoing(self, challenge: &PaymentRequired) -> Self {
        let extensions = challenge.extensions.as_ref().map(|extensions| {
            serde_json::value::to_raw_value(extensions).expect("a JSON object serializes to JSON")
        });
        Self { resource: Some(challenge.resource.clone()), extensions, ..self }
    }

    /// The value of `PAYMENT-SIGNATURE`. It [echoes](Self::echoing) the challenge, unless that
    /// would make it so long that a proxy turns the payment away.
    pub fn header_for(&self, challenge: &PaymentRequired) -> String {
        /// nginx refuses a longer header line by default.
        const MAX_ECHOING_BYTES: usize = 8000;

        let echoing = super::encode_header(&self.clone().echoing(challenge));
        if echoing.len() <= MAX_ECHOING_BYTES { echoing } else { super::encode_header(self) }
    }

    /// The signed transaction (base64 XDR) of a Stellar payment.
    pub fn transaction(&self) -> Option<&str> {
        self.payload.0.get("transaction")?.as_str()
    }
}

/// The signed part of a payment, in its scheme's own shape. Whoever sees it can submit it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchemePayload(pub Map<String, Value>);

impl fmt::Debug for SchemePayload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SchemePayload(..)")
    }
}
