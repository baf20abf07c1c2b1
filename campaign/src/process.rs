//! Starting the product's binaries, and hurting them.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::run::Run;
use crate::schedule::Blow;

/// No command has reason to take longer: a payout's transaction lapses after 90 s.
const COMMAND_DEADLINE: Duration = Duration::from_secs(240);

/// A command line. It inherits no variable, so that no default can name a public host.
#[derive(Debug, Clone)]
pub struct Program {
    binary: PathBuf,
    arguments: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
    folder: PathBuf,
    pub log: PathBuf,
    /// The seller whose store it uses, if any.
    pub seller: Option<&'static str>,
}

/// How a command ended.
pub struct Finished {
    pub succeeded: bool,
    pub was_killed: bool,
    /// What it printed, if that is whole.
    pub json: Option<Value>,
}

impl Program {
    pub fn new(run: &Run, binary: &str, log: &str) -> Self {
        Self {
            binary: run.options.bin_dir.join(binary),
            arguments: Vec::new(),
            variables: Vec::new(),
            folder: run.options.folder.clone(),
            log: PathBuf::new(),
            seller: None,
        }
        .logging_to(log)
    }

    pub fn logging_to(mut self, name: &str) -> Self {
        self.log = self.folder.join(format!("logs/{name}.log"));
        self
    }

    pub fn serving(self, seller: &'static str) -> Self {
        Self { seller: Some(seller), ..self }
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().to_owned()));
        self
    }

    pub fn open_log(&self) -> std::io::Result<File> {
        File::options().create(true).append(true).open(&self.log)
    }

    pub fn spawn(&self) -> Result<Child> {
        self.spawn_with(Stdio::null())
    }

    pub fn spawn_with(&self, stdin: Stdio) -> Result<Child> {
        Command::new(&self.binary)
            .args(&self.arguments)
            .env_clear()
            .envs(self.variables.iter().cloned())
            .current_dir(&self.folder)
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(self.open_log()?)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| {
                let advice = "build with `cargo build --workspace --bins`, or give --bin-dir";
                format!("cannot start {} ({advice})", self.binary.display())
            })
    }

    /// Runs it to its end.
    pub async fn finish(&self, harm: Option<(Duration, Blow)>) -> Result<Finished> {
        let mut child = self.spawn()?;
        let mut stdout = child.stdout.take().context("no stdout")?;
        let mut printed = Vec::new();
        let end = wait_under(&mut child, harm);
        let both = async { tokio::try_join!(end, stdout.read_to_end(&mut printed)) };
        let (status, _) = self.within_deadline(both).await?;
        Ok(Finished {
            succeeded: status.success(),
            was_killed: status.code().is_none(),
            json: serde_json::from_slice(&printed).ok(),
        })
    }

    pub async fn within_deadline<T>(
        &self,
        running: impl Future<Output = std::io::Result<T>>,
    ) -> Result<T> {
        let hung = || format!("{} hangs; see {}", self.binary.display(), self.log.display());
        Ok(timeout(COMMAND_DEADLINE, running).await.with_context(hung)??)
    }

    /// The JSON of a command that has to succeed.
    pub async fn json(&self) -> Result<Value> {
        let finished = self.finish(None).await?;
        ensure!(finished.succeeded, "{:?} failed; see {}", self.arguments, self.log.display());
        Ok(finished.json.unwrap_or_default())
    }
}

/// If the process lasts as long as `harm` says, it suffers that blow.
pub async fn wait_under(
    child: &mut Child,
    harm: Option<(Duration, Blow)>,
) -> std::io::Result<ExitStatus> {
    if let Some((after, blow)) = harm
        && timeout(after, child.wait()).await.is_err()
    {
        strike(child, blow).await?;
    }
    child.wait().await
}

/// Returns once the process is dead, or runs again.
pub async fn strike(child: &mut Child, blow: Blow) -> std::io::Result<()> {
    // Until we have waited for it, its id cannot pass to another process.
    let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) else {
        return Ok(());
    };
    match blow {
        Blow::Kill => child.kill().await,
        Blow::Pause(length) => {
            kill_process(pid, Signal::STOP)?;
            sleep(length).await;
            Ok(kill_process(pid, Signal::CONT)?)
        }
    }
}
