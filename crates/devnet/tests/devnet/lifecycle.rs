//! Starting, stopping, time and the data folder.

use std::{error::Error, time::Duration};

use serde_json::Value;
use stellar_agent_devnet::{DevnetBuilder, DevnetError};
use stellar_agent_protocol::{Network, Timestamp};

use crate::support::*;

async fn refusal(builder: DevnetBuilder) -> String {
    Error::source(&builder.start().await.unwrap_err()).unwrap().to_string()
}

#[tokio::test]
async fn fast_ledgers_keep_to_the_wall_clock() {
    let started = Timestamp::now().as_second();
    let (net, []) = Net::start(manual().ledger_interval(Duration::from_millis(5))).await;
    net.devnet.wait_for_ledger(5).await;
    net.devnet.close_ledgers(500);
    let closed = net.devnet.latest_close_time().as_second();
    assert!((started..=Timestamp::now().as_second()).contains(&closed));
}

#[tokio::test]
async fn it_can_imitate_pubnet_where_a_testnet_signature_is_void() {
    let (net, [source]) = Net::start(manual().network(Network::Pubnet)).await;
    assert_eq!(
        net.rpc("getNetwork", Value::Null).await["passphrase"],
        Network::Pubnet.passphrase()
    );
    assert_eq!(net.refusal(&source.sign(&net.trivial(&source).await)).await, Code::TxBadAuth);
    let contract = Network::Pubnet.usdc().to_string().parse().unwrap();
    let read = call(contract, "balance", vec![ScVal::Address(source.address())]);
    let reply = net.simulate(&host_call(HostFunction::InvokeContract(read))).await;
    assert_eq!(decode::<ScVal>(&reply["results"][0]["xdr"]), i128::from(100 * USDC).into());
}

#[tokio::test]
async fn a_data_folder_continues_the_chain_and_keeps_its_history() {
    let folder = tempfile::tempdir().unwrap();
    let builder = manual().data_dir(folder.path()).min_temporary_ttl(1);
    let (net, [payer, payee]) = Net::start(builder.clone()).await;
    let signed = payer.authorize(transfer(&payer, payee.address(), USDC), 1, 5);
    let envelope = payee.sign(&net.prepare(&payee, signed.clone()).await);
    let found = net.land(&envelope).await;
    drop(net);

    let (net, []) = Net::start(builder).await;
    assert_eq!(net.find(&envelope).await, found);
    assert_eq!((net.usdc(&payer), net.devnet.transfers().len()), (99 * USDC, 1));
    assert!(net.simulate(&signed).await["error"].as_str().unwrap().contains("ExistingValue"));
    assert_eq!(net.devnet.close_ledgers(4), 6);
    let again = payer.authorize(transfer(&payer, payee.address(), USDC), 1, 20);
    assert_eq!(net.run(&payee, again).await["status"], "SUCCESS", "the nonce has lapsed");
}

#[tokio::test]
async fn a_data_folder_in_use_or_of_another_network_or_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let builder = manual().data_dir(folder.path());
    let running = builder.clone().start().await.unwrap();
    assert!(refusal(builder.clone()).await.contains("another devnet"));
    running.shutdown().await;
    assert!(refusal(builder.clone().network(Network::Pubnet)).await.contains("stellar:testnet"));
    let file = rusqlite::Connection::open(folder.path().join("devnet.sqlite")).unwrap();
    file.pragma_update(None, "user_version", 99).unwrap();
    drop(file);
    assert!(refusal(builder).await.contains("format 99"));
}

#[tokio::test]
async fn a_taken_port_or_an_impossible_setting_is_an_error() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let started = manual().port(taken.local_addr().unwrap().port()).start().await;
    assert!(matches!(started, Err(DevnetError::Listen(_))));
    for builder in [manual().history(0), manual().ledger_capacity(0), manual().min_temporary_ttl(0)]
    {
        assert!(matches!(builder.start().await, Err(DevnetError::Setting(_))));
    }
}
