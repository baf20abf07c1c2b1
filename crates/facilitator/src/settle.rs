//! One payment's way to a ledger. It runs in a task of its own, so that a caller who leaves cannot
//! free a channel whose transaction may still land.

use std::sync::Arc;
use std::time::{Duration, Instant};

use stellar_agent_chain::rpc::Simulation;
use stellar_agent_chain::{
    LedgerClock, Outcome, SignedPayment, SignedTransaction, TransactionBuilder, TransactionError,
    time_bound,
};
use stellar_agent_protocol::Digest;
use stellar_agent_transport::Causes;
use tokio::time::sleep;

use crate::budget::today;
use crate::channels::Lease;
use crate::checks::Offer;
use crate::claims::{Duty, Progress};
use crate::engine::Engine;
use crate::flight::Flight;
use crate::funds::Wait;
use crate::refusal::{Failure, Refusal, is_curable};

/// Transactions made for one payment. Three that expire use up a caller's patience.
const MAX_ATTEMPTS: u32 = 4;
/// The time that a node gets to catch up with the payer's last payment.
const LAG_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Settlement {
    pub engine: Arc<Engine>,
    pub offer: Offer,
}

impl Settlement {
    pub async fn run(self, simulation: Option<Simulation>, duty: Duty) {
        let progress = self.settle(simulation, &duty).await.unwrap_or_else(Progress::Unpaid);
        duty.finish(progress);
    }

    async fn settle(
        &self,
        mut simulation: Option<Simulation>,
        duty: &Duty,
    ) -> Result<Progress, Failure> {
        let engine = &*self.engine;
        // A repeat may have run its whole course while this one was being verified.
        if let Some(record) = engine.stored(engine.store.find(&duty.identity).await)? {
            return Ok(Progress::Recorded(record.transaction));
        }
        engine.rates.lock().spend(duty.identity.payer, Instant::now())?;
        let clock = engine.node.clock().await?;
        let last_ledger = self.offer.payment.authorization().expiration_ledger;
        let (mut attempts, mut misses) = (0, 0);
        loop {
            let flight = tokio::select! {
                biased;
                // Nobody is charged for an answer that no one would hear.
                () = duty.abandoned() => Err(Refusal::Busy.into()),
                () = engine.closing.cancelled() => Err(Refusal::ShuttingDown.into()),
                _ = clock.wait_for(last_ledger) => Err(Refusal::Expired(last_ledger).into()),
                flight = self.prepare(clock, simulation.take(), misses) => flight,
            }?;
            let hash = flight.transaction.hash();
            if let Err(failure) = self.commit(&flight, duty).await {
                flight.end(engine, 0);
                return Err(failure);
            }
            let outcome = flight.fly(engine, duty, true).await;
            flight.land(engine, duty, &outcome).await;

            attempts += 1;
            let may_retry = match &outcome {
                Outcome::NeverLands => true,
                Outcome::Rejected(rejection) => is_curable(rejection),
                _ => false,
            };
            if !may_retry || attempts == MAX_ATTEMPTS {
                return Ok(conclude(engine, &self.offer.payment, hash, outcome).await);
            }
            duty.waiting();
            match outcome {
                Outcome::Rejected(rejection) if rejection.is_bad_sequence() => {}
                Outcome::Rejected(rejection) if rejection.is_too_late() => {
                    clock.refresh().await?;
                }
                _ => {
                    misses += 1;
                    engine.node.market.doubt();
                }
            }
        }
    }

