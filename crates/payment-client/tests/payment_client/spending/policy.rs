use stellar_agent_payment_client::{Decision, WalletError};
use stellar_agent_protocol::Network;

use super::*;
use crate::world::NETWORK;

#[tokio::test]
async fn a_yes_lifts_no_limit() {
    let world = World::start().await;
    let buyer = Buyer::new(&world, Policy::default()).await;
    let (payee, other) = (world.pay_to.into(), NETWORK.usdc());
    let under = PRICE.saturating_sub(Amount::from_units(1));
    let only = |payee| Policy { allowed_payees: vec![payee], ..Policy::default() };
    for (policy, remedy) in [
        (Policy { max_per_payment: under, ..Policy::default() }, "--max-per-payment 0.01"),
        (Policy { max_per_day: under, ..Policy::default() }, "--max-per-day"),
        (only(other), "--allow"),
        (Policy { blocked_payees: vec![payee], ..only(payee) }, "--unblock"),
    ] {
        buyer.wallet.set_policy(policy, None).await.unwrap();
        let refusal = buyer.refusal().await.to_string();
        assert!(refusal.contains(remedy), "{refusal}");
    }
    assert!(buyer.wallet.journal().latest(1).await.unwrap().is_empty());

    let exact = Policy { max_per_payment: PRICE, max_per_day: PRICE, ..only(payee) };
    buyer.wallet.set_policy(exact, None).await.unwrap();
    buyer.buy().await;
    world.assert_totals(1, 1);
}

#[tokio::test]
async fn the_policy_that_counts_is_the_one_at_signing() {
    let world = World::start().await;
    let buyer = Buyer::new(&world, Policy { auto_approve: PRICE, ..Policy::default() }).await;
    let quote = buyer.quote("").await;
    assert_eq!(buyer.client.assess(&quote).await.unwrap(), Decision::Automatic);
    buyer.client.sign(buyer.quote("").await.approve_automatically()).await.unwrap();

    buyer.again().await.wallet.set_policy(Policy::default(), None).await.unwrap();
    assert_eq!(buyer.client.assess(&quote).await.unwrap(), Decision::Ask);
    let refusal = refused(buyer.client.sign(quote.approve_automatically()).await);
    assert!(matches!(refusal, Refusal::ApprovalNeeded));
    world.assert_totals(1, 0);
}

#[tokio::test]
async fn a_damaged_policy_pays_nothing_until_the_owner_replaces_it() {
    let world = World::start().await;
    let buyer = Buyer::new(&world, daily(5)).await;
    let owner = buyer.wallet.set_passphrase(PASSPHRASE, None).await.unwrap();
    for damage in [
        "UPDATE wallet SET policy = ''",
        "UPDATE wallet SET policy = substr(policy, 1, 40)",
        "UPDATE wallet SET policy = json_remove(policy, '$.blockedPayees')",
        "UPDATE wallet SET policy = json_set(policy, '$.maxPerDay', '-1')",
        "UPDATE wallet SET policy = json_set(policy, '$.maxPerHour', '1')",
    ] {
        alter(&world, damage).await;
        assert!(matches!(buyer.refusal().await, Refusal::DamagedPolicy), "{damage}");
        let anyone = buyer.wallet.set_policy(daily(0), None).await;
        assert!(matches!(anyone, Err(WalletError::OwnerNeeded)));
        buyer.wallet.set_policy(daily(5), Some(&owner)).await.unwrap();
    }
    alter(&world, "DELETE FROM wallet").await;
    assert!(matches!(buyer.refusal().await, Refusal::Unchecked(_)));
    world.assert_totals(0, 0);
}

#[tokio::test]
async fn with_a_passphrase_anyone_tightens_and_only_the_owner_loosens() {
    let folder = tempfile::tempdir().unwrap();
    let wallet = Wallet::open(folder.path().join("ours")).await.unwrap();
    let other = Wallet::open(folder.path().join("theirs")).await.unwrap();
    let stranger = other.set_passphrase(PASSPHRASE, None).await.unwrap();
    let short = wallet.set_passphrase("  short   ", None).await;
    assert!(matches!(short, Err(WalletError::ShortPassphrase(_))));
    let former = wallet.set_passphrase("an earlier one", None).await.unwrap();
    wallet.set_passphrase(PASSPHRASE, Some(&former)).await.unwrap();
    assert!(matches!(wallet.unlock("an earlier one").await, Err(WalletError::WrongPassphrase)));
    let owner = wallet.unlock(&format!("\u{feff}{PASSPHRASE}\r\n")).await.unwrap();

    wallet.set_policy(daily(1), None).await.unwrap();
    let catalogs = vec!["https://catalog.example".to_owned()];
    wallet.set_config(Config { catalogs, ..Config::default() }, None).await.unwrap();
    let moves = [
        Config { network: Network::Pubnet, ..Config::default() },
        Config { rpc_url: Some("http://127.0.0.1:1".into()), ..Config::default() },
        Config { identity_registry: Some(NETWORK.usdc()), ..Config::default() },
        Config { validation_registry: Some(NETWORK.usdc()), ..Config::default() },
    ];
    for proof in [None, Some(&stranger), Some(&former)] {
        let mut outcomes = vec![
            wallet.set_policy(daily(2), proof).await,
            wallet.set_passphrase("another one", proof).await.map(drop),
            wallet.require_owner(proof).await,
        ];
        for config in &moves {
            outcomes.push(wallet.set_config(config.clone(), proof).await);
        }
        assert!(
            outcomes.iter().all(|it| matches!(it, Err(WalletError::OwnerNeeded))),
            "{outcomes:?}"
        );
    }
    assert_eq!(wallet.policy().await.unwrap(), daily(1));
    wallet.set_policy(daily(2), Some(&owner)).await.unwrap();
    wallet.set_config(moves[0].clone(), Some(&owner)).await.unwrap();
    assert_eq!(wallet.config().await.unwrap(), moves[0]);
}

#[tokio::test]
async fn pubnet_needs_an_opt_in_and_has_its_own_budget_and_unfinished_jobs() {
    let (test, public) = (World::start().await, World::start_on(Network::Pubnet, |it| it).await);
    let tester = Buyer::new(&test, daily(1)).await;
    let open = tester.client.sign(tester.quote("").await.approve().rejoining()).await.unwrap();

    let buyer = Buyer::set_up(&public, tester.wallet.clone()).await;
    assert!(matches!(buyer.refusal().await, Refusal::Pubnet));
    buyer.wallet.set_policy(Policy { allow_pubnet: true, ..daily(1) }, None).await.unwrap();
    buyer.buy().await;
    public.devnet.close_ledgers(2000);
    assert_eq!(buyer.spent_and_held().await, (PRICE, Amount::ZERO));
    assert_eq!(tester.spent_and_held().await, (Amount::ZERO, PRICE));

    assert!(buyer.client.journal().unfinished().await.unwrap().is_empty());
    assert!(matches!(buyer.client.recover(open).await, Err(PayError::WrongNetwork { .. })));
    assert_eq!(tester.client.journal().unfinished().await.unwrap()[0].id, open);
    public.assert_totals(1, 1);
}
