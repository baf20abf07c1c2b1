//! A command of the owner's, which runs for as long as the sandbox does.

use std::ffi::OsString;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use tokio::process::Command;
use tokio::time::timeout;

/// How long a command gets to end by itself once asked to.
const STOP_GRACE: Duration = Duration::from_secs(10);

/// Dropping it kills the command, and whatever that started. So does the death of this process.
pub struct Child {
    name: String,
    process: tokio::process::Child,
    #[cfg(unix)]
    group: Option<rustix::process::Pid>,
    #[cfg(unix)]
    _watchdog: Option<tokio::process::Child>,
}

impl Child {
    /// Runs `line` in the platform's shell.
    pub fn shell(line: &str) -> Result<Self> {
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("/bin/sh", "-c") };
        Self::spawn("the --with command".to_owned(), Command::new(shell).args([flag, line]))
    }

    /// Runs `program` with `variables` added to the environment.
    pub fn program(
        program: &OsString,
        arguments: &[OsString],
        variables: impl IntoIterator<Item = (&'static str, OsString)>,
    ) -> Result<Self> {
        let name = format!("`{}`", program.display());
        Self::spawn(name, Command::new(program).args(arguments).envs(variables))
    }

    fn spawn(name: String, command: &mut Command) -> Result<Self> {
        // Standard output is for our own result.
        command.stdin(Stdio::null()).stdout(io::stderr()).kill_on_drop(true);
        // `npm start` and shells leave the real server behind unless the whole group is signalled.
        #[cfg(unix)]
        command.process_group(0);
        let process = command.spawn().with_context(|| format!("cannot run {name}"))?;
        Ok(Self {
            name,
            #[cfg(unix)]
            group: process.id().and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)),
            #[cfg(unix)]
            _watchdog: process.id().map(watchdog).transpose()?,
            process,
        })
    }

    /// Completes if the command ends, which a server should not.
    pub async fn ended(&mut self) -> Error {
        match self.process.wait().await {
            Ok(status) => anyhow!("{} ended ({status}); its own output is above", self.name),
            Err(error) => Error::new(error).context(format!("cannot wait for {}", self.name)),
        }
    }

    /// Asks the command to end, and kills it if it does not.
    pub async fn stop(mut self) {
        #[cfg(unix)]
        self.signal(rustix::process::Signal::TERM);
        #[cfg(not(unix))]
        drop(self.process.start_kill());
        drop(timeout(STOP_GRACE, self.process.wait()).await);
    }

    #[cfg(unix)]
    fn signal(&self, signal: rustix::process::Signal) {
        // It fails once the group is empty, which is the aim.
        let _ = self.group.map(|group| rustix::process::kill_process_group(group, signal));
    }
}

#[cfg(unix)]
impl Drop for Child {
    fn drop(&mut self) {
        self.signal(rustix::process::Signal::KILL);
    }
}

/// A shell that kills `group` when its input closes, which even `kill -9` of this process causes.
#[cfg(unix)]
fn watchdog(group: u32) -> Result<tokio::process::Child> {
    Command::new("/bin/sh")
        .args(["-c", &format!("read -r _; kill -s KILL -- -{group}")])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // Ctrl-C must not end it before the command.
        .process_group(0)
        .kill_on_drop(true)
        .spawn()
        .context("cannot run /bin/sh")
}

/// Completes when the first of `children` ends.
pub async fn first_to_end(children: &mut [Child]) -> Error {
    if children.is_empty() {
        return std::future::pending().await;
    }
    futures_util::future::select_all(children.iter_mut().map(|it| Box::pin(it.ended()))).await.0
}

/// Completes on SIGTERM, Ctrl-C or the terminal closing, none of which reaches a [`Child`] itself.
pub fn stop_requested() -> Result<impl Future<Output = ()>> {
    let shutdown = stellar_agent_transport::shutdown_signal();
    #[cfg(unix)]
    let shutdown = {
        use tokio::signal::unix::{SignalKind, signal};
        let mut hangup = signal(SignalKind::hangup()).context("cannot listen for signals")?;
        async move {
            tokio::select! {
                () = shutdown => {}
                _ = hangup.recv() => {}
            }
        }
    };
    Ok(shutdown)
}
