//! Answering a validation request with a receipt.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use stellar_agent_chain::registry::{
    FetchError, Mismatch, Registries, RegistryError, ValidationStatus, anchors, fetch,
};
use stellar_agent_chain::{EnvelopeSigner, LedgerClock, Outcome, SignedTransaction, submit};
use stellar_agent_protocol::verification::{MAX_BYTES, REGISTRY_TAG};
use stellar_agent_protocol::{AccountId, Digest, Hashed, Timestamp, VerificationReceipt};
use stellar_agent_transport::HttpClient;
use url::Url;

/// How far ahead of ours the clock that dated a receipt may be.
const CLOCK_SKEW: Duration = Duration::from_secs(300);
/// Reads of a record that a lagging node does not show yet, and the longest wait between them.
const READ_BACKS: u32 = 5;
const LEDGER_WAIT: Duration = Duration::from_secs(10);

/// Why a receipt was not published.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PublishError {
    /// The signer is someone else.
    #[error("the receipt's validator is {0}; sign with that key")]
    WrongKey(AccountId),
    /// The receipt is too old.
    #[error("the receipt was checked at {0}, too long ago; verify the provider again")]
    Stale(Timestamp),
    /// The receipt is dated ahead.
    #[error("the receipt is dated {0}, which is in the future; check this machine's clock")]
    PostDated(Timestamp),
    /// The receipt has no `agentId`.
    #[error("the receipt names no agent; the manifest needs provider.agentId")]
    NoAgent,
    /// The registry does not know the hash.
    #[error("the registry has no such request; check the hash and the network")]
    NoRequest,
    /// The request is about something else.
    #[error("the receipt does not answer this request")]
    WrongRequest(#[source] Mismatch),
    /// The request has an answer.
    #[error("the request has an answer already, which is never replaced; ask for a new request")]
    Answered,
    /// The response URI is not HTTPS.
    #[error("the response URI must be an https:// URL without user info")]
    InvalidUri,
    /// The response URI gives nothing.
    #[error("the response URI does not serve the receipt; upload it first")]
    NotServed(#[source] FetchError),
    /// The response URI gives something else.
    #[error("the response URI serves other bytes; upload the receipt exactly as it was written")]
    OtherBytes,
    /// The signer failed.
    #[error("cannot sign the response")]
    Signing(#[source] RegistryError),
    /// The registry could not be read, or did not take the response.
    #[error(transparent)]
    Registry(#[from] RegistryError),
    /// The response is in a ledger, but the record does not show it.
    #[error("the response was sent, but the record differs; see `verifier audit`")]
    Unconfirmed(#[source] Mismatch),
}

/// A receipt, offered as the answer to a request.
#[derive(Debug, Clone, Copy)]
pub struct Answer<'a> {
    /// The request's hash.
    pub request: Digest,
    /// What was found.
    pub receipt: &'a Hashed<VerificationReceipt>,
    /// The HTTPS URL that serves the receipt's bytes.
    pub response_uri: &'a str,
}

/// Sends a validator's answers to the Validation Registry.
#[derive(Clone)]
pub struct Publisher {
    registries: Registries,
    signer: Arc<dyn EnvelopeSigner>,
    http: HttpClient,
    max_age: Duration,
}

impl Publisher {
    /// Publishes as `signer`, and takes receipts up to a day old.
    pub fn new(registries: Registries, signer: impl EnvelopeSigner + 'static) -> Self {
        let (signer, max_age) = (Arc::new(signer), Duration::from_secs(86_400));
        Self { registries, signer, http: HttpClient::trusted(), max_age }
    }

    /// Takes receipts up to this old.
    #[must_use]
    pub fn with_max_age(self, max_age: Duration) -> Self {
        Self { max_age, ..self }
    }

    /// Fetches response URIs, which the validator chose, through `http`.
    #[must_use]
    pub fn with_client(self, http: HttpClient) -> Self {
        Self { http, ..self }
    }

    /// The account that answers.
    pub fn validator(&self) -> AccountId {
        self.signer.account()
    }

    /// The registries that it answers in.
    pub fn registries(&self) -> &Registries {
        &self.registries
    }

    /// Checks `answer`, sends it and reads the record back. Returns the transaction's hash.
    pub async fn publish(&self, answer: Answer<'_>) -> Result<Digest, PublishError> {
        let clock = LedgerClock::start(self.registries.rpc().clone()).await;
        let clock = clock.map_err(RegistryError::from)?;
        let signed = self.sign(answer).await?;
        let hash = signed.hash();
        let error = match submit(&clock, &signed).await {
            Outcome::Landed { settlement, .. } => {
                self.read_back(&clock, answer).await?;
                return Ok(settlement.transaction);
            }
            Outcome::Failed { reason, .. } => RegistryError::Failed(hash, reason),
            Outcome::Rejected(reason) => RegistryError::Rejected(reason),
            Outcome::NeverLands => RegistryError::Expired(hash),
            Outcome::Unknown => RegistryError::Unknown(hash),
        };
        Err(error.into())
    }

    /// Signs `answer` if nothing about it is off. Nothing is sent.
    pub(crate) async fn sign(&self, answer: Answer<'_>) -> Result<SignedTransaction, PublishError> {
        let Answer { request, receipt, response_uri } = answer;
        self.check_receipt(receipt, Timestamp::now())?;
        let url = Url::parse(response_uri).ok().filter(is_plain_https);
        let url = url.ok_or(PublishError::InvalidUri)?;
        check_request(&self.status(request).await?, receipt)?;
        let served = fetch(&self.http, url.as_str(), MAX_BYTES).await;
        if served.map_err(PublishError::NotServed)?.1 != receipt.canonical() {
            return Err(PublishError::OtherBytes);
        }

        let (validator, score) = (self.validator(), receipt.score.into());
        let validation = self.registries.validation();
        let call = validation.respond(
            validator,
            request,
            score,
            url.as_str(),
            receipt.hash(),
            REGISTRY_TAG,
        );
        let prepared = call.prepare(validator).await?;
        // Read once more now that the sequence number is fixed. An answer that comes after this
        // read uses that number up, so ours cannot land on top of it.
        check_request(&self.status(request).await?, receipt)?;
        prepared.sign(&*self.signer).await.map_err(PublishError::Signing)
    }

    /// Waits for the record to show an answer that has landed.
    pub(crate) async fn read_back(
        &self,
        clock: &LedgerClock,
        answer: Answer<'_>,
    ) -> Result<(), PublishError> {
        for _ in 0..READ_BACKS {
            let status = self.status(answer.request).await?;
            if status.has_response {
                return anchors(&status, answer.receipt).map_err(PublishError::Unconfirmed);
            }
            let _ = tokio::time::timeout(LEDGER_WAIT, clock.next()).await;
        }
        Err(PublishError::Unconfirmed(Mismatch::NoResponse))
    }

    async fn status(&self, request: Digest) -> Result<ValidationStatus, PublishError> {
        self.registries.validation().status(request).await?.ok_or(PublishError::NoRequest)
    }

    fn check_receipt(
        &self,
        receipt: &VerificationReceipt,
        now: Timestamp,
    ) -> Result<(), PublishError> {
        let age = now.duration_since(receipt.checked_at);
        if receipt.validator != self.validator() {
            Err(PublishError::WrongKey(receipt.validator))
        } else if receipt.agent_id.is_none() {
            Err(PublishError::NoAgent)
        } else if receipt.network != self.registries.rpc().network() {
            Err(PublishError::WrongRequest(Mismatch::Network))
        } else if age.is_negative() && age.unsigned_abs() > CLOCK_SKEW {
            Err(PublishError::PostDated(receipt.checked_at))
        } else if age.is_positive() && age.unsigned_abs() > self.max_age {
            Err(PublishError::Stale(receipt.checked_at))
        } else {
            Ok(())
        }
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publisher").field("validator", &self.validator()).finish_non_exhaustive()
    }
}

fn check_request(
    status: &ValidationStatus,
    receipt: &VerificationReceipt,
) -> Result<(), PublishError> {
    if status.validator != receipt.validator.into() {
        Err(PublishError::WrongRequest(Mismatch::Validator))
    } else if Some(status.agent_id) != receipt.agent_id {
        Err(PublishError::WrongRequest(Mismatch::Agent))
    } else if status.has_response {
        Err(PublishError::Answered)
    } else {
        Ok(())
    }
}

fn is_plain_https(url: &Url) -> bool {
    url.scheme() == "https" && url.username().is_empty() && url.password().is_none()
}
