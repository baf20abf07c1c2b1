//! The public keys, as a JSON Web Key Set (RFC 7517, RFC 8037).

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use ed25519_dalek::VerifyingKey;
use serde::{Deserialize, Serialize};
use stellar_agent_protocol::{Digest, Timestamp};

/// The document at `/.well-known/delivery-receipt-keys`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeySet {
    /// Every key that the network has signed with, newest first.
    pub keys: Vec<PublishedKey>,
}

/// One Ed25519 key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PublishedKey {
    /// The `key_id` of its receipts: the key's RFC 7638 thumbprint.
    pub kid: String,
    kty: String,
    crv: String,
    x: String,
    /// When it was made.
    pub created_at: Timestamp,
    /// When the next key took its place.
    pub retired_at: Option<Timestamp>,
    /// Its secret may have leaked, so its signatures prove nothing.
    pub revoked: bool,
}

impl PublishedKey {
    pub(super) fn new(public_key: &[u8; 32], created_at: Timestamp) -> Self {
        Self {
            kid: key_id(public_key),
            kty: "OKP".into(),
            crv: "Ed25519".into(),
            x: URL_SAFE_NO_PAD.encode(public_key),
            created_at,
            retired_at: None,
            revoked: false,
        }
    }

    pub(super) fn verifying_key(&self) -> Option<VerifyingKey> {
        VerifyingKey::try_from(&URL_SAFE_NO_PAD.decode(&self.x).ok()?[..]).ok()
    }
}

pub(super) fn key_id(public_key: &[u8; 32]) -> String {
    let x = URL_SAFE_NO_PAD.encode(public_key);
    URL_SAFE_NO_PAD.encode(Digest::of(format!(r#"{{"crv":"Ed25519","kty":"OKP","x":"{x}"}}"#)).0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_the_thumbprint_of_rfc_8037() {
        let x = URL_SAFE_NO_PAD.decode("11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo").unwrap();
        let key = PublishedKey::new(&x.try_into().unwrap(), Timestamp::UNIX_EPOCH);
        assert_eq!(key.kid, "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k");
    }
}
