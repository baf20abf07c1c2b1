//! A wallet that is stopped at each step of a payment ends with its result and one transfer.

use std::collections::HashSet;

use serde_json::json;
use stellar_agent_payment_client::Wallet;
use tokio::process::{Child, Command};

use super::shop::{HELLO, Shop, Stop};
use crate::binary::{StellarPay, ended};

const fn before(sign: &'static str, nth: usize) -> Stop {
    Stop { sign, nth, is_served: false }
}

const fn after(sign: &'static str, nth: usize) -> Stop {
    Stop { sign, nth, is_served: true }
}

async fn held_at(shop: &Shop, stop: Stop, command: StellarPay) -> Child {
    let held = shop.hold_at(stop);
    let mut child = command.spawn();
    tokio::select! {
        _ = held => child,
        _ = child.wait() => panic!("{stop:?} was not reached: {:?}", child.wait_with_output().await),
    }
}

async fn kill_at(shop: &Shop, stop: Stop, command: StellarPay) {
    held_at(shop, stop, command).await.kill().await.unwrap();
}

#[tokio::test]
async fn killed_before_its_payment_is_stored_it_has_paid_nothing() {
    let shop = Shop::open().await;
    let pay = || shop.pay("echo", HELLO).and(&["--yes", "--json"]);
    for unrecorded in [after("GET /.well-known", 1), after("/jobs", 1), after("simulate", 1)] {
        kill_at(&shop, unrecorded, pay()).await;
        assert_eq!(shop.run(&["recover", "--json"]).exits(0).await.json(), json!([]));
    }

    // The second simulation is of the signed payment, which only the RPC node has seen.
    kill_at(&shop, after("simulate", 2), pay()).await;
    let budget = async || shop.run(&["policy", "--json"]).exits(0).await.json()["budget"].take();
    assert_eq!(budget().await["held"], "100000");
    let wallet = Wallet::open(shop.path("home")).await.unwrap();
    let expiry = wallet.journal().latest(1).await.unwrap()[0].authorization.expiration_ledger;
    shop.devnet.close_ledgers(expiry.saturating_sub(shop.devnet.latest_ledger()) + 1);
    let views = shop.run(&["recover", "--json"]).exits(0).await.json();
    assert_eq!((&views[0]["status"], &views[0]["charged"]), (&json!("failed"), &json!(false)));
    assert_eq!(budget().await["left"], "10000000");
    shop.assert_transfers(0);

    shop.assert_paid(&pay().exits(0).await.json());
    shop.assert_transfers(1);
}

#[tokio::test]
async fn killed_at_any_later_step_it_recovers_with_one_transfer_and_no_key() {
    let shop = Shop::open().await;
    let out = shop.path("out").to_str().unwrap().to_owned();
    let with_file = r#"{"names":["a.txt"]}"#;
    let steps = [
        ("echo", HELLO, before(" paid ", 1)),
        ("echo", HELLO, after(" paid ", 1)),
        ("echo", HELLO, after("getTransaction", 1)),
        ("files", with_file, before(" paid ", 1)),
        ("files", with_file, after(" paid ", 1)),
        ("gated", HELLO, after("/result", 1)),
    ];
    for (earlier, (service, input, stop)) in steps.into_iter().enumerate() {
        kill_at(&shop, stop, shop.pay(service, input).and(&["--yes", "--out", &out])).await;
        if service == "gated" {
            // A recovery can be killed too.
            kill_at(&shop, after("/result", 1), shop.run(&["recover"])).await;
            shop.gate.add_permits(1);
        }
        let views = shop.run(&["recover", "--json", "--out", &out]).exits(0).await.json();
        assert_eq!(views.as_array().unwrap().len(), 1, "{stop:?}");
        shop.assert_paid(&views[0]);
        assert!(views[0]["output"].is_object());
        shop.assert_transfers(earlier + 1);
        assert_eq!(shop.proxy.payments.lock().iter().collect::<HashSet<_>>().len(), earlier + 1);
    }
    shop.run(&["recover"]).exits(0).await.complains("No job");

    // By the time that its files are fetched, a job is finished, and is collected by its id.
    let pay = shop.pay("files", r#"{"names":["b.txt"]}"#).and(&["--yes", "--out", &out]);
    kill_at(&shop, after("GET /files/", 1), pay).await;
    let id = shop.jobs().await[0]["jobId"].take();
    shop.run(&["recover", id.as_str().unwrap(), "--out", &out]).exits(0).await;
    for name in ["a.txt", "b.txt"] {
        assert_eq!(std::fs::read_to_string(shop.path("out").join(name)).unwrap(), name);
    }
    shop.assert_transfers(steps.len() + 1);
}

#[tokio::test]
async fn ctrl_c_names_the_job_to_recover() {
    let shop = Shop::open().await;
    let child = held_at(&shop, after(" paid ", 1), shop.pay("echo", HELLO).and(&["--yes"])).await;
    let interrupt = format!("kill -INT {}", child.id().unwrap());
    assert!(Command::new("sh").args(["-c", &interrupt]).status().await.unwrap().success());
    let ran = ended(child, 1).await;

    let id = shop.jobs().await[0]["jobId"].as_str().unwrap().to_owned();
    ran.complains(&format!("stellar-pay recover {id}"));
    // Asking again says that there is something to collect first.
    shop.pay("echo", HELLO).exits(1).await.complains(&format!("stellar-pay recover {id}"));
    shop.assert_paid(&shop.run(&["recover", &id, "--json"]).exits(0).await.json());
    shop.assert_transfers(1);
}
