use std::path::Path;
use std::process::{Output, Stdio};

use serde_json::{Value, json};
use stellar_agent_payment_client::{KeyStore, Policy, Wallet};
use stellar_agent_protocol::Amount;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::market::{Market, TOKEN, call, call_of, exchange, request};

pub const BINARY: &str = env!("CARGO_BIN_EXE_stellar-mcp-bridge");

/// What starts the binary for one market, with a wallet of its own.
pub struct Launch {
    pub home: TempDir,
    pub args: Vec<String>,
    pub env: Vec<(&'static str, String)>,
}

impl Launch {
    pub fn without_key(market: &Market) -> Self {
        let home = TempDir::new().unwrap();
        let args = ["--dev", "--rpc", &market.devnet.rpc_url(), "--manifest", &market.url];
        let env = vec![("STELLAR_PAY_HOME", home.path().display().to_string())];
        Self { home, args: args.map(str::to_owned).into(), env }
    }

    pub async fn paying(market: &Market, auto_approve: &str) -> Self {
        let mut launch = Self::without_key(market);
        launch.env.push(("STELLAR_PAY_SECRET", market.buyer.expose_secret().to_string()));
        let mut policy: Policy = launch.wallet().await.policy().await.unwrap();
        policy.auto_approve = Amount::parse_usdc(auto_approve).unwrap();
        launch.wallet().await.set_policy(policy, None).await.unwrap();
        launch
    }

    pub fn passthrough(market: &Market) -> Self {
        let mut launch = Self::without_key(market);
        launch.args.push("--passthrough".to_owned());
        launch
    }

    pub async fn wallet(&self) -> Wallet {
        Wallet::open(self.home.path()).await.unwrap()
    }

    fn command(&self) -> Command {
        let mut command = command(self.home.path());
        command.args(&self.args).envs(self.env.clone());
        command
    }

    /// Starts it on a free port, and gives its MCP URL.
    pub async fn listen(&self, token: Option<&str>) -> (Child, String) {
        let mut command = self.command();
        command.args(["--port", "0", "--json"]).envs(token.map(|it| ("STELLAR_MCP_TOKEN", it)));
        let mut child = command.spawn().unwrap();
        let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next_line().await;
        let ready: Value = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
        (child, ready["url"].as_str().unwrap().to_owned())
    }
}

fn command(home: &Path) -> Command {
    let mut command = Command::new(BINARY);
    command.env_clear().env("STELLAR_PAY_HOME", home);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    command
}

/// A host on the other end of stdio, with the most talkative logging.
struct Host {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    log: tempfile::NamedTempFile,
}

impl Host {
    fn start(launch: &Launch) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = launch.command();
        let mut child =
            command.env("RUST_LOG", "trace").stderr(log.reopen().unwrap()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, lines, log }
    }

    async fn send(&mut self, params: Value) {
        let message = request("/", "tools/call", params).into_body();
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(&[&message[..], b"\n"].concat())
            .await
            .unwrap();
    }

    async fn call(&mut self, params: Value) -> Value {
        self.send(params).await;
        loop {
            let line = self.lines.next_line().await.unwrap().unwrap();
            if let Some(result) = serde_json::from_str::<Value>(&line).unwrap().get("result") {
                return result.clone();
            }
        }
    }

    /// Closes stdin, sees a clean exit and only protocol on stdout, and gives the log.
    async fn quit(mut self) -> String {
        drop(self.child.stdin.take());
        while let Some(line) = self.lines.next_line().await.unwrap() {
            assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["jsonrpc"], "2.0");
        }
        assert!(self.child.wait().await.unwrap().success());
        std::fs::read_to_string(self.log.path()).unwrap()
    }
}

