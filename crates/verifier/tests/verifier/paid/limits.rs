//! The verifier's own limits and troubles skip a check, and never fail a provider.

use std::sync::Arc;

use parking_lot::Mutex;
use stellar_agent_chain::async_trait;
use stellar_agent_protocol::{AccountId, Address, Network};
use stellar_agent_verifier::{Budget, PayerLimits, page};

use super::*;

/// Grants this many reservations, and remembers what it was asked.
struct Allowance(usize, Mutex<Vec<(Address, Amount)>>);

#[async_trait]
impl Budget for Allowance {
    async fn reserve(&self, pay_to: Address, amount: Amount) -> Result<(), String> {
        let mut asked = self.1.lock();
        asked.push((pay_to, amount));
        if asked.len() <= self.0 { Ok(()) } else { Err("today's budget is spent".to_owned()) }
    }
}

async fn payer(world: &World, holding: &str, max_price: &str, max_spend: &str) -> Payer {
    let (max_price, max_spend) = (usdc(max_price), usdc(max_spend));
    Payer::new(
        world.account(holding).await,
        PayerLimits { max_price, max_spend, allow_pubnet: false },
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_payer_that_may_not_or_cannot_pay_signs_nothing() {
    let world = World::start().await;
    let site = open(&world, echo()).await;
    let spent = Arc::new(Allowance(0, Mutex::default()));
    let no_account = Payer::new(stellar_agent_chain::Keypair::random(), PayerLimits::default());
    for (payer, reason) in [
        (payer(&world, "1", "0.0099999", "1").await, "--max-price"),
        (payer(&world, "1", "1", "0.0099999").await, "--max-spend"),
        (payer(&world, "0", "1", "1").await, "holds 0 USDC"),
        (no_account, "holds 0 USDC"),
        (world.payer().await.with_budget(spent), "today's budget is spent"),
    ] {
        assert_c4_skipped(&verify_as(&world, &site, payer).await, reason);
    }
    assert_eq!(takings(&world, &site), (0, Amount::ZERO));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_load_test_is_paid_for_in_full_or_not_at_all() {
    let world = World::start().await;
    let budget = Arc::new(Allowance(1, Mutex::default()));
    let site = open(&world, echo()).await;
    for (payer, reason) in [
        (payer(&world, "1", "0.01", "0.0299999").await, "--max-spend"),
        (payer(&world, "0.0299999", "0.01", "1").await, "needs 0.02 USDC"),
        (world.payer().await.with_budget(budget.clone()), "today's budget is spent"),
    ] {
        let report = verify_as(&world, &site, payer).await;
        assert_faults(&report, "C7 skipped");
        assert_reason(&report, Check::Load, reason);
        assert_eq!(takings(&world, &site).0, 1);
        site.reset();
    }
    assert_eq!(*budget.1.lock(), [(site.pay_to, usdc("0.01")), (site.pay_to, usdc("0.02"))]);

    // Each run has the whole limit.
    let exact = payer(&world, "0.06", "0.01", "0.03").await;
    for _ in 0..2 {
        assert_faults(&verify_as(&world, &site, exact.clone()).await, "");
    }
    assert_eq!(exact.balance(&world.rpc()).await.unwrap(), Amount::ZERO);
}

#[tokio::test(flavor = "multi_thread")]
async fn pubnet_is_paid_only_when_allowed() {
    let world = World::on(World::devnet().network(Network::Pubnet)).await;
    let site = open(&world, echo()).await;
    assert_c4_skipped(&verify(&world, &site).await, "--allow-pubnet");
    assert_eq!(takings(&world, &site), (0, Amount::ZERO));

    let limits = PayerLimits { allow_pubnet: true, ..PayerLimits::default() };
    let report = verify_as(&world, &site, Payer::new(world.account("1").await, limits)).await;
    assert_faults(&report, "");
    assert_eq!(report.payment.unwrap().network, Network::Pubnet);
}

#[tokio::test(flavor = "multi_thread")]
async fn pubnet_is_paid_only_through_a_named_node_and_its_page_links_to_mainnet() {
    let world = World::on(World::devnet().network(Network::Pubnet)).await;
    let site = world.provider().tls().start().await;
    let limits = PayerLimits { allow_pubnet: true, ..PayerLimits::default() };
    let payer = Some(Payer::new(world.account("1").await, limits));
    let options = Options { payer: payer.clone(), rpc: None, ..world.tls_options() };
    let report = Verifier::new(options).run(&site.manifest_url).await;
    assert_reason(&report, Check::PaidCall, "no default RPC");
    assert_eq!(takings(&world, &site), (0, Amount::ZERO));

    let options = Options { payer, ..world.tls_options() };
    let report = Verifier::new(options).run(&site.manifest_url).await;
    let receipt = report.receipt(AccountId([7; 32])).unwrap();
    let page = page::receipt(&receipt, false, "https://v.test");
    assert!(page.contains("/explorer/public/tx/") && !page.contains("play money"), "{page}");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_of_the_node_fails_nobody() {
    let world = World::start().await;
    let site = open(&world, echo()).await;
    // The node goes down once the provider has given the challenge of C4, or has taken its payment.
    for (status, nth, payments) in [(402, 2, 0), (200, 1, 1)] {
        let (node, mut count) = (world.devnet.faults(), 0);
        site.tamper(move |seen, reply| {
            count += usize::from(seen.endpoint == Endpoint::CreateJob && reply.status == status);
            // It is back for C6, which a provider without a node would keep waiting.
            count += usize::from(seen.endpoint == Endpoint::Preflight);
            node.rpc_down(count == nth);
        });
        let report = verify(&world, &site).await;
        assert!(!report.has_failures(), "{:#?}", report.checks);
        assert_reason(&report, Check::PaidCall, "the RPC node answered");
        assert_eq!((takings(&world, &site).0, report.payment), (payments, None));
        site.reset();
        world.devnet.faults().clear();
    }
}
