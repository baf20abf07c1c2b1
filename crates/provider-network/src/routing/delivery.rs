//! Who delivered a call, and on what terms.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stellar_agent_protocol::{Amount, Digest, Timestamp};

use super::Capability;

/// The note that a delivered job carries to the ledger and to its receipt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    /// The registration that earns the share. A pinned target has none, and earns none.
    pub registration: Option<i64>,
    /// The provider's id, or the pinned target's.
    pub provider_id: String,
    /// The provider's share when it was called, in basis points.
    pub share_bps: u32,
    /// The provider's own price: that of its offer, or else the call's. The share applies to the
    /// lesser of this and what was collected.
    pub price: Amount,
    /// The provider's ENS name, if it was payee-bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_name: Option<ProviderName>,
    /// What was asked for.
    pub capability: Capability,
    /// The SHA-256 of the job's input as canonical JSON (RFC 8785).
    pub request_sha256: Digest,
    /// The SHA-256 of the job's output as canonical JSON.
    pub output_sha256: Digest,
    /// When the answer arrived.
    pub delivered_at: Timestamp,
}

/// An ENS name that vouches for a provider.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProviderName {
    /// The name, such as `myservice.eth`.
    pub name: String,
    /// When its records were last read.
    pub checked_at: Timestamp,
}

impl Delivery {
    /// Reads a sale's note. A job that no provider delivered has none.
    pub fn from_note(note: Option<&Value>) -> Option<Self> {
        Self::deserialize(note?).ok()
    }
}
