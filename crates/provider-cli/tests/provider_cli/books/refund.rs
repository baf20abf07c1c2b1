use std::time::Duration;

use stellar_agent_chain::convert::usdc_asset;
use stellar_agent_chain::{RefundDoubt, operation};
use stellar_agent_payment_client::Refund;

use super::Shop;
use crate::world::usdc;

#[tokio::test]
async fn a_failed_job_is_refunded_once_and_its_buyer_confirms_it() {
    let shop = Shop::open().await;
    let buyer = shop.buyer("1").await;
    let (served, failed) = (shop.sell(&buyer, "works").await, shop.sell(&buyer, "fails").await);

    let rehearsal = shop.run("refund").and(&["--dry-run"]).exits(0).await;
    rehearsal.prints(&failed.id.to_string()).prints("ready");
    shop.refund()
        .and(&["--job", &served.id.to_string()])
        .exits(1)
        .await
        .complains("owed no refund");
    assert_eq!(shop.holds(&buyer.key), usdc("0.74"));
    assert_eq!(buyer.client.check_refund(failed.id).await.unwrap(), Refund::NotNamed);

    let sent = shop.refund().exits(0).await.json();
    shop.refund().exits(0).await.complains("No refund is owed");
    let again = shop.refund().and(&["--job", &failed.id.to_string()]).exits(0).await;
    assert_eq!(again.json(), sent);
    assert_eq!((shop.holds(&buyer.key), shop.holds(&shop.owner)), (usdc("0.99"), usdc("1.01")));

    assert!(matches!(buyer.client.check_refund(failed.id).await.unwrap(), Refund::Confirmed(_)));
    let view = buyer.client.journal().job(failed.id).await.unwrap().unwrap().view().unwrap();
    assert_eq!(view.refund.unwrap().transaction.to_string(), sent["refunds"][0]["transaction"]);
}

#[tokio::test]
async fn a_buyer_takes_no_other_transaction_for_a_refund() {
    let shop = Shop::open().await;
    let buyer = shop.buyer("1").await;
    let mut jobs = Vec::new();
    for _ in 0..4 {
        jobs.push(shop.sell(&buyer, "fails").await.id);
    }
    let sent = shop.refund().and(&["--job", &jobs[0].to_string()]).exits(0).await.json();
    let anothers = sent["refunds"][0]["transaction"].as_str().unwrap().parse().unwrap();
    shop.provider.books().mark_refunded(jobs[1], anothers).await.unwrap();
    let doubted = Refund::Doubted(anothers, RefundDoubt::NotThisRefund);
    assert_eq!(buyer.client.check_refund(jobs[1]).await.unwrap(), doubted);

    let asset = usdc_asset(shop.devnet.network());
    let payment = operation::payment(buyer.key.account(), asset, 2_500_000);
    let unmarked = shop.transact(&shop.owner, payment).await;
    for &job in &jobs[2..] {
        shop.provider.books().mark_refunded(job, unmarked).await.unwrap();
    }
    assert!(matches!(buyer.client.check_refund(jobs[2]).await.unwrap(), Refund::Confirmed(_)));
    assert_eq!(buyer.client.check_refund(jobs[3]).await.unwrap(), Refund::Reused(unmarked));
}

#[tokio::test]
async fn a_run_that_is_killed_after_sending_is_finished_by_the_next() {
    let shop = Shop::open().await;
    let buyer = shop.buyer("1").await;
    shop.sell(&buyer, "fails").await;

    shop.devnet.faults().delay_next_transactions(1, 15);
    let mut run = shop.refund().spawn();
    let sending = run.logs("Sending").await;
    shop.devnet.wait_for_pending(1).await;
    run.kill().await;
    shop.devnet.close_ledgers(20);
    assert_eq!(shop.holds(&buyer.key), usdc("1"));
    assert_eq!(shop.provider.books().being_refunded().await.unwrap().len(), 1);

    // It takes no key, since nothing is signed.
    let finished = shop.run("refund").and(&["--json", "--no-open"]).exits(0).await.json();
    assert!(sending.ends_with(finished["refunds"][0]["transaction"].as_str().unwrap()));
    assert_eq!(shop.holds(&buyer.key), usdc("1"));
}

