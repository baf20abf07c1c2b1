use std::{
    fs,
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
    thread,
};

use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::timeout,
};

use super::{PATIENCE, eventually, get};

const SIGKILL: i32 = 9;

/// A `paid-service` or [`Fixture`](super::Fixture) process. It is killed on drop, and a failing test prints its log.
pub struct Seller {
    pub url: String,
    child: Child,
    log: NamedTempFile,
}

impl Seller {
    pub async fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log.reopen().unwrap());
        let child = command.kill_on_drop(true).spawn().unwrap();
        let mut seller = Self { url: String::new(), child, log };
        let mut lines = BufReader::new(seller.child.stdout.as_mut().unwrap()).lines();
        let ready: Value = loop {
            let line = timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap();
            // In a fixture, the test harness speaks first.
            if let Ok(ready) = serde_json::from_str(&line.expect("it did not start")) {
                break ready;
            }
        };
        seller.url = ready["listening"].as_str().unwrap().to_owned();
        seller
    }

    /// `kill -9`.
    pub async fn kill(mut self) {
        self.child.start_kill().unwrap();
        assert_eq!(self.child.wait().await.unwrap().signal(), Some(SIGKILL));
    }

    /// Sends SIGTERM, and waits for the end.
    pub async fn terminate(&mut self) -> ExitStatus {
        send_sigterm(self.child.id().unwrap());
        timeout(PATIENCE, self.child.wait()).await.unwrap().unwrap()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    pub fn takeovers(&self) -> usize {
        self.log().matches("taking over an interrupted job").count()
    }

    pub async fn takes_over(&self, jobs: usize) {
        eventually("a takeover", async || (self.takeovers() >= jobs).then_some(())).await;
    }

    /// The sum of the series called `name` whose labels include `label`.
    pub async fn metric(&self, name: &str, label: &str) -> f64 {
        let log = self.log();
        let url = log.lines().find_map(|line| line.split_once("metrics at ")).unwrap().1;
        let page = get(url.to_owned()).await;
        assert_eq!(page.status, 200);
        let samples = str::from_utf8(&page.bytes).unwrap().lines();
        (samples.filter_map(|line| line.rsplit_once(' ')))
            .filter(|(series, _)| series.split('{').next() == Some(name) && series.contains(label))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .sum()
    }

    /// How many times this process has run a handler to its end.
    pub async fn runs(&self) -> f64 {
        self.metric("provider_run_seconds_count", "").await
    }
}

impl Drop for Seller {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- log of {}\n{}", self.url, self.log());
        }
    }
}

pub fn send_sigterm(process: u32) {
    let kill = format!("kill -TERM {process}");
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}
