//! Payments that the chain shows and the books do not.

use serde_json::json;
use stellar_agent_chain::{Keypair, Receiver, convert::usdc_asset};

use super::{Business, column, muxed};
use crate::world::usd;

#[tokio::test]
async fn a_provider_that_may_have_been_paid_waits_until_the_payment_is_booked() {
    let it = Business::with_key().await;
    let account = it.world.payee().await;
    let paid = it.earner_at("paid", "2", &muxed(account, 1)).await;
    it.earner_at("neighbour", "20", &muxed(account, 2)).await;
    // More than the books say it is owed, as when they have lost sales too.
    let hash = it.pay_by_hand(&paid.payout_address, &["3.2"]).await;

    let preview = it.node.operate("payouts/sweep", json!({ "dry_run": true })).await.ok();
    let sweep = it.sweep().await;
    assert_eq!(column(&sweep["paid"], "provider_id"), ["neighbour"]);
    assert_eq!(column(&sweep["skipped"], "reason"), ["payment_not_booked"]);
    assert_eq!(preview["skipped"], sweep["skipped"]);
    let refusal = it.payouts(&paid, "/execute", json!({})).await;
    assert!(refusal.refused(409, "payment_not_booked").contains(&hash.to_string()));

    let payout = it.create(&paid, 160).await;
    it.end(&payout, "confirm", json!({ "tx_hash": hash, "paid_earlier": true })).await.ok();
    it.assert_sound().await;
    it.sell(&paid).await;
    assert_eq!(it.sweep().await["paid_minor"], 160);
}

#[tokio::test]
async fn a_payment_that_was_no_payout_is_named_once() {
    let it = Business::with_key().await;
    let member = it.earner("acme", "10").await;
    let gift = it.pay_by_hand(&member.payout_address, &["1"]).await;
    let named = json!({ "unrelated_tx_hashes": [gift] });
    assert_eq!(it.node.operate("payouts/sweep", named).await.ok()["paid_minor"], 800);
    it.sell(&member).await;
    assert_eq!(it.sweep().await["paid_minor"], 800);
    it.assert_sound().await;
}

#[tokio::test]
async fn a_payment_that_waits_to_be_confirmed_holds_up_nothing() {
    let it = Business::with_key().await;
    let member = it.earner("acme", "10").await;
    it.create(&member, 100).await;
    it.pay_by_hand(&member.payout_address, &["1"]).await;
    assert_eq!(it.sweep().await["paid_minor"], 700);
    assert_eq!(it.received(&member), usd("8"));
}

#[tokio::test]
async fn a_payout_that_an_outside_wallet_paid_is_not_cancelled() {
    let it = Business::without_key().await;
    let (member, wallet) = (it.earner("acme", "2").await, Keypair::random());
    it.world.devnet.fund(wallet.account(), usd("5")).await.unwrap();
    let payout = it.create(&member, 100).await;
    let (network, to) = (it.world.devnet.network(), member.payout_address.parse::<Receiver>());
    let payment = to.unwrap().payment(network, wallet.account(), usdc_asset(network), 10_000_000);
    let hash = it.submit(&wallet, vec![payment]).await;
    it.end(&payout, "cancel", json!({})).await.refused(409, "payout_looks_paid");
    it.end(&payout, "confirm", json!({ "tx_hash": hash })).await.ok();
}
