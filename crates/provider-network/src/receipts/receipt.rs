//! What a receipt says, and how it is signed.

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use ed25519_dalek::{Signer as _, SigningKey};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use stellar_agent_protocol::{Address, Amount, Digest, JobId, Network, Timestamp};

/// The format's id.
pub const FORMAT: &str = "naxytra-delivery-receipt/1";

// Every struct here lists its fields in alphabetical order and holds no number, so that what
// serde_json writes is already the canonical form, and signing costs no second pass.

/// A delivery receipt, without its signature.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// Who delivered what.
    pub delivery: Delivered,
    /// Always [`FORMAT`].
    pub format: String,
    /// The network's public origin.
    pub issuer: String,
    /// The buyer's job.
    pub job_id: JobId,
    /// The published key that signed.
    pub key_id: String,
    /// What paid for it.
    pub payment: Payment,
    /// The service that was bought.
    pub service: String,
}

/// What a provider was asked and answered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivered {
    /// When the answer arrived.
    pub delivered_at: Timestamp,
    /// The SHA-256 of the job's output as canonical JSON.
    pub output_sha256: Digest,
    /// The provider.
    pub provider_id: String,
    /// Its ENS name, if that was payee-bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_name: Option<BoundName>,
    /// The SHA-256 of the job's input as canonical JSON.
    pub request_sha256: Digest,
}

/// An ENS name that vouched for the provider.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BoundName {
    /// When its records were read.
    pub checked_at: Timestamp,
    /// The name.
    pub name: String,
}

/// The payment that a receipt is bound to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Payment {
    /// What the buyer paid, in base units.
    pub amount: Amount,
    /// The USDC contract.
    pub asset: Address,
    /// How it was paid.
    pub method: Method,
    /// The Stellar network.
    pub network: Network,
    /// The network's address.
    pub pay_to: Address,
    /// The buyer's address, or its credit account.
    pub payer: String,
    /// The settlement of an x402 payment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transaction: Option<Digest>,
}

/// A way to pay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// A transfer on Stellar.
    X402,
    /// A debit of prepaid credits.
    Credits,
}

impl Receipt {
    /// The receipt as JSON, with a `signature` over the canonical form of the rest.
    pub(super) fn signed(&self, key: &SigningKey) -> serde_json::Result<Box<RawValue>> {
        let mut json = serde_json::to_string(self)?;
        let signature = key.sign(json.as_bytes());
        json.pop();
        json.push_str(r#","signature":""#);
        URL_SAFE_NO_PAD.encode_string(signature.to_bytes(), &mut json);
        json.push_str(r#""}"#);
        RawValue::from_string(json)
    }
}
