//! Payouts that the network signs.

use std::{collections::HashSet, time::Duration};

use futures_util::{StreamExt, future::join_all, stream};
use serde_json::json;
use stellar_agent_chain::{
    EnvelopeSigner, Keypair, SignerError, async_trait, convert::usdc_asset, operation, xdr,
};
use stellar_agent_protocol::{AccountId, Amount, Network};
use stellar_agent_provider_network::payouts::Payouts;

use super::{Business, column, muxed};
use crate::world::{Member, OPERATOR_TOKEN, send, usd};

/// A registry: any contract can hold USDC.
const CONTRACT: &str = "CDE3K4COIAGWNNJQQLL26SYI3KBJF5FUDHXG5FA6GYDJCG7T5V7FIWZH";

#[tokio::test]
async fn a_sweep_pays_whole_cents_from_the_minimum_to_every_kind_of_address() {
    let it = Business::with_key().await;
    let contract = it.earner_at("contract", "2", CONTRACT).await;
    let account = it.earner("account", "1.259").await;
    let customer = it.earner_at("customer", "1.25", &muxed(it.world.payee().await, 7)).await;
    let small = it.earner("small", "1.249").await;

    for (path, body) in
        [("payouts/sweep", json!({ "dry_run": true })), ("payouts/sweep?dry_run=true", json!({}))]
    {
        let preview = it.node.operate(path, body).await.ok();
        assert_eq!(column(&preview["payable"], "provider_id"), ["contract", "account", "customer"]);
        assert_eq!(preview["payable_minor"], 360);
        assert_eq!(preview["signer"]["account"], it.world.pay_to.to_string());
        assert_eq!(preview["signer"]["covers_payable"], true);
    }
    it.node
        .operate("payouts/sweep", json!({ "dryRun": true }))
        .await
        .refused(400, "invalid_request");
    assert_eq!(it.received(&account), Amount::ZERO);

    let sweep = it.sweep().await;
    assert_eq!(sweep["paid_minor"], 360);
    let hashes = column(&sweep["paid"], "tx_hash");
    assert!(hashes[0] == hashes[1] && hashes[1] != hashes[2], "{sweep}");
    assert_eq!(it.sweep().await["paid"], json!([]));
    let received = [&contract, &account, &customer, &small].map(|member| it.received(member));
    assert_eq!(received, ["1.6", "1", "1", "0"].map(usd));
    let earnings = it.earnings(&account).await;
    assert_eq!(earnings["payout_state"]["available_atomic"], "72000");
    assert_eq!(column(&earnings["payouts"], "status"), ["paid"]);
    let report = it.assert_sound().await;
    assert_eq!((report.payments_confirmed, report.payouts_confirmed), (4, 3));
}

#[tokio::test]
async fn a_hundred_payees_share_a_transaction() {
    let it = Business::with_key().await;
    let address = it.world.payee().await;
    let earn = async |n| it.earner_at(&format!("p{n}"), "1.25", &muxed(address, n)).await;
    stream::iter(0..101).map(earn).buffer_unordered(16).count().await;

    let sweep = it.sweep().await;
    assert_eq!(HashSet::<&str>::from_iter(column(&sweep["paid"], "tx_hash")).len(), 2);
    assert_eq!(it.world.devnet.usdc_balance(address), usd("101"));
    assert_eq!(it.assert_sound().await.payouts_confirmed, 101);
}

#[tokio::test]
async fn a_payee_that_cannot_receive_blocks_no_other() {
    let it = Business::with_key().await;
    let (gone, shared) = (Keypair::random(), Keypair::random());
    for (id, key) in [("gone", &gone), ("first", &shared), ("second", &shared)] {
        it.world.devnet.fund(key.account(), Amount::ZERO).await.unwrap();
        it.earner_at(id, "2", &key.account().to_string()).await;
    }
    let last = it.earner("last", "2").await;
    let limit = |units| vec![operation::change_trust(usdc_asset(Network::Testnet), units)];
    it.submit(&gone, limit(0)).await;
    // Either payout fits, so only the failed transaction shows that both do not.
    it.submit(&shared, limit(20_000_000)).await;

    let sweep = it.sweep().await;
    assert_eq!(column(&sweep["paid"], "provider_id"), ["first", "last"]);
    assert_eq!(column(&sweep["skipped"], "provider_id"), ["gone", "second"]);
    assert_eq!(column(&sweep["skipped"], "reason"), ["payee_cannot_receive", "payment_failed"]);
    assert_eq!(column(&it.earnings(&last).await["payouts"], "status"), ["paid", "failed"]);

    it.submit(&gone, limit(i64::MAX)).await;
    it.submit(&shared, limit(i64::MAX)).await;
    assert_eq!(column(&it.sweep().await["paid"], "provider_id"), ["gone", "second"]);
    assert_eq!(it.world.devnet.usdc_balance(shared.account()), usd("3.2"));
    assert_eq!(it.received(&last), usd("1.6"));
    it.assert_sound().await;
}

