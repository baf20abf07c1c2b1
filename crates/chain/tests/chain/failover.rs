//! Separate devnets stand for the nodes, so that an answer shows which one gave it.

use stellar_agent_chain::rpc::{SendStatus, Start};
use stellar_agent_chain::{LedgerClock, Rpc, RpcError, SignedTransaction, operation, xdr};
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::Network;
use tokio::net::TcpSocket;

use crate::support::{NETWORK, World};

async fn node(network: Network, latest_ledger: u32) -> Devnet {
    let builder = Devnet::builder().manual_ledgers().channels(0).network(network);
    let devnet = builder.start().await.unwrap();
    devnet.close_ledgers(latest_ledger - devnet.latest_ledger());
    devnet
}

async fn connect(nodes: [&Devnet; 2]) -> Result<Rpc, RpcError> {
    Rpc::connect_all(nodes.map(Devnet::rpc_url), NETWORK).await
}

async fn ledger(rpc: &Rpc) -> u32 {
    rpc.get_health().await.unwrap().latest_ledger
}

async fn transaction(world: &World) -> SignedTransaction {
    let payment = operation::payment(world.payee.account(), xdr::Asset::Native, 1);
    let builder = world.builder(&world.payer).await.operation(payment);
    builder.sign(NETWORK, &[&world.payer]).await.unwrap()
}

#[tokio::test]
async fn an_outage_moves_to_the_next_node_and_stays_there() {
    let (first, second) = (node(NETWORK, 3).await, node(NETWORK, 5).await);
    let rpc = connect([&first, &second]).await.unwrap();
    let bad_request = rpc.get_transactions(&Start::Ledger(4), 1).await.unwrap_err();
    assert!(!bad_request.is_outage());
    assert_eq!(ledger(&rpc).await, 3);

    first.faults().rpc_down(true);
    assert_eq!(ledger(&rpc).await, 5);
    first.faults().rpc_down(false);
    assert_eq!(ledger(&rpc).await, 5);
    second.faults().rpc_down(true);
    assert_eq!(ledger(&rpc).await, 3);
    first.faults().rpc_down(true);
    assert!(rpc.get_health().await.unwrap_err().is_outage());
    assert!(connect([&first, &second]).await.unwrap_err().is_outage());
}

#[tokio::test]
async fn a_node_that_was_down_at_the_start_is_checked_before_its_first_use() {
    let (foreign, ours) = (node(Network::Pubnet, 3).await, node(NETWORK, 5).await);
    let refused = connect([&ours, &foreign]).await.unwrap_err();
    assert!(matches!(refused, RpcError::WrongNetwork { .. }), "{refused}");

    foreign.faults().rpc_down(true);
    let rpc = connect([&foreign, &ours]).await.unwrap();
    foreign.faults().rpc_down(false);
    ours.faults().rpc_down(true);
    assert!(rpc.get_health().await.unwrap_err().is_outage());
    ours.faults().rpc_down(false);
    assert_eq!(ledger(&rpc).await, 5);
}

#[tokio::test]
async fn a_send_that_may_have_arrived_is_not_hidden_by_the_next_nodes_refusal() {
    let (world, other) = (World::by_hand().await, node(NETWORK, 5).await);
    let rpc = connect([&world.devnet, &other]).await.unwrap();
    world.devnet.faults().lose_next_send_replies(1);
    let error = rpc.send_transaction(transaction(&world).await.envelope()).await.unwrap_err();
    assert!(error.is_outage() && !error.never_sent(), "{error}");
    assert_eq!((world.devnet.pending(), ledger(&rpc).await), (1, 5));
}

#[tokio::test]
async fn a_node_that_takes_no_connections_is_passed_over_and_its_key_is_not_shown() {
    let world = World::by_hand().await;
    let deaf = TcpSocket::new_v4().unwrap();
    deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://me:secret@{}/secret", deaf.local_addr().unwrap());
    let rpc = Rpc::connect_all([url, world.devnet.rpc_url()], NETWORK).await.unwrap();
    assert!(!format!("{rpc:?}").contains("secret"));

    let transaction = transaction(&world).await;
    world.devnet.faults().rpc_down(true);
    assert!(!rpc.send_transaction(transaction.envelope()).await.unwrap_err().never_sent());
    world.devnet.faults().rpc_down(false);
    let sent = rpc.send_transaction(transaction.envelope()).await.unwrap();
    assert_eq!(sent.status, SendStatus::Pending);
}

#[tokio::test]
async fn the_clock_leaves_a_node_that_answers_but_shows_no_new_ledger() {
    let (frozen, live) = (node(NETWORK, 30).await, node(NETWORK, 35).await);
    let clock = LedgerClock::start(connect([&frozen, &live]).await.unwrap()).await.unwrap();
    assert_eq!(clock.wait_for(31).await.sequence, 35);
}
