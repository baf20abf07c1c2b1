//! The key that `--source` names.

use std::ffi::{OsStr, OsString};
use std::io;
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use ed25519_dalek::{Signature, VerifyingKey};
use stellar_agent_protocol::{AccountId, Network};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use zeroize::Zeroizing;

use crate::convert::{CHAIN_DEPTH, from_base64, to_base64};
use crate::rpc::excerpt;
use crate::xdr::{DecoratedSignature, TransactionEnvelope};
use crate::{EnvelopeSigner, InvalidSecretKey, Keypair, SignerError};

const PROGRAM: &str = "stellar";
/// Time to unlock a keychain or to confirm on a hardware wallet.
const PATIENCE: Duration = Duration::from_secs(60);
/// Older Stellar CLIs take a passphrase only with an RPC URL, which signing never uses.
const UNUSED_RPC_URL: &str = "http://unused.invalid";
/// A run of key characters this long is most of a key, even if mistyped.
const KEY_LIKE_CHARS: usize = 40;

/// A key could not be opened, or did not sign. No message repeats a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SourceError {
    /// The text is not a name. It may be a secret, so it is not repeated.
    #[error(
        "--source takes the name of a Stellar CLI key, or env:VAR for an S… key in that \
         environment variable; never a key or a seed phrase itself"
    )]
    NotAName,
    /// The variable is not set.
    #[error("the environment variable {0} is not set; put the S… key in it")]
    Unset(String),
    /// The variable holds something else.
    #[error("the environment variable {0} does not hold a key")]
    InvalidKey(String, #[source] InvalidSecretKey),
    /// The Stellar CLI could not be run.
    #[error("cannot run the Stellar CLI; install `stellar`, or use --source env:VAR")]
    Run(#[source] io::Error),
    /// The Stellar CLI failed, or printed something else than it should.
    #[error("`stellar {command}` failed: {problem}")]
    Cli {
        /// Its subcommand.
        command: String,
        /// What went wrong.
        problem: String,
    },
}

impl SourceError {
    /// Whether the `--source` argument itself is at fault.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::NotAName | Self::Unset(_) | Self::InvalidKey(..))
    }
}

/// The signer of `--source NAME`, whose key stays in the Stellar CLI's keychain, or of
/// `--source env:VAR`.
#[derive(Debug, Clone)]
pub struct Source(Key);

#[derive(Debug, Clone)]
enum Key {
    InMemory(Keypair),
    Keychain { program: OsString, name: String, account: AccountId },
}

impl Source {
    /// Finds the key that `text` names, with the `stellar` on the `PATH`.
    pub async fn open(text: &str) -> Result<Self, SourceError> {
        Self::open_with(text, PROGRAM).await
    }

    /// As [`open`](Self::open), with `program` as the Stellar CLI.
    pub async fn open_with(text: &str, program: impl Into<OsString>) -> Result<Self, SourceError> {
        let text = text.trim();
        if let Some(variable) = text.strip_prefix("env:") {
            return from_environment(name(variable)?).map(Self::from);
        }
        let (program, name) = (program.into(), name(text)?.to_owned());
        let command = ["keys", "address"];
        let printed = run(&program, command, &[&name], "").await?;
        let account = printed.parse().map_err(|_| failed(command, "it printed no G… account"))?;
        Ok(Self(Key::Keychain { program, name, account }))
    }

    /// The key itself, unless it is in the keychain. Only such a key can cosign a call.
    pub fn keypair(&self) -> Option<&Keypair> {
        match &self.0 {
            Key::InMemory(keypair) => Some(keypair),
            Key::Keychain { .. } => None,
        }
    }
}

impl From<Keypair> for Source {
    fn from(keypair: Keypair) -> Self {
        Self(Key::InMemory(keypair))
    }
}

#[async_trait]
impl EnvelopeSigner for Source {
    fn account(&self) -> AccountId {
        match &self.0 {
            Key::InMemory(keypair) => keypair.account(),
            Key::Keychain { account, .. } => *account,
        }
    }

