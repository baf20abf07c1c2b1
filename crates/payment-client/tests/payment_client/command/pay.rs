use std::sync::Arc;

use serde_json::{Value, json};

use super::shop::{HELLO, Shop};
use crate::binary::{ended, read_until, stellar_pay};
use crate::proxy::Fault;

#[tokio::test]
async fn services_and_quotes_are_free_and_need_no_key() {
    let shop = Shop::open().await;
    let bare = shop.url.trim_start_matches("http://");
    let listed = shop.run(&["services", bare]).exits(0).await;
    listed.prints("0.01 USDC").prints("on-success").prints(&shop.pay_to.to_string());
    let listed = shop.run(&["services", &shop.url, "--json"]).exits(0).await.json();
    assert_eq!(listed["services"][1]["name"], "gated");
    shop.run(&["services", bare, "echo"]).exits(0).await.prints(r#""required": ["#);
    shop.run(&["services", bare, "ecko"]).exits(1).await.complains("echo, gated, files");

    let quote = shop.run(&["quote", bare, "echo", HELLO, "--json"]).exits(0).await.json();
    assert_eq!((&quote["price"], &quote["decision"]), (&json!("100000"), &json!("ask")));
    assert!(shop.jobs().await.is_empty());
    shop.assert_transfers(0);
}

#[tokio::test]
async fn a_provider_on_this_machine_is_refused_with_the_flag_that_reaches_it() {
    let shop = Shop::open().await;
    let rpc_url = format!("{}/rpc", shop.url);
    for url in [shop.url.clone(), shop.url.replace("http://", "https://")] {
        let services = stellar_pay(&shop.path("home"), &rpc_url, &["services", &url]);
        services.exits(1).await.complains("add --dev");
    }
}

#[tokio::test]
async fn only_a_yes_from_the_terminal_or_the_flag_pays() {
    let shop = Shop::open().await;
    shop.pay("echo", HELLO).stdin("y\n").exits(1).await.complains("--yes");
    shop.pay("echo", HELLO).in_terminal(&[("[y/N] ", "")], 1).await.prints("declined");
    assert!(shop.jobs().await.is_empty());

    let ran = shop.pay("echo", "-").stdin(HELLO).in_terminal(&[("[y/N] ", "y")], 0).await;
    let (approval, result) = ran.stdout.split_once("[y/N]").unwrap();
    let payee = shop.pay_to.to_string();
    for term in ["echo", "0.01 USDC", &payee, "testnet", "even if it then fails", "hello"] {
        assert!(approval.contains(term), "{term} is not in {approval}");
    }
    assert!(result.contains(r#""text": "hello""#) && result.contains("Paid 0.01 USDC"), "{result}");

    let ran = shop.pay("echo", HELLO).and(&["--yes"]).exits(0).await;
    assert_eq!(ran.json(), json!({"text": "hello"}));
    shop.assert_transfers(2);
}

#[tokio::test]
async fn a_failed_job_exits_with_1_and_says_what_it_cost() {
    let shop = Shop::open().await;
    let ran = shop.pay("echo", r#"{"text":"fail now"}"#).and(&["--yes", "--json"]).exits(1).await;
    ran.complains("fail now").complains("Paid 0.01 USDC");
    assert_eq!((&ran.json()["status"], &ran.json()["charged"]), (&json!("failed"), &json!(true)));
    shop.assert_transfers(1);
}

#[tokio::test]
async fn paid_is_the_chains_word_and_not_the_providers() {
    let shop = Shop::open().await;
    let deny = |view: &mut Value| view["charged"] = json!(false);
    shop.proxy.on_job.lock().push_back(Fault::EditBody(Arc::new(deny)));
    let ran = shop.pay("echo", HELLO).and(&["--yes", "--json"]).exits(0).await;
    shop.assert_paid(&ran.complains("Paid 0.01 USDC").json());

    shop.proxy.on_job.lock().push_back(Fault::Answer(402));
    let ran = shop.pay("echo", HELLO).and(&["--yes", "--json"]).exits(1).await;
    assert!(!ran.complains("refused").stderr.contains("Paid"), "{}", ran.stderr);
    assert_eq!(ran.json()["charged"], "unknown");
    shop.assert_transfers(1);
}

#[tokio::test]
async fn waiting_shows_the_place_in_the_queue_and_a_timeout_names_the_job() {
    let shop = Shop::open().await;
    let mut first = shop.pay("gated", HELLO).and(&["--yes"]).spawn();
    read_until(first.stderr.as_mut().unwrap(), " s] Running").await;
    let mut second = shop.pay("gated", HELLO).and(&["--yes"]).spawn();
    read_until(second.stderr.as_mut().unwrap(), " s] Queued at position 1, expected to").await;

    let id = shop.jobs().await[0]["jobId"].as_str().unwrap().to_owned();
    let ran = shop.run(&["recover", &id, "--wait", "1"]).exits(1).await;
    ran.complains(&format!("stellar-pay recover {id}"));

    shop.gate.add_permits(1);
    tokio::join!(ended(first, 0), ended(second, 0));
    shop.assert_transfers(2);
}
