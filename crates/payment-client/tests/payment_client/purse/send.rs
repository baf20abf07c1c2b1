use stellar_agent_chain::xdr;
use stellar_agent_payment_client::{Asset, Memo, SendError, SendOrder, Sender, Sent};
use stellar_agent_protocol::Address;

use super::*;

/// The devnet's identity registry, which will do as a contract that exists.
const CONTRACT: &str = "CDE3K4COIAGWNNJQQLL26SYI3KBJF5FUDHXG5FA6GYDJCG7T5V7FIWZH";

fn order(to: impl ToString, amount: &str) -> SendOrder {
    let to = to.to_string().parse().unwrap();
    SendOrder { to, amount: usdc(amount), asset: Asset::Usdc, memo: None }
}

impl Purse {
    /// With 10 USDC, and somebody who can receive them.
    async fn funded(chain: DevnetBuilder) -> (Self, AccountId) {
        let (purse, friend) = (Self::on(chain).await, Keypair::random().account());
        purse.devnet.fund(purse.key.account(), usdc("10")).await.unwrap();
        purse.devnet.fund(friend, Amount::ZERO).await.unwrap();
        (purse, friend)
    }

    async fn sender(&self) -> Sender {
        self.wallet.sender(&self.client, self.key.account()).await.unwrap()
    }

    async fn send(&self, order: SendOrder, again: bool) -> Result<Sent, SendError> {
        let sender = self.sender().await;
        sender.send(sender.plan(order, again).await?, &self.key, None).await
    }

    /// Starts a send, and drops it once the network has it.
    async fn interrupt(&self, order: SendOrder) {
        tokio::select! {
            ended = self.send(order, false) => panic!("{ended:?}"),
            () = self.devnet.wait_for_pending(1) => {}
        }
    }
}

#[tokio::test]
async fn every_kind_of_receiver_gets_its_money_and_memo() {
    let (purse, friend) = Purse::funded(chain()).await;
    let muxed = xdr::MuxedAccountMed25519 { id: 7, ed25519: xdr::Uint256(friend.0) };
    for (order, destination, memo) in [
        (order(&muxed, "1"), muxed.to_string(), xdr::Memo::None),
        (
            SendOrder { memo: Some(Memo::Id(9)), ..order(friend, "2") },
            friend.to_string(),
            xdr::Memo::Id(9),
        ),
    ] {
        let hash = purse.send(order, false).await.unwrap().settlement.transaction;
        let record = purse.client.rpc().get_transaction(hash).await.unwrap().found.unwrap();
        let xdr::TransactionEnvelope::Tx(sent) = record.envelope.decode().unwrap() else {
            panic!()
        };
        let xdr::OperationBody::Payment(payment) = &sent.tx.operations[0].body else { panic!() };
        assert_eq!((payment.destination.to_string(), sent.tx.memo.clone()), (destination, memo));
    }
    assert_eq!(purse.devnet.usdc_balance(friend), usdc("3"));

    purse.send(order(CONTRACT, "7"), false).await.unwrap();
    assert_eq!(purse.devnet.usdc_balance(CONTRACT.parse::<Address>().unwrap()), usdc("7"));

    let newcomer = Keypair::random().account();
    purse.send(SendOrder { asset: Asset::Xlm, ..order(newcomer, "2") }, false).await.unwrap();
    assert_eq!(purse.devnet.xlm_balance(newcomer), Some(20_000_000));
}

#[tokio::test]
async fn what_cannot_arrive_is_refused_before_it_costs_a_fee() {
    let (purse, friend) = Purse::funded(chain()).await;
    let (own, untrusting) = (purse.key.account(), Keypair::random().account());
    purse.devnet.create_account(untrusting).await.unwrap();
    let xlm = purse.devnet.xlm_balance(own);
    let memo = |text: &str, order| SendOrder { memo: Some(Memo::Text(text.to_owned())), ..order };
    for (order, reason) in [
        (order(friend, "0"), "more than 0"),
        (order(friend, "10.0000001"), "at most 10 USDC"),
        (SendOrder { asset: Asset::Xlm, ..order(friend, "9999") }, "at most 9998.49999 XLM"),
        (order(own, "1"), "this wallet"),
        (order(untrusting, "1"), "add a USDC trustline"),
        (order(Keypair::random().account(), "1"), "does not exist"),
        (order(Address::Contract([7; 32]), "1"), "does not exist"),
        (order(Network::Testnet.usdc(), "1"), "would be lost"),
        (memo("hi", order(CONTRACT, "1")), "cannot carry a memo"),
        (memo(&"é".repeat(15), order(friend, "1")), "28 bytes"),
    ] {
        let error = purse.send(order, false).await.unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }

    let mut policy = purse.wallet.policy().await.unwrap();
    policy.blocked_payees.extend([Address::from(friend)]);
    purse.wallet.set_policy(policy, None).await.unwrap();
    assert!(matches!(purse.send(order(friend, "1"), false).await, Err(SendError::Blocked(_))));
    assert_eq!(purse.devnet.xlm_balance(own), xlm);
}

