//! Runs the official x402 packages as child processes, for tests and benchmarks.
//!
//! They need `npm ci` in `interop/`, can connect only to loopback, and are killed on drop.
//!
//! ```no_run
//! # async fn example(rpc_url: &str, signer: stellar_agent_chain::Keypair) -> Result<(), stellar_agent_interop::ScriptError> {
//! use stellar_agent_interop::Script;
//!
//! let facilitator = Script::facilitator(rpc_url, &[signer]).ledger_seconds(1).serve().await?;
//! println!("{}/supported", facilitator.url());
//! # Ok(())
//! # }
//! ```

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use stellar_agent_chain::Keypair;
use stellar_agent_protocol::x402::SettleResponse;
use stellar_agent_protocol::{Address, Amount};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
/// Time for a script's first line: Node's start on a busy machine, and a whole paid call.
const FIRST_LINE_TIMEOUT: Duration = Duration::from_secs(120);

/// A script did not do its part. What it says about that is on stderr.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ScriptError {
    /// The npm packages are missing.
    #[error("the npm packages are not installed; run `npm ci` in interop/")]
    NotInstalled,
    /// Node is missing, or the pipe to it broke.
    #[error("cannot run `node`; install Node 20.19 or later")]
    Node(#[from] io::Error),
    /// It ended, or hung, without printing.
    #[error("{0} printed nothing; see its stderr")]
    Silent(&'static str),
    /// It printed something else than a port or an answer.
    #[error("cannot read what {0} printed")]
    Unreadable(&'static str, #[source] serde_json::Error),
}

/// One of `interop/scripts/`, not yet started.
#[must_use]
pub struct Script {
    name: &'static str,
    command: Command,
}

impl Script {
    /// The official client, to post `body` to `url` and [`pay`](Self::pay) for it.
    pub fn client(rpc_url: &str, payer: &Keypair, url: &str, body: &Value) -> Self {
        Self::new("client.js")
            .env("STELLAR_RPC_URL", rpc_url)
            .env("PAYER_SECRET", payer.expose_secret().as_str())
            .env("RESOURCE_URL", url)
            .env("BODY", body)
    }

    /// The official facilitator, sending from `signers` in turn.
    pub fn facilitator(rpc_url: &str, signers: &[Keypair]) -> Self {
        let secrets: Vec<_> = signers.iter().map(|key| key.expose_secret().to_string()).collect();
        Self::new("facilitator.js")
            .env("STELLAR_RPC_URL", rpc_url)
            .env("SIGNER_SECRETS", secrets.join(","))
    }

    /// The official middleware, selling `POST /text-stats`.
    pub fn seller(facilitator_url: &str, pay_to: Address, price: Amount) -> Self {
        Self::new("seller.js")
            .env("FACILITATOR_URL", facilitator_url)
            .env("PAY_TO", pay_to)
            .env("PRICE", price.usdc())
    }

    fn new(name: &'static str) -> Self {
        let mut command = Command::new("node");
        // Nothing is inherited, so a variable meant for a real network cannot reach a script.
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.arg(Path::new(PROJECT).join("scripts").join(name));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true);
        Self { name, command }
    }

    /// Tells the packages the devnet's pace. The default is 5.
    pub fn ledger_seconds(self, seconds: u64) -> Self {
        self.env("LEDGER_SECONDS", seconds)
    }

    /// Sets any other of the script's variables.
    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.command.env(name, value.to_string());
        self
    }

    /// Starts a facilitator or a seller, and waits until it listens.
    pub async fn serve(self) -> Result<ScriptServer, ScriptError> {
        let (child, port) = self.start().await?;
        Ok(ScriptServer { child, port })
    }

    /// Runs a client to its end.
    pub async fn pay(self) -> Result<Answer, ScriptError> {
        Ok(self.start().await?.1)
    }

    async fn start<T: for<'a> Deserialize<'a>>(mut self) -> Result<(Child, T), ScriptError> {
        if !Path::new(PROJECT).join("node_modules").is_dir() {
            return Err(ScriptError::NotInstalled);
        }
        let mut child = self.command.spawn()?;
        let stdout = child.stdout.as_mut().expect("stdout is piped");
        let mut lines = BufReader::new(stdout).lines();
        let line = tokio::time::timeout(FIRST_LINE_TIMEOUT, lines.next_line()).await;
        let line = line.unwrap_or(Ok(None))?.ok_or(ScriptError::Silent(self.name))?;
        let printed = serde_json::from_str(&line);
        Ok((child, printed.map_err(|error| ScriptError::Unreadable(self.name, error))?))
    }
}

/// A script that listens on loopback until this is dropped.
#[derive(Debug)]
pub struct ScriptServer {
    child: Child,
    port: u16,
}

impl ScriptServer {
    /// Its origin, such as `http://127.0.0.1:40123`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Its process id, to measure its memory.
    pub fn process_id(&self) -> Option<u32> {
        self.child.id()
    }
}

/// The last response that the official client got.
#[derive(Deserialize)]
pub struct Answer {
    /// The HTTP status.
    pub status: u16,
    /// The headers, by lowercase name.
    pub headers: BTreeMap<String, String>,
    /// The body.
    pub body: String,
    /// `PAYMENT-RESPONSE`, as the official client decoded it.
    pub receipt: Option<SettleResponse>,
}
