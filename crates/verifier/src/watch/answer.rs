//! Getting a stored receipt on chain exactly once.
//!
//! The signed transaction is stored before it is sent. From then on only those bytes are sent,
//! until the chain shows that they landed or never can.

use std::time::Duration;

use stellar_agent_chain::registry::{RegistryError, anchors};
use stellar_agent_chain::{LedgerClock, Outcome, SignedTransaction, resubmit, submit};
use stellar_agent_protocol::Timestamp;

use super::Shared;
use super::health::Problem;
use super::request::{Request, Sent, after};
use crate::{Answer, Badge, PublishError};

/// How long past its time bound a transaction that no node remembers gets to show in the registry.
const GRACE: Duration = Duration::from_secs(120);

/// Takes a request that is being published as far as it can go now.
pub(super) async fn advance(shared: &Shared, request: &mut Request) -> Result<(), Problem> {
    let hash = request.receipt.expect("the store keeps a receipt with each request in this stage");
    let receipt = shared.stored(shared.evidence.receipt(hash).await)?;
    let response_uri = shared.settings.public_url.receipt(hash, "json");
    let answer = Answer { request: request.hash, receipt: &receipt, response_uri: &response_uri };

    let clock = shared.read(LedgerClock::start(shared.registries().rpc().clone()).await)?;
    let before = clock.latest();
    let status = shared.status(request.hash).await?;
    if status.has_response && anchors(&status, &receipt).is_ok() {
        return conclude(shared, request, answer).await;
    } else if status.has_response {
        request.answered_elsewhere();
        shared.health.clear_publishing();
        return Ok(());
    }

    let (signed, outcome) = if let Some(sent) = &request.sent {
        let signed = SignedTransaction::from_base64(shared.network(), &sent.envelope);
        let signed = shared.stored(signed)?;
        let outcome = resubmit(&clock, &signed, sent.since_ledger).await;
        (signed, outcome)
    } else {
        let signed = match shared.publisher.sign(answer).await {
            Ok(signed) => signed,
            Err(error) => return not_signed(shared, request, &error),
        };
        request.sent = Some(Sent { envelope: signed.to_base64(), since_ledger: before.sequence });
        shared.stored(shared.store.save(request).await)?;
        let outcome = submit(&clock, &signed).await;
        (signed, outcome)
    };

    let transaction = signed.hash();
    let (error, is_over) = match outcome {
        Outcome::Landed { .. } => {
            shared.read(shared.publisher.read_back(&clock, answer).await)?;
            return conclude(shared, request, answer).await;
        }
        Outcome::Failed { reason, .. } => (RegistryError::Failed(transaction, reason), true),
        Outcome::Rejected(reason) => (RegistryError::Rejected(reason), true),
        Outcome::NeverLands => (RegistryError::Expired(transaction), true),
        // The record had no answer after `before`, so that is the ledger that counts.
        Outcome::Unknown => {
            let is_long_expired = before.closed_at > after(signed.valid_until(), GRACE);
            (RegistryError::Unknown(transaction), is_long_expired)
        }
    };
    if is_over {
        request.sent = None;
    }
    Err(shared.health.fail(Problem::Submission, &error))
}

fn not_signed(shared: &Shared, request: &mut Request, error: &PublishError) -> Result<(), Problem> {
    let problem = match error {
        PublishError::Stale(_) => {
            let next_try = after(Timestamp::now(), shared.settings.limits.first_retry);
            request.check_again(next_try, "The receipt grew too old to be published.");
            return Ok(());
        }
        // The next pass reads whose answer it is.
        PublishError::Answered => return Ok(()),
        PublishError::NotServed(_) | PublishError::OtherBytes => Problem::PublicUrl,
        PublishError::Signing(_) => Problem::Signer,
        PublishError::Registry(error) if error.is_outage() => Problem::Registry,
        _ => Problem::Submission,
    };
    Err(shared.health.fail(problem, error))
}

/// The badge comes first, so that a crash cannot leave an answered request without it.
async fn conclude(
    shared: &Shared,
    request: &mut Request,
    answer: Answer<'_>,
) -> Result<(), Problem> {
    let badges = Badge::earned(answer.receipt, true);
    shared.stored(shared.evidence.write(answer.receipt, &badges).await)?;
    request.answered_with(answer.receipt.hash());
    shared.health.clear_publishing();
    Ok(())
}
