use std::time::Duration;

use stellar_agent_chain::convert::usdc_asset;
use stellar_agent_chain::{
    BASE_FEE, Keypair, Outcome, SignedTransaction, TransactionBuilder, Trustline, operation,
    resubmit, submit, xdr,
};
use stellar_agent_protocol::{Amount, Timestamp};

use crate::support::{NETWORK, World};

async fn send_usdc(world: &World, units: i64) -> SignedTransaction {
    let payment = operation::payment(world.payee.account(), usdc_asset(NETWORK), units);
    let builder = world.builder(&world.payer).await.operation(payment);
    builder.sign(NETWORK, &[&world.payer]).await.unwrap()
}

#[track_caller]
fn assert_landed(outcome: Outcome, transaction: &SignedTransaction) {
    let Outcome::Landed { settlement, fee_charged, .. } = outcome else { panic!("{outcome:?}") };
    assert_eq!(settlement.transaction, transaction.hash());
    assert!((1..=transaction.max_fee()).contains(&fee_charged));
}

#[tokio::test]
async fn a_new_wallet_is_created_trusts_usdc_and_buys_some() {
    let world = World::ticking().await;
    let (clock, wallet, usdc) = (world.clock().await, Keypair::random(), usdc_asset(NETWORK));
    let account = wallet.account();
    assert_eq!(world.rpc.trustline(account).await.unwrap(), Trustline::NoAccount);

    let create = operation::create_account(account, 1_000_000_000);
    let trust = operation::on_behalf_of(account, operation::change_trust(usdc.clone(), 500));
    let buy = operation::path_payment(xdr::Asset::Native, 1_000_000, account, usdc, 70);
    let builder =
        world.builder(&world.payer).await.operation(create).operation(trust).operation(buy);
    let transaction = builder.sign(NETWORK, &[&world.payer, &wallet]).await.unwrap();
    assert_landed(submit(&clock, &transaction).await, &transaction);

    let (balance, limit) = (Amount::from_units(70), Amount::from_units(500));
    assert_eq!(world.rpc.trustline(account).await.unwrap(), Trustline::Ready { balance, limit });
}

#[tokio::test]
async fn the_same_bytes_are_resent_through_every_kind_of_loss() {
    let world = World::ticking().await;
    let (clock, faults) = (world.clock().await, world.devnet.faults());
    let losses: [&dyn Fn(); 4] = [
        &|| faults.try_again_later(2),
        &|| faults.drop_next_transactions(2),
        &|| faults.delay_next_transactions(1, 3),
        &|| faults.lose_next_send_replies(3),
    ];
    for lose in losses {
        let transaction = send_usdc(&world, 1).await;
        lose();
        assert_landed(submit(&clock, &transaction).await, &transaction);
    }
    assert_eq!(world.devnet.usdc_balance(world.payee.account()), Amount::from_units(4));
}

#[tokio::test]
async fn a_stored_transaction_is_resumed_without_a_second_effect() {
    let world = World::ticking().await;
    let clock = world.clock().await;
    let since = clock.latest().sequence;
    let (sent, rival) = (send_usdc(&world, 1).await, send_usdc(&world, 2).await);
    // Somebody else's wrapper lands it.
    let bumped = sent.fee_bump(&world.payee, BASE_FEE).await.unwrap();
    assert_landed(submit(&clock, &bumped).await, &bumped);

    let stored = SignedTransaction::from_base64(NETWORK, &sent.to_base64()).unwrap();
    assert_landed(resubmit(&clock, &stored, since).await, &bumped);
    assert_eq!(resubmit(&clock, &rival, since).await, Outcome::NeverLands);
    let refused = submit(&clock, &rival).await;
    assert!(matches!(&refused, Outcome::Rejected(why) if why.is_bad_sequence()), "{refused:?}");
    assert_eq!(world.devnet.usdc_balance(world.payee.account()), Amount::from_units(1));

    world.devnet.wait_for_ledger(world.devnet.latest_ledger() + 3).await;
    world.devnet.faults().history(2);
    assert_eq!(resubmit(&clock, &stored, since).await, Outcome::Unknown);
}

#[tokio::test]
async fn a_failure_in_a_ledger_names_its_operation() {
    let world = World::ticking().await;
    let outcome = submit(&world.clock().await, &send_usdc(&world, i64::MAX / 2).await).await;
    let Outcome::Failed { reason, fee_charged, .. } = outcome else { panic!("{outcome:?}") };
    assert!(reason.to_string().contains("Underfunded"), "{reason}");
    assert_eq!(fee_charged, i64::from(BASE_FEE));
}

#[tokio::test]
async fn an_outbid_transaction_never_lands_once_its_time_bound_has_passed() {
    let world = World::ticking().await;
    let (clock, transaction) = (world.clock().await, send_usdc(&world, 1).await);
    world.devnet.faults().fee_floor(10 * BASE_FEE);
    let time_passes = async {
        world.devnet.wait_for_pending(1).await;
        world.devnet.advance_time(Duration::from_secs(601));
    };
    assert_eq!(tokio::join!(submit(&clock, &transaction), time_passes).0, Outcome::NeverLands);
}

#[test]
fn a_transaction_needs_an_operation_and_a_time_bound() {
    let account = Keypair::random().account();
    assert!(TransactionBuilder::new(account, 1, Timestamp::now()).build().is_err());
    let unbounded = TransactionBuilder::new(account, 1, Timestamp::UNIX_EPOCH);
    assert!(unbounded.operation(operation::create_account(account, 1)).build().is_err());
}
