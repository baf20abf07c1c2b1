use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

pub use stellar_agent_transport::testing::Ran;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use tokio::time::timeout;

/// Ends a test that would hang.
const PATIENCE: Duration = Duration::from_secs(240);

/// A command that has not started.
pub struct Kit(Command);

/// A command that is running. Dropping it kills it.
pub struct Running {
    child: Child,
    pipes: (BufReader<ChildStdout>, BufReader<ChildStderr>),
    stdout: String,
    stderr: String,
}

impl Kit {
    pub(super) fn new(folder: &Path) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_provider-kit"));
        command.env_clear().current_dir(folder).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self(command)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn and(mut self, arguments: &[&str]) -> Self {
        self.0.args(arguments);
        self
    }

    pub fn spawn(mut self) -> Running {
        let mut child = self.0.spawn().unwrap();
        let (out, err) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let pipes = (BufReader::new(out), BufReader::new(err));
        Running { child, pipes, stdout: String::new(), stderr: String::new() }
    }

    pub async fn exits(self, code: i32) -> Ran {
        self.spawn().exits(code).await
    }
}

impl Running {
    /// The next line on standard output that holds `text`.
    pub async fn prints(&mut self, text: &str) -> String {
        let line = find(&mut self.pipes.0, &mut self.stdout, text).await;
        self.expect(line, text).await
    }

    /// The next line on standard error that holds `text`.
    pub async fn logs(&mut self, text: &str) -> String {
        let line = find(&mut self.pipes.1, &mut self.stderr, text).await;
        self.expect(line, text).await
    }

    async fn expect(&mut self, line: Option<String>, text: &str) -> String {
        match line {
            Some(line) => line,
            None => panic!("{text:?} never came: {:#?}", self.kill().await),
        }
    }

    /// Sends a signal, such as `TERM`.
    pub async fn signal(&self, name: &str) {
        let line = format!("kill -{name} {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &line]).status().await.unwrap().success());
    }

    /// `kill -9`.
    pub async fn kill(&mut self) -> Ran {
        drop(self.child.start_kill());
        self.end().await
    }

    pub async fn exits(mut self, code: i32) -> Ran {
        self.end().await.exited(code)
    }

    pub async fn end(&mut self) -> Ran {
        let out = self.pipes.0.read_to_string(&mut self.stdout);
        let err = self.pipes.1.read_to_string(&mut self.stderr);
        let ended = timeout(PATIENCE, async { tokio::try_join!(out, err, self.child.wait()) });
        let code = ended.await.expect("the command did not end").unwrap().2.code();
        Ran { code, stdout: self.stdout.clone(), stderr: self.stderr.clone() }
    }
}

async fn find(
    pipe: &mut (impl AsyncBufRead + Unpin),
    all: &mut String,
    text: &str,
) -> Option<String> {
    loop {
        let start = all.len();
        timeout(PATIENCE, pipe.read_line(all)).await.ok()?.ok().filter(|bytes| *bytes > 0)?;
        if all[start..].contains(text) {
            return Some(all[start..].trim().to_owned());
        }
    }
}
