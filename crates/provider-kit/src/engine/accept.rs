//! From a payment to a job: steps 7 and 8 of §5.4.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use stellar_agent_chain::{Authorization, LedgerTime, RpcError, SignedPayment};
use stellar_agent_protocol::{
    Address, Amount, Charge, Digest, JobId, Problem, TokenHash,
    x402::{self, PaymentRequirements, reason},
};
use stellar_agent_transport::Causes;
use tokio::sync::oneshot;

use super::{Core, presence::Driver};
use crate::{
    capacity::{self, Full},
    catalog::Offer,
    state::{Event, Holder, Record, Stage, Tender},
    store::{Claim, Conflict, Unclaimed, Work},
    terms::Terms,
    time,
};

/// A well-formed request for a new job.
pub(crate) struct Order {
    pub offer: Arc<Offer>,
    pub id: JobId,
    pub token: TokenHash,
    pub holder: Holder,
    pub binding: Digest,
    pub input: Bytes,
}

/// Why an order made no job.
pub(crate) enum Refusal {
    /// The id has a job already.
    Known(Box<Record>),
    /// The payment buys nothing: an x402 reason, and the cause in words.
    Payment {
        reason: String,
        message: String,
    },
    Full(Full),
    /// The payer's balance is spoken for by its other jobs.
    Uncovered,
    Declined(Box<Problem>),
    Unavailable(&'static str),
}

impl Refusal {
    fn payment(reason: &str, message: impl ToString) -> Self {
        Self::Payment { reason: reason.to_owned(), message: message.to_string() }
    }
}

impl From<Conflict> for Refusal {
    fn from(conflict: Conflict) -> Self {
        match conflict {
            Conflict::Job(job) => Self::Known(job),
            Conflict::PaymentUsed => Self::payment(
                reason::PAYMENT_ALREADY_USED,
                "This payment has already been given for another job.",
            ),
        }
    }
}

impl From<RpcError> for Refusal {
    fn from(error: RpcError) -> Self {
        tracing::warn!(error = %Causes(&error), "cannot check a payment");
        Self::Unavailable("The provider cannot see the Stellar network.")
    }
}

impl From<Unclaimed> for Refusal {
    fn from(unclaimed: Unclaimed) -> Self {
        match unclaimed {
            Unclaimed::Conflict(conflict) => conflict.into(),
            Unclaimed::Full(full) => Self::Full(full),
            Unclaimed::Uncovered => Self::Uncovered,
            Unclaimed::Declined(problem) => Self::Declined(problem),
            Unclaimed::Database(error) => {
                tracing::error!(%error, "cannot claim a job");
                Self::Unavailable("The provider cannot reach its job store.")
            }
        }
    }
}

/// Payers' balances, forgotten at each new ledger.
#[derive(Default)]
pub(super) struct Balances(Mutex<(u32, HashMap<Address, Amount>)>);

impl Balances {
    fn at(&self, ledger: u32) -> parking_lot::MappedMutexGuard<'_, HashMap<Address, Amount>> {
        parking_lot::MutexGuard::map(self.0.lock(), |(known_at, balances)| {
            if ledger > *known_at {
                (*known_at, *balances) = (ledger, HashMap::new());
            }
            balances
        })
    }
}

