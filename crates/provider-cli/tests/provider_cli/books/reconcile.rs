use serde_json::json;
use stellar_agent_chain::convert::usdc_asset;
use stellar_agent_chain::operation;
use stellar_agent_protocol::JobStatus;

use super::Shop;
use crate::world::usdc;

#[tokio::test]
async fn the_books_are_compared_with_the_chain_both_ways() {
    let shop = Shop::open().await;
    let buyer = shop.buyer("1").await;
    shop.sell(&buyer, "works").await;
    shop.sell(&buyer, "fails").await;
    shop.refund().exits(0).await;
    let gift = operation::payment(shop.owner.account(), usdc_asset(shop.devnet.network()), 5);
    let gift = shop.transact(&buyer.key, gift).await;

    let report = shop.run("reconcile").and(&["--json"]).exits(0).await.json();
    assert_eq!([&report["paymentsConfirmed"], &report["refundsConfirmed"]], [2, 1]);
    let other =
        json!({"transaction": gift, "from": buyer.key.account(), "amountUsdc": "0.0000005"});
    assert_eq!(report["otherTransfers"], json!([other]));

    shop.alter("UPDATE jobs SET refund_tx_hash = tx_hash WHERE seq = 2").await;
    shop.run("reconcile").exits(1).await.prints("booked as refunded");
}

#[tokio::test]
async fn a_payment_that_only_the_books_show_is_reported_and_not_refunded() {
    let shop = Shop::open().await;
    let buyer = shop.buyer("1").await;
    shop.sell(&buyer, "fails").await;
    shop.alter("UPDATE jobs SET nonce = 1, tx_hash = token_hash").await;

    let report = shop.run("reconcile").and(&["--json"]).exits(1).await.json();
    assert_eq!(report["problems"][0]["code"], "payment_missing");
    shop.refund().exits(1).await.prints("does not show its payment");
    assert_eq!(shop.holds(&buyer.key), usdc("0.75"));
}

#[tokio::test]
async fn an_uncertain_job_ends_only_by_its_own_payment() {
    let shop = Shop::open().await;
    let buyer = shop.buyer("1").await;
    let (job, other) = (shop.sell(&buyer, "works").await, shop.sell(&buyer, "works").await);
    let [own, others] = [&job, &other].map(|job| job.receipt().unwrap().transaction.to_string());
    shop.provider.engine().shutdown().await;
    shop.devnet.close_ledgers(20);
    shop.devnet.faults().history(8);
    shop.alter(
        "UPDATE jobs SET stage = 3, tx_hash = NULL, settled_at = NULL WHERE seq = 1;
         UPDATE job_pools SET reserved = reserved + 1;
         DELETE FROM job_payers;
         INSERT INTO job_payers SELECT payer, 100000 FROM jobs WHERE seq = 1",
    )
    .await;
    let status = async || shop.provider.books().sale(job.id).await.unwrap().unwrap().status;
    let name = |hash| shop.run("reconcile").and(&["--job", &job.id.to_string(), "--payment", hash]);

    name(&others).exits(1).await.complains("does not show");
    assert_eq!(status().await, Some(JobStatus::PaymentUncertain));

    shop.devnet.faults().clear();
    name(&own).exits(0).await.prints(&own);
    assert_eq!(status().await, Some(JobStatus::Queued));
}

#[tokio::test]
async fn a_refund_sent_by_hand_counts_for_one_job() {
    let shop = Shop::open().await;
    let buyer = shop.buyer("1").await;
    let (first, second) = (shop.sell(&buyer, "fails").await, shop.sell(&buyer, "fails").await);
    let send = async |units| {
        let asset = usdc_asset(shop.devnet.network());
        shop.transact(&shop.owner, operation::payment(buyer.key.account(), asset, units)).await
    };
    let (short, whole) = (send(1).await, send(2_500_000).await);
    for (job, hash, code) in
        [(&first, short, 1), (&first, whole, 0), (&first, whole, 0), (&second, whole, 1)]
    {
        let named = ["--job", &job.id.to_string(), "--refund", &hash.to_string()];
        shop.run("reconcile").and(&named).exits(code).await;
    }
    shop.refund().exits(0).await;
    assert_eq!(shop.holds(&buyer.key), usdc("1.0000001"));
}
