//! Checking an order against the chain, with nothing signed.

use stellar_agent_chain::convert::usdc_asset;
use stellar_agent_chain::{
    BASE_RESERVE, HIGHEST_TRANSFER_FEE, Holdings, Rpc, Standing, TransactionBuilder, bid,
    operation, stroops, xdr,
};
use stellar_agent_protocol::{AccountId, Address, Amount, Network, Timestamp};

use super::{Asset, Receiver, SendError, SendOrder};

/// An order that the chain would accept now. Show it, then [send](super::Sender::send) it.
#[derive(Debug, Clone)]
pub struct SendPlan {
    pub(super) order: SendOrder,
    pub(super) from: AccountId,
    pub(super) again: bool,
    bid: u32,
    draft: xdr::Transaction,
}

impl SendPlan {
    /// What will be sent.
    pub fn order(&self) -> &SendOrder {
        &self.order
    }

    /// The most XLM that the network will charge.
    pub fn max_fee(&self) -> Amount {
        stroops(self.draft.fee.into())
    }

    /// Whether the receiver's account is new, and made by this send.
    pub fn creates_account(&self) -> bool {
        matches!(self.draft.operations[0].body, xdr::OperationBody::CreateAccount(_))
    }

    pub(super) async fn new(
        rpc: &Rpc,
        from: AccountId,
        order: SendOrder,
        again: bool,
    ) -> Result<Self, SendError> {
        let is_contract = matches!(order.to, Receiver::Contract(_));
        let (holdings, standing, bid) = tokio::try_join!(
            Holdings::of(rpc, from),
            order.to.standing(rpc),
            bid(rpc, is_contract)
        )?;
        let holdings = holdings.ok_or(SendError::Unfunded(from))?;
        check_order(&order, from, rpc.network())?;
        check_receiver(&order, standing)?;
        let units = check_funds(&order, &holdings, stroops(bid.into()))?;

        let memo = order.memo.as_ref().map_or(Ok(xdr::Memo::None), super::Memo::to_xdr)?;
        let builder = TransactionBuilder::new(from, holdings.next_sequence, Timestamp::MAX)
            .inclusion_fee(bid)
            .memo(memo);
        let asset = match order.asset {
            Asset::Usdc => usdc_asset(rpc.network()),
            Asset::Xlm => xdr::Asset::Native,
        };
        let builder = builder.operation(match order.to.holder() {
            Address::Account(key) if !standing.exists => {
                operation::create_account(AccountId(key), units)
            }
            _ => order.to.payment(rpc.network(), from, asset, units),
        });
        let builder = if is_contract { builder.simulate(rpc).await? } else { builder };
        let plan = Self { order, from, again, bid, draft: builder.build()? };
        if plan.max_fee() > HIGHEST_TRANSFER_FEE {
            return Err(SendError::HighFee(plan.max_fee()));
        }
        check_funds(&plan.order, &holdings, plan.max_fee())?;
        Ok(plan)
    }

    /// The transaction as planned, however long a person took to agree to it.
    pub(super) fn transaction(&self, sequence: i64, valid_until: Timestamp) -> TransactionBuilder {
        let builder = TransactionBuilder::new(self.from, sequence, valid_until)
            .inclusion_fee(self.bid)
            .memo(self.draft.memo.clone())
            .operation(self.draft.operations[0].clone());
        match &self.draft.ext {
            xdr::TransactionExt::V0 => builder,
            xdr::TransactionExt::V1(resources) => builder.resources(resources.clone()),
        }
    }
}

fn check_order(order: &SendOrder, from: AccountId, network: Network) -> Result<(), SendError> {
    let to = order.to.holder();
    if order.amount == Amount::ZERO {
        Err(SendError::Nothing)
    } else if to == from.into() {
        Err(SendError::ToItself)
    } else if order.to.is_asset(network) {
        Err(SendError::ToAsset(to))
    } else if order.memo.is_some() && to.account().is_none() {
        Err(SendError::MemoToContract)
    } else {
        Ok(())
    }
}

fn check_receiver(order: &SendOrder, standing: Standing) -> Result<(), SendError> {
    let (to, is_muxed) = (order.to.holder(), order.to.is_muxed());
    if !standing.exists {
        let covers_reserve = order.asset == Asset::Xlm && order.amount >= stroops(2 * BASE_RESERVE);
        let can_create = covers_reserve && to.account().is_some() && !is_muxed;
        return can_create.then_some(()).ok_or(SendError::NoReceiver(to));
    }
    if standing.requires_memo && order.memo.is_none() && !is_muxed {
        return Err(SendError::MemoRequired);
    }
    let obstacle = standing.usdc_obstacle(order.amount).filter(|_| order.asset == Asset::Usdc);
    obstacle.map_or(Ok(()), |obstacle| Err(SendError::CannotReceive(to, obstacle)))
}

/// Gives the amount as operations write it.
fn check_funds(order: &SendOrder, holdings: &Holdings, fee: Amount) -> Result<i64, SendError> {
    let xlm = holdings.spendable_xlm.checked_sub(fee).ok_or(SendError::NoFee(fee))?;
    let available = if order.asset == Asset::Xlm { xlm } else { holdings.usdc() };
    let units = i64::try_from(order.amount.units()).ok().filter(|_| order.amount <= available);
    units.ok_or(SendError::Insufficient { asset: order.asset, available })
}

#[cfg(test)]
mod tests {
    use stellar_agent_chain::Trustline;

    use super::super::Memo;
    use super::*;

    fn order(to: xdr::MuxedAccount, memo: Option<Memo>) -> SendOrder {
        let amount = Amount::from_units(5);
        SendOrder { to: Receiver::Account(to), amount, asset: Asset::Usdc, memo }
    }

    fn standing(requires_memo: bool, balance: u64) -> Standing {
        let (balance, limit) = (Amount::from_units(balance), Amount::from_units(10));
        Standing {
            exists: true,
            requires_memo,
            trustline: Some(Trustline::Ready { balance, limit }),
        }
    }

    const PLAIN: xdr::MuxedAccount = xdr::MuxedAccount::Ed25519(xdr::Uint256([1; 32]));

    #[test]
    fn an_exchange_gets_a_memo_or_a_customer_number() {
        let muxed = xdr::MuxedAccountMed25519 { id: 7, ed25519: xdr::Uint256([1; 32]) };
        let check = |to, memo| check_receiver(&order(to, memo), standing(true, 0));
        assert!(matches!(check(PLAIN, None), Err(SendError::MemoRequired)));
        assert!(check(PLAIN, Some(Memo::Id(7))).is_ok());
        assert!(check(xdr::MuxedAccount::MuxedEd25519(muxed), None).is_ok());
    }

    #[test]
    fn a_trustline_takes_up_to_its_limit() {
        let check = |balance| check_receiver(&order(PLAIN, None), standing(false, balance));
        assert!(check(5).is_ok());
        assert!(matches!(check(6), Err(SendError::CannotReceive(..))));
    }
}
