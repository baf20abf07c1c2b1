//! What gets into the queue.

use std::time::Duration;

use serde_json::json;
use stellar_agent_protocol::Timestamp;

use crate::support::*;

fn within(min: i64, max: i64) -> Preconditions {
    let (min_time, max_time) = (TimePoint(min as u64), TimePoint(max as u64));
    Preconditions::Time(TimeBounds { min_time, max_time })
}

#[tokio::test]
async fn an_invalid_transaction_is_refused_with_the_networks_code() {
    let (net, [source, other]) = Net::start(manual()).await;
    let tx = net.trivial(&source).await;
    let with = |change: &dyn Fn(&mut Transaction)| {
        let mut tx = tx.clone();
        change(&mut tx);
        source.sign(&tx)
    };
    let now = Timestamp::now().as_second();
    let ledgers = |min_ledger, max_ledger| {
        let ledger_bounds = Some(LedgerBounds { min_ledger, max_ledger });
        Preconditions::V2(PreconditionsV2 { ledger_bounds, ..Default::default() })
    };
    for (envelope, code) in [
        (signed_by(&tx, &[]), Code::TxBadAuth),
        (other.sign(&tx), Code::TxBadAuth),
        (signed_by(&tx, &[&source, &other]), Code::TxBadAuthExtra),
        (with(&|tx| tx.seq_num.0 += 1), Code::TxBadSeq),
        (with(&|tx| tx.seq_num.0 -= 1), Code::TxBadSeq),
        (with(&|tx| tx.seq_num.0 = i64::MIN), Code::TxBadSeq),
        (with(&|tx| tx.fee = 99), Code::TxInsufficientFee),
        (with(&|tx| tx.operations = list([])), Code::TxMissingOperation),
        (with(&|tx| tx.cond = within(0, now - 5)), Code::TxTooLate),
        (with(&|tx| tx.cond = within(now + 3600, 0)), Code::TxTooEarly),
        (with(&|tx| tx.cond = ledgers(3, 0)), Code::TxTooEarly),
        (with(&|tx| tx.cond = ledgers(0, 2)), Code::TxTooLate),
        (with(&|tx| tx.source_account = Key::new(9).account().into()), Code::TxNoAccount),
    ] {
        assert_eq!(net.refusal(&envelope).await, code);
    }
    let TransactionEnvelope::Tx(mut altered) = source.sign(&tx) else { unreachable!() };
    altered.tx.fee += 1;
    assert_eq!(net.refusal(&TransactionEnvelope::Tx(altered)).await, Code::TxBadAuth);
    assert_eq!(net.land(&source.sign(&tx)).await["status"], "SUCCESS");
}

#[tokio::test]
async fn an_applied_transaction_is_turned_away_for_ten_ledgers_and_then_refused() {
    let (net, [source]) = Net::start(manual()).await;
    let envelope = source.sign(&net.trivial(&source).await);
    net.land(&envelope).await;
    net.devnet.close_ledgers(9);
    assert_eq!(net.send(&envelope).await["status"], "TRY_AGAIN_LATER");
    net.devnet.close_ledger();
    assert_eq!(net.refusal(&envelope).await, Code::TxBadSeq);
}

#[tokio::test]
async fn a_time_bound_needs_two_ledgers_to_spare() {
    // The timer never fires, and the margin is a public network's ten seconds.
    let (net, [source]) = Net::start(manual().ledger_interval(Duration::from_secs(3600))).await;
    let (tx, now) = (net.trivial(&source).await, Timestamp::now().as_second());
    let until = |deadline| source.sign(&Transaction { cond: within(0, deadline), ..tx.clone() });
    assert_eq!(net.refusal(&until(now + 9)).await, Code::TxTooLate);

    let deadline = now + 600;
    net.devnet.faults().delay_next_transactions(1, 1);
    net.queue(&until(deadline)).await;
    net.devnet.advance_time(Duration::from_secs(591));
    net.devnet.close_ledgers(2);
    assert_eq!(net.find(&until(deadline)).await["status"], "NOT_FOUND");
    assert_eq!(net.send(&until(deadline)).await["status"], "TRY_AGAIN_LATER");
}

