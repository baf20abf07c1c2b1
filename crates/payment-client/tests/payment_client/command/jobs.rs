use stellar_agent_chain::{
    Conclusion, Keypair, LedgerClock, Payout, Rpc, conclude, refund_memo, valid_until,
};
use stellar_agent_payment_client::{Config, Wallet};

use super::shop::{HELLO, Shop};
use crate::proxy::Fault;
use crate::world::{NETWORK, PRICE};

#[tokio::test]
async fn the_journal_is_listed_and_exported_without_its_secrets() {
    let shop = Shop::open().await;
    shop.run(&["jobs"]).exits(0).await.complains("No job");
    let paid = shop.pay("echo", HELLO).and(&["--yes", "--json"]).exits(0).await.json();
    shop.proxy.on_job.lock().push_back(Fault::Answer(402));
    let refused = shop.pay("echo", HELLO).and(&["--yes", "--json"]).exits(1).await.json();
    let (paid_id, refused_id) =
        (paid["jobId"].as_str().unwrap(), refused["jobId"].as_str().unwrap());

    let list = shop.run(&["jobs"]).exits(0).await;
    list.prints(paid_id).prints("succeeded").prints("refused");
    for option in [&["--limit", "1"][..], &["--unfinished"]] {
        let list = shop.run(&["jobs"]).and(option).exits(0).await;
        assert!(!list.prints(refused_id).stdout.contains(paid_id));
    }

    let csv = shop.run(&["jobs", "--csv"]).exits(0).await;
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(csv.stdout.as_bytes()).deserialize().map(Result::unwrap).collect();
    assert_eq!([&rows[0]["paid_usdc"], &rows[1]["paid_usdc"]], ["", "0.01"]);
    assert_eq!(rows[1]["transaction"], paid["payment"]["transaction"]);
    assert!(rows[1]["provider"].starts_with("'=Shop"), "{rows:?}");

    let json = shop.run(&["jobs", "--json"]).exits(0).await;
    json.prints("hello");
    let secrets = [shop.proxy.tokens.lock().clone(), shop.proxy.payments.lock().clone()].concat();
    assert!(secrets.len() >= 4);
    for shown in [list.stdout, csv.stdout, json.stdout] {
        assert!(!secrets.iter().any(|secret| shown.contains(secret)), "{shown}");
    }
}

#[tokio::test]
async fn a_command_does_not_leave_a_long_log_for_the_next_to_read() {
    let shop = Shop::open().await;
    let wallet = Wallet::open(shop.path("home")).await.unwrap();
    let config = Config { catalogs: vec!["x".repeat(2 << 20)], ..Config::default() };
    wallet.set_config(config.clone(), None).await.unwrap();
    let log_bytes = || std::fs::metadata(shop.path("home/journal.sqlite-wal")).unwrap().len();
    assert!(log_bytes() > 2 << 20);

    shop.run(&["jobs"]).exits(0).await;
    assert_eq!((log_bytes(), wallet.config().await.unwrap()), (0, config));
}

#[tokio::test]
async fn a_refund_is_shown_only_once_the_chain_confirms_it() {
    let shop = Shop::open().await;
    let mut ids = Vec::new();
    for input in [r#"{"text":"fail"}"#, r#"{"text":"fail again"}"#] {
        let view = shop.pay("echo", input).and(&["--yes", "--json"]).exits(1).await.json();
        ids.push(view["jobId"].as_str().unwrap().parse().unwrap());
    }
    let owner = Keypair::random();
    shop.devnet.fund(owner.account(), PRICE).await.unwrap();
    let rpc = Rpc::new(shop.devnet.rpc_url(), NETWORK).unwrap();
    let clock = LedgerClock::start(rpc.clone()).await.unwrap();
    let (to, now) = (shop.buyer.account().to_string().parse().unwrap(), clock.latest());
    let payout = Payout { from: owner.account(), to, amount: PRICE, memo: refund_memo(ids[0]) };
    let planned = payout.plan(&rpc, valid_until(now.closed_at)).await.unwrap();
    let refund = planned.sign(NETWORK, &[&owner]).await.unwrap();
    assert!(matches!(conclude(&clock, &refund, now.sequence).await, Conclusion::Sent(_)));
    for &id in &ids {
        assert!(shop.provider.books().mark_refunded(id, refund.hash()).await.unwrap());
    }

    let offline = async || shop.run(&["jobs", "--offline"]).exits(0).await.stdout;
    // Only the jobs that are listed are checked.
    shop.run(&["jobs", "-n", "1"]).exits(0).await.complains("does not return this job's price");
    assert!(!offline().await.contains("refunded"));
    let listed = shop.run(&["jobs", "--json"]).exits(0).await;
    let jobs = listed.complains("does not return this job's price").json();
    assert!(jobs[0]["refund"].is_null() && jobs[0]["view"]["refund"].is_null());
    assert_eq!(jobs[1]["refund"]["transaction"], refund.hash().to_string());
    assert_eq!(offline().await.matches("refunded").count(), 1);
}
