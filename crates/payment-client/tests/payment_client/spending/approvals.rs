use stellar_agent_payment_client::WalletError;

use super::*;

#[tokio::test]
async fn with_a_passphrase_only_the_owner_approves_above_auto_approve() {
    let world = World::start().await;
    let Buyer { wallet, client, .. } = &Buyer::new(&world, Policy::default()).await;
    let quote = async || client.quote(&world.url, "upfront", json!({"text": ""})).await.unwrap();
    let former = wallet.set_passphrase("an earlier one", None).await.unwrap();
    let owner = wallet.set_passphrase(PASSPHRASE, Some(&former)).await.unwrap();
    for approved in [quote().await.approve(), quote().await.approve_as(&former)] {
        assert!(matches!(refused(client.sign(approved).await), Refusal::OwnerNeeded));
    }
    client.sign(quote().await.approve_as(&owner)).await.unwrap();

    let automatic = Policy { auto_approve: PRICE, ..daily(2) };
    wallet.set_policy(automatic, Some(&owner)).await.unwrap();
    client.sign(quote().await.approve()).await.unwrap();
    let over = client.sign(quote().await.approve_as(&owner)).await;
    assert!(matches!(refused(over), Refusal::PerDay { .. }));
    world.assert_totals(2, 0);
}

#[tokio::test]
async fn a_grant_pays_for_one_call_with_the_same_terms_and_input() {
    let world = World::start().await;
    let buyer = Buyer::new(&world, Policy::default()).await;
    let Buyer { wallet, client, .. } = &buyer;
    let owner = wallet.set_passphrase(PASSPHRASE, None).await.unwrap();
    let id = wallet.request_approval(&buyer.quote("this").await).await.unwrap();
    assert_eq!(wallet.request_approval(&buyer.quote("this").await).await.unwrap(), id);
    assert_eq!(wallet.pending_approvals().await.unwrap()[0].input, r#"{"text":"this"}"#);
    assert!(matches!(wallet.grant(id, None).await, Err(WalletError::OwnerNeeded)));
    assert!(client.approved_earlier(buyer.quote("this").await).await.is_err());

    wallet.grant(id.to_string().parse().unwrap(), Some(&owner)).await.unwrap();
    assert!(wallet.pending_approvals().await.unwrap().is_empty());
    let other_service = client.quote(&world.url, "on-success", json!({"text": "this"})).await;
    for other in [buyer.quote("that").await, other_service.unwrap()] {
        assert!(client.approved_earlier(other).await.is_err());
    }
    let first = client.approved_earlier(buyer.quote("this").await).await.unwrap();
    let second = client.approved_earlier(buyer.quote("this").await).await.unwrap();
    client.pay(first).await.unwrap();
    assert!(matches!(refused(client.pay(second).await), Refusal::ApprovalNeeded));
    assert!(matches!(wallet.grant(id, Some(&owner)).await, Err(WalletError::UnknownApproval(_))));
    world.assert_totals(1, 1);
}

#[tokio::test]
async fn a_grant_lapses_with_time_a_clock_set_back_or_a_new_passphrase() {
    let world = World::start().await;
    let buyer = Buyer::new(&world, Policy::default()).await;
    for change in [
        Some("UPDATE approvals SET expires_at_ms = expires_at_ms - 900000"),
        Some("UPDATE approvals SET requested_at_ms = requested_at_ms + 900000"),
        None,
    ] {
        let id = buyer.wallet.request_approval(&buyer.quote("").await).await.unwrap();
        buyer.wallet.grant(id, None).await.unwrap();
        let approved = buyer.client.approved_earlier(buyer.quote("").await).await.unwrap();
        match change {
            Some(sql) => alter(&world, sql).await,
            None => drop(buyer.wallet.set_passphrase(PASSPHRASE, None).await.unwrap()),
        }
        assert!(matches!(refused(buyer.client.sign(approved).await), Refusal::ApprovalNeeded));
    }
    world.assert_totals(0, 0);
}
