//! `sweep` and `audit` as processes, beside a server that holds no key.

use std::{process::Stdio, time::Duration};

use serde_json::Value;
use stellar_agent_database::Location;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use super::{Business, column};
use crate::world::{Member, program, usd};

const SWEEP: [&str; 3] = ["sweep", "--source", "env:KEY"];

impl Business {
    pub(super) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.world.command(arguments);
        command
            .env("KEY", &*self.world.treasury.expose_secret())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// What it printed, on stdout and then on stderr.
    async fn run(&self, arguments: &[&str], exit_code: i32) -> (String, String) {
        let output = self.command(arguments).output().await.unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(output.status.code(), Some(exit_code), "{out}{errors}");
        (out, errors)
    }

    async fn json(&self, arguments: &[&str], exit_code: i32) -> Value {
        serde_json::from_str(&self.run(&[arguments, &["--json"]].concat(), exit_code).await.0)
            .unwrap()
    }

    /// A provider is due 1.60, and a sweep was killed between storing its transaction and sending
    /// it. The server's background work has stopped, so nothing else ends the payout.
    async fn killed_before_sending() -> (Self, Member) {
        let it = Self::without_key().await;
        let member = it.earner("acme", "2").await;
        it.node.network.shutdown().await;
        it.world.devnet.faults().try_again_later(u32::MAX);
        let mut sweep = it.command(&SWEEP).spawn().unwrap();
        it.wait_for_payout(&member, "sending").await;
        sweep.kill().await.unwrap();
        (it, member)
    }

    async fn assert_paid_once(&self, member: &Member, statuses: &[&str]) {
        assert_eq!(self.received(member), usd("1.6"));
        assert_eq!(column(&self.earnings(member).await["payouts"], "status"), statuses);
        assert_eq!(self.json(&["audit"], 0).await["payouts_confirmed"], 1);
    }
}

#[tokio::test]
async fn a_sweep_killed_before_sending_is_finished_by_a_server_without_a_key() {
    let (it, member) = Business::killed_before_sending().await;
    it.world.devnet.faults().clear();
    let _restarted = it.world.start().await;
    it.wait_for_payout(&member, "paid").await;
    assert_eq!(it.json(&SWEEP, 0).await["paid_minor"], 0);
    it.assert_paid_once(&member, &["paid"]).await;
}

#[tokio::test]
async fn a_killed_sweep_whose_transaction_expired_is_paid_by_the_next() {
    let (it, member) = Business::killed_before_sending().await;
    it.world.devnet.advance_time(Duration::from_secs(120));
    it.world.devnet.close_ledger();
    it.world.devnet.faults().clear();
    let sweep = it.json(&SWEEP, 0).await;
    assert_eq!(column(&sweep["recovered"], "status"), ["failed"]);
    it.assert_paid_once(&member, &["paid", "failed"]).await;
}

#[tokio::test]
async fn a_killed_sweep_whose_transaction_landed_stays_held_until_a_node_remembers_it() {
    let it = Business::without_key().await;
    let (member, devnet) = (it.earner("acme", "2").await, &it.world.devnet);
    it.node.network.shutdown().await;
    devnet.faults().delay_next_transactions(1, 300);
    let mut sweep = it.command(&SWEEP).spawn().unwrap();
    devnet.wait_for_pending(1).await;
    sweep.kill().await.unwrap();
    devnet.close_ledgers(301);
    assert_eq!(it.received(&member), usd("1.6"));
    assert_eq!(it.json(&["audit"], 0).await["solvency"]["owed_to_providers_atomic"], "0");

    devnet.advance_time(Duration::from_secs(120));
    devnet.close_ledgers(20);
    devnet.faults().history(10);
    let (printed, _) = it.run(&SWEEP, 0).await;
    assert!(printed.contains("longer history") && printed.contains("Paid 0 USDC"), "{printed}");
    devnet.faults().clear();
    assert_eq!(column(&it.json(&SWEEP, 0).await["recovered"], "status"), ["paid"]);
    it.assert_paid_once(&member, &["paid"]).await;
}

