//! What a seller and a facilitator send each other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use super::{ARE_FEES_SPONSORED, EXACT, PaymentPayload, PaymentRequirements, VERSION};
use crate::wire::{integer, null_as_default};
use crate::{Address, Digest, Network};

/// The body of `POST /verify` and `POST /settle`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FacilitatorRequest {
    /// The protocol version.
    #[serde(deserialize_with = "integer")]
    pub x402_version: u32,
    /// What the buyer sent.
    pub payment_payload: PaymentPayload,
    /// What the seller asks for.
    pub payment_requirements: PaymentRequirements,
}

impl FacilitatorRequest {
    /// Asks whether `payment_payload` meets `payment_requirements`.
    pub fn new(payment_payload: PaymentPayload, payment_requirements: PaymentRequirements) -> Self {
        Self { x402_version: VERSION, payment_payload, payment_requirements }
    }
}

/// The answer to `POST /verify`.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VerifyResponse {
    /// Whether the payment would settle now.
    pub is_valid: bool,
    /// Why not: a [`reason`](super::reason), or any other string.
    pub invalid_reason: Option<String>,
    /// Why not, for people.
    pub invalid_message: Option<String>,
    /// Who signed the payment, if that is known.
    pub payer: Option<String>,
    /// Extensions by name.
    pub extensions: Option<Map<String, Value>>,
    /// Data that belongs to the scheme.
    pub extra: Option<Map<String, Value>>,
}

impl VerifyResponse {
    /// The payment is good.
    pub fn valid(payer: Address) -> Self {
        Self { is_valid: true, payer: Some(payer.to_string()), ..Self::default() }
    }

    /// The payment is refused.
    pub fn invalid(reason: impl Into<String>) -> Self {
        Self { invalid_reason: Some(reason.into()), ..Self::default() }
    }
}

/// The answer to `POST /settle`, and the `PAYMENT-RESPONSE` header.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SettleResponse {
    /// Whether the facilitator saw the payment land. `false` does not prove that it never will.
    pub success: bool,
    /// The transaction's hash, or empty.
    #[serde(default, deserialize_with = "null_as_default")]
    pub transaction: String,
    /// The network's CAIP-2 name.
    #[serde(default, deserialize_with = "null_as_default")]
    pub network: String,
    /// Why not: a [`reason`](super::reason), or any other string.
    pub error_reason: Option<String>,
    /// Why not, for people.
    pub error_message: Option<String>,
    /// Who signed the payment, if that is known.
    pub payer: Option<String>,
    /// The amount settled, in base units.
    pub amount: Option<String>,
    /// Extensions by name.
    pub extensions: Option<Map<String, Value>>,
    /// Data that belongs to the scheme.
    pub extra: Option<Map<String, Value>>,
}

impl SettleResponse {
    /// The payment landed in `transaction`.
    pub fn settled(network: Network, transaction: Digest, payer: Address) -> Self {
        Self {
            success: true,
            transaction: transaction.to_string(),
            network: network.to_string(),
            payer: Some(payer.to_string()),
            ..Self::default()
        }
    }

    /// The payment was not seen to land.
    pub fn failed(network: Network, reason: impl Into<String>) -> Self {
        Self { network: network.to_string(), error_reason: Some(reason.into()), ..Self::default() }
    }

    /// The transaction's hash, if the answer holds one.
    pub fn transaction_hash(&self) -> Option<Digest> {
        self.transaction.parse().ok()
    }
}

/// The answer to `GET /supported`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Supported {
    /// What the facilitator settles.
    pub kinds: Vec<SupportedKind>,
    /// The extensions that it understands.
    #[serde(default, deserialize_with = "null_as_default")]
    pub extensions: Vec<String>,
    /// Its own addresses, by network or by a pattern such as `stellar:*`.
    #[serde(default, deserialize_with = "null_as_default")]
    pub signers: BTreeMap<String, Vec<String>>,
}

impl Supported {
    /// The entry for version 2 `exact` payments on `network`.
    pub fn exact(&self, network: Network) -> Option<&SupportedKind> {
        self.kinds.iter().find(|kind| {
            kind.x402_version == VERSION && kind.scheme == EXACT && kind.network == network.as_str()
        })
    }
}

/// One scheme on one network.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SupportedKind {
    /// The protocol version.
    #[serde(deserialize_with = "integer")]
    pub x402_version: u32,
    /// The payment scheme.
    pub scheme: String,
    /// The network's name.
    pub network: String,
    /// Terms that a seller copies into its requirements.
    pub extra: Option<Map<String, Value>>,
}

impl SupportedKind {
    /// `exact` payments on `network`, with the fees paid by the facilitator.
    pub fn exact(network: Network) -> Self {
        Self {
            x402_version: VERSION,
            scheme: EXACT.to_owned(),
            network: network.to_string(),
            extra: Some(super::sponsored_fees()),
        }
    }

    /// Whether the facilitator pays the network's fees.
    pub fn are_fees_sponsored(&self) -> bool {
        self.extra.as_ref().and_then(|extra| extra.get(ARE_FEES_SPONSORED)?.as_bool()) == Some(true)
    }
}
