//! Moving money out of the wallet: plan, store, send.

mod error;
mod order;
mod outbox;
mod plan;

use stellar_agent_chain::{Conclusion, EnvelopeSigner, Settlement, conclude, valid_until};
pub use stellar_agent_chain::{InvalidReceiver, Receiver};
use stellar_agent_protocol::AccountId;

pub use self::error::SendError;
pub use self::order::{Asset, Memo, SendOrder};
use self::outbox::{End, Outbox, Pending};
pub use self::plan::SendPlan;
use crate::{Owner, PaymentClient, Wallet};

/// Sends from one account, one transfer at a time.
///
/// A transaction is on disk before the network sees it, so any future here can be dropped:
/// [`finish`](Self::finish) takes it from there, and never signs.
#[derive(Debug, Clone)]
pub struct Sender {
    wallet: Wallet,
    client: PaymentClient,
    from: AccountId,
    outbox: Outbox,
}

/// A transfer that the chain has confirmed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sent {
    /// What was sent.
    pub order: SendOrder,
    /// Where it is on the chain.
    pub settlement: Settlement,
}

impl Wallet {
    /// Sends from `from`, over `client`'s connection to the chain.
    pub async fn sender(
        &self,
        client: &PaymentClient,
        from: AccountId,
    ) -> Result<Sender, SendError> {
        client.clock().await?;
        let outbox = Outbox::open(self.home(), client.rpc.network(), from).await?;
        Ok(Sender { wallet: self.clone(), client: client.clone(), from, outbox })
    }
}

impl Sender {
    /// Sees an interrupted send through, if there is one, and returns it if it landed.
    ///
    /// Through [another node](crate::Connection::rpc) than the owner's, it stays unfinished.
    pub async fn finish(&self) -> Result<Option<Sent>, SendError> {
        let Some(pending) = self.outbox.pending().await? else { return Ok(None) };
        match self.follow(pending).await {
            Err(SendError::Expired | SendError::Refused(_)) => Ok(None),
            ended => ended.map(Some),
        }
    }

    /// Checks that the wallet can send `order`, and that the receiver can receive it.
    ///
    /// An order equal to one of the last 24 hours is taken for a repeat, unless `again`.
    pub async fn plan(&self, order: SendOrder, again: bool) -> Result<SendPlan, SendError> {
        self.outbox.check(&order, again).await?;
        if self.wallet.policy().await?.blocked_payees.contains(&order.to.holder()) {
            return Err(SendError::Blocked(order.to.holder()));
        }
        SendPlan::new(&self.client.rpc, self.from, order, again).await
    }

    /// Signs, stores and sends the plan, and waits until the chain decides. The policy's limits
    /// do not apply: this is the owner's way to take money out.
    pub async fn send(
        &self,
        plan: SendPlan,
        signer: &dyn EnvelopeSigner,
        owner: Option<&Owner>,
    ) -> Result<Sent, SendError> {
        self.wallet.require_owner(owner).await?;
        let (rpc, now) = (&self.client.rpc, self.client.clock().await?.refresh().await?);
        let account = rpc.account(plan.from).await?.ok_or(SendError::Unfunded(plan.from))?;
        // Another node must not make the transaction last, or shorten the history that the owner's
        // node needs to call it expired.
        let (settings, node) = (self.wallet.settings().await?, self.client.node.as_deref());
        let (earliest, _) = settings.time_bounds(node, now.closed_at);
        let since_ledger = if settings.doubts(node) { 0 } else { now.sequence };
        let unsigned = plan.transaction(account.next_sequence(), valid_until(earliest));
        let transaction = unsigned.sign(rpc.network(), &[signer]).await?;
        let pending = Pending { order: plan.order, transaction, since_ledger };
        self.outbox.store(&pending, plan.again).await?;
        self.follow(pending).await
    }

    async fn follow(&self, pending: Pending) -> Result<Sent, SendError> {
        let Pending { order, transaction, since_ledger } = pending;
        let (clock, hash) = (self.client.clock().await?, transaction.hash());
        let (end, result) = match conclude(clock, &transaction, since_ledger).await {
            Conclusion::Sent(settlement) => (End::Sent, Ok(Sent { order, settlement })),
            Conclusion::Refused(reason) => (End::NotSent, Err(SendError::Refused(reason))),
            Conclusion::Expired => (End::NotSent, Err(SendError::Expired)),
            Conclusion::Forgotten => (End::Forgotten, Err(SendError::Forgotten(hash))),
            Conclusion::Unknown => return Err(SendError::Unknown(hash)),
        };
        // The send stays pending, so nothing else is signed until the owner's node has been asked.
        if self.client.doubts_its_node().await? {
            return result.or(Err(SendError::OtherNode(hash)));
        }
        self.outbox.end(hash, end).await?;
        result
    }
}
