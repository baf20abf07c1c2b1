//! Payouts that the operator pays by hand.

use serde_json::{Value, json};
use stellar_agent_protocol::{Amount, Digest};

use super::{Business, column, muxed};
use crate::world::{Answer, Member, usd};

impl Business {
    pub(super) async fn create(&self, member: &Member, cents: u64) -> Value {
        self.payouts(member, "", json!({ "amount_minor": cents })).await.ok()["payout"].take()
    }

    pub(super) async fn end(&self, payout: &Value, action: &str, body: Value) -> Answer {
        self.node.operate(&format!("payouts/{}/{action}", payout["payout_id"]), body).await
    }

    async fn confirm(&self, payout: &Value, hash: Digest) -> Answer {
        self.end(payout, "confirm", json!({ "tx_hash": hash })).await
    }
}

#[tokio::test]
async fn a_payout_is_confirmed_only_by_its_own_payment_and_each_payment_once() {
    let it = Business::without_key().await;
    let account = it.world.payee().await;
    let (address, neighbour) = (muxed(account, 1), muxed(account, 2));
    let member = it.earner_at("acme", "10", &address).await;
    let early = it.pay_by_hand(&address, &["0.5"]).await;
    let payouts =
        [it.create(&member, 50).await, it.create(&member, 50).await, it.create(&member, 50).await];
    assert_eq!(it.earnings(&member).await["payout_state"]["pending_minor"], 150);

    let [first, second, third] = &payouts;
    it.confirm(first, Digest::of("nothing")).await.refused(422, "transaction_not_found");
    it.confirm(first, early).await.refused(422, "transaction_too_early");
    for (to, amount) in [(&address, "0.49"), (&neighbour, "0.5"), (&account.to_string(), "0.5")] {
        let wrong = it.pay_by_hand(to, &[amount]).await;
        it.confirm(first, wrong).await.refused(422, "transaction_mismatch");
    }
    let both = it.pay_by_hand(&address, &["0.5", "0.5"]).await;
    let (one, two) = tokio::join!(it.confirm(first, both), it.confirm(second, both));
    assert_eq!(one.ok(), it.confirm(first, both).await.ok());
    assert_eq!(two.ok()["payout"]["status"], "paid");
    it.confirm(third, both).await.refused(409, "payment_already_used");
    it.confirm(first, early).await.refused(409, "payout_ended");
    it.end(first, "cancel", json!({})).await.refused(409, "payout_ended");
    it.end(third, "confirm", json!({ "tx_hash": early, "paid_earlier": true })).await.ok();
    assert_eq!(it.earnings(&member).await["payout_state"]["paid_minor"], 150);
}

#[tokio::test]
async fn a_sweep_leaves_what_is_held_and_its_payment_confirms_nothing_else() {
    let it = Business::with_key().await;
    let member = it.earner("acme", "2.5").await;
    let held = it.create(&member, 100).await;
    let sweep = it.sweep().await;
    assert_eq!(sweep["paid_minor"], 100);
    let hash = column(&sweep["paid"], "tx_hash")[0].parse().unwrap();
    it.confirm(&held, hash).await.refused(409, "payment_already_used");

    for _ in 0..2 {
        assert_eq!(it.end(&held, "cancel", json!({})).await.ok()["payout"]["status"], "cancelled");
    }
    it.sweep().await;
    assert_eq!(it.received(&member), usd("2"));
    it.assert_sound().await;
}

#[tokio::test]
async fn a_payout_that_was_paid_is_not_cancelled_by_mistake() {
    let it = Business::without_key().await;
    let member = it.earner("acme", "2").await;
    let payout = it.create(&member, 100).await;
    let hash = it.pay_by_hand(&member.payout_address, &["1"]).await;
    let refusal = it.end(&payout, "cancel", json!({})).await;
    assert!(refusal.refused(409, "payout_looks_paid").contains(&hash.to_string()));
    it.end(&payout, "cancel", json!({ "unrelated_tx_hashes": [hash] })).await.ok();
    it.confirm(&payout, hash).await.refused(409, "payout_ended");
}

#[tokio::test]
async fn requests_are_checked_and_only_the_operator_makes_them() {
    let it = Business::with_key().await;
    let (member, other) = (it.earner("acme", "1").await, it.earner("other", "0.01").await);
    for bad in [json!(0), json!(-1), json!(1.5), json!("1")] {
        it.payouts(&member, "", json!({ "amount_minor": bad }))
            .await
            .refused(400, "invalid_request");
    }
    for cents in [81, u64::from(u32::MAX)] {
        it.payouts(&member, "", json!({ "amount_minor": cents }))
            .await
            .refused(409, "balance_too_low");
    }
    it.payouts(&other, "", json!({})).await.refused(409, "balance_too_low");
    it.payouts(&member, "", json!({ "idempotency_key": "" })).await.refused(400, "invalid_request");
    let foreign = json!({ "registration": member.registration });
    it.payouts(&other, "", foreign).await.refused(404, "provider_not_found");

    let create = || it.payouts(&member, "", json!({ "idempotency_key": "january" }));
    let (payout, twin) = tokio::join!(create(), create());
    let payout = payout.ok();
    assert_eq!((&payout, &payout["payout"]["amount_minor"]), (&twin.ok(), &json!(80)));
    let cancel = format!("/{}/cancel", payout["payout"]["payout_id"]);
    it.payouts(&other, &cancel, json!({})).await.refused(404, "payout_not_found");
    for path in ["", "/execute", &cancel, &cancel.replace("cancel", "confirm")] {
        let path = format!("providers/acme/payouts{path}");
        it.node
            .post(&path, Some(&member.secret), json!({}))
            .await
            .refused(401, "operator_token_required");
    }
    it.node.post("payouts/sweep", None, json!({})).await.refused(401, "operator_token_required");
    it.node.get("payouts", None).await.refused(401, "operator_token_required");
    it.payouts(&member, &cancel, json!({})).await.ok();
    assert_eq!(it.received(&member), Amount::ZERO);
}