#[tokio::test]
async fn sweeps_and_payouts_at_once_on_two_replicas_and_two_keys_pay_once() {
    let it = Business::with_key().await;
    let other_key = Keypair::random();
    it.world.devnet.fund(other_key.account(), usd("100")).await.unwrap();
    let other = it.world.start_with(|it| it.source = Some(other_key.clone().into())).await;
    let members = join_all(["a", "b", "c"].map(|id| it.earner(id, "2"))).await;
    it.world.devnet.faults().lose_next_send_replies(2);

    let paths = ["payouts/sweep", "providers/b/payouts/execute", "payouts/sweep"];
    let requests =
        paths.iter().flat_map(|path| [&it.node, &other].map(|node| node.operate(path, json!({}))));
    for answer in join_all(requests).await {
        assert!(
            answer.status == 200 || answer.body["error"] == "balance_too_low",
            "{}",
            answer.body
        );
    }
    assert_eq!(
        members.iter().map(|member| it.received(member)).collect::<Vec<_>>(),
        [usd("1.6"); 3]
    );
    assert_eq!(it.assert_sound().await.payouts_confirmed, 3);
}

#[tokio::test]
async fn a_signed_payout_cannot_be_cancelled_and_is_signed_again_only_once_it_cannot_land() {
    let it = Business::with_key().await;
    let (member, devnet) = (it.earner("acme", "2").await, &it.world.devnet);
    devnet.faults().try_again_later(u32::MAX);
    let meddle = async {
        let first = it.wait_for_payout(&member, "sending").await;
        let path = format!("/{}", first["payout_id"]);
        it.payouts(&member, &format!("{path}/cancel"), json!({}))
            .await
            .refused(409, "payout_in_flight");
        let confirm = json!({ "tx_hash": first["tx_hash"] });
        it.payouts(&member, &format!("{path}/confirm"), confirm)
            .await
            .refused(409, "payout_in_flight");
        it.payouts(&member, "", json!({})).await.refused(409, "balance_too_low");
        it.assert_sound().await;
        devnet.advance_time(Duration::from_secs(120));
        devnet.wait_for_ledger(devnet.latest_ledger() + 1).await;
        devnet.faults().clear();
    };
    let (sweep, ()) = tokio::join!(it.sweep(), meddle);
    assert_eq!(sweep["paid_minor"], 160);
    assert_eq!(column(&it.earnings(&member).await["payouts"], "status"), ["paid", "failed"]);
    assert_eq!(it.received(&member), usd("1.6"));
}

#[tokio::test]
async fn money_goes_only_where_the_operator_has_approved() {
    let it = Business::with_key().await;
    let (moved, stopped) = (it.earner("moved", "2").await, it.earner("stopped", "2").await);
    let elsewhere = it.world.payee().await;
    it.node.update(&moved, json!({ "payout_address": elsewhere })).await.ok();
    it.node.set_status("stopped", "suspended").await.ok();

    let sweep = it.sweep().await;
    assert_eq!(sweep["paid"], json!([]));
    assert_eq!(
        column(&sweep["skipped"], "reason"),
        ["payout_address_not_approved", "provider_not_active"]
    );
    for body in [json!({}), json!({ "payout_address": stopped.payout_address })] {
        it.payouts(&moved, "/execute", body).await.refused(409, "payout_address_not_approved");
    }
    let part = json!({ "payout_address": moved.payout_address, "amount_minor": 10 });
    it.payouts(&moved, "/execute", part).await.ok();
    it.payouts(&stopped, "/execute", json!({})).await.ok();
    it.node.set_status("moved", "active").await.ok();
    it.sweep().await;
    assert_eq!([it.received(&moved), it.received(&stopped)], ["0.1", "1.6"].map(usd));
    assert_eq!(it.world.devnet.usdc_balance(elsewhere), usd("1.5"));
}

/// Suspends the provider `acme` while it signs.
struct Suspending<'a>(&'a Business);

#[async_trait]
impl EnvelopeSigner for Suspending<'_> {
    fn account(&self) -> AccountId {
        self.0.world.pay_to
    }

    async fn sign_envelope(
        &self,
        network: Network,
        envelope: &xdr::TransactionEnvelope,
    ) -> Result<xdr::DecoratedSignature, SignerError> {
        self.0.node.set_status("acme", "suspended").await.ok();
        self.0.world.treasury.sign_envelope(network, envelope).await
    }
}

#[tokio::test]
async fn a_provider_that_is_suspended_during_a_sweep_is_left_out() {
    let it = Business::without_key().await;
    let (acme, other) = (it.earner("acme", "2").await, it.earner("other", "2").await);
    let payouts = Payouts::of(&it.node.network).await.unwrap();
    let sweep = payouts.sweep(&Suspending(&it), usd("1")).await;
    assert_eq!(sweep.skipped[0].reason, "provider_not_active");
    assert_eq!([it.received(&acme), it.received(&other)], ["0", "1.6"].map(usd));
}