async fn terminate(child: &mut Child) {
    let id = child.id().unwrap().to_string();
    let kill = Command::new("sh").args(["-c", r#"kill "$0""#, &id]).status().await;
    assert!(kill.unwrap().success());
}

#[tokio::test]
async fn bad_usage_is_named_and_exits_with_2() {
    let home = TempDir::new().unwrap();
    for (args, token, expected) in [
        ("--port 0", None, "needs a bearer token"),
        ("--port 0", Some(""), "too easy to guess"),
        ("--port 0", Some("hunter2"), "too easy to guess"),
        ("--port 0 --allow-origin *", Some(TOKEN), "not an origin"),
        ("--host 127.0.0.1", None, "--port"),
        ("--passthrough", None, "--manifest"),
        ("--passthrough --manifest http://127.0.0.1:9", None, "--dev"),
    ] {
        let mut command = command(home.path());
        command.args(args.split(' ')).envs(token.map(|token| ("STELLAR_MCP_TOKEN", token)));
        let Output { status, stdout, stderr } = command.output().await.unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert_eq!((status.code(), stdout.len()), (Some(2), 0), "{args}: {stderr}");
        assert!(stderr.contains(expected) && !stderr.contains("hunter2"), "{args}: {stderr}");
    }
}

#[tokio::test]
async fn without_a_key_a_call_says_how_to_get_one() {
    let market = Market::start().await;
    let launch = Launch::without_key(&market);
    let mut host = Host::start(&launch);
    let result = host.call(call_of("echo", "hi", &Value::Null)).await;
    assert_eq!(result["isError"], true);
    assert!(result.to_string().contains("stellar-pay setup"), "{result}");
    assert!(host.quit().await.contains("stellar-pay setup"));
}

#[tokio::test]
async fn a_key_that_does_not_open_is_named_before_anything_is_asked_or_held() {
    let market = Market::start().await;
    let mut launch = Launch::without_key(&market);
    let wallet = launch.wallet().await;
    let keys = wallet.keys().with_passphrase("the right passphrase");
    keys.import(market.buyer.clone(), KeyStore::Encrypted, None).await.unwrap();
    launch.env.push(("STELLAR_PAY_KEY_PASSPHRASE", "the wrong passphrase".to_owned()));

    let mut host = Host::start(&launch);
    let result = host.call(call_of("echo", "hi", &Value::Null)).await;
    assert!(result.to_string().contains("not the key passphrase"), "{result}");
    assert!(wallet.journal().latest(1).await.unwrap().is_empty());
    host.quit().await;
}

#[tokio::test]
async fn a_job_outlives_the_host_that_quit_during_it() {
    let market = Market::start().await;
    let launch = Launch::paying(&market, "0.01").await;
    let mut host = Host::start(&launch);
    host.send(call_of("gated", "hi", &Value::Null)).await;
    market.started.notified().await;
    host.quit().await;

    market.gate.add_permits(1);
    let mut host = Host::start(&launch);
    let result = host.call(call_of("gated", "hi", &Value::Null)).await;
    assert_eq!(result["structuredContent"], json!({ "text": "hi" }), "{result}");
    assert!(!host.quit().await.contains(market.buyer.expose_secret().as_str()));
    market.assert_moved(1);
}

#[tokio::test]
async fn a_passthrough_logs_no_payment_and_keeps_nothing() {
    let market = Market::start().await;
    let launch = Launch::passthrough(&market);
    let mut host = Host::start(&launch);
    let payment = market.sign(&host.call(call_of("echo", "hi", &Value::Null)).await).await;
    market.assert_receipted(&host.call(call_of("echo", "hi", &payment)).await, "hi");
    let log = host.quit().await;
    for secret in ["/payload/transaction", "/extensions/job-secret/info/secret"] {
        assert!(!log.contains(payment.pointer(secret).unwrap().as_str().unwrap()));
    }
    assert_eq!(launch.home.path().read_dir().unwrap().count(), 0);

    let (_restarted, url) = launch.listen(None).await;
    market.assert_receipted(&call(&url, call_of("echo", "hi", &payment)).await, "hi");
    market.assert_moved(1);
}

#[cfg(unix)]
#[tokio::test]
async fn sigterm_lets_a_running_call_answer() {
    let market = Market::start().await;
    let launch = Launch::paying(&market, "0.01").await;
    let (mut child, url) = launch.listen(Some(TOKEN)).await;
    let mut request = request(&url, "tools/call", call_of("gated", "hi", &Value::Null));
    request.headers_mut().insert("authorization", format!("Bearer {TOKEN}").parse().unwrap());
    let answer = tokio::spawn(exchange(request));
    market.started.notified().await;
    terminate(&mut child).await;
    market.gate.add_permits(1);

    let answer = answer.await.unwrap().pop().unwrap();
    assert_eq!(answer["result"]["structuredContent"], json!({ "text": "hi" }), "{answer}");
    assert!(child.wait().await.unwrap().success());
    market.assert_moved(1);
}

#[cfg(unix)]
#[tokio::test]
async fn sigterm_stops_it_while_stdin_is_open() {
    let market = Market::start().await;
    let launch = Launch::passthrough(&market);
    let mut host = Host::start(&launch);
    host.call(call_of("echo", "hi", &Value::Null)).await;
    let _held_open = host.child.stdin.take();
    terminate(&mut host.child).await;
    assert!(host.child.wait().await.unwrap().success());
}
