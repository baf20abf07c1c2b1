//! Reading a verification back from the chain, trusting nothing but its validator.

mod level;
mod rules;
mod validator;

use stellar_agent_protocol::verification::{DocumentError, MAX_BYTES, REGISTRY_TAG};
use stellar_agent_protocol::{Address, Digest, Hashed, Manifest, VerificationReceipt};
use stellar_agent_transport::HttpClient;

pub use self::level::verified_level;
pub use self::rules::{Mismatch, anchors, covers};
pub use self::validator::{InvalidValidator, Validator};
use super::fetch::{FetchError, fetch};
use super::{Registries, RegistryError, ValidationStatus};

/// A valid receipt, and the record that anchors it.
#[derive(Debug, Clone)]
pub struct Audit {
    /// The request that it answers.
    pub request_hash: Digest,
    /// The record.
    pub status: ValidationStatus,
    /// The receipt.
    pub receipt: Hashed<VerificationReceipt>,
    /// Where the receipt was fetched from.
    pub receipt_url: String,
}

/// An audit did not end with an anchored receipt.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AuditError {
    /// The registry could not be read.
    #[error(transparent)]
    Registry(#[from] RegistryError),
    /// There is no such request.
    #[error("the validation registry has no request with that hash; check the hash and network")]
    NoRequest,
    /// The request names none of the validators that were given.
    #[error("the request names the validator {0}, which is not among those given")]
    OtherValidator(Address),
    /// The event is gone, and the validator was given without its URL.
    #[error(
        "the RPC node no longer has the event with the receipt's URL; \
         name the validator with its public URL, as {0}@https://…"
    )]
    ReceiptUrlUnknown(Address),
    /// The receipt could not be fetched.
    #[error("cannot fetch the receipt")]
    Fetch(#[from] FetchError),
    /// The file that was fetched is not the one anchored.
    #[error("the file served as the receipt does not have the hash that is on chain")]
    WrongFile,
    /// The anchored file breaks the receipt's schema or its level rules.
    #[error("the anchored file is not a valid receipt")]
    InvalidReceipt(#[from] DocumentError),
    /// The record does not anchor the receipt.
    #[error(transparent)]
    Mismatch(#[from] Mismatch),
    /// The agent has more requests than a reader goes through.
    #[error("the agent has more than {0} validation requests, too many to find its latest answer")]
    TooManyRequests(u32),
}

impl Audit {
    /// Whether the receipt is about this very manifest and its payee: see [`covers`].
    pub fn covers(
        &self,
        manifest_url: &str,
        manifest_sha256: Digest,
        manifest: &Manifest,
    ) -> Result<(), Mismatch> {
        covers(&self.receipt, manifest_url, manifest_sha256, manifest)
    }
}

/// Reads the request's record, fetches its receipt, and checks the hash, the level rules and
/// that the record [`anchors`] it.
///
/// The receipt is looked for where the answer's event says, then at the validator's public URL.
/// With no `validators`, an answer by anyone is read, and whom to believe is left to the caller.
/// A stranger may have chosen the URL, so `http` should be [guarded](HttpClient::guarded).
pub async fn audit(
    registries: &Registries,
    http: &HttpClient,
    request_hash: Digest,
    validators: &[Validator],
) -> Result<Audit, AuditError> {
    let status = registries.validation().status(request_hash).await?;
    let status = status.ok_or(AuditError::NoRequest)?;
    if !validators.is_empty() && !validators.iter().any(|it| status.validator == it.account.into())
    {
        return Err(AuditError::OtherValidator(status.validator));
    }
    audit_record(registries, http, request_hash, status, validators).await
}

async fn audit_record(
    registries: &Registries,
    http: &HttpClient,
    request_hash: Digest,
    status: ValidationStatus,
    validators: &[Validator],
) -> Result<Audit, AuditError> {
    if !status.has_response {
        return Err(Mismatch::NoResponse.into());
    }
    if status.tag != REGISTRY_TAG {
        return Err(Mismatch::Tag.into());
    }
    let (mut urls, mut failure) =
        match registries.validation().response_uri(request_hash, &status).await {
            Ok(url) => (Vec::from_iter(url), AuditError::ReceiptUrlUnknown(status.validator)),
            Err(error) => (Vec::new(), error.into()),
        };
    let named = validators.iter().filter(|it| status.validator == it.account.into());
    urls.extend(named.filter_map(|it| it.receipt_url(status.response_hash)));
    urls.dedup();

    for url in urls {
        match fetch(http, &url, MAX_BYTES).await {
            Ok((receipt_url, file)) if Digest::of(&file) == status.response_hash => {
                let receipt = Hashed::<VerificationReceipt>::read(&file)?;
                anchors(&status, &receipt)?;
                if receipt.network != registries.rpc().network() {
                    return Err(Mismatch::Network.into());
                }
                return Ok(Audit { request_hash, status, receipt, receipt_url });
            }
            Ok(_) => failure = AuditError::WrongFile,
            Err(error) => failure = error.into(),
        }
    }
    Err(failure)
}
