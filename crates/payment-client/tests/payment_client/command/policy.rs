use serde_json::json;
use stellar_agent_payment_client::WalletError;

use super::shop::{HELLO, Shop};

const PASSPHRASE: &str = "correct horse battery";

#[tokio::test]
async fn yes_lifts_no_limit_and_auto_approve_needs_no_yes() {
    let shop = Shop::open().await;
    let set = async |flags: &[&str]| shop.run(&["policy", "set"]).and(flags).exits(0).await;
    let pay = || shop.pay("echo", HELLO).and(&["--yes"]);
    shop.run(&["policy"]).exits(0).await.prints("0.1 USDC").prints("always ask");
    shop.run(&["policy", "set"]).exits(2).await;

    set(&["--max-per-payment", "0.009"]).await;
    pay().exits(1).await.complains("--max-per-payment");
    let payee = shop.pay_to.to_string();
    set(&["--max-per-payment", "0.01", "--block", &payee]).await.prints(&payee);
    pay().exits(1).await.complains("block");
    set(&["--unblock", &payee, "--max-per-day", "0.01", "--auto-approve", "0.01"]).await;
    shop.pay("echo", HELLO).exits(0).await;
    pay().exits(1).await.complains("--max-per-day");

    set(&["--allow", &payee]).await;
    shop.run(&["policy", "set", "--disallow", &payee]).exits(2).await.complains("--allow-any");

    let policy = shop.run(&["policy", "show", "--json"]).exits(0).await.json();
    assert_eq!(
        policy["budget"],
        json!({"limit": "100000", "spent": "100000", "held": "0", "left": "0"})
    );
    shop.assert_transfers(1);
}

#[tokio::test]
async fn with_a_passphrase_only_the_owner_loosens_or_approves() {
    let shop = Shop::open().await;
    let typed = [("passphrase: ", PASSPHRASE), ("again: ", PASSPHRASE)];
    let ran = shop.run(&["passphrase"]).in_terminal(&typed, 0).await;
    assert!(!ran.stdout.contains(PASSPHRASE));
    let right = shop.file("right", format!("\u{feff}{PASSPHRASE}\r\n"));
    let wrong = shop.file("wrong", "a wrong passphrase");

    let daily = |usdc| shop.run(&["policy", "set", "--max-per-day", usdc]);
    daily("0.5").exits(0).await;
    daily("5").exits(1).await.complains("passphrase");
    daily("5").and(&["--passphrase-file", &wrong]).exits(1).await.complains("passphrase");
    shop.run(&["passphrase", "--new-passphrase-file", &wrong]).exits(1).await;
    daily("5").and(&["--passphrase-file", &right]).exits(0).await.prints("5 USDC");

    let pay = || shop.pay("echo", HELLO).and(&["--yes"]);
    let asked = pay().exits(1).await;
    let id = shop.run(&["approve", "--json"]).exits(0).await.json()[0]["id"].take();
    let id = id.as_str().unwrap();
    asked.complains(&format!("stellar-pay approve {id}"));
    shop.run(&["approve", id, "--yes"]).exits(1).await.complains("passphrase");
    pay().exits(1).await;
    shop.assert_transfers(0);

    let typed = [("[y/N] ", "y"), ("passphrase, to approve this payment: ", PASSPHRASE)];
    shop.run(&["approve", id]).in_terminal(&typed, 0).await.prints("0.01 USDC").prints("hello");
    shop.pay("echo", r#"{"text":"other"}"#).and(&["--yes"]).exits(1).await;
    pay().exits(0).await;
    pay().exits(1).await;
    pay().and(&["--passphrase-file", &right]).exits(0).await;
    shop.assert_transfers(2);
}

#[tokio::test]
async fn the_advice_to_set_a_passphrase_names_a_real_command() {
    let advice = WalletError::NoPassphrase.to_string();
    let words: Vec<_> = advice.split('`').nth(1).unwrap().split(' ').skip(1).collect();
    Shop::open().await.run(&words).exits(1).await.complains("--new-passphrase-file");
}
