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