#[tokio::test]
async fn the_commands_preview_pay_watch_and_fail_with_1() {
    let it = Business::without_key().await;
    let member = it.earner("acme", "2").await;
    assert!(it.run(&["sweep", "--dry-run"], 0).await.0.contains("would pay 1.6 USDC"));
    it.run(&["sweep"], 2).await;
    let one = it.json(&[&SWEEP[..], &["--provider", "acme", "--cents", "5"]].concat(), 0).await;
    assert_eq!(one["payout"]["status"], "paid");

    let write = |name, text| std::fs::write(it.world.folder.path().join(name), text).unwrap();
    write("often.json", r#"{ "payouts": { "sweep_interval_seconds": 1 } }"#);
    let mut watch =
        it.command(&SWEEP).args(["--watch", "--json", "--config", "often.json"]).spawn().unwrap();
    let line = BufReader::new(watch.stdout.take().unwrap()).lines().next_line().await;
    assert_eq!(serde_json::from_str::<Value>(&line.unwrap().unwrap()).unwrap()["paid_minor"], 155);
    watch.kill().await.unwrap();
    assert_eq!(it.received(&member), usd("1.6"));
    assert!(it.run(&["audit"], 0).await.0.contains("The books balance"));

    write("pubnet.json", r#"{ "network": "stellar:pubnet" }"#);
    let (_, errors) = it.run(&[&SWEEP[..], &["--config", "pubnet.json"]].concat(), 1).await;
    assert!(errors.contains("this store is on stellar:testnet"), "{errors}");

    it.sell(&member).await;
    it.pay_by_hand(&it.world.payee().await.to_string(), &["2"]).await;
    assert!(it.run(&SWEEP, 1).await.1.contains("send it more USDC"));
    assert_eq!(column(&it.json(&["audit"], 1).await["problems"], "code"), ["holdings_short"]);
}

#[tokio::test]
async fn a_missing_store_passes_no_audit() {
    let folder = tempfile::tempdir().unwrap();
    let mut audit = program();
    let pay_to = stellar_agent_chain::Keypair::random().account().to_string();
    let node = tokio::net::TcpSocket::new_v4().unwrap();
    node.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let rpc = format!("http://{}", node.local_addr().unwrap());
    audit.args(["audit", "--rpc", &rpc, "--data"]).arg(folder.path());
    let output = audit.env("PAY_TO", pay_to).output().await.unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("no network has run"));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_restored_backup_pays_nobody_again() {
    let mut it = Business::without_key().await;
    let Location::File(_) = it.world.store else { return };
    let member = it.earner("acme", "2").await;
    it.world.devnet.fund(it.world.pay_to, usd("10")).await.unwrap();
    it.node.network.shutdown().await;
    let backup = tempfile::tempdir().unwrap();
    for name in ["network.sqlite", "network.sqlite-wal"] {
        let [from, to] = [&it.world.folder, &backup].map(|folder| folder.path().join(name));
        std::fs::copy(from, to).unwrap();
    }
    let hash = it.json(&SWEEP, 0).await["paid"][0]["tx_hash"].take();

    let _original = std::mem::replace(&mut it.world.folder, backup);
    let (printed, _) = it.run(&SWEEP, 1).await;
    assert!(printed.contains(hash.as_str().unwrap()), "{printed}");
    it.run(&[&SWEEP[..], &["--provider", "acme"]].concat(), 1).await;
    assert_eq!(it.received(&member), usd("1.6"));
}

#[tokio::test]
async fn pubnet_has_no_default_rpc() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("pubnet.json"), r#"{ "network": "stellar:pubnet" }"#)
        .unwrap();
    let output = program()
        .args(["serve", "--port", "0", "--data", ".", "--config", "pubnet.json"])
        .args(["--public-url", "https://network.example"])
        .current_dir(&folder)
        .env("PAY_TO", stellar_agent_protocol::AccountId([7; 32]).to_string())
        .output();
    let errors = String::from_utf8(output.await.unwrap().stderr).unwrap();
    assert!(errors.contains("stellar:pubnet has no default RPC"), "{errors}");
}
