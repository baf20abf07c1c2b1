//! The level that trusted validators vouch for.

use std::cmp::Reverse;

use futures_util::future::try_join_all;
use stellar_agent_protocol::verification::{Level, REGISTRY_TAG};
use stellar_agent_protocol::{Address, Digest, Manifest};
use stellar_agent_transport::HttpClient;

use super::{Audit, AuditError, Validator, audit_record};
use crate::RpcError;
use crate::registry::{Registries, RegistryError, ValidationStatus};

/// An owner can add requests without end. This is years of daily ones.
const MAX_REQUESTS: u32 = 1_000;
/// Records read at once, to stay within a public node's rate limit.
const CONCURRENT_READS: usize = 8;

/// The highest level that one of `validators` has anchored for this very manifest and its payee.
///
/// Only a validator's latest answer about `manifest_url` counts, so a later failure undoes an
/// earlier pass. It fails closed: a changed manifest, a missing answer or an empty list gives
/// [`Level::None`], and an answer that cannot be audited gives an error, unless another validator
/// vouches for a level. `manifest_sha256` is the hash of the canonical JSON that was fetched.
pub async fn verified_level(
    registries: &Registries,
    http: &HttpClient,
    manifest_url: &str,
    manifest_sha256: Digest,
    manifest: &Manifest,
    validators: &[Validator],
) -> Result<Level, AuditError> {
    let Some(agent_id) = manifest.provider.agent_id.filter(|_| !validators.is_empty()) else {
        return Ok(Level::None);
    };
    let answers = answers(registries, agent_id).await?;
    let (mut level, mut failure) = (Level::None, None);
    for validator in validators {
        match latest_audit(registries, http, manifest_url, &answers, validator).await {
            Ok(Some(audit)) if audit.covers(manifest_url, manifest_sha256, manifest).is_ok() => {
                level = level.max(audit.receipt.level);
            }
            Ok(_) => {}
            Err(error) => failure = Some(error),
        }
    }
    failure.filter(|_| level == Level::None).map_or(Ok(level), Err)
}

/// The agent's answered requests of this standard, the latest answer first.
async fn answers(
    registries: &Registries,
    agent_id: u32,
) -> Result<Vec<(Digest, ValidationStatus)>, AuditError> {
    let validation = registries.validation();
    let hashes = validation.requests_of_agent(agent_id, 0, MAX_REQUESTS + 1).await?;
    if hashes.len() > MAX_REQUESTS as usize {
        return Err(AuditError::TooManyRequests(MAX_REQUESTS));
    }
    let mut answers = Vec::new();
    for batch in hashes.chunks(CONCURRENT_READS) {
        let reads: Vec<_> = batch.iter().map(|hash| validation.status(*hash)).collect();
        for (hash, status) in batch.iter().zip(try_join_all(reads).await?) {
            // A node that lags may not have a listed request yet, and its answer may be the latest.
            let status = status.ok_or_else(|| {
                let problem = "a listed request has no record";
                RegistryError::from(RpcError::malformed("simulateTransaction", problem))
            })?;
            if status.has_response && status.tag == REGISTRY_TAG {
                answers.push((*hash, status));
            }
        }
    }
    // Of two answers in one ledger, the lower counts.
    answers.sort_by_key(|(_, status)| (Reverse(status.last_update), status.response));
    Ok(answers)
}

async fn latest_audit(
    registries: &Registries,
    http: &HttpClient,
    manifest_url: &str,
    answers: &[(Digest, ValidationStatus)],
    validator: &Validator,
) -> Result<Option<Audit>, AuditError> {
    for (hash, status) in answers {
        if status.validator == Address::from(validator.account) {
            let validators = std::slice::from_ref(validator);
            let audit = audit_record(registries, http, *hash, status.clone(), validators).await?;
            if audit.receipt.manifest.url == manifest_url {
                return Ok(Some(audit));
            }
        }
    }
    Ok(None)
}