impl Core {
    /// Makes a job of an order and its `PAYMENT-SIGNATURE` header.
    pub async fn accept_payment(
        self: &Arc<Self>,
        order: Order,
        header: &[u8],
    ) -> Result<Record, Refusal> {
        let terms = order.offer.terms.clone();
        let (transaction, authorization) = decode(header, &terms)?;
        let ledger = self.clock.latest();
        let start_by = start_by(&terms, &authorization, &ledger);
        let verdict = async {
            check_life(&authorization, start_by, &ledger)?;
            self.verify(&terms, &transaction).await?;
            self.check_expiry_is_near(&terms, &authorization, ledger).await
        };
        if let Err(refusal) = verdict.await {
            // A spent payment fails to verify too, and its buyer needs to hear which it is (P9).
            return Err(match Box::pin(self.store.conflict(order.id, Some(authorization))).await {
                Ok(conflict) => conflict.map_or(refusal, Refusal::from),
                Err(error) => Unclaimed::Database(error).into(),
            });
        }

        let payer = authorization.transfer.from;
        let tender = Tender::X402 { authorization, since_ledger: ledger.sequence };
        let mut claim = self.claim_for(order, tender, Some(transaction));
        claim.start_by = start_by.map(|last| {
            (last, ledger.interval.saturating_mul(last.saturating_sub(ledger.sequence)))
        });
        // Verifying showed that the payer has this job's price. Only a second unsettled job needs
        // the balance.
        let known = self.balances.at(ledger.sequence).get(&payer).copied();
        claim.payer_covers = self.cover(known, terms.price);
        let mut claim = Arc::new(claim);
        match self.claim_and_drive(claim.clone()).await {
            Err(Refusal::Uncovered) if known.is_none() => {
                let balance = Box::pin(self.rpc.usdc_balance(payer)).await?;
                self.balances.at(ledger.sequence).insert(payer, balance);
                Arc::make_mut(&mut claim).payer_covers = self.cover(Some(balance), terms.price);
                self.claim_and_drive(claim).await
            }
            claimed => claimed,
        }
    }

    /// Makes a job of an order that the bookkeeper charges to `account`.
    pub async fn accept_on_account(
        self: &Arc<Self>,
        order: Order,
        account: &str,
    ) -> Result<Record, Refusal> {
        self.claim_and_drive(self.claim_for(order, Tender::Account(account.into()), None).into())
            .await
    }

    /// The total that a verified payer is good for.
    fn cover(&self, balance: Option<Amount>, price: Amount) -> Amount {
        match balance {
            // Our RPC contradicts the facilitator, whose word the seller chose to take.
            Some(balance) if balance < price && self.settings.trust_facilitator => {
                Amount::from_units(u64::MAX)
            }
            Some(balance) => balance.max(price),
            None => price,
        }
    }

    async fn verify(&self, terms: &Terms, transaction: &str) -> Result<(), Refusal> {
        match self.facilitator.verify(terms.facilitator_request(), transaction).await {
            Ok(verdict) if verdict.is_valid => Ok(()),
            Ok(verdict) => Err(Refusal::payment(
                verdict.invalid_reason.as_deref().unwrap_or(reason::VERIFICATION_FAILED),
                verdict
                    .invalid_message
                    .as_deref()
                    .unwrap_or("The facilitator refused the payment."),
            )),
            Err(outage) => {
                tracing::warn!(error = %Causes(&outage), "the facilitator cannot verify");
                Err(Refusal::Unavailable(
                    "The facilitator is unavailable. Send the same payment again.",
                ))
            }
        }
    }

    /// A payment is watched until it expires, so a lenient facilitator must not let that be months.
    async fn check_expiry_is_near(
        &self,
        terms: &Terms,
        authorization: &Authorization,
        ledger: LedgerTime,
    ) -> Result<(), Refusal> {
        let life = terms.payment_life.as_secs() as u32;
        let is_near = |at: LedgerTime| authorization.expiration_ledger <= at.furthest_expiry(life);
        if self.settings.trust_facilitator
            || is_near(ledger)
            || is_near(Box::pin(self.clock.refresh()).await?)
        {
            return Ok(());
        }
        let message = "The signature is valid for longer than `maxTimeoutSeconds`.";
        Err(Refusal::payment(reason::SIGNATURE_EXPIRATION_TOO_FAR, message))
    }

    fn claim_for(&self, order: Order, tender: Tender, payment: Option<Arc<str>>) -> Claim {
        let now = time::now();
        Claim {
            job: Record {
                seq: 0,
                id: order.id,
                token: order.token,
                binding: Some(order.binding),
                terms: order.offer.terms.clone(),
                tender,
                created_at: now,
                updated_at: now,
                stage: Stage::Queued,
                holder: order.holder,
                vouched_by: (order.holder == Holder::Awaiting).then_some(self.worker),
                worker: None,
                attempt: 0,
                runs: 0,
                receipt: None,
                failure: None,
                refund: None,
                note: None,
            },
            work: Work { input: order.input, payment },
            capacity: order.offer.capacity,
            claimant: self.worker,
            claimant_runs_jobs: self.settings.run_jobs,
            start_by: None,
            payer_covers: Amount::ZERO,
        }
    }

