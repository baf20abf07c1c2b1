//! Paying everyone who is due, in as few transactions as will hold them.

use std::collections::VecDeque;

use serde_json::{Value, json};
use stellar_agent_chain::{self as chain, EnvelopeSigner, PayoutBatch, Receiver, TransactionError};
use stellar_agent_protocol::Amount;
use stellar_agent_transport::Causes;

use super::{
    Payout, PayoutError, PayoutStatus, Payouts, Skipped, due::Due, minor, record::Order,
    send::MAX_TRIES, transfer::Ending,
};

/// What a sweep did.
#[derive(Debug, Default)]
pub struct Sweep {
    /// Payouts that were signed before it, and that it saw through.
    pub recovered: Vec<Payout>,
    /// Its own payouts.
    pub paid: Vec<Payout>,
    /// Their sum, in cents.
    pub paid_minor: i64,
    /// Who was due and stays owed.
    pub skipped: Vec<Skipped>,
    /// Why it ended before it had tried everybody.
    pub stopped: Option<PayoutError>,
}

impl Sweep {
    /// As the API and `--json` show it.
    pub fn to_json(&self) -> Value {
        let mut shown = json!({
            "ok": self.stopped.is_none(),
            "dry_run": false,
            "recovered": self.recovered,
            "paid": self.paid,
            "paid_minor": self.paid_minor,
            "skipped": self.skipped,
        });
        if let Some(error) = &self.stopped {
            (shown["error"], shown["message"]) = (error.code().1.into(), error.to_string().into());
        }
        shown
    }

    pub(crate) fn log(&self) {
        if !self.paid.is_empty() {
            tracing::info!(payouts = self.paid.len(), cents = self.paid_minor, "swept");
        }
        for skipped in &self.skipped {
            let (provider, reason) = (&skipped.provider_id, &skipped.message);
            tracing::warn!(provider, reason, "a provider that is due was not paid");
        }
        if let Some(error) = &self.stopped {
            tracing::error!(error = %Causes(error), "a sweep stopped early");
        }
    }
}

impl Payouts {
    /// Pays everyone whose balance has reached `minimum`, up to 100 in a transaction.
    pub async fn sweep(&self, signer: &dyn EnvelopeSigner, minimum: Amount) -> Sweep {
        let mut sweep = Sweep::default();
        sweep.stopped = self.sweep_into(&mut sweep, signer, minimum).await.err();
        sweep.paid_minor = sweep.paid.iter().map(|payout| minor(payout.amount)).sum();
        sweep
    }

    async fn sweep_into(
        &self,
        sweep: &mut Sweep,
        signer: &dyn EnvelopeSigner,
        minimum: Amount,
    ) -> Result<(), PayoutError> {
        sweep.recovered = self.recover().await?;
        let Due { mut orders, held_back } = self.due(Some(signer.account()), minimum).await?;
        sweep.skipped = held_back;
        orders.sort_by_key(is_call);
        let mut queue = VecDeque::from(orders);
        let mut tries = 0;
        while let Some(first) = queue.front() {
            let accounts = queue.iter().take(PayoutBatch::CAPACITY).take_while(|it| !is_call(it));
            let size = if is_call(first) { 1 } else { accounts.count() };
            let group: Vec<_> = queue.drain(..size).collect();
            let ended = sweep.paid.len() + sweep.skipped.len();
            let (again, setback) = self.pay_group(sweep, signer, group, minimum).await?;
            let has_advanced = again.is_empty() || sweep.paid.len() + sweep.skipped.len() > ended;
            tries = if has_advanced { 0 } else { tries + 1 };
            if tries == MAX_TRIES {
                return Err(setback);
            }
            again.into_iter().rev().for_each(|order| queue.push_front(order));
        }
        Ok(())
    }

    /// One transaction. Returns the orders to try again, and why they were not paid.
    async fn pay_group(
        &self,
        sweep: &mut Sweep,
        signer: &dyn EnvelopeSigner,
        group: Vec<Order>,
        minimum: Amount,
    ) -> Result<(Vec<Order>, PayoutError), PayoutError> {
        sweep.recovered.extend(self.follow_all(false).await?);
        // Another sweep may have paid them since.
        let due = self.database.read(move |tx| Due::among(tx, &group, minimum)).await?;
        sweep.skipped.extend(due.held_back);
        let mut batch = self.batch(signer).await?;
        let (mut orders, mut setback) = (Vec::new(), PayoutError::Overtaken);
        for (order, standing) in self.standings(due.orders).await? {
            if !batch.has_room_for(&order.address) {
                // Its address changed to a contract's during this sweep.
                sweep.skipped.push(Skipped::because(&order, &setback));
            } else if let Err(error) = batch.add(&order.address, &standing, order.amount) {
                sweep.skipped.push(Skipped::because(&order, &error.into()));
            } else {
                orders.push(order);
            }
        }
        let Some(first) = orders.first() else { return Ok((orders, setback)) };
        let Ending { payouts, at_fault } = match self.send(signer, batch, orders.clone()).await {
            Ok(ending) => ending,
            Err(PayoutError::Overtaken) => return Ok((orders, setback)),
            Err(error) if is_call(first) && is_about_the_call(&error) => {
                sweep.skipped.push(Skipped::because(first, &error));
                return Ok((Vec::new(), setback));
            }
            Err(error) => return Err(error),
        };
        let mut again = Vec::new();
        for (order, payout) in orders.into_iter().zip(payouts) {
            let fault =
                at_fault.iter().find(|(registration, _)| *registration == payout.registration);
            match (payout.status, fault) {
                (PayoutStatus::Paid, _) => sweep.paid.push(payout),
                (_, Some((_, fault))) => {
                    let error = PayoutError::Failed(fault.clone());
                    sweep.skipped.push(Skipped::because(&order, &error));
                }
                _ => {
                    setback = payout.failure.map_or(setback, PayoutError::Failed);
                    again.push(order);
                }
            }
        }
        Ok((again, setback))
    }
}

fn is_call(order: &Order) -> bool {
    matches!(order.address, Receiver::Contract(_))
}

fn is_about_the_call(error: &PayoutError) -> bool {
    use chain::PayoutError::{HighFee, NoFee, Transaction};
    matches!(
        error,
        PayoutError::CannotSend(
            HighFee(_)
                | NoFee(..)
                | Transaction(TransactionError::Simulation(_) | TransactionError::NeedsRestoring)
        )
    )
}
