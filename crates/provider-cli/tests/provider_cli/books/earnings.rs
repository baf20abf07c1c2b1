use serde_json::json;

use super::Shop;
use crate::world::Folder;

#[tokio::test]
async fn sales_are_summed_by_day_and_service() {
    let shop = Shop::open().await;
    let buyer = shop.buyer("1").await;
    for service in ["works", "works", "works", "fails", "fails"] {
        shop.sell(&buyer, service).await;
    }
    let refunded = buyer.client.journal().latest(1).await.unwrap()[0].id.to_string();
    shop.refund().and(&["--job", &refunded]).exits(0).await;
    // The last millisecond of 1970-01-01, and the first of the next day.
    shop.alter("UPDATE jobs SET settled_at = CASE WHEN seq = 1 THEN 86399999 ELSE 86400000 END")
        .await;

    assert_eq!(
        shop.run("earnings").and(&["--csv"]).exits(0).await.stdout,
        "day,service,paid_jobs,received_usdc,refunded_usdc,owed_usdc,net_usdc\n\
         1970-01-01,works,1,0.01,0,0,0.01\n\
         1970-01-02,fails,2,0.5,0.25,0.25,0\n\
         1970-01-02,works,2,0.02,0,0,0.02\n"
    );
    for (bound, day, net) in [("--since", "1970-01-02", "0.02"), ("--until", "1970-01-01", "0.01")]
    {
        let period = shop.run("earnings").and(&["--json", bound, day]).exits(0).await;
        assert_eq!(period.json()["total"]["netUsdc"], json!(net));
    }
    shop.run("earnings").exits(0).await.prints("0.53").complains("provider-kit refund");
}

#[tokio::test]
async fn a_missing_store_is_not_taken_for_empty_books() {
    let folder = Folder::new();
    let ran = folder.kit(&["earnings", "--store", "typo.sqlite"]).exits(1).await;
    ran.complains("no job store at typo.sqlite");
    assert!(!folder.path("typo.sqlite").exists());
    folder.kit(&["earnings", "--since", "2027-02-01", "--until", "2027-01-01"]).exits(2).await;
}
