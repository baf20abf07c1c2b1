//! Checking a receipt, with no I/O.

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use ed25519_dalek::Signature;
use serde::Deserialize as _;
use serde_json::Value;
use stellar_agent_protocol::{Digest, json};

use super::{FORMAT, KeySet, Receipt};

/// Why a receipt proves nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    /// It is not a receipt of this format.
    #[error("it is not a signed {FORMAT} receipt; give a succeeded job or its `deliveryReceipt`")]
    Malformed,
    /// The key set lacks its key.
    #[error("its key is not in the key set; download the issuer's keys again")]
    UnknownKey,
    /// Its key was revoked.
    #[error("its key was revoked; read the job again for a receipt under the current key")]
    RevokedKey,
    /// The signature is wrong.
    #[error("its signature does not match; the receipt was changed after it was signed")]
    BadSignature,
    /// It is genuine, but about something else.
    #[error("it is genuine, but was issued for another {0}")]
    Mismatch(&'static str),
}

impl Invalid {
    /// A stable name for the fault.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Malformed => "malformed_receipt",
            Self::UnknownKey => "unknown_key",
            Self::RevokedKey => "revoked_key",
            Self::BadSignature => "bad_signature",
            Self::Mismatch(_) => "mismatch",
        }
    }
}

/// Checks the signature of a receipt. Given a job's view, checks its `deliveryReceipt`, and that
/// this is about the view's job, payment and output.
pub fn verify(document: &Value, keys: &KeySet) -> Result<Receipt, Invalid> {
    let Some(signed) = document.get("deliveryReceipt") else { return genuine(document, keys) };
    let receipt = genuine(signed, keys)?;
    if document["jobId"] != signed["job_id"] {
        return Err(Invalid::Mismatch("job"));
    }
    let paid_in = &document["payment"]["transaction"];
    if !paid_in.is_null() && *paid_in != signed["payment"]["transaction"] {
        return Err(Invalid::Mismatch("payment"));
    }
    if let Some(output) = document.get("output") {
        receipt.check_output(output)?;
    }
    Ok(receipt)
}

fn genuine(signed: &Value, keys: &KeySet) -> Result<Receipt, Invalid> {
    let receipt = Receipt::deserialize(signed).ok().filter(|receipt| receipt.format == FORMAT);
    let receipt = receipt.ok_or(Invalid::Malformed)?;
    // Members that this version does not know are signed too.
    let mut claims = signed.as_object().ok_or(Invalid::Malformed)?.clone();
    let signature = claims.remove("signature").as_ref().and_then(signature);
    let signature = signature.ok_or(Invalid::Malformed)?;
    let message = json::canonical(&claims.into()).map_err(|_| Invalid::Malformed)?;

    let key = keys.keys.iter().find(|key| key.kid == receipt.key_id).ok_or(Invalid::UnknownKey)?;
    if key.revoked {
        return Err(Invalid::RevokedKey);
    }
    let key = key.verifying_key().ok_or(Invalid::UnknownKey)?;
    key.verify_strict(&message, &signature).map_err(|_| Invalid::BadSignature)?;
    Ok(receipt)
}

fn signature(encoded: &Value) -> Option<Signature> {
    Signature::from_slice(&URL_SAFE_NO_PAD.decode(encoded.as_str()?).ok()?).ok()
}

impl Receipt {
    /// Checks that the receipt is for a job with this input.
    pub fn check_input(&self, input: &Value) -> Result<(), Invalid> {
        hashes_to(input, self.delivery.request_sha256, "input")
    }

    /// Checks that the receipt is for this output.
    pub fn check_output(&self, output: &Value) -> Result<(), Invalid> {
        hashes_to(output, self.delivery.output_sha256, "output")
    }
}

fn hashes_to(value: &Value, expected: Digest, what: &'static str) -> Result<(), Invalid> {
    let matches = json::canonical_hash(value).is_ok_and(|hash| hash == expected);
    matches.then_some(()).ok_or(Invalid::Mismatch(what))
}
