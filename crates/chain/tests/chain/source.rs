//! `--source`, with a script standing in for the Stellar CLI.

use std::fs;
use std::process::Command;

use stellar_agent_chain::xdr::{Limits, ReadXdr, TransactionEnvelope};
use stellar_agent_chain::{
    EnvelopeSigner, Keypair, Source, SourceError, TransactionBuilder, operation,
};
use stellar_agent_protocol::{Network, Timestamp};
use stellar_agent_transport::Causes;
use tempfile::TempDir;

use crate::support::NETWORK;

/// Notes its arguments and input, and prints the file named after its subcommand.
const SCRIPT: &str = r#"#!/bin/sh
cd "$(dirname "$0")"
printf '%s|' "$@" > arguments
cat > input
[ -z "$STELLAR_NETWORK$STELLAR_SIGN_WITH_LAB$STELLAR_SIGN_WITH_LEDGER" ] || exit 2
[ -f "$1" ] || { cat errors >&2; exit 1; }
cat "$1"
"#;

struct StandIn(TempDir);

impl StandIn {
    fn new() -> Self {
        let this = Self(TempDir::new().unwrap());
        this.write("script", SCRIPT);
        // A file that this process wrote may still be open in a child that another test forked,
        // and could then not be run.
        let mut install = Command::new("install");
        assert!(
            install.current_dir(&this.0).args(["script", "stellar"]).status().unwrap().success()
        );
        this
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.0.path().join(file), format!("{text}\n")).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    async fn open(&self, text: &str) -> Result<Source, SourceError> {
        Source::open_with(text, self.0.path().join("stellar")).await
    }
}

#[tokio::test]
async fn the_keychain_signs_and_only_the_right_signature_is_taken() {
    let (cli, key) = (StandIn::new(), Keypair::random());
    cli.write("keys", &key.account().to_string());
    let source = cli.open("verifier").await.unwrap();
    assert_eq!(cli.read("arguments"), "keys|address|verifier|");
    assert_eq!(source.account(), key.account());

    let transaction = TransactionBuilder::new(key.account(), 1, Timestamp::now())
        .operation(operation::account_merge(key.account()));
    let expected = transaction.sign(NETWORK, &[&key]).await.unwrap();
    cli.write("tx", &expected.to_base64());
    let signed = transaction.sign(NETWORK, &[&source]).await.unwrap();
    assert_eq!(signed.envelope(), expected.envelope());
    let start =
        format!("tx|sign|--sign-with-key|verifier|--network-passphrase|{}|", NETWORK.passphrase());
    assert!(cli.read("arguments").starts_with(&start));
    let given = TransactionEnvelope::from_xdr_base64(cli.read("input"), Limits::none()).unwrap();
    assert_eq!(given.hash(NETWORK.id()).unwrap(), expected.hash().0);

    for (network, signer) in [(Network::Pubnet, &key), (NETWORK, &Keypair::random())] {
        cli.write("tx", &transaction.sign(network, &[signer]).await.unwrap().to_base64());
        let error = transaction.sign(NETWORK, &[&source]).await.unwrap_err();
        assert!(Causes(&error).to_string().contains("no signature by"));
    }
}

#[test]
fn the_users_own_choice_of_network_or_signer_does_not_reach_the_cli() {
    let output = Command::new(std::env::current_exe().unwrap())
        .arg("the_keychain_signs_and_only_the_right_signature_is_taken")
        .env("STELLAR_NETWORK", "futurenet")
        .env("STELLAR_SIGN_WITH_LAB", "true")
        .env("STELLAR_SIGN_WITH_LEDGER", "true")
        .output();
    assert!(String::from_utf8_lossy(&output.unwrap().stdout).contains("1 passed"));
}

#[tokio::test]
async fn a_secret_is_never_passed_on_or_repeated() {
    let (cli, secret) = (StandIn::new(), Keypair::random().expose_secret());
    let in_variable = format!("env:{}", *secret);
    for text in [&secret, &secret[..55], &in_variable, "kite urban olympic", "--help", "", "env:"] {
        assert!(matches!(cli.open(text).await, Err(SourceError::NotAName)));
    }
    assert!(!cli.0.path().join("arguments").exists());

    cli.write("errors", &format!("error: bad key {}\nerror: no identity \x1b[2Jnobody", *secret));
    let message = cli.open("nobody").await.unwrap_err().to_string();
    assert_eq!(message, "`stellar keys address` failed: error: no identity [2Jnobody");
    let missing = Source::open_with("nobody", cli.0.path().join("missing")).await;
    assert!(missing.unwrap_err().to_string().contains("install `stellar`"));
}

#[tokio::test]
async fn a_key_is_read_from_the_environment() {
    let key = Keypair::from_seed(&[7; 32]);
    match Source::open("env:SOURCE_TEST_KEY").await {
        Ok(source) => {
            assert_eq!(source.account(), key.account());
            let other = Source::open("env:SOURCE_TEST_OTHER").await;
            assert!(matches!(other, Err(SourceError::InvalidKey(..))));
        }
        // A process cannot safely set its own variables, so the test runs again in one that has them.
        Err(SourceError::Unset(_)) if std::env::var_os("SOURCE_TEST_OTHER").is_none() => {
            let output = Command::new(std::env::current_exe().unwrap())
                .arg("a_key_is_read_from_the_environment")
                .env("SOURCE_TEST_KEY", format!(" {}\r\n", *key.expose_secret()))
                .env("SOURCE_TEST_OTHER", key.account().to_string())
                .output();
            assert!(String::from_utf8_lossy(&output.unwrap().stdout).contains("1 passed"));
        }
        Err(error) => panic!("{error}"),
    }
}