#[tokio::test]
async fn a_removed_provider_is_paid_its_rest_and_its_successor_inherits_nothing() {
    let it = Business::with_key().await;
    let old = it.earner("acme", "0.5").await;
    it.node.operate("providers/acme/remove", json!({})).await.ok();
    let new = it.earner("acme", "0.25").await;

    let part = json!({ "registration": old.registration, "amount_minor": 30 });
    it.payouts(&new, "/execute", part).await.ok();
    assert_eq!(it.sweep().await["paid_minor"], 10);
    assert_eq!([it.received(&old), it.received(&new)], ["0.4", "0"].map(usd));
    assert_eq!(it.earnings(&new).await["payouts"], json!([]));
}

#[tokio::test]
async fn a_repeated_key_executes_once() {
    let it = Business::with_key().await;
    let member = it.earner("acme", "0.5").await;
    let ask = |cents| {
        it.payouts(&member, "/execute", json!({ "amount_minor": cents, "idempotency_key": "k" }))
    };
    let (first, second) = tokio::join!(ask(10), ask(10));
    assert_eq!(first.ok()["payout"]["payout_id"], second.ok()["payout"]["payout_id"]);
    ask(11).await.refused(409, "idempotency_key_reused");
    assert_eq!(it.received(&member), usd("0.1"));
}

#[tokio::test]
async fn a_short_account_pays_whom_it_can() {
    let it = Business::with_key().await;
    let (large, small) = (it.earner("large", "10").await, it.earner("small", "2").await);
    it.pay_by_hand(&it.world.payee().await.to_string(), &["10"]).await;
    let sweep = it.sweep().await;
    assert_eq!(column(&sweep["skipped"], "reason"), ["insufficient_funds"]);
    assert_eq!([it.received(&large), it.received(&small)], ["0", "1.6"].map(usd));
    assert_eq!(it.earnings(&large).await["payout_state"]["available_minor"], 800);
}

#[tokio::test]
async fn the_schedule_sweeps_only_where_the_key_is() {
    let it = Business::without_key().await;
    let member = it.earner("acme", "2").await;
    it.node.operate("payouts/sweep", json!({})).await.refused(409, "no_payout_key");
    it.payouts(&member, "/execute", json!({})).await.refused(409, "no_payout_key");
    let preview = it.node.operate("payouts/sweep", json!({ "dry_run": true })).await.ok();
    assert_eq!(
        (&preview["signer"]["configured"], &preview["payable_minor"]),
        (&json!(false), &json!(160))
    );

    let keyed = it.world.start_with(|options| {
        options.source = Some(it.world.treasury.clone().into());
        options.config.payouts.sweep_interval_seconds = 1;
    });
    let _keyed = keyed.await;
    it.wait_for_payout(&member, "paid").await;
    assert_eq!(it.received(&member), usd("1.6"));
}

/// Refuses to sign once the provider has been paid.
struct Tiring<'a>(&'a Business, &'a Member);

#[async_trait]
impl EnvelopeSigner for Tiring<'_> {
    fn account(&self) -> AccountId {
        self.0.world.pay_to
    }

    async fn sign_envelope(
        &self,
        network: Network,
        envelope: &xdr::TransactionEnvelope,
    ) -> Result<xdr::DecoratedSignature, SignerError> {
        if self.0.received(self.1) > Amount::ZERO {
            return Err(SignerError::new("unplugged"));
        }
        self.0.world.treasury.sign_envelope(network, envelope).await
    }
}

#[tokio::test]
async fn a_sweep_that_stops_midway_says_what_it_paid_and_the_next_pays_the_rest() {
    let it = Business::with_key().await;
    let (first, second) =
        (it.earner("first", "2").await, it.earner_at("last", "5", CONTRACT).await);
    let payouts = Payouts::of(&it.node.network).await.unwrap();
    let stopped = payouts.sweep(&Tiring(&it, &first), usd("1")).await.to_json();
    assert_eq!((&stopped["ok"], &stopped["paid_minor"]), (&json!(false), &json!(160)));
    assert_eq!(it.sweep().await["paid_minor"], 400);
    assert_eq!([it.received(&first), it.received(&second)], ["1.6", "4"].map(usd));
}

#[tokio::test]
async fn the_key_can_be_a_header() {
    let it = Business::with_key().await;
    let member = it.earner("acme", "0.5").await;
    for _ in 0..2 {
        let request =
            it.node.request("POST", "providers/acme/payouts/execute", Some(OPERATOR_TOKEN));
        let request =
            request.header("idempotency-key", "k").header("content-type", "application/json");
        send(request, r#"{"amount_minor": 10}"#).await.ok();
    }
    assert_eq!(it.received(&member), usd("0.1"));
}
