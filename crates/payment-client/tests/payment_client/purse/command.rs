//! `stellar-pay wallet` and `setup`, with pipes and on a pseudo-terminal.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::*;

const PROGRAM: &str = env!("CARGO_BIN_EXE_stellar-pay");
// SEP-5's first test vector.
const PHRASE: &str = "illness spike retreat truth genius clock brain pass fit cave bargain toe";
const SECRET: &str = "SBGWSG6BTNCKCOB3DIFBGCVMUPQFYPA2G4O34RMTB343OYPXU5DJDVMN";
const ADDRESS: &str = "GDRXE2BQUC3AZNPVFSCEZ76NJ3WWL25FYFK6RGZGIEKWE4SOOHSUJUJ6";

struct Shell {
    devnet: Devnet,
    folder: TempDir,
    variables: Vec<(&'static str, String)>,
}

struct Ran {
    code: Option<i32>,
    out: String,
    err: String,
}

impl Ran {
    #[track_caller]
    fn json(self) -> Value {
        assert_eq!(self.code, Some(0), "{}", self.err);
        serde_json::from_str(&self.out).unwrap()
    }

    #[track_caller]
    fn fails(&self, code: i32, reason: &str) {
        assert!(
            self.code == Some(code) && self.err.contains(reason),
            "{:?}: {}",
            self.code,
            self.err
        );
    }
}

impl Shell {
    async fn on(chain: DevnetBuilder) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, passphrase) in [("owner", OWNER_PASSPHRASE), ("key", KEY_PASSPHRASE)] {
            let path = folder.path().join(name);
            fs::write(&path, format!("\u{feff}{passphrase}\r\n")).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
        }
        Self { devnet: chain.start().await.unwrap(), folder, variables: Vec::new() }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        // The session bus, and so the keychain, is at a path where nothing listens.
        let no_bus = format!("unix:path={}", self.folder.path().join("no-bus").display());
        command.env_clear().env("DBUS_SESSION_BUS_ADDRESS", no_bus).env("PATH", "/usr/bin:/bin");
        command.env("STELLAR_PAY_HOME", "wallet").env("STELLAR_RPC_URL", self.devnet.rpc_url());
        command.envs(self.variables.iter().cloned()).current_dir(&self.folder).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    async fn pipe(&self, input: &str, arguments: &str) -> Ran {
        let mut child = self.command(PROGRAM).args(arguments.split(' ')).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        let output = child.wait_with_output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    async fn run(&self, arguments: &str) -> Ran {
        self.pipe("", arguments).await
    }

    /// Types each answer once its question is on the screen. Gives the success and the screen.
    async fn terminal(&self, arguments: &str, dialogue: &[(&str, &str)]) -> (bool, String) {
        let line = format!("tty >tty; exec '{PROGRAM}' {arguments}");
        let mut child = self.command("script").args(["-qec", &line, "/dev/null"]).spawn().unwrap();
        let (mut keys, mut display) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let mut screen = Vec::new();
        for (question, answer) in dialogue {
            let seen = screen.len();
            while !String::from_utf8_lossy(&screen[seen..]).contains(question) {
                let read = display.read_buf(&mut screen).await.unwrap();
                assert!(read > 0, "no {question:?} in {}", String::from_utf8_lossy(&screen));
            }
            // A hidden prompt discards what was typed before it turned the echo off.
            while !question.contains(['?', ':']) && self.echoes().await {}
            keys.write_all(answer.as_bytes()).await.unwrap();
        }
        display.read_to_end(&mut screen).await.unwrap();
        (child.wait().await.unwrap().success(), String::from_utf8(screen).unwrap())
    }

    async fn echoes(&self) -> bool {
        let tty = fs::read_to_string(self.folder.path().join("tty")).unwrap();
        let settings = self.command("stty").args(["-aF", tty.trim()]).output().await.unwrap();
        String::from_utf8_lossy(&settings.stdout).split_whitespace().any(|word| word == "echo")
    }
}

#[tokio::test]
async fn a_secret_comes_from_stdin_and_leaves_only_by_a_terminal() {
    let mut shell = Shell::on(chain()).await;
    for arguments in [format!("wallet import {SECRET}"), format!("wallet send {SECRET} 1")] {
        let ran = shell.run(&arguments).await;
        assert!(ran.code == Some(2) && !ran.err.contains(SECRET), "{}", ran.err);
    }
    let imported = shell.pipe(&format!("\u{feff}{PHRASE}\r\n"), "wallet import --json").await;
    assert_eq!(imported.json(), json!({"address": ADDRESS, "store": "file"}));
    shell.run("wallet create").await.fails(1, "never replaces");
    shell.run("setup --no-fund --passphrase-file owner --json").await.json();

    shell.run("wallet export --passphrase-file owner").await.fails(1, "only on a terminal");
    for (typed, is_owner) in [("a guess", false), (OWNER_PASSPHRASE, true)] {
        let answer = format!("{typed}\n");
        let (ok, screen) = shell.terminal("wallet export", &[("Owner passphrase", &answer)]).await;
        assert_eq!((ok, screen.contains(SECRET)), (is_owner, is_owner), "{screen}");
    }

    let other = Keypair::random();
    shell.variables.push(("STELLAR_PAY_SECRET", format!(" {}\n", *other.expose_secret())));
    let shown = shell.run("wallet show --json").await.json();
    assert_eq!(
        (&shown["address"], &shown["store"]),
        (&json!(other.account()), &json!("environment"))
    );
}

#[tokio::test]
async fn a_phrase_can_be_pasted_over_many_lines_and_is_not_shown() {
    let shell = Shell::on(chain()).await;
    let paste = format!("{}\u{4}", PHRASE.replace(' ', "\r"));
    let (ok, screen) = shell.terminal("wallet import", &[("not shown", &paste)]).await;
    assert!(ok && screen.contains(ADDRESS) && !screen.contains("spike"), "{screen}");
}

#[tokio::test]
async fn a_newcomer_gets_five_dollars_a_day_and_a_repeat_changes_nothing() {
    let shell = Shell::on(chain()).await;
    let passphrase = format!("{OWNER_PASSPHRASE}\n");
    let dialogue = [
        ("in a day, in USDC?", "five\r"),
        ("in a day, in USDC?", "\r"),
        ("one call, in USDC?", "$0.25\r"),
        ("asking you, in USDC?", "\r"),
        ("New owner passphrase", &passphrase),
        ("Type it again", &passphrase),
    ];
    let (ok, screen) = shell.terminal("setup --dev", &dialogue).await;
    assert!(ok && screen.contains("mcpServers"), "{screen}");

    let done = shell.run("setup --dev --json").await.json();
    let limits = json!({"maxPerDay": "5", "maxPerPayment": "0.25", "autoApprove": "0.25"});
    assert_eq!((&done["limits"], &done["ownerPassphrase"]), (&limits, &json!(true)));
    let home = done["mcpServers"]["stellar"]["env"]["STELLAR_PAY_HOME"].as_str().unwrap();
    let address = Wallet::open(home).await.unwrap().keys().address().unwrap();
    assert_eq!(shell.devnet.usdc_balance(address), usdc("10"));
    shell.run("setup --dev --max-per-day 500").await.fails(1, "owner's passphrase");
}

#[tokio::test]
async fn moving_to_mainnet_takes_consent_and_encrypts_the_key_for_a_headless_bridge() {
    let mut shell = Shell::on(chain().network(Network::Pubnet)).await;
    shell.pipe(SECRET, "wallet import --json").await.json();
    shell.run("setup --network mainnet").await.fails(2, "--allow-pubnet");
    shell.run("setup --network mainnet --allow-pubnet").await.fails(1, "needs an owner passphrase");
    let setup = "setup --network mainnet --allow-pubnet --passphrase-file owner --json";
    shell.run(setup).await.fails(1, "STELLAR_PAY_KEY_PASSPHRASE_FILE");
    assert_eq!(
        shell.run("wallet show --offline --json").await.json()["network"],
        "stellar:testnet"
    );

    shell.variables.push(("STELLAR_PAY_KEY_PASSPHRASE_FILE", "key".to_owned()));
    let done = shell.run(setup).await.json();
    assert!(done["funding"]["next"].as_str().unwrap().contains("2 XLM"));
    assert!(done["mcpServers"]["stellar"]["env"]["STELLAR_PAY_KEY_PASSPHRASE_FILE"].is_string());
    let wallet = Wallet::open(shell.folder.path().join("wallet")).await.unwrap();
    assert!(!folder_holds(&wallet, SECRET));

    shell.devnet.create_account(ADDRESS.parse().unwrap()).await.unwrap();
    let funded = shell.run("wallet fund --json").await.json();
    assert_eq!(funded["balances"]["trustline"], true);
    assert!(funded["next"].as_str().unwrap().contains(&Network::Pubnet.usdc_issuer().to_string()));
}

#[tokio::test]
async fn a_new_mainnet_wallet_needs_a_node_consent_a_passphrase_and_a_protected_key() {
    let mut shell = Shell::on(chain().network(Network::Pubnet)).await;
    shell.variables.push(("STELLAR_RPC_URL", String::new()));
    shell.variables.push(("STELLAR_PAY_KEY_PASSPHRASE_FILE", "key".to_owned()));
    shell.run("setup --network mainnet --allow-pubnet").await.fails(2, "no default RPC");

    let (url, passphrase) =
        (format!("{}\r", shell.devnet.rpc_url()), format!("{OWNER_PASSPHRASE}\n"));
    let setup = "setup --max-per-day 1 --max-per-payment 1 --auto-approve 0";
    let dialogue = |consent| {
        vec![
            ("or mainnet?", "mainnet\r"),
            ("RPC provider:", url.as_str()),
            ("Allow that?", consent),
        ]
    };
    let (ok, screen) = shell.terminal(setup, &dialogue("\r")).await;
    assert!(!ok && screen.contains("agree with --allow-pubnet"), "{screen}");

    let mut agreed = dialogue("y\r");
    agreed.extend([("New owner passphrase", &*passphrase), ("Type it again", &*passphrase)]);
    let (ok, screen) = shell.terminal(setup, &agreed).await;
    assert!(ok && screen.contains("mainnet (real money)"), "{screen}");
    assert!(!screen.contains("Leave it empty"), "{screen}");
    assert_eq!(shell.run("wallet show --offline --json").await.json()["store"], "encrypted");

    let shell = Shell::on(chain().network(Network::Pubnet)).await;
    let in_the_clear =
        "setup --network mainnet --allow-pubnet --passphrase-file owner --store file";
    let refusal = stellar_agent_payment_client::KeyError::ClearOnPubnet.to_string();
    shell.run(in_the_clear).await.fails(1, &refusal);
}

#[tokio::test]
async fn a_send_needs_the_owner_and_survives_a_kill_with_one_transfer() {
    let (shell, friend) = (Shell::on(chain().manual_ledgers()).await, Keypair::random().account());
    shell.pipe(SECRET, "wallet import --json").await.json();
    shell.devnet.fund(ADDRESS.parse::<AccountId>().unwrap(), usdc("10")).await.unwrap();
    shell.devnet.fund(friend, Amount::ZERO).await.unwrap();
    let send = format!("wallet send {friend} 3 --json");
    shell.run(&send).await.fails(1, "add --yes");
    shell.run("setup --no-fund --passphrase-file owner --json").await.json();
    shell.run(&format!("{send} --yes")).await.fails(1, "owner's passphrase");

    let send = format!("{send} --yes --passphrase-file owner");
    let mut child = shell.command(PROGRAM).args(send.split(' ')).spawn().unwrap();
    tokio::select! {
        status = child.wait() => panic!("{status:?}"),
        () = shell.devnet.wait_for_pending(1) => child.kill().await.unwrap(),
    }
    shell.devnet.close_ledger();
    assert_eq!(shell.run(&send).await.json()["amount"], "3");
    shell.run(&send).await.fails(1, "--again");
    assert_eq!(shell.devnet.usdc_balance(friend), usdc("3"));
}

#[tokio::test]
async fn setup_keeps_the_wallets_node_when_the_variable_is_empty() {
    let mut shell = Shell::on(chain()).await;
    let setup = "setup --store file --no-fund --json";
    let first = shell.run(setup).await.json();
    shell.variables.push(("STELLAR_RPC_URL", " ".to_owned()));
    assert_eq!(shell.run(setup).await.json(), first);
    let wallet = Wallet::open(shell.folder.path().join("wallet")).await.unwrap();
    assert_eq!(wallet.config().await.unwrap().rpc_url, Some(shell.devnet.rpc_url()));
}
