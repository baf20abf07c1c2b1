//! The `verifier` binary, run as a user runs it.

mod audit;
mod badge;
mod check;
mod verify;

use std::fs;
use std::path::Path;

use serde_json::Value;
use stellar_agent_transport::testing::Ran;
use tokio::process::Command;

use crate::world::World;

struct Verifier(Command);

/// It inherits no variable.
fn verifier(arguments: &[&str]) -> Verifier {
    let mut command = Command::new(env!("CARGO_BIN_EXE_verifier"));
    command.env_clear().args(arguments).kill_on_drop(true);
    Verifier(command)
}

impl Verifier {
    /// With the world's RPC and certificate authority.
    fn on(self, world: &World) -> Self {
        self.env("STELLAR_RPC_URL", &world.devnet.rpc_url())
            .env("SSL_CERT_FILE", text(&world.authority.pem_file))
    }

    fn env(mut self, name: &str, value: &str) -> Self {
        self.0.env(name, value);
        self
    }

    fn and(mut self, arguments: &[&str]) -> Self {
        self.0.args(arguments);
        self
    }

    async fn exits(mut self, code: i32) -> Ran {
        Ran::from(self.0.output().await.unwrap()).exited(code)
    }
}

trait Statuses {
    /// The first letter of each check's status.
    fn statuses(&self) -> String;
}

impl Statuses for Ran {
    fn statuses(&self) -> String {
        let letter = |result: &Value| result["status"].as_str().unwrap()[..1].to_uppercase();
        self.json()["results"].as_array().unwrap().iter().map(letter).collect()
    }
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[tokio::test]
async fn every_command_has_examples_a_version_and_completions() {
    let completions = verifier(&["completions", "bash"]).exits(0).await;
    for command in ["check", "verify", "badge", "audit"] {
        let help = verifier(&[command, "--help"]).env("STELLAR_RPC_URL", "https://rpc.test/key123");
        let help = help.exits(0).await;
        help.prints("Examples:").prints("--json").prints("--validation-registry");
        assert!(!help.stdout.contains("key123"));
        verifier(&[command, "--version"]).exits(0).await.prints(env!("CARGO_PKG_VERSION"));
        completions.prints(command);
    }
}

#[tokio::test]
async fn bad_usage_exits_with_2_and_says_what_is_wrong() {
    // Nothing is sent, and the guard would refuse this address anyway.
    let url = "https://127.0.0.1:1/manifest.json";
    let (account, hash) = (stellar_agent_protocol::AccountId([7; 32]).to_string(), "ab".repeat(32));
    let cases: [(&[&str], &str); 14] = [
        (&[], "Usage"),
        (&["check"], "MANIFEST_URL"),
        (&["check", "localhost:8787"], "whole URL"),
        (&["check", url, "--pay"], "--pay"),
        (&["check", url, "--input", "{"], "--input"),
        (&["check", url, "--rpc", "nowhere"], "--rpc"),
        (&["check", url, "--identity-registry", &account], "contract id"),
        (&["verify", url, "--pay"], "VERIFIER_PAYER_SECRET"),
        (&["verify", url, "--max-price", "a lot"], "--max-price"),
        (&["verify", url, "--out", "receipts"], "--validator"),
        (&["verify", url, "--validator", &account], "--out"),
        (&["badge", "receipt.json", "--request-hash", "abc"], "64 hexadecimal"),
        (&["audit", &hash, "--validator", "me"], "G…"),
        (&["audit", &hash, "--network", "mainnet"], "--rpc"),
    ];
    for (arguments, complaint) in cases {
        assert_eq!(verifier(arguments).exits(2).await.complains(complaint).stdout, "");
    }
}
