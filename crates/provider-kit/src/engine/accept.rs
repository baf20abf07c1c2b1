//! From a good payment to a job: step 8 of §5.4.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use stellar_agent_chain::{Authorization, LedgerTime, RpcError};
use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::{
    Address, Amount, Charge, Digest, JobId, Problem, TokenHash, x402::reason,
};
use stellar_agent_transport::Causes;
use tokio::sync::oneshot;

use super::{Core, presence::Driver, vet::decode};
use crate::{
    capacity::{self, Full},
    catalog::Offer,
    state::{Event, Holder, Record, Tender},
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
    pub(super) fn payment(reason: &str, message: impl ToString) -> Self {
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

impl From<DatabaseError> for Refusal {
    fn from(error: DatabaseError) -> Self {
        tracing::error!(%error, "cannot claim a job");
        Self::Unavailable("The provider cannot reach its job store.")
    }
}

impl From<Unclaimed> for Refusal {
    fn from(unclaimed: Unclaimed) -> Self {
        match unclaimed {
            Unclaimed::Conflict(conflict) => conflict.into(),
            Unclaimed::Full(full) => Self::Full(full),
            Unclaimed::Uncovered => Self::Uncovered,
            Unclaimed::Declined(problem) => Self::Declined(problem),
            Unclaimed::Database(error) => error.into(),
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
        let tender = match self.vet(&order, &transaction, authorization, start_by, ledger).await {
            Ok(tender) => tender,
            // A spent payment fails to verify too, and its buyer needs to hear which it is (P9).
            Err(refusal) => {
                let conflict = Box::pin(self.store.conflict(order.id, Some(authorization))).await?;
                return Err(conflict.map_or(refusal, Refusal::from));
            }
        };

        let payer = authorization.transfer.from;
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

    fn claim_for(&self, order: Order, tender: Tender, payment: Option<Arc<str>>) -> Claim {
        let terms = order.offer.terms.clone();
        Claim {
            job: Record {
                holder: order.holder,
                vouched_by: (order.holder == Holder::Awaiting).then_some(self.worker),
                ..Record::new(order.id, order.token, order.binding, terms, tender, time::now())
            },
            work: Work { input: order.input, payment },
            capacity: order.offer.capacity,
            claimant: self.worker,
            claimant_runs_jobs: self.settings.run_jobs,
            start_by: None,
            payer_covers: Amount::ZERO,
            was_presented: !self.settings.trust_facilitator,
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

fn start_by(terms: &Terms, authorization: &Authorization, ledger: &LedgerTime) -> Option<u32> {
    (terms.charge == Charge::OnSuccess).then(|| {
        capacity::start_by_ledger(authorization.expiration_ledger, terms.expected_duration, ledger)
    })
}
