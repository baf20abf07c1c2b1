//! The built-in facilitator.

use std::collections::HashSet;

use futures_util::future::join_all;
use serde_json::{Value, json};
use stellar_agent_devnet::Devnet;

use crate::support::*;

fn settlement(payer: &Key, payee: &Key, nonce: i64) -> String {
    let signed = payer.authorize(transfer(payer, payee.address(), 1), nonce, 10);
    let tx = Transaction { operations: list([signed]), ..Transaction::default() };
    let terms = json!({
        "scheme": "exact",
        "network": "stellar:testnet",
        "amount": "1",
        "asset": usdc_contract().to_string(),
        "payTo": payee.id(),
        "maxTimeoutSeconds": 300,
        "extra": { "areFeesSponsored": true },
    });
    let payload = json!({ "transaction": encode(&signed_by(&tx, &[])) });
    let payment = json!({ "x402Version": 2, "accepted": terms, "payload": payload });
    json!({ "x402Version": 2, "paymentPayload": payment, "paymentRequirements": terms }).to_string()
}

#[tokio::test]
async fn two_hundred_payments_settle_in_one_ledger() {
    const PAYMENTS: usize = 200;
    let (net, [payer, payee]) = Net::start(Devnet::builder().manual_ledgers()).await;
    let settle =
        |nonce| net.request("POST", "/facilitator/settle", settlement(&payer, &payee, nonce));
    let mut replies = Box::pin(join_all((0..PAYMENTS as i64).map(settle)));
    tokio::select! {
        () = net.devnet.wait_for_pending(PAYMENTS) => {}
        early = &mut replies => panic!("answered before any ledger: {:?}", early[0]),
    }
    let ledger = net.devnet.close_ledger();

    let hashes: HashSet<Value> =
        replies.await.into_iter().map(|(_, it)| it["transaction"].clone()).collect();
    let transfers = net.devnet.transfers();
    assert_eq!(hashes, transfers.iter().map(|it| json!(it.hash)).collect());
    assert!(transfers.iter().all(|it| it.ledger == ledger));
    assert_eq!(net.usdc(&payee), 100 * USDC + PAYMENTS as i64);
    assert_eq!(net.devnet.rpc_requests(), 0);
}

#[tokio::test]
async fn no_channels_means_no_facilitator() {
    let (net, []) = Net::start(manual()).await;
    assert_eq!(net.get("/facilitator/supported").await.0, 404);
}
