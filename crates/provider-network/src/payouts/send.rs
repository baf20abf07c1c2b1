//! Paying with a key: one provider now, or everyone who is due.

use std::{collections::VecDeque, slice};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use stellar_agent_chain::{
    self as chain, EnvelopeSigner, PayoutBatch, Receiver, Standing, TransactionError, valid_until,
    xdr::Memo,
};
use stellar_agent_protocol::Amount;
use stellar_agent_transport::Causes;

use super::{
    Payout, PayoutError, PayoutStatus, Payouts, Request, Skipped,
    due::{Decision, Due},
    minor,
    record::Order,
    transfer::Ending,
    unbooked::Unbooked,
};

/// Tries in a row that pay nobody and blame nobody. Each can lose to another sender.
const MAX_TRIES: u32 = 8;
/// Payees that the node is asked about at once.
const CONCURRENT_LOOKUPS: usize = 8;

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
}

impl Payouts {
    /// Pays one provider now, whatever the sweep's minimum. A repeated key gives the payout that
    /// it made.
    pub async fn execute(
        &self,
        signer: &dyn EnvelopeSigner,
        request: Request,
    ) -> Result<Payout, PayoutError> {
        let mut setback = PayoutError::Overtaken;
        for _ in 0..MAX_TRIES {
            self.follow_all(false).await?;
            let request = request.clone();
            let order = match self.database.read(move |tx| request.decide(tx, false)).await? {
                Decision::New(order) => order,
                Decision::Repeat(earlier) => return Ok(earlier),
            };
            let unbooked = self.unbooked(Some(signer.account()), slice::from_ref(&order)).await?;
            Unbooked::check(&unbooked, &order)?;
            let mut batch = self.batch(signer).await?;
            let standing = order.address.standing(self.clock.rpc()).await?;
            batch.add(&order.address, &standing, order.amount)?;
            let mut ending = match self.send(signer, batch, vec![order]).await {
                Err(PayoutError::Overtaken) => continue,
                ending => ending?,
            };
            if let Some((_, fault)) = ending.at_fault.pop() {
                return Err(PayoutError::Failed(fault));
            }
            match ending.payouts.pop() {
                Some(Payout { failure: Some(why), .. }) => setback = PayoutError::Failed(why),
                payout => return payout.ok_or(PayoutError::NoSuchPayout),
            }
        }
        Err(setback)
    }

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
                    sweep
                        .skipped
                        .push(Skipped::because(&order, &PayoutError::Failed(fault.clone())));
                }
                _ => {
                    setback = payout.failure.map_or(setback, PayoutError::Failed);
                    again.push(order);
                }
            }
        }
        Ok((again, setback))
    }

    /// A memo of ours would satisfy an exchange's demand for one, and lose the money there.
    async fn batch(&self, signer: &dyn EnvelopeSigner) -> Result<PayoutBatch<'_>, PayoutError> {
        Ok(PayoutBatch::start(self.clock.rpc(), signer.account(), Memo::None).await?)
    }

    pub(super) async fn standings(
        &self,
        orders: Vec<Order>,
    ) -> Result<Vec<(Order, Standing)>, PayoutError> {
        let look_up = |order: Order| async move {
            let standing = order.address.standing(self.clock.rpc()).await?;
            Ok((order, standing))
        };
        stream::iter(orders).map(look_up).buffered(CONCURRENT_LOOKUPS).try_collect().await
    }

    /// Signs, stores and only then sends.
    async fn send(
        &self,
        signer: &dyn EnvelopeSigner,
        batch: PayoutBatch<'_>,
        orders: Vec<Order>,
    ) -> Result<Ending, PayoutError> {
        let now = self.clock.refresh().await?;
        let planned = batch.plan(valid_until(now.closed_at)).await?;
        let signed = planned.sign(self.clock.rpc().network(), &[signer]).await;
        let signed = signed.map_err(chain::PayoutError::from)?;
        let (hash, payouts) = (signed.hash(), orders.len());
        let transfer = self.store(signed, now.sequence, orders).await?;
        tracing::info!(%hash, payouts, "sending");
        self.follow(transfer).await
    }
}

impl Skipped {
    pub(super) fn because(order: &Order, error: &PayoutError) -> Self {
        Self::new(&order.payee, order.amount, error.code().1, Causes(error).to_string())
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
