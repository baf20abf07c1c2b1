//! The audit passes sound books, and fails each kind of unsound ones.

use serde_json::json;
use stellar_agent_chain::Rpc;
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::Amount;
use stellar_agent_provider_network::audit::Audit;

use super::Business;
use crate::{
    ledger::{first_offer, totals},
    world::{CreditCall, CreditKey, usd},
};

impl Business {
    async fn tamper(&self, sql: &'static str) {
        self.node.network.database.write(move |tx| tx.script(sql)).await.unwrap();
    }
}

#[tokio::test]
async fn holdings_must_cover_earnings_and_credits_to_the_base_unit() {
    let it = Business::without_key().await;
    it.earner("acme", "1").await;
    let terms = it.node.get("/v1/credits", None).await.ok();
    let (manifest, pack) = (&terms["manifest_url"], &terms["packs"][0]["service"]);
    let key = json!({ "key_hash": stellar_agent_protocol::Digest::of("a key") });
    it.world.buy(manifest.as_str().unwrap(), pack.as_str().unwrap(), key).await;
    let money = it.assert_sound().await.solvency;
    assert_eq!((money.owed_to_providers_atomic, money.surplus_atomic), (usd("0.8"), usd("0.2")));
    assert!(money.unspent_credits_atomic > Amount::ZERO);

    let cold = it.world.payee().await;
    it.pay_by_hand(&cold.to_string(), &["0.2"]).await;
    assert_eq!(it.assert_sound().await.solvency.surplus_atomic, Amount::ZERO);
    it.pay_by_hand(&cold.to_string(), &["0.0000001"]).await;
    assert_eq!(it.problems().await, ["holdings_short"]);
    assert!(
        it.audit_with(&[cold.into(), cold.into()], &[]).await.solvency.surplus_atomic == usd("0.2")
    );
}

#[tokio::test]
async fn a_payment_that_the_books_have_lost_is_found_and_can_be_booked() {
    let it = Business::without_key().await;
    let member = it.earner("acme", "10").await;
    let hash = it.pay_by_hand(&member.payout_address, &["1"]).await;
    assert_eq!(it.problems().await, ["payment_not_booked"]);
    assert!(it.audit_with(&[], &[hash]).await.ok);

    let payout = it.create(&member, 100).await;
    it.end(&payout, "confirm", json!({ "tx_hash": hash, "paid_earlier": true })).await.ok();
    assert_eq!(it.assert_sound().await.payouts_confirmed, 1);
}

#[tokio::test]
async fn changed_books_are_found() {
    let it = Business::with_key().await;
    it.earner("acme", "2").await;
    it.sweep().await;

    it.tamper("UPDATE ledger_balances SET accrued = accrued - 1").await;
    assert_eq!(it.problems().await, ["balance_mismatch", "overpaid"]);
    it.tamper("UPDATE ledger_balances SET accrued = accrued + 1").await;

    it.tamper("UPDATE payouts SET amount = amount - 100000").await;
    assert_eq!(it.problems().await, ["payout_mismatch", "payout_missing", "payment_not_booked"]);
    it.tamper("UPDATE payouts SET amount = amount + 100000").await;
    it.assert_sound().await;

    it.tamper(
        "INSERT INTO ledger_entries (at, subject, reference, revision, debit, credit, amount, \
         registration, share, gross, share_bps, price) \
         SELECT at, 0, reference, 2, 0, 1, 10, registration, 0, 10, 8000, 10 \
         FROM ledger_entries WHERE subject = 0; \
         INSERT INTO ledger_entries (at, subject, reference, revision, debit, credit, amount, share, \
         gross) VALUES (1, 0, 999, 0, 0, 1, 10, 0, 0)",
    )
    .await;
    assert_eq!(it.problems().await, ["sale_mismatch", "share_wrong", "entry_without_sale"]);
}

#[tokio::test]
async fn books_fail_against_a_chain_without_their_payments() {
    let elsewhere = Devnet::builder().manual_ledgers().start().await.unwrap();
    let it = Business::with_key().await;
    it.earner("acme", "2").await;
    it.sweep().await;

    let (network, rpc) =
        (&it.node.network, &Rpc::new(elsewhere.rpc_url(), elsewhere.network()).unwrap());
    let (database, books) = (&network.database, &network.engine.books());
    let audit =
        Audit { database, books, rpc, pay_to: network.pay_to, reserves: &[], unrelated: &[] };
    let codes: Vec<_> = audit.run().await.unwrap().problems.iter().map(|it| it.code).collect();
    assert_eq!(codes, ["payment_missing", "payout_missing"]);
}

#[tokio::test]
async fn what_the_node_has_forgotten_is_counted_apart() {
    let it = Business::with_key().await;
    it.earner("acme", "2").await;
    it.sweep().await;
    let devnet = &it.world.devnet;
    devnet.advance_time(std::time::Duration::from_secs(10));
    devnet.close_ledgers(1100);
    devnet.faults().history(1050);
    let report = it.assert_sound().await;
    assert_eq!(
        (report.too_old_to_check, report.payments_confirmed + report.payouts_confirmed),
        (2, 0)
    );
}

#[tokio::test]
async fn a_refund_is_a_debt_and_returned_credits_count_once() {
    let it = Business::without_key().await;
    it.earner("acme", "0.5").await;
    let key = CreditKey::random();
    key.top_up(&it.world, &it.node).await;
    CreditCall::new(&first_offer(&it.node).await, json!({})).send(&it.node, &key).await;
    // As if each buyer had turned out to have left without its token.
    it.tamper(
        "UPDATE jobs SET holder = 3, refund_owed = CASE seq WHEN 1 THEN 1 ELSE 0 END; \
         INSERT INTO job_unbooked SELECT seq, 0 FROM jobs",
    )
    .await;
    while totals(&it.node).await.earned > 0 {
        it.world.devnet.wait_for_ledger(it.world.devnet.latest_ledger() + 1).await;
    }
    let money = it.assert_sound().await.solvency;
    let debts = [money.refunds_owed_atomic, money.unspent_credits_atomic, money.surplus_atomic];
    assert_eq!(debts, ["0.5", "1", "0"].map(usd));
}
