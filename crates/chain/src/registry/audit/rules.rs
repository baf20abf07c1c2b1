//! What ties a receipt to the chain, and to a manifest.

use stellar_agent_protocol::verification::REGISTRY_TAG;
use stellar_agent_protocol::{Digest, Hashed, Manifest, VerificationReceipt};

use crate::registry::ValidationStatus;

/// How a receipt differs from the record or the manifest that it was held to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Mismatch {
    /// The record holds no answer.
    #[error("the request has no response yet")]
    NoResponse,
    /// The answer is of another kind.
    #[error("the response is not tagged {REGISTRY_TAG}")]
    Tag,
    /// The answer is about another receipt.
    #[error("the response holds the hash of another receipt")]
    Hash,
    /// The record names another validator.
    #[error("the request names another validator than the receipt")]
    Validator,
    /// The receipt is about another agent, or none.
    #[error("the receipt is not about this agent")]
    Agent,
    /// The answer has another score.
    #[error("the score on chain is not the receipt's")]
    Score,
    /// The receipt is from the other network.
    #[error("the receipt is for another network")]
    Network,
    /// The receipt is about a manifest elsewhere.
    #[error("the receipt is about a manifest at another URL")]
    ManifestUrl,
    /// The manifest names another payee than the one that the validator paid.
    #[error("the manifest's payTo is not the one that the validator paid")]
    Payee,
    /// The manifest is not the one that was checked.
    #[error("the manifest has changed since it was verified")]
    ManifestChanged,
}

/// Whether `status` anchors `receipt`: an answer by its validator, for its agent, with its hash,
/// its score and this standard's tag. Read `status` on the receipt's network.
///
/// The level rules hold for every [`Hashed`] receipt.
pub fn anchors(
    status: &ValidationStatus,
    receipt: &Hashed<VerificationReceipt>,
) -> Result<(), Mismatch> {
    first_broken([
        (status.has_response, Mismatch::NoResponse),
        (status.tag == REGISTRY_TAG, Mismatch::Tag),
        (status.response_hash == receipt.hash(), Mismatch::Hash),
        (status.validator == receipt.validator.into(), Mismatch::Validator),
        (Some(status.agent_id) == receipt.agent_id, Mismatch::Agent),
        (status.response == u32::from(receipt.score), Mismatch::Score),
    ])
}

/// Whether `receipt` is about this very manifest and its payee. `manifest_sha256` is the hash of
/// the canonical JSON that was fetched from `manifest_url`.
pub fn covers(
    receipt: &VerificationReceipt,
    manifest_url: &str,
    manifest_sha256: Digest,
    manifest: &Manifest,
) -> Result<(), Mismatch> {
    let option = manifest.payment_option();
    first_broken([
        (receipt.manifest.url == manifest_url, Mismatch::ManifestUrl),
        (receipt.network == option.network, Mismatch::Network),
        (receipt.agent_id == manifest.provider.agent_id, Mismatch::Agent),
        (receipt.payment.as_ref().is_none_or(|it| it.pay_to == option.pay_to), Mismatch::Payee),
        (receipt.manifest.sha256 == Some(manifest_sha256), Mismatch::ManifestChanged),
    ])
}

fn first_broken<const N: usize>(rules: [(bool, Mismatch); N]) -> Result<(), Mismatch> {
    rules.into_iter().try_for_each(|(holds, mismatch)| holds.then_some(()).ok_or(mismatch))
}
