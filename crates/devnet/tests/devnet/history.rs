//! Reading the past: events, transactions and ledgers.

use serde_json::{Value, json};
use stellar_agent_protocol::Digest;

use crate::support::*;

/// Ledger 2 has USDC payments of 1, 2 and 3 units, and ledger 3 one of 4.
async fn four_payments() -> (Net, [Key; 3]) {
    let (net, keys) = Net::start::<3>(manual()).await;
    for (amount, key) in (1..).zip(&keys) {
        net.queue(&key.sign(&net.transaction(key, &[payment(&keys[0], usdc(), amount)]).await))
            .await;
    }
    net.devnet.close_ledger();
    net.run(&keys[1], payment(&keys[2], usdc(), 4)).await;
    (net, keys)
}

fn amounts(page: &Value) -> Vec<i128> {
    let events = page["events"].as_array().unwrap().iter();
    events.map(|event| decode::<ScVal>(&event["value"]).try_into().unwrap()).collect()
}

#[tokio::test]
async fn events_are_filtered_by_contract_and_topics() {
    let (net, [_, from, _]) = four_payments().await;
    let (name, from) = (encode(&symbol("transfer")), encode(&ScVal::Address(from.address())));
    for (filters, expected) in [
        (json!([]), vec![100, 100, 100, 1, 2, 3, 100, 4]),
        (
            json!([{ "type": "contract", "contractIds": [usdc_contract().to_string()] }]),
            vec![1, 2, 3, 4],
        ),
        (json!([{ "topics": [[name, from, "*", "*"]] }]), vec![2, 4]),
        (json!([{ "topics": [[name, from, "**"]] }]), vec![2, 4]),
        (json!([{ "topics": [[name, from, "*"]] }]), vec![]),
        (json!([{ "type": "system" }, { "topics": [["*", from]] }]), vec![100, 100]),
    ] {
        let page = net.rpc("getEvents", json!({ "startLedger": 1, "filters": filters })).await;
        assert_eq!(amounts(&page), expected, "{filters}");
    }
    for (params, code) in [
        (json!({ "startLedger": 4 }), -32600),
        (json!({}), -32602),
        (json!({ "startLedger": 1, "pagination": { "cursor": "1-1" } }), -32602),
        (json!({ "startLedger": 1, "pagination": { "limit": 10_001 } }), -32602),
        (json!({ "startLedger": 1, "filters": vec![json!({}); 6] }), -32602),
        (json!({ "startLedger": 1, "filters": [{ "topics": [["**", "*"]] }] }), -32602),
    ] {
        assert_eq!(net.rpc_error("getEvents", params).await.0, code);
    }
}

#[tokio::test]
async fn events_page_by_cursor_and_a_call_scans_at_most_ten_thousand_ledgers() {
    let (net, [payer, ..]) = four_payments().await;
    let filters = json!([{ "contractIds": [usdc_contract().to_string()] }]);
    let bounded = json!({ "startLedger": 2, "endLedger": 3, "filters": filters });
    assert_eq!(amounts(&net.rpc("getEvents", bounded).await), [1, 2, 3]);
    net.devnet.close_ledgers(10_000);
    net.run(&payer, payment(&payer, usdc(), 5)).await;

    let mut params = json!({ "startLedger": 1, "filters": filters, "pagination": { "limit": 2 } });
    for expected in [&[1, 2][..], &[3, 4], &[], &[5], &[]] {
        let page = net.rpc("getEvents", params).await;
        assert_eq!(amounts(&page), expected);
        params =
            json!({ "filters": filters, "pagination": { "limit": 2, "cursor": page["cursor"] } });
    }
    let (id, _) = params["pagination"]["cursor"].as_str().unwrap().split_once('-').unwrap();
    assert_eq!(id.parse::<u64>().unwrap() >> 32, u64::from(net.devnet.latest_ledger()));
}

#[tokio::test]
async fn transactions_page_in_order_of_application() {
    let (net, _) = four_payments().await;
    let mut params = json!({ "startLedger": 1, "pagination": { "limit": 2 } });
    for expected in [json!([[2, 1], [2, 2]]), json!([[2, 3], [3, 1]]), json!([])] {
        let page = net.rpc("getTransactions", params).await;
        let found = page["transactions"].as_array().unwrap().iter();
        assert_eq!(
            Value::from_iter(found.map(|it| json!([it["ledger"], it["applicationOrder"]]))),
            expected
        );
        params = json!({ "pagination": { "limit": 2, "cursor": page["cursor"] } });
    }
}

#[tokio::test]
async fn ledgers_form_a_hash_chain_and_carry_their_transactions() {
    let (net, _) = four_payments().await;
    let ledgers = &net.rpc("getLedgers", json!({ "startLedger": 2 })).await["ledgers"];
    let latest = net.rpc("getLatestLedger", Value::Null).await;
    let header: LedgerHeader = decode(&latest["headerXdr"]);
    assert_eq!(latest["id"], Digest::of(header.to_xdr(Limits::none()).unwrap()).to_string());
    assert_eq!(ledgers[0]["hash"], hex::encode(header.previous_ledger_hash.0));
    let LedgerCloseMeta::V2(record) = decode(&ledgers[0]["metadataXdr"]) else { panic!("not V2") };
    assert_eq!(record.tx_processing.len(), 3);
}

#[tokio::test]
async fn history_ages_out() {
    let (net, [payer]) = Net::start(manual().history(3)).await;
    let envelope = payer.sign(&net.transaction(&payer, &[payment(&payer, usdc(), 1)]).await);
    net.land(&envelope).await;
    net.devnet.close_ledgers(2);
    assert_eq!(net.status(&envelope).await, "SUCCESS");
    net.devnet.close_ledger();
    assert_eq!(net.status(&envelope).await, "NOT_FOUND");
    let health = net.rpc("getHealth", Value::Null).await;
    assert_eq!(json!([health["oldestLedger"], health["ledgerRetentionWindow"]]), json!([3, 3]));
    let (_, message) = net.rpc_error("getEvents", json!({ "startLedger": 2 })).await;
    assert_eq!(message, "startLedger must be within the ledger range: 3 - 5");
    assert_eq!(net.devnet.transfers().len(), 1);
}
