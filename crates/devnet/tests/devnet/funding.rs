//! The faucet and friendbot.

use std::time::Duration;

use serde_json::{Value, json};
use stellar_agent_protocol::Address;

use crate::support::*;

const CONTRACT: Address = Address::Contract([5; 32]);

async fn balance(net: &Net, token: ScAddress) -> ScVal {
    let holder = ScVal::Address(CONTRACT.to_string().parse().unwrap());
    let read = host_call(HostFunction::InvokeContract(call(token, "balance", vec![holder])));
    decode(&net.simulate(&read).await["results"][0]["xdr"])
}

#[tokio::test]
async fn the_faucets_usdc_can_be_spent_on_return() {
    let (net, [payee]) = Net::start(manual()).await;
    let new = Key::new(9);
    net.get(&format!("/faucet?addr={}&amount=2", new.id())).await;
    let (status, reply) = net.get(&format!("/faucet?addr={}&amount=0.5", new.id())).await;
    assert_eq!((status, &reply["balance"], net.devnet.latest_ledger()), (200, &json!("2.5"), 1));
    assert_eq!(net.run(&new, payment(&payee, usdc(), 25 * USDC / 10)).await["status"], "SUCCESS");
}

#[tokio::test]
async fn the_asset_contract_agrees_with_the_faucet_about_a_contracts_balance() {
    let (net, [payer]) = Net::start(manual()).await;
    assert_eq!(net.get(&format!("/faucet?addr={CONTRACT}&amount=3")).await.0, 200);
    let more = transfer(&payer, CONTRACT.to_string().parse().unwrap(), USDC);
    net.run(&payer, host_call(HostFunction::InvokeContract(more))).await;
    assert_eq!(balance(&net, usdc_contract()).await, i128::from(4 * USDC).into());
    assert_eq!(net.devnet.usdc_balance(CONTRACT), units(4 * USDC));
}

#[tokio::test]
async fn the_faucet_refuses_bad_input_and_changes_nothing() {
    let (net, []) = Net::start(manual()).await;
    let new = Key::new(9).id();
    for (query, words) in [
        (String::new(), "addr"),
        ("addr=GABC".to_owned(), "addr"),
        (format!("addr={new}&amount=-1"), "amount"),
        (format!("addr={new}&amount=1000000000000"), "cannot hold"),
    ] {
        let (status, reply) = net.get(&format!("/faucet?{query}")).await;
        assert!(status == 400 && reply["detail"].as_str().unwrap().contains(words), "{reply}");
    }
    assert_eq!(net.devnet.xlm_balance(new), None);
}

#[tokio::test]
async fn friendbot_funds_several_addresses_at_once_with_real_transactions() {
    let (net, []) = Net::start(manual().ledger_interval(Duration::from_millis(50))).await;
    let url = net.rpc("getNetwork", Value::Null).await["friendbotUrl"].take();
    assert_eq!(url, format!("{}/friendbot", net.url));
    let ask = async |to: Address| net.get(&format!("/friendbot?addr={to}")).await;
    let (first, second) = (Key::new(8), Key::new(9));
    let replies = tokio::join!(ask(first.id().into()), ask(CONTRACT), ask(second.id().into()));
    for (_, reply) in [replies.0, replies.1, replies.2] {
        let found = net.rpc("getTransaction", json!({ "hash": reply["hash"] })).await;
        assert_eq!(found["status"], "SUCCESS");
    }
    assert_eq!((net.xlm(&first), net.xlm(&second)), (10_000 * XLM, 10_000 * XLM));
    let native = "CDLZFC3SYJYDZT7K67VZ75HPJVIEUVNIXF47ZG2FB2RMQQVU2HHGCYSC".parse().unwrap();
    assert_eq!(balance(&net, native).await, i128::from(10_000 * XLM).into());

    let (status, again) = ask(first.id().into()).await;
    assert!(
        status == 400 && again["detail"].as_str().unwrap().contains("createAccountAlreadyExist")
    );
}
