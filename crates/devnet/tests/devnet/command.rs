//! The `stellar-devnet` binary.

use std::{path::Path, process::Stdio};

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::support::*;

fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stellar-devnet"));
    command.kill_on_drop(true);
    command
}

async fn serve(folder: &Path) -> (Child, Client) {
    let arguments =
        ["--port", "0", "--ledger-seconds", "0.02", "--channels", "2", "--json", "--data"];
    let mut child = command().args(arguments).arg(folder).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap();
    let endpoints: Value = serde_json::from_str(&line.unwrap()).unwrap();
    let url = endpoints["url"].as_str().unwrap();
    assert!(url.starts_with("http://127.0.0.1:"));
    (child, Client::new(url.to_owned()))
}

#[tokio::test]
async fn what_was_confirmed_survives_a_kill() {
    let folder = tempfile::tempdir().unwrap();
    let (mut child, client) = serve(folder.path()).await;
    let payer = Key::new(1);
    assert_eq!(client.get("/healthz").await.0, 200);
    assert_eq!(client.get(&format!("/faucet?addr={}", payer.id())).await.0, 200);
    let tx = client.transaction(&payer, &[payment(&payer, usdc(), USDC)]).await;
    client.queue(&payer.sign(&tx)).await;
    // Friendbot answers when its ledger closes; the second began after the payment was queued.
    for seed in [2, 3] {
        client.get(&format!("/friendbot?addr={}", Key::new(seed).id())).await;
    }
    child.kill().await.unwrap();

    let (_child, client) = serve(folder.path()).await;
    assert_eq!(client.status(&payer.sign(&tx)).await, "SUCCESS");
    assert_eq!(client.account(&payer).await.seq_num, tx.seq_num);
    assert_eq!(client.account(&Key::new(3)).await.balance, 10_000 * XLM);
}

#[cfg(unix)]
#[tokio::test]
async fn sigterm_stops_it_cleanly() {
    let folder = tempfile::tempdir().unwrap();
    let (mut child, _) = serve(folder.path()).await;
    let terminate = format!("kill -TERM {}", child.id().unwrap());
    Command::new("sh").args(["-c", &terminate]).status().await.unwrap();
    assert_eq!(child.wait().await.unwrap().code(), Some(0));
}

#[tokio::test]
async fn bad_usage_exits_with_2_and_says_why() {
    for (argument, words) in [
        ("--ledger-seconds=0", "ledger interval"),
        ("--ledger-seconds=soon", "number of seconds"),
        ("--network=stellar:pubnet", "unexpected argument"),
    ] {
        let output = command().args(["--port=0", argument]).output().await.unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(words), "{argument}");
    }
    let script = command().args(["completions", "bash"]).output().await.unwrap().stdout;
    assert!(String::from_utf8_lossy(&script).contains("--ledger-seconds"));
}
