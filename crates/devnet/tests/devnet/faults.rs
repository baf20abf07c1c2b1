//! Injected faults.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn ledgers_close_while_the_rpc_is_down() {
    let (net, [source]) = Net::start(manual()).await;
    let envelope = source.sign(&net.trivial(&source).await);
    net.queue(&envelope).await;
    net.devnet.faults().rpc_down(true);
    net.devnet.close_ledger();
    assert_eq!(net.raw("getHealth", Value::Null).await.0, 503);
    net.devnet.faults().rpc_down(false);
    assert_eq!(net.status(&envelope).await, "SUCCESS");
    assert_eq!(net.devnet.rpc_requests(), 4);
}

#[tokio::test]
async fn an_rpc_that_is_behind_shows_one_consistent_past() {
    let (net, [source]) = Net::start(manual()).await;
    let tx = net.trivial(&source).await;
    net.land(&source.sign(&tx)).await;
    net.devnet.close_ledger();
    net.devnet.faults().rpc_behind(2);
    let found = net.find(&source.sign(&tx)).await;
    assert_eq!(json!([found["status"], found["latestLedger"]]), json!(["NOT_FOUND", 1]));
    assert_eq!(net.account(&source).await.seq_num.0, tx.seq_num.0 - 1);
    assert_eq!(net.rpc("getEvents", json!({ "startLedger": 1 })).await["events"], json!([]));
    let rival = Transaction { fee: tx.fee + 1, ..tx.clone() };
    assert_eq!(net.refusal(&source.sign(&rival)).await, Code::TxBadSeq);
    net.devnet.close_ledger();
    assert_eq!(net.status(&source.sign(&tx)).await, "SUCCESS");
}

#[tokio::test]
async fn a_short_history_hides_transactions_until_it_is_lifted() {
    let (net, [source]) = Net::start(manual()).await;
    let envelope = source.sign(&net.trivial(&source).await);
    net.land(&envelope).await;
    net.devnet.close_ledger();
    net.devnet.faults().history(1);
    let found = net.find(&envelope).await;
    assert_eq!(json!([found["status"], found["oldestLedger"]]), json!(["NOT_FOUND", 3]));
    net.devnet.faults().history(None);
    assert_eq!(net.status(&envelope).await, "SUCCESS");
}

#[tokio::test]
async fn a_submission_can_be_deferred_dropped_delayed_or_left_unanswered() {
    let (net, [source]) = Net::start(manual()).await;
    let faults = net.devnet.faults();
    let envelope = source.sign(&net.trivial(&source).await);
    faults.try_again_later(1);
    faults.drop_next_transactions(1);
    faults.delay_next_transactions(1, 6);
    assert_eq!(net.send(&envelope).await["status"], "TRY_AGAIN_LATER");
    assert_eq!(net.land(&envelope).await["status"], "NOT_FOUND");

    faults.lose_next_send_replies(1);
    assert_eq!(
        net.raw("sendTransaction", json!({ "transaction": encode(&envelope) })).await.0,
        504
    );
    net.devnet.close_ledgers(6);
    assert_eq!(net.send(&envelope).await["status"], "DUPLICATE");
    net.devnet.close_ledger();
    assert_eq!(net.status(&envelope).await, "SUCCESS");
}