    /// Waits for a channel, signs, and sets funds aside. Dropped at any point, it holds nothing.
    async fn prepare(
        &self,
        clock: &LedgerClock,
        mut known: Option<Simulation>,
        misses: u32,
    ) -> Result<Flight, Failure> {
        let Engine { node, channels, settings, funds, budget, vitals, waiters, .. } = &*self.engine;
        let authorization = self.offer.payment.authorization();
        let transfer = &authorization.transfer;
        let (line, mut turn) = (funds.lock().line_to_join(transfer), None);
        if let Some(line) = line {
            let _waiter = waiters.enter();
            turn = Some(line.lock_owned().await);
        }
        loop {
            let lease = channels.lease(authorization.expiration_ledger).await;
            // While it waited it may have lost its funds, and a failure would cost us a fee.
            let simulation = match known.take() {
                Some(simulation) if simulation.latest_ledger >= clock.latest().sequence => {
                    simulation
                }
                _ => node.simulate(&self.offer).await?,
            };
            let price = node.price(&simulation, misses, settings.max_fee).await?;
            vitals.lock().latest_fee = Some(price.max_fee);
            let sequence = lease.next_sequence(&node.rpc).await?;
            let transaction = self.sign(clock, &lease, sequence, &simulation, price.bid).await;
            let transaction =
                transaction.map_err(|error| Refusal::Signing(Causes(&error).to_string()))?;

            let since_ledger = clock.latest().sequence.max(simulation.latest_ledger);
            let balance = simulation.payer_balance(transfer);
            let held = funds.lock().hold(transfer, balance, simulation.latest_ledger);
            let Err(wait) = held else {
                let lease = Some(Arc::new(lease));
                let flight = Flight { transaction, authorization, since_ledger, lease };
                let reserved = budget.lock().reserve(flight.max_fee(), today());
                reserved.inspect_err(|_| funds.lock().release(transfer)).map_err(Refusal::from)?;
                return Ok(flight);
            };
            drop(lease);
            let _waiter = waiters.enter();
            if turn.is_none() {
                let line = funds.lock().line(transfer);
                turn = Some(line.lock_owned().await);
            }
            match wait {
                Wait::Release(mut released) => drop(released.changed().await),
                Wait::Ledger => {
                    sleep(LAG_PAUSE).await;
                    continue;
                }
            }
            known = Some(simulation);
        }
    }

    async fn sign(
        &self,
        clock: &LedgerClock,
        lease: &Lease,
        sequence: i64,
        simulation: &Simulation,
        bid: u32,
    ) -> Result<SignedTransaction, TransactionError> {
        let (Engine { settings, fee_payer, .. }, payment) = (&*self.engine, &self.offer.payment);
        let valid_until = time_bound(clock.latest().closed_at, settings.transaction_lifetime);
        let inner = TransactionBuilder::new(lease.key().account(), sequence, valid_until)
            // In a later ledger it would fail, and we would pay for that.
            .last_ledger(payment.authorization().expiration_ledger)
            .operation(payment.operation())
            .resources(simulation.transaction_data.clone())
            .sign(clock.rpc().network(), &[lease.key()])
            .await?;
        inner.fee_bump(fee_payer, bid).await
    }

    /// The last step at which nothing has been sent.
    async fn commit(&self, flight: &Flight, duty: &Duty) -> Result<(), Failure> {
        if !duty.sending(flight.transaction.hash()) {
            return Err(Refusal::Busy.into());
        }
        let engine = &*self.engine;
        engine.publish();
        let begun = engine.store.begin(&duty.identity, &flight.transaction, flight.since_ledger);
        Ok(engine.stored(begun.await)?)
    }
}

/// Sees through a transaction that an earlier process left in flight.
pub(crate) async fn resume(
    engine: Arc<Engine>,
    payment: SignedPayment,
    flight: Flight,
    duty: Duty,
) {
    let hash = flight.transaction.hash();
    let outcome = flight.fly(&engine, &duty, false).await;
    flight.land(&engine, &duty, &outcome).await;
    duty.finish(conclude(&engine, &payment, hash, outcome).await);
}

async fn conclude(
    engine: &Engine,
    payment: &SignedPayment,
    hash: Digest,
    outcome: Outcome,
) -> Progress {
    let refusal = match outcome {
        Outcome::Landed { settlement, .. } => return Progress::Recorded(settlement.transaction),
        Outcome::Unknown => {
            tracing::error!(%hash, "the node's history is too short to show a settlement's outcome");
            return Progress::Recorded(hash);
        }
        Outcome::Failed { settlement, reason, .. } => {
            // The result says only that the call trapped; a simulation says why.
            let cause = match payment.simulate(&engine.node.rpc).await {
                Ok(Err(failure)) => Refusal::Simulation(failure).to_string(),
                _ => reason.to_string(),
            };
            Refusal::Failed {
                transaction: settlement.transaction,
                ledger: settlement.ledger,
                cause,
            }
        }
        Outcome::Rejected(rejection) => Refusal::Rejected(rejection),
        Outcome::NeverLands => Refusal::NeverLanded,
    };
    tracing::warn!(%hash, %refusal, "a settlement did not succeed");
    Progress::Unpaid(refusal.into())
}
