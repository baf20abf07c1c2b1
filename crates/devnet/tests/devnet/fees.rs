//! The auction for a ledger's room.

use serde_json::{Value, json};

use crate::support::*;

async fn bid(net: &Net, source: &Key, fee: u32) -> TransactionEnvelope {
    let envelope = source.sign(&Transaction { fee, ..net.trivial(source).await });
    net.queue(&envelope).await;
    envelope
}

#[tokio::test]
async fn a_full_ledger_takes_the_highest_bids_at_the_lowest_winning_price() {
    let (net, [low, middle, high]) = Net::start(manual().ledger_capacity(2)).await;
    let low = bid(&net, &low, 150).await;
    let winners = [bid(&net, &middle, 300).await, bid(&net, &high, 9_000).await];
    net.devnet.close_ledger();
    assert_eq!(net.status(&low).await, "NOT_FOUND");
    for winner in &winners {
        assert_eq!(fee_charged(&net.find(winner).await), 300);
    }
    net.devnet.close_ledger();
    assert_eq!(fee_charged(&net.find(&low).await), 100);

    let stats = net.rpc("getFeeStats", Value::Null).await;
    let figures = ["min", "p30", "p40", "mode", "max", "transactionCount"];
    let figures = figures.map(|name| &stats["inclusionFee"][name]);
    assert_eq!(json!(figures), json!(["100", "100", "300", "300", "300", "3"]));
    assert_eq!(stats["sorobanInclusionFee"]["transactionCount"], "0");
    net.devnet.close_ledgers(10);
    assert_eq!(net.rpc("getFeeStats", Value::Null).await["inclusionFee"]["transactionCount"], "0");
}

#[tokio::test]
async fn soroban_fee_stats_leave_out_the_resource_fee() {
    let (net, [payer]) = Net::start(manual()).await;
    net.run(&payer, host_call(HostFunction::InvokeContract(transfer(&payer, payer.address(), 1))))
        .await;
    assert_eq!(net.rpc("getFeeStats", Value::Null).await["sorobanInclusionFee"]["max"], "100");
}

#[tokio::test]
async fn under_fee_pressure_a_low_bid_is_dropped_and_then_turned_away_for_a_while() {
    let (net, [cheap, generous]) = Net::start(manual()).await;
    net.devnet.faults().fee_floor(5_000);
    let (cheap, generous) = (bid(&net, &cheap, 4_999).await, bid(&net, &generous, 8_000).await);
    net.devnet.close_ledgers(3);
    assert_eq!(fee_charged(&net.find(&generous).await), 5_000);
    assert_eq!(net.rpc("getFeeStats", Value::Null).await["sorobanInclusionFee"]["p50"], "5000");
    assert_eq!(net.send(&cheap).await["status"], "DUPLICATE");

    net.devnet.close_ledger();
    net.devnet.faults().clear();
    assert_eq!((net.devnet.pending(), net.status(&cheap).await), (0, json!("NOT_FOUND")));
    net.devnet.close_ledgers(9);
    assert_eq!(net.send(&cheap).await["status"], "TRY_AGAIN_LATER");
    net.devnet.close_ledger();
    assert_eq!(fee_charged(&net.land(&cheap).await), 100);
}
