use stellar_agent_payment_client::{FundError, FundStep, Funding};

use super::*;

async fn fund(purse: &Purse, amount: &str) -> (Result<Funding, FundError>, Vec<FundStep>) {
    let steps = Mutex::new(Vec::new());
    let funding = purse.client.fund(&purse.key, usdc(amount), |step| steps.lock().push(step)).await;
    (funding, steps.into_inner())
}

#[tokio::test]
async fn funding_takes_only_the_missing_steps() {
    let purse = Purse::on(chain()).await;
    let (funding, steps) = fund(&purse, "1000000").await;
    assert!(matches!(funding, Err(FundError::NoOffers(..))), "{funding:?}");
    assert_eq!(steps, [FundStep::Friendbot, FundStep::Trustline, FundStep::Buy(usdc("1000000"))]);

    assert_eq!(fund(&purse, "10").await.1, [FundStep::Buy(usdc("10"))]);
    assert_eq!(fund(&purse, "10").await.1, []);
    assert_eq!(fund(&purse, "12").await.1, [FundStep::Buy(usdc("2"))]);
    assert_eq!(purse.devnet.usdc_balance(purse.key.account()), usdc("12"));
}

#[tokio::test]
async fn on_pubnet_funding_adds_the_trustline_and_buys_nothing() {
    let purse = Purse::on(chain().network(Network::Pubnet)).await;
    let account = purse.key.account();
    assert_eq!(fund(&purse, "10").await.0.unwrap(), Funding::NeedsXlm(None));
    assert_eq!(purse.devnet.xlm_balance(account), None);

    purse.devnet.create_account(account).await.unwrap();
    let (funding, steps) = fund(&purse, "10").await;
    assert!(matches!(funding, Ok(Funding::NeedsUsdc(_))));
    assert_eq!(steps, [FundStep::Trustline]);

    purse.devnet.fund(account, usdc("1")).await.unwrap();
    assert!(matches!(fund(&purse, "10").await.0, Ok(Funding::Ready(it)) if it.usdc() == usdc("1")));
}

#[tokio::test]
async fn on_pubnet_an_account_that_cannot_afford_a_trustline_is_asked_for_xlm() {
    use stellar_agent_chain::{
        LedgerClock, Rpc, TransactionBuilder, operation, submit, valid_until,
    };

    let (purse, rich) = (Purse::on(chain().network(Network::Pubnet)).await, Keypair::random());
    purse.devnet.create_account(rich.account()).await.unwrap();
    let rpc = Rpc::new(purse.devnet.rpc_url(), Network::Pubnet).unwrap();
    let sequence = rpc.account(rich.account()).await.unwrap().unwrap().next_sequence();
    let clock = LedgerClock::start(rpc).await.unwrap();
    let create =
        TransactionBuilder::new(rich.account(), sequence, valid_until(clock.latest().closed_at))
            .operation(operation::create_account(purse.key.account(), 12_000_000));
    submit(&clock, &create.sign(Network::Pubnet, &[&rich]).await.unwrap()).await;

    let (funding, steps) = fund(&purse, "10").await;
    assert!(matches!(funding, Ok(Funding::NeedsXlm(Some(_)))) && steps.is_empty(), "{funding:?}");
}

#[tokio::test]
async fn on_pubnet_a_wallet_has_no_default_node() {
    let (wallet, _folder) = empty_wallet().await;
    switch(&wallet, Network::Pubnet).await.unwrap();
    let refusal = wallet.client(Connection { rpc: None, dev: false }).await.err().unwrap();
    assert!(refusal.to_string().contains("needs an RPC node"), "{refusal}");
}