#[tokio::test]
async fn a_transaction_is_a_duplicate_of_its_queued_fee_bump() {
    let (net, [source, sponsor]) = Net::start(manual()).await;
    let inner = source.sign(&net.trivial(&source).await);
    net.queue(&sponsor.bump(&inner, 200)).await;
    assert_eq!(net.send(&inner).await["status"], "DUPLICATE");
}

#[tokio::test]
async fn an_operations_own_source_must_sign() {
    let (net, [source, owner]) = Net::start(manual()).await;
    let source_account = Some(owner.account().into());
    let take = Operation { source_account, ..payment(&source, usdc(), USDC) };
    let tx = net.transaction(&source, &[take]).await;
    let unsigned = Code::TxFailed(list([OperationResult::OpBadAuth]));
    assert_eq!(net.refusal(&source.sign(&tx)).await, unsigned);
    net.land(&signed_by(&tx, &[&source, &owner])).await;
    assert_eq!(net.usdc(&owner), 99 * USDC);
}

#[tokio::test]
async fn a_source_queues_one_transaction_at_a_time() {
    let (net, [source]) = Net::start(manual()).await;
    let first = net.trivial(&source).await;
    let second = Transaction { seq_num: SequenceNumber(first.seq_num.0 + 1), ..first.clone() };
    let dearer = Transaction { fee: 1_000_000, ..first.clone() };
    net.queue(&source.sign(&first)).await;
    assert_eq!(net.send(&source.sign(&first)).await["status"], "DUPLICATE");
    assert_eq!(net.send(&source.sign(&second)).await["status"], "TRY_AGAIN_LATER");
    assert_eq!(net.send(&source.sign(&dearer)).await["status"], "TRY_AGAIN_LATER");
    net.devnet.close_ledger();
    assert_eq!(net.land(&source.sign(&second)).await["status"], "SUCCESS");
}

#[tokio::test]
async fn a_fee_bump_replaces_at_ten_times_the_bid_and_is_found_by_either_hash() {
    let (net, [source, sponsor]) = Net::start(manual()).await;
    let inner = source.sign(&net.trivial(&source).await);
    net.queue(&inner).await;
    let low = net.send(&sponsor.bump(&inner, 1_999)).await;
    let result: TransactionResult = decode(&low["errorResultXdr"]);
    assert_eq!((result.result, result.fee_charged), (Code::TxInsufficientFee, 2_000));

    let bump = sponsor.bump(&inner, 2_000);
    let by_outer = net.land(&bump).await;
    let by_inner = net.find(&inner).await;
    assert_eq!((&by_inner["txHash"], &by_inner["feeBump"]), (&json!(hash(&inner)), &json!(true)));
    assert_eq!(
        (&by_outer["txHash"], &by_inner["envelopeXdr"]),
        (&json!(hash(&bump)), &json!(encode(&bump)))
    );
    let Code::TxFeeBumpInnerSuccess(pair) =
        decode::<TransactionResult>(&by_outer["resultXdr"]).result
    else {
        panic!("{by_outer}")
    };
    assert_eq!(hex::encode(pair.transaction_hash.0), hash(&inner));
    assert_eq!((net.xlm(&source), net.xlm(&sponsor)), (10_000 * XLM, 10_000 * XLM - 200));

    net.devnet.close_ledgers(10);
    let Code::TxFeeBumpInnerFailed(pair) = net.refusal(&bump).await else { panic!("not wrapped") };
    assert_eq!(pair.result.result, InnerTransactionResultResult::TxBadSeq);
}

#[tokio::test]
async fn a_fee_source_cannot_promise_more_than_it_has_above_its_reserve() {
    let (net, [first, second, sponsor]) = Net::start(manual()).await;
    net.queue(&sponsor.bump(&first.sign(&net.trivial(&first).await), 5_000 * XLM)).await;
    let inner = second.sign(&net.trivial(&second).await);
    let left = 5_000 * XLM - 3 * XLM / 2;
    assert_eq!(net.refusal(&sponsor.bump(&inner, left + 1)).await, Code::TxInsufficientBalance);
    net.queue(&sponsor.bump(&inner, left)).await;
}

