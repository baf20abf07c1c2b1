//! Runs the quickstart as the README does.
#![allow(clippy::unwrap_used)]

mod paid_call;

use std::process::{Command, Output};
use std::time::Duration;

use serde_json::{Value, json};
use stellar_agent_chain::Keypair;
use stellar_agent_devnet::Devnet;

fn quickstart(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_quickstart")).args(arguments).output().unwrap()
}

#[test]
fn it_pays_twice_and_recovers_the_lost_response() {
    let output = quickstart(&[]);
    let story = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{story}{}", String::from_utf8_lossy(&output.stderr));
    for line in [
        r#"result: {"words":6,"sentences":2,"characters":32}"#,
        "its answer is lost",
        "A sample report on tides",
        "the buyer has 0.97 USDC and the seller 0.03 USDC",
    ] {
        assert!(story.contains(line), "{line:?} is not in:\n{story}");
    }
}

#[test]
fn it_measures_the_text_that_it_is_given() {
    let output = quickstart(&["-5 in Köln!", "--json"]);
    let jobs: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(jobs[0]["output"], json!({ "words": 3, "sentences": 1, "characters": 11 }));
    assert_eq!(jobs[1]["charged"], true);
}

#[test]
fn a_text_that_is_too_long_is_refused_before_any_payment() {
    let output = quickstart(&[&"x".repeat(20_001)]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("/text"));
    assert!(!String::from_utf8_lossy(&output.stdout).contains("signed"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_testnets_paid_call_passes_on_the_devnet() {
    let devnet = Devnet::builder().ledger_interval(Duration::from_millis(200)).channels(1);
    let devnet = devnet.start().await.unwrap();
    paid_call::run(&devnet.rpc_url(), &devnet.facilitator_url(), Keypair::random()).await.unwrap();
}
