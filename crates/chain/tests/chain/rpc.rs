use axum::{Json, Router, routing::post};
use serde_json::{Value, json};
use stellar_agent_chain::rpc::{EventFilter, Start};
use stellar_agent_chain::{Rpc, RpcError, Trustline};
use stellar_agent_protocol::{Address, Amount, Network};
use stellar_agent_transport::Causes;

use crate::support::{FUNDS, NETWORK, PRICE, World};

/// A node that answers each method with `answer(method)`, at a URL that holds secrets.
async fn node(answer: fn(&str) -> Value) -> Rpc {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://me:secret@{}/secret?key=secret", listener.local_addr().unwrap());
    let reply = async move |Json(call): Json<Value>| Json(answer(call["method"].as_str().unwrap()));
    tokio::spawn(axum::serve(listener, Router::new().fallback(post(reply))).into_future());
    Rpc::new(url, NETWORK).unwrap()
}

#[tokio::test]
async fn every_method_is_read_from_the_devnet() {
    let world = World::by_hand().await;
    let rpc = &world.rpc;
    let hash = world.land(&world.authorization(1)).await;
    let ledger = world.devnet.latest_ledger();

    assert_eq!(rpc.get_latest_ledger().await.unwrap().sequence, ledger);
    assert_eq!(rpc.get_fee_stats().await.unwrap().soroban_inclusion_fee.transaction_count, 1);
    let record = rpc.get_transaction(hash).await.unwrap().found.unwrap();
    let page = rpc.get_transactions(&Start::Ledger(ledger), 10).await.unwrap();
    assert_eq!(page.transactions, [record]);
    let filters = [EventFilter { contract_ids: vec![NETWORK.usdc()], topics: vec![] }];
    let page = rpc.get_events(&Start::Ledger(1), None, &filters, 10).await.unwrap();
    let events: Vec<_> =
        page.events.iter().map(|event| (event.tx_hash, event.transfer())).collect();
    assert_eq!(events, [(hash, Some(world.transfer()))]);
    assert_eq!(page.scanned_through(10), Some(ledger));

    let beyond = rpc.get_events(&Start::Ledger(ledger + 1), None, &filters, 10).await.unwrap_err();
    assert!(!beyond.is_outage(), "{beyond}");
}

#[tokio::test]
async fn a_page_of_events_that_was_cut_short_does_not_vouch_for_its_last_ledger() {
    let world = World::by_hand().await;
    world.land(&world.authorization(1)).await;
    let ledger = world.devnet.latest_ledger();
    world.devnet.faults().short_pages(1);
    let filters = [EventFilter { contract_ids: vec![NETWORK.usdc()], topics: vec![] }];
    let page = async |start| world.rpc.get_events(&start, None, &filters, 10).await.unwrap();
    let first = page(Start::Ledger(ledger)).await;
    assert_eq!(first.scanned_through(10), Some(ledger - 1));
    assert_eq!(page(Start::Cursor(first.cursor)).await.scanned_through(10), Some(ledger));
}

#[tokio::test]
async fn an_account_can_be_asked_for_twice() {
    let world = World::by_hand().await;
    let accounts = world.rpc.accounts(&[world.payer.account(); 2]).await.unwrap();
    assert_eq!(accounts.iter().flatten().count(), 2);
}

#[tokio::test]
async fn balances_are_read_for_accounts_and_contracts() {
    let world = World::by_hand().await;
    let (contract, stranger) = (Address::Contract([5; 32]), world.stranger().await.account());
    world.devnet.fund(contract, PRICE).await.unwrap();
    let balance = async |holder| world.rpc.usdc_balance(holder).await.unwrap();
    assert_eq!(balance(world.payer.account().into()).await, FUNDS);
    assert_eq!(balance(contract).await, PRICE);
    assert_eq!(balance(stranger.into()).await, Amount::ZERO);
    assert_eq!(world.rpc.trustline(stranger).await.unwrap(), Trustline::Missing);
}

#[tokio::test]
async fn a_node_of_another_network_is_refused() {
    let world = World::by_hand().await;
    let error = Rpc::connect(world.devnet.rpc_url(), Network::Pubnet).await.unwrap_err();
    assert!(matches!(error, RpcError::WrongNetwork { .. }), "{error}");
    for url in ["", "localhost:8000", "/rpc", "ftp://127.0.0.1/"] {
        assert!(matches!(Rpc::new(url, NETWORK), Err(RpcError::InvalidUrl)), "{url}");
    }
}

#[tokio::test]
async fn an_older_nodes_forms_are_read() {
    let rpc = node(|method| match method {
        "getHealth" => json!({"result": {"latestLedger": "9", "oldestLedger": 2}}),
        "getLedgerEntries" => json!({"result": {"latestLedger": 9, "entries": null}}),
        _ => json!({"result": {
            "status": "NOT_FOUND", "ledger": 0, "createdAt": "0",
            "latestLedger": 9, "latestLedgerCloseTime": "45",
            "oldestLedger": 2, "oldestLedgerCloseTime": 10,
        }}),
    })
    .await;
    let history = rpc.history().await.unwrap();
    assert_eq!(history.latest_ledger_close_time.as_second(), 45);
    assert_eq!(history.oldest_ledger_close_time.as_second(), 10);
    assert_eq!(rpc.usdc_balance(NETWORK.usdc()).await.unwrap(), Amount::ZERO);
}

#[tokio::test]
async fn errors_tell_an_outage_and_show_neither_the_url_nor_escape_codes() {
    let rpc = node(|method| match method {
        "getHealth" => json!({"error": {"code": -32603, "message": "lagging\u{1b}[2J\nsecret"}}),
        _ => json!({"result": {}}),
    })
    .await;
    for error in [rpc.get_health().await.unwrap_err(), rpc.get_network().await.unwrap_err()] {
        let text = format!("{} {error:?} {rpc:?}", Causes(&error));
        assert!(
            error.is_outage() && !text.contains("secret") && !text.contains('\u{1b}'),
            "{text}"
        );
    }
}
