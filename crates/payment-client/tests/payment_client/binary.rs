//! The `stellar-pay` binary, run as a user runs it.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;

pub use stellar_agent_transport::testing::Ran;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

const PROGRAM: &str = env!("CARGO_BIN_EXE_stellar-pay");

pub struct StellarPay {
    arguments: Vec<String>,
    variables: Vec<(String, std::ffi::OsString)>,
    stdin: Vec<u8>,
}

/// It inherits no variable, and so reaches no keychain. Its RPC is `rpc_url`.
pub fn stellar_pay(home: &Path, rpc_url: &str, arguments: &[&str]) -> StellarPay {
    let command = StellarPay { arguments: Vec::new(), variables: Vec::new(), stdin: Vec::new() };
    command.env("STELLAR_PAY_HOME", home).env("STELLAR_RPC_URL", rpc_url).and(arguments)
}

impl StellarPay {
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    pub fn and(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(ToString::to_string));
        self
    }

    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdin: bytes.into(), ..self }
    }

    fn start(&self, command: &mut Command) -> Child {
        command.env_clear().envs(self.variables.clone()).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.spawn().unwrap()
    }

    /// Starts it with no terminal.
    pub fn spawn(self) -> Child {
        let mut child = self.start(Command::new(PROGRAM).args(&self.arguments));
        let mut stdin = child.stdin.take().unwrap();
        tokio::spawn(async move { stdin.write_all(&self.stdin).await });
        child
    }

    /// Runs it with no terminal.
    pub async fn exits(self, code: i32) -> Ran {
        ended(self.spawn(), code).await
    }

    /// Runs it on a terminal, and types each answer once its question is shown. All that the
    /// terminal showed is in [`Ran::stdout`]. Needs util-linux's `script`.
    pub async fn in_terminal(self, dialogue: &[(&str, &str)], code: i32) -> Ran {
        let words = [PROGRAM].into_iter().chain(self.arguments.iter().map(String::as_str));
        let mut line = shlex::try_join(words).unwrap();
        if !self.stdin.is_empty() {
            let input = shlex::try_quote(str::from_utf8(&self.stdin).unwrap()).unwrap();
            line = format!("printf %s {input} | {line}");
        }
        let mut child = self.start(Command::new("script").args(["-qec", &line, "/dev/null"]));
        let (mut keyboard, mut shown) = (child.stdin.take().unwrap(), String::new());
        for (question, answer) in dialogue {
            shown += &read_until(child.stdout.as_mut().unwrap(), question).await;
            // A hidden prompt discards what was typed before it turned the echo off.
            if question.to_lowercase().contains("passphrase") || question.contains("again") {
                wait_for_echo_off(&child).await;
            }
            keyboard.write_all(format!("{answer}\n").as_bytes()).await.unwrap();
        }
        let mut ran = ended(child, code).await;
        ran.stdout.insert_str(0, &shown);
        ran
    }
}

async fn wait_for_echo_off(script: &Child) {
    let pid = script.id().unwrap();
    let shell = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    let terminal = format!("/proc/{}/fd/2", shell.trim());
    loop {
        let settings = Command::new("stty").args(["-a", "-F", &terminal]).output().await.unwrap();
        assert!(settings.status.success(), "{settings:?}");
        if String::from_utf8_lossy(&settings.stdout).split_whitespace().any(|s| s == "-echo") {
            return;
        }
    }
}

/// Reads up to the end of `text`, and no further.
pub async fn read_until(stream: &mut (impl AsyncRead + Unpin), text: &str) -> String {
    let mut read = Vec::new();
    while !read.ends_with(text.as_bytes()) {
        match stream.read_u8().await {
            Ok(byte) => read.push(byte),
            Err(_) => panic!("{text:?} is not in\n{}", String::from_utf8_lossy(&read)),
        }
    }
    String::from_utf8(read).unwrap()
}

pub async fn ended(child: Child, code: i32) -> Ran {
    Ran::from(child.wait_with_output().await.unwrap()).exited(code)
}