#[tokio::test]
async fn repeats_and_lost_replies_make_one_transfer_until_asked_again() {
    let (purse, friend) = Purse::funded(chain()).await;
    purse.devnet.faults().lose_next_send_replies(1);
    let attempts = (0..4).map(|_| purse.send(order(friend, "1"), false));
    assert_eq!(futures_util::future::join_all(attempts).await.into_iter().flatten().count(), 1);
    assert!(matches!(purse.send(order(friend, "1"), false).await, Err(SendError::Repeat { .. })));
    assert_eq!(purse.devnet.usdc_balance(friend), usdc("1"));

    purse.send(order(friend, "1"), true).await.unwrap();
    assert_eq!(purse.devnet.usdc_balance(friend), usdc("2"));
}

#[tokio::test]
async fn an_interrupted_send_is_finished_or_shown_to_have_expired() {
    let (purse, friend) = Purse::funded(chain().manual_ledgers()).await;
    purse.interrupt(order(friend, "1")).await;
    purse.devnet.close_ledger();
    assert!(matches!(purse.send(order(friend, "1"), true).await, Err(SendError::Busy)));
    assert_eq!(purse.sender().await.finish().await.unwrap().unwrap().order, order(friend, "1"));

    purse.interrupt(order(friend, "2")).await;
    purse.devnet.advance_time(Duration::from_secs(600));
    purse.devnet.close_ledger();
    assert_eq!(purse.sender().await.finish().await.unwrap(), None);
    assert!(purse.sender().await.plan(order(friend, "2"), false).await.is_ok());
    assert_eq!(purse.devnet.usdc_balance(friend), usdc("1"));
}

#[tokio::test]
async fn a_send_that_the_node_has_forgotten_is_not_made_twice() {
    let (purse, friend) = Purse::funded(chain().manual_ledgers()).await;
    purse.interrupt(order(friend, "1")).await;
    purse.devnet.close_ledger();
    purse.devnet.advance_time(Duration::from_secs(600));
    purse.devnet.close_ledgers(5);
    purse.devnet.faults().history(2);

    assert!(matches!(purse.sender().await.finish().await, Err(SendError::Forgotten(_))));
    assert!(matches!(purse.send(order(friend, "1"), false).await, Err(SendError::Repeat { .. })));
    assert!(purse.sender().await.plan(order(friend, "2"), false).await.is_ok());
}

#[tokio::test]
async fn only_the_owners_node_ends_a_send() {
    let (purse, friend) = Purse::funded(chain().manual_ledgers()).await;
    purse.interrupt(order(friend, "1")).await;
    purse.devnet.close_ledger();
    let config = Config { rpc_url: Some(purse.devnet.rpc_url()), ..Config::default() };
    purse.wallet.set_config(config, None).await.unwrap();
    purse.wallet.set_passphrase(OWNER_PASSPHRASE, None).await.unwrap();
    let through = async |rpc: String| {
        let client = purse.wallet.client(Connection { rpc: Some(rpc), dev: true }).await.unwrap();
        purse.wallet.sender(&client, purse.key.account()).await.unwrap()
    };

    // There, the transaction has expired without reaching a ledger.
    let elsewhere = chain().start().await.unwrap();
    elsewhere.fund(purse.key.account(), usdc("10")).await.unwrap();
    elsewhere.advance_time(Duration::from_secs(600));
    elsewhere.close_ledgers(purse.devnet.latest_ledger() + 2);
    let denied = through(elsewhere.rpc_url()).await.finish().await;
    assert!(matches!(denied, Err(SendError::OtherNode(_))), "{denied:?}");
    let honest = through(format!("{}?another", purse.devnet.rpc_url())).await;
    assert_eq!(honest.finish().await.unwrap().unwrap().order, order(friend, "1"));
    assert!(matches!(honest.plan(order(friend, "1"), true).await, Err(SendError::Busy)));

    assert_eq!(purse.sender().await.finish().await.unwrap().unwrap().order, order(friend, "1"));
    assert!(matches!(purse.send(order(friend, "1"), false).await, Err(SendError::Repeat { .. })));
    assert_eq!(purse.devnet.usdc_balance(friend), usdc("1"));
}
