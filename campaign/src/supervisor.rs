//! Keeping a server running, and telling the proxies where it listens.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::ChildStdout;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use crate::evidence::Harm;
use crate::process::{Program, strike};
use crate::run::Run;
use crate::schedule::Blow;

pub const SERVER_KILLS: &str = "kills of servers";
const RESTART_PAUSE: Duration = Duration::from_millis(150);
/// A debug build on a busy machine, or a devnet that reads a long history back.
const START_DEADLINE: Duration = Duration::from_secs(120);

/// Where a server listens now. Each start binds a new port, and a dead server has none.
pub type Address = watch::Receiver<Option<String>>;

/// A process that is started again whenever it ends.
#[derive(Clone)]
pub struct Server {
    pub address: Address,
    program: Arc<Mutex<Program>>,
    blows: mpsc::Sender<Blow>,
}

impl Server {
    pub fn start(run: &Arc<Run>, program: Program) -> Self {
        let (announce, address) = watch::channel(None);
        let (blows, mut incoming) = mpsc::channel(1);
        let program = Arc::new(Mutex::new(program));
        let server = Self { address, program: program.clone(), blows };
        let shared = run.clone();
        run.spawn(async move {
            loop {
                let program = program.lock().clone();
                if let Err(error) = live(&shared, &program, &announce, &mut incoming).await {
                    return shared.trouble(format!("{error:#}"));
                }
                sleep(RESTART_PAUSE).await;
            }
        });
        server
    }

    /// Waits until it listens, and gives its URL.
    pub async fn url(&self) -> Result<String> {
        let mut address = self.address.clone();
        let url = async { address.wait_for(Option::is_some).await.ok()?.clone() };
        let url = timeout(START_DEADLINE, url).await.ok().flatten();
        url.with_context(|| format!("a server does not start; see {}", self.log()))
    }

    /// Does nothing if an earlier blow is still waiting its turn.
    pub fn strike(&self, blow: Blow) {
        let _ = self.blows.try_send(blow);
    }

    /// Kills it, and waits until `program` listens in its place.
    pub async fn replace(&self, program: Program) -> Result<String> {
        let mut address = self.address.clone();
        self.url().await?;
        address.mark_unchanged();
        *self.program.lock() = program;
        self.blows.send(Blow::Kill).await?;
        address.changed().await?;
        self.url().await
    }

    fn log(&self) -> String {
        self.program.lock().log.display().to_string()
    }
}

/// One life of a server.
async fn live(
    run: &Run,
    program: &Program,
    announce: &watch::Sender<Option<String>>,
    blows: &mut mpsc::Receiver<Blow>,
) -> Result<()> {
    let mut child = program.spawn()?;
    let stdout = child.stdout.take().context("no stdout")?;
    let suffer = async {
        loop {
            let blow = tokio::select! {
                status = child.wait() => break status.map(Some),
                Some(blow) = blows.recv() => blow,
            };
            if let Some(seller) = program.seller {
                let (harm, lasts) = match blow {
                    Blow::Kill => (Harm::Kill, Duration::ZERO),
                    Blow::Pause(length) => (Harm::Pause, length),
                };
                run.befall(seller, announce.borrow().clone(), harm, lasts);
            }
            if blow == Blow::Kill {
                announce.send_replace(None);
                run.count(SERVER_KILLS);
                break strike(&mut child, blow).await.map(|()| None);
            }
            run.count("pauses of servers");
            strike(&mut child, blow).await?;
        }
    };
    let (own_exit, read) = tokio::join!(suffer, read_stdout(program, stdout, announce));
    announce.send_replace(None);
    match own_exit? {
        // A server may refuse to start while its RPC or database is out of reach.
        Some(status) if status.code() == Some(1) => run.count("servers that gave up"),
        Some(status) => run.trouble(format!("{status}; see {}", program.log.display())),
        None => {}
    }
    read
}

async fn read_stdout(
    program: &Program,
    stdout: ChildStdout,
    announce: &watch::Sender<Option<String>>,
) -> Result<()> {
    let (mut lines, mut log) = (BufReader::new(stdout).lines(), program.open_log()?);
    while let Some(line) = lines.next_line().await? {
        writeln!(log, "{line}")?;
        let ready: Value = serde_json::from_str(&line).unwrap_or_default();
        if let Some(url) = ready["listening"].as_str().or(ready["url"].as_str()) {
            announce.send_replace(Some(url.trim_end_matches('/').to_owned()));
        }
    }
    Ok(())
}
