use stellar_agent_chain::{
    Conclusion, Keypair, Payout, PayoutError, Receiver, RefundQuery, Transfer, conclude,
    refund_memo, valid_until, xdr,
};
use stellar_agent_protocol::{Address, Amount, JobId, Timestamp};

use crate::support::{NETWORK, World};

/// A registry: any contract can hold USDC.
const CONTRACT: &str = "CDE3K4COIAGWNNJQQLL26SYI3KBJF5FUDHXG5FA6GYDJCG7T5V7FIWZH";
const AMOUNT: Amount = Amount::from_units(7);

#[tokio::test]
async fn every_kind_of_address_is_paid_once_and_can_confirm_it() {
    let world = World::ticking().await;
    let (clock, from, payee) = (world.clock().await, world.payer.account(), world.payee.account());
    let muxed = xdr::MuxedAccountMed25519 { id: 7, ed25519: xdr::Uint256(payee.0) };
    let muxed = Receiver::Account(xdr::MuxedAccount::MuxedEd25519(muxed));
    for to in [Address::from(payee).into(), muxed, CONTRACT.parse().unwrap()] {
        let (job, holder, since) = (JobId::random(), to.holder(), clock.latest());
        let before = world.rpc.usdc_balance(holder).await.unwrap();
        let payout = Payout { from, to, amount: AMOUNT, memo: refund_memo(job) };
        let planned = payout.plan(&world.rpc, valid_until(since.closed_at)).await.unwrap();
        let signed = planned.sign(NETWORK, &[&world.payer]).await.unwrap();

        let first = conclude(&clock, &signed, since.sequence).await;
        assert_eq!(conclude(&clock, &signed, since.sequence).await, first);
        let Conclusion::Sent(landed) = first else { panic!("{first:?}") };
        assert_eq!(world.rpc.usdc_balance(holder).await.unwrap().checked_sub(before), Some(AMOUNT));

        let payment =
            Transfer { asset: NETWORK.usdc(), from: holder, to: from.into(), amount: AMOUNT };
        let query = RefundQuery { job, payment, paid_at: since.closed_at };
        assert_eq!(query.confirm(&world.rpc, signed.hash()).await.unwrap(), Ok(landed));
        let paid_later = RefundQuery { paid_at: Timestamp::MAX, ..query };
        assert!(paid_later.confirm(&world.rpc, signed.hash()).await.unwrap().is_err());
    }
}

#[tokio::test]
async fn money_is_not_sent_where_it_would_be_lost() {
    let world = World::ticking().await;
    let nobody = Keypair::random().account().into();
    for to in [nobody, Address::Contract([7; 32]), NETWORK.usdc(), NETWORK.usdc_issuer().into()] {
        let (from, memo) = (world.payer.account(), xdr::Memo::None);
        let payout = Payout { from, to: to.into(), amount: AMOUNT, memo };
        let refused = payout.plan(&world.rpc, Timestamp::MAX).await.err();
        assert!(matches!(refused, Some(PayoutError::CannotReceive(..))), "{to}: {refused:?}");
    }
}
