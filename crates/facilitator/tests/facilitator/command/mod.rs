//! The `stellar-facilitator` binary, as its operator and its sellers use it.

mod channels;
mod metrics;
mod serving;

use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use stellar_agent_chain::{Authorization, Keypair, Transfer, sign_payment};
use stellar_agent_devnet::Devnet;
use stellar_agent_facilitator::provision::channel_keys;
use stellar_agent_protocol::{Amount, Network};
use stellar_agent_transport::{Bytes, HttpClient, Limits, http};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::{BUYERS_FUNDS, NETWORK, request};

const XLM: i64 = 10_000_000;

/// A devnet, a funded key and a data folder.
struct Operator {
    devnet: Devnet,
    source: Keypair,
    data: TempDir,
}

struct Running {
    child: Child,
    url: String,
}

struct Finished {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Operator {
    async fn new() -> Self {
        Self::on(NETWORK).await
    }

    async fn on(network: Network) -> Self {
        let builder = Devnet::builder().network(network).manual_ledgers().channels(0);
        let (devnet, source) = (builder.start().await.unwrap(), Keypair::random());
        devnet.create_account(source.account()).await.unwrap();
        Self { devnet, source, data: tempfile::tempdir().unwrap() }
    }

    /// The binary with `flags`, and no setting of the machine that runs the tests.
    fn bare(&self, flags: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stellar-facilitator"));
        for name in ["FACILITATOR_API_KEYS", "METRICS_ADDR", "RUST_LOG", "TLS_CERT", "TLS_KEY"] {
            command.env_remove(name);
        }
        command
            .args(flags.split_whitespace())
            .env("FEE_KEY", &*self.source.expose_secret())
            .env("STELLAR_RPC_URL", self.devnet.rpc_url())
            .env("NETWORK", self.devnet.network().to_string())
            .env("PORT", "0")
            .current_dir(self.data.path())
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    fn serve(&self, flags: &str) -> Command {
        self.bare(&format!("--source env:FEE_KEY --host 127.0.0.1 --json {flags}"))
    }

    fn merge(&self) -> Command {
        self.bare("merge --source env:FEE_KEY --json")
    }

    /// Closes a ledger whenever a transaction is queued, until `work` is done.
    async fn closing<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                result = &mut work => return result,
                () = self.devnet.wait_for_pending(1) => self.devnet.close_ledger(),
            };
            tokio::task::yield_now().await;
        }
    }

    async fn start(&self, command: &mut Command) -> Running {
        self.closing(Running::start(command)).await
    }

    async fn run(&self, command: &mut Command) -> Finished {
        let output = self.closing(command.output()).await.unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Finished { code: output.status.code(), stdout, stderr }
    }

    fn xlm(&self) -> i64 {
        self.devnet.xlm_balance(self.source.account()).unwrap()
    }

    /// The balance of each channel that exists.
    fn channels(&self) -> Vec<i64> {
        let keys = channel_keys(&self.source, self.devnet.network(), 200);
        keys.iter().filter_map(|key| self.devnet.xlm_balance(key.account())).collect()
    }

    /// A request for a payment between new accounts.
    async fn payment(&self, amount: Amount) -> String {
        let (buyer, seller) = (Keypair::random(), Keypair::random());
        self.devnet.fund(buyer.account(), BUYERS_FUNDS).await.unwrap();
        self.devnet.fund(seller.account(), Amount::ZERO).await.unwrap();
        let (from, to) = (buyer.account().into(), seller.account().into());
        let transfer = Transfer { asset: NETWORK.usdc(), from, to, amount };
        let expiration_ledger = self.devnet.latest_ledger() + 50;
        let authorization = Authorization { transfer, nonce: 1, expiration_ledger };
        let payment = sign_payment(NETWORK, &buyer, &authorization).await.unwrap();
        serde_json::to_string(&request(&payment)).unwrap()
    }
}

impl Running {
    async fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap();
        let ready: Value = serde_json::from_str(&line.expect("it exited")).unwrap();
        Self { child, url: ready["listening"].as_str().unwrap().to_owned() }
    }

    /// A POST if there is a body, and otherwise a GET.
    async fn call(&self, path: &str, authorization: Option<&str>, body: &str) -> (u16, Value) {
        let mut request = http::Request::builder()
            .method(if body.is_empty() { "GET" } else { "POST" })
            .uri(format!("{}{path}", self.url))
            .header("content-type", "application/json");
        if let Some(value) = authorization {
            request = request.header("authorization", value);
        }
        let request = request.body(Bytes::from(body.to_owned())).unwrap();
        let limits = Limits { deadline: Duration::from_secs(120), max_body: 1 << 20 };
        let response = HttpClient::trusted().send(request, limits).await.unwrap();
        (response.status().as_u16(), serde_json::from_slice(response.body()).unwrap())
    }

    async fn settle(&self, payment: &str) -> Value {
        let (status, verdict) = self.call("/settle", None, payment).await;
        assert_eq!(status, 200, "{verdict}");
        verdict
    }

    /// Settles `payment`, and lets `meanwhile` act while its transaction waits for a ledger.
    async fn settle_with(&self, devnet: &Devnet, payment: &str, meanwhile: impl Future) -> Value {
        let mut verdict = std::pin::pin!(self.settle(payment));
        tokio::select! {
            early = &mut verdict => panic!("nothing was sent: {early}"),
            () = devnet.wait_for_pending(1) => {}
        }
        meanwhile.await;
        devnet.close_ledger();
        verdict.await
    }

    async fn health(&self) -> (u16, Value) {
        self.call("/healthz", None, "").await
    }

    async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    }

    async fn stop(mut self) {
        self.signal("TERM").await;
        assert_eq!(self.child.wait().await.unwrap().code(), Some(0));
    }
}

impl Finished {
    #[track_caller]
    fn assert_failed(&self, code: i32, words: &str) {
        assert!(self.code == Some(code) && self.stderr.contains(words), "{}", self.stderr);
    }

    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }
}