    /// Claims in a task of its own, so that a closed connection cannot strand the job.
    async fn claim_and_drive(self: &Arc<Self>, claim: Arc<Claim>) -> Result<Record, Refusal> {
        let (answer, claimed) = oneshot::channel();
        let driver = Driver::begin(self, claim.job.id);
        self.spawn_driver(async move {
            let work = claim.work.clone();
            let result = driver.core.store.claim(claim).await;
            let job = result.as_ref().ok().cloned();
            job.iter().for_each(|job| driver.core.announce(job, None));
            let has_left = answer.send(result).is_err();
            if let Some(mut job) = job {
                // A request that ended during the claim may have found no job to leave word on.
                if has_left && job.holder == Holder::Awaiting {
                    let left = Event::HolderIs(Holder::Nobody).into();
                    let stored = Box::pin(driver.core.advance_surely(&job, left, None)).await;
                    (job.holder, job.vouched_by) = (stored.holder, stored.vouched_by);
                }
                driver.core.drive(job, Some(work)).await;
            }
        });
        Ok(claimed.await.map_err(|_| Refusal::Unavailable("The provider is shutting down."))??)
    }
}

/// What counts of a `PaymentPayload`. The rest, and most of its size, is the buyer's echo.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Presented {
    x402_version: u32,
    accepted: PaymentRequirements,
    payload: PresentedPayload,
}

#[derive(Deserialize)]
struct PresentedPayload {
    transaction: Option<Arc<str>>,
}

/// The checks that need nobody's help. The facilitator's word on them is never taken.
fn decode(header: &[u8], terms: &Terms) -> Result<(Arc<str>, Authorization), Refusal> {
    let payload: Presented = x402::decode_header(header).map_err(|error| {
        Refusal::payment(reason::INVALID_PAYLOAD, format_args!("PAYMENT-SIGNATURE: {error}."))
    })?;
    if payload.x402_version != x402::VERSION {
        return Err(Refusal::payment(
            reason::INVALID_X402_VERSION,
            "Only x402 version 2 is spoken.",
        ));
    }
    if !terms.challenge.accepts.iter().any(|offered| offered.is_accepted_by(&payload.accepted)) {
        let message = "`accepted` differs from the terms in PAYMENT-REQUIRED.";
        return Err(Refusal::payment(reason::NO_MATCHING_REQUIREMENTS, message));
    }
    let transaction = payload.payload.transaction.ok_or_else(|| {
        Refusal::payment(reason::MALFORMED, "The payload holds no `transaction`.")
    })?;
    let payment = SignedPayment::decode(&transaction)
        .and_then(|payment| {
            payment.check_terms(terms.network.usdc(), terms.pay_to, terms.price).map(|()| payment)
        })
        .map_err(|error| Refusal::payment(error.reason(), error))?;
    Ok((transaction, payment.authorization()))
}

fn start_by(terms: &Terms, authorization: &Authorization, ledger: &LedgerTime) -> Option<u32> {
    (terms.charge == Charge::OnSuccess).then(|| {
        capacity::start_by_ledger(authorization.expiration_ledger, terms.expected_duration, ledger)
    })
}

fn check_life(
    authorization: &Authorization,
    start_by: Option<u32>,
    ledger: &LedgerTime,
) -> Result<(), Refusal> {
    let (expiry, now) = (authorization.expiration_ledger, ledger.sequence);
    if expiry <= now {
        let message = format_args!("The signature expired at ledger {expiry}; this is {now}.");
        return Err(Refusal::payment(reason::AUTH_ALREADY_EXPIRED, message));
    }
    if start_by.is_some_and(|last| last < now) {
        let left: Duration = ledger.interval.saturating_mul(expiry - now);
        let message = format_args!(
            "The signature expires in about {} s, before the work could finish and settle.",
            left.as_secs()
        );
        return Err(Refusal::payment("payment_expires_too_soon", message));
    }
    Ok(())
}