#[tokio::test]
async fn a_queued_transaction_whose_time_runs_out_vanishes() {
    let (net, [source]) = Net::start(manual()).await;
    let deadline = Timestamp::now().as_second() + 600;
    let tx = Transaction { cond: within(0, deadline), ..net.trivial(&source).await };
    net.queue(&source.sign(&tx)).await;
    net.devnet.advance_time(Duration::from_secs(601));
    net.devnet.close_ledger();
    let found = net.find(&source.sign(&tx)).await;
    assert_eq!(found["status"], "NOT_FOUND");
    assert!(found["latestLedgerCloseTime"].as_str().unwrap().parse::<i64>().unwrap() > deadline);
    assert_eq!((net.devnet.pending(), net.xlm(&source)), (0, 10_000 * XLM));
}

#[tokio::test]
async fn what_the_devnet_lacks_is_refused_by_name() {
    let (net, [source]) = Net::start(manual()).await;
    let bump = operation(OperationBody::BumpSequence(BumpSequenceOp::default()));
    let envelope = source.sign(&net.transaction(&source, &[bump]).await);
    let unsupported = Code::TxFailed(list([OperationResult::OpNotSupported]));
    assert_eq!(net.refusal(&envelope).await, unsupported);
    assert!(reason(&net.send(&envelope).await).ends_with("the operation BumpSequence"));

    let cond = Preconditions::V2(PreconditionsV2 { min_seq_ledger_gap: 1, ..Default::default() });
    let envelope = source.sign(&Transaction { cond, ..net.trivial(&source).await });
    assert!(reason(&net.send(&envelope).await).ends_with("minSeqLedgerGap"));
}

#[tokio::test]
async fn bad_requests_get_json_rpc_errors() {
    let (net, []) = Net::start(manual()).await;
    let key = encode(&LedgerKey::Account(LedgerKeyAccount::default()));
    // Base64 of a one-item `ScVal::Vec` header, so this is a list nested 20,000 deep.
    let deep = json!({ "topics": [["AAAAEAAAAAEAAAAB".repeat(20_000) + "AAAAAQ=="]] });
    let ttl = encode(&LedgerKey::Ttl(LedgerKeyTtl::default()));
    for (method, params, code, words) in [
        ("getAccount", json!(null), -32601, "getAccount"),
        ("sendTransaction", json!({ "transaction": "AAAA" }), -32602, "invalid_xdr"),
        ("sendTransaction", json!({}), -32602, "transaction"),
        ("getEvents", json!({ "startLedger": 1, "filters": [deep] }), -32602, "ScVal"),
        ("getTransaction", json!({ "hash": "ab" }), -32602, "64"),
        ("getLedgerEntries", json!({ "keys": vec![&key; 201] }), -32602, "200"),
        ("getLedgerEntries", json!({ "keys": [key, key] }), -32603, "duplicate"),
        ("getLedgerEntries", json!({ "keys": [] }), -32603, "at least one"),
        ("getLedgerEntries", json!({ "keys": [ttl] }), -32602, "ttl"),
        ("getLedgerEntries", json!({ "keys": [key], "xdrFormat": "json" }), -32602, "xdrFormat"),
    ] {
        let (actual, message) = net.rpc_error(method, params).await;
        assert!(actual == code && message.contains(words), "{method}: {actual} {message}");
    }
    assert_eq!(net.request("POST", "/rpc", "{".into()).await.1["error"]["code"], -32700);
    assert_eq!(net.request("POST", "/rpc", " ".repeat((512 << 10) + 1)).await.0, 413);

    let call = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "getVersionInfo" });
    let (_, batch) = net.request("POST", "/rpc", json!([call("a"), call("b")]).to_string()).await;
    assert_eq!(
        (&batch[1]["id"], &batch[1]["result"]["protocolVersion"]),
        (&json!("b"), &json!(30))
    );
}
