//! Paying with a key: one transaction, from its batch to the chain's verdict.

use std::slice;

use futures_util::{StreamExt, TryStreamExt, stream};
use stellar_agent_chain::{
    self as chain, EnvelopeSigner, PayoutBatch, Standing, valid_until, xdr::Memo,
};

use super::{
    Payout, PayoutError, Payouts, Request, due::Decision, record::Order, transfer::Ending,
    unbooked::Unbooked,
};

/// Tries in a row that pay nobody and blame nobody. Each can lose to another sender.
pub(super) const MAX_TRIES: u32 = 8;
/// Payees that the node is asked about at once.
const CONCURRENT_LOOKUPS: usize = 8;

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

    /// A memo of ours would satisfy an exchange's demand for one, and lose the money there.
    pub(super) async fn batch(
        &self,
        signer: &dyn EnvelopeSigner,
    ) -> Result<PayoutBatch<'_>, PayoutError> {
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
    pub(super) async fn send(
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