    async fn sign_envelope(
        &self,
        network: Network,
        envelope: &TransactionEnvelope,
    ) -> Result<DecoratedSignature, SignerError> {
        let (program, name, account) = match &self.0 {
            Key::InMemory(keypair) => return keypair.sign_envelope(network, envelope).await,
            Key::Keychain { program, name, account } => (program, name, *account),
        };
        let hash = envelope.hash(network.id()).map_err(SignerError::new)?;
        let command = ["tx", "sign"];
        let options = [
            "--sign-with-key",
            name,
            "--network-passphrase",
            network.passphrase(),
            "--rpc-url",
            UNUSED_RPC_URL,
        ];
        let printed = run(program, command, &options, &to_base64(envelope)).await;
        signature_by(account, &hash, &printed.map_err(SignerError::new)?).ok_or_else(|| {
            SignerError::new(failed(command, &format!("it gave no signature by {account}")))
        })
    }
}

fn name(text: &str) -> Result<&str, SourceError> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    let is_name = !text.is_empty() && !text.starts_with('-') && text.chars().all(is_allowed);
    (is_name && !holds_key(text)).then_some(text).ok_or(SourceError::NotAName)
}

fn holds_key(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word.len() >= KEY_LIKE_CHARS)
}

fn from_environment(variable: &str) -> Result<Keypair, SourceError> {
    let value = std::env::var_os(variable).ok_or_else(|| SourceError::Unset(variable.into()))?;
    let secret = Zeroizing::new(value.into_string().unwrap_or_default());
    let key = secret.trim_start_matches('\u{feff}').trim().parse();
    key.map_err(|error| SourceError::InvalidKey(variable.into(), error))
}

/// The signature in a printed envelope that is `account`'s over `hash`. The name may have been
/// given to another key since it was opened.
fn signature_by(account: AccountId, hash: &[u8; 32], printed: &str) -> Option<DecoratedSignature> {
    let signatures = match from_base64(printed, CHAIN_DEPTH).ok()? {
        TransactionEnvelope::Tx(envelope) => envelope.signatures,
        TransactionEnvelope::TxFeeBump(envelope) => envelope.signatures,
        TransactionEnvelope::TxV0(envelope) => envelope.signatures,
    };
    let key = VerifyingKey::from_bytes(&account.0).ok()?;
    Vec::from(signatures).into_iter().find(|it| {
        Signature::from_slice(&it.signature).is_ok_and(|it| key.verify_strict(hash, &it).is_ok())
    })
}

async fn run(
    program: &OsStr,
    command: [&str; 2],
    arguments: &[&str],
    input: &str,
) -> Result<String, SourceError> {
    let mut child = Command::new(program)
        .args(command)
        .args(arguments)
        // Some versions refuse a named network beside a passphrase.
        .env_remove("STELLAR_NETWORK")
        // Each of these conflicts with `--sign-with-key`.
        .env_remove("STELLAR_SIGN_WITH_LAB")
        .env_remove("STELLAR_SIGN_WITH_LEDGER")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(SourceError::Run)?;
    let stdin = child.stdin.take();
    let write = async move {
        // If it exits without reading, its status says why.
        let _ = stdin?.write_all(input.as_bytes()).await;
        Some(())
    };
    let exchange = async { tokio::join!(write, child.wait_with_output()).1 };
    let output = tokio::time::timeout(PATIENCE, exchange).await;
    let output = output.map_err(|_| failed(command, "it did not finish within a minute"))?;
    let output = output.map_err(SourceError::Run)?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    let mut lines = errors.lines().map(str::trim).filter(|it| !it.is_empty() && !holds_key(it));
    let line = lines.clone().find(|line| line.contains("error")).or_else(|| lines.next_back());
    Err(failed(command, &line.map_or_else(|| output.status.to_string(), excerpt)))
}

fn failed(command: [&str; 2], problem: &str) -> SourceError {
    SourceError::Cli { command: command.join(" "), problem: problem.to_owned() }
}