#[tokio::test]
async fn a_stored_refund_that_never_landed_is_replaced() {
    let shop = Shop::open().await;
    let buyer = shop.buyer("1").await;
    shop.sell(&buyer, "fails").await;

    shop.devnet.faults().drop_next_transactions(u32::MAX);
    let mut run = shop.refund().spawn();
    let sending = run.logs("Sending").await;
    run.kill().await;
    shop.devnet.advance_time(Duration::from_secs(120));
    shop.devnet.close_ledger();
    shop.devnet.faults().clear();

    let finished = shop.refund().exits(0).await.json();
    assert!(!sending.ends_with(finished["refunds"][0]["transaction"].as_str().unwrap()));
    assert_eq!(shop.holds(&buyer.key), usdc("1"));
}

#[tokio::test]
async fn runs_at_once_refund_each_job_once_though_replies_are_lost() {
    let shop = Shop::open().await;
    let buyer = shop.buyer("1").await;
    for _ in 0..3 {
        shop.sell(&buyer, "fails").await;
    }
    // With another key, no shared sequence number keeps the runs apart.
    let partner = shop.account("1").await;
    shop.devnet.faults().lose_next_send_replies(3);
    let runs = [shop.refund(), shop.refund(), shop.refund().env("KEY", &*partner.expose_secret())];
    for run in runs.map(|run| run.spawn()) {
        run.exits(0).await;
    }
    assert_eq!(shop.holds(&buyer.key), usdc("1"));
    assert!(shop.provider.books().refunds_owed(0, 1).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_payer_who_cannot_receive_blocks_no_other() {
    let shop = Shop::open().await;
    let (gone, buyer) = (shop.buyer("0.25").await, shop.buyer("0.25").await);
    shop.sell(&gone, "fails").await;
    shop.sell(&buyer, "fails").await;
    let trust = |limit| operation::change_trust(usdc_asset(shop.devnet.network()), limit);
    shop.transact(&gone.key, trust(0)).await;

    shop.refund().exits(1).await.prints("add a USDC trustline").complains("1 of 2 refunds");
    assert_eq!(shop.holds(&buyer.key), usdc("0.25"));

    shop.transact(&gone.key, trust(i64::MAX)).await;
    shop.refund().exits(0).await;
    assert_eq!([shop.holds(&gone.key), shop.holds(&buyer.key)], [usdc("0.25"); 2]);
}

#[tokio::test]
async fn a_restored_backup_refunds_nothing_twice() {
    let shop = Shop::open().await;
    let buyer = shop.buyer("1").await;
    let (first, _) = (shop.sell(&buyer, "fails").await, shop.sell(&buyer, "fails").await);
    shop.alter("CREATE TABLE backup AS SELECT * FROM jobs WHERE seq = 1").await;
    let sent = shop.refund().and(&["--job", &first.id.to_string()]).exits(0).await.json();
    shop.alter(
        "DELETE FROM job_refunds;
         UPDATE jobs SET (refund_owed, refund_tx_hash) = (SELECT refund_owed, refund_tx_hash FROM backup)
         WHERE seq = 1",
    )
    .await;
    assert_eq!(shop.provider.books().refunds_owed(0, 9).await.unwrap().len(), 2);
    // The same price for another reason is no refund.
    let gift =
        operation::payment(buyer.key.account(), usdc_asset(shop.devnet.network()), 2_500_000);
    shop.transact(&shop.owner, gift).await;

    let rehearsal = shop.refund().and(&["--dry-run"]).exits(0).await.json();
    assert_eq!(rehearsal["refunds"][0], sent["refunds"][0]);
    assert_eq!(rehearsal["refunds"][1]["state"], "ready");
    let again = shop.refund().exits(0).await.json();
    assert_eq!(again["refunds"][0], sent["refunds"][0]);
    assert_eq!(shop.holds(&buyer.key), usdc("1.25"));
    shop.refund().exits(0).await.complains("No refund is owed");
}
