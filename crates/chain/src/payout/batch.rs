//! As many payouts as one transaction can carry.

use stellar_agent_protocol::{AccountId, Amount, Timestamp};

use super::{HIGHEST_TRANSFER_FEE, PayoutError, Receiver, Standing};
use crate::convert::usdc_asset;
use crate::{Holdings, Rpc, TransactionBuilder, bid, stroops, xdr};

/// Payouts from one account that all land, or all fail. Operation `n` is the `n`th one added.
#[derive(Debug, Clone)]
pub struct PayoutBatch<'a> {
    rpc: &'a Rpc,
    from: AccountId,
    holdings: Holdings,
    memo: xdr::Memo,
    available: Amount,
    operations: Vec<xdr::Operation>,
    is_call: bool,
}

impl<'a> PayoutBatch<'a> {
    /// The most operations that the network takes in a transaction.
    pub const CAPACITY: usize = 100;

    /// Starts from what `from` holds now. The memo is left out of a payout to a contract.
    pub async fn start(
        rpc: &'a Rpc,
        from: AccountId,
        memo: xdr::Memo,
    ) -> Result<Self, PayoutError> {
        let holdings = Holdings::of(rpc, from).await?.ok_or(PayoutError::Unfunded(from))?;
        let available = holdings.usdc();
        Ok(Self { rpc, from, holdings, memo, available, operations: Vec::new(), is_call: false })
    }

    /// Whether `to` can join. A contract is paid by a call, which must be alone.
    pub fn has_room_for(&self, to: &Receiver) -> bool {
        let shares = !self.is_call && matches!(to, Receiver::Account(_));
        self.operations.is_empty() || (shares && self.operations.len() < Self::CAPACITY)
    }

    /// Adds a payout for which there [is room](Self::has_room_for). An error changes nothing.
    pub fn add(
        &mut self,
        to: &Receiver,
        standing: &Standing,
        amount: Amount,
    ) -> Result<(), PayoutError> {
        let (from, available, network) = (self.from, self.available, self.rpc.network());
        if let Some(obstacle) = to.obstacle(network, standing, amount, &self.memo) {
            return Err(PayoutError::CannotReceive(to.holder(), obstacle));
        }
        let units = i64::try_from(amount.units()).ok().filter(|_| amount <= available);
        let units = units.ok_or(PayoutError::Insufficient { from, available })?;
        self.operations.push(to.payment(network, from, usdc_asset(network), units));
        self.available = available.saturating_sub(amount);
        self.is_call |= matches!(to, Receiver::Contract(_));
        Ok(())
    }

    /// Gives the transaction, ready to sign, if the account can pay its fee.
    pub async fn plan(self, valid_until: Timestamp) -> Result<TransactionBuilder, PayoutError> {
        let builder = TransactionBuilder::new(self.from, self.holdings.next_sequence, valid_until)
            .inclusion_fee(bid(self.rpc, self.is_call).await?);
        let builder = self.operations.into_iter().fold(builder, TransactionBuilder::operation);
        let builder =
            if self.is_call { builder.simulate(self.rpc).await? } else { builder.memo(self.memo) };
        match stroops(builder.build()?.fee.into()) {
            fee if fee > HIGHEST_TRANSFER_FEE => Err(PayoutError::HighFee(fee)),
            fee if fee > self.holdings.spendable_xlm => Err(PayoutError::NoFee(self.from, fee)),
            _ => Ok(builder),
        }
    }
}
