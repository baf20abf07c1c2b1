//! What all the parts of a run share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::evidence::{Evidence, Harm, Mishap};

/// How to run a campaign.
#[derive(Debug, Clone)]
pub struct Options {
    /// Chooses the workload and the faults.
    pub seed: u64,
    /// The storm lasts until this many jobs were paid on chain…
    pub jobs: u64,
    /// …and this many servers were killed…
    pub kills: u64,
    /// …but no longer than this.
    pub time_limit: Duration,
    /// Purchases under way at once.
    pub buyers: usize,
    /// Where the product's binaries are.
    pub bin_dir: PathBuf,
    /// An empty folder for stores, logs and the evidence.
    pub folder: PathBuf,
    /// A PostgreSQL server for the network and a second provider. Without one, all is on SQLite.
    pub postgres: Option<url::Url>,
}

fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}

/// A call to a server may be held for 30 s, and the server paused meanwhile.
const HTTP_DEADLINE: Duration = Duration::from_secs(100);

/// The clock, the notes and the tasks of a run.
pub(crate) struct Run {
    pub options: Options,
    pub http: reqwest::Client,
    /// What has been observed so far.
    pub evidence: Mutex<Evidence>,
    /// When the storm began, for as long as it lasts.
    pub storm: Mutex<Option<Instant>>,
    pub tally: Mutex<BTreeMap<String, u64>>,
    pub troubles: Mutex<Vec<String>>,
    began: Instant,
    tasks: TaskTracker,
    over: CancellationToken,
}

impl Run {
    pub fn new(options: Options) -> Result<Self> {
        std::fs::create_dir_all(options.folder.join("logs"))?;
        let http = reqwest::Client::builder().no_proxy().timeout(HTTP_DEADLINE);
        Ok(Self {
            http: http.redirect(reqwest::redirect::Policy::none()).build()?,
            evidence: Mutex::new(Evidence { seed: options.seed, ..Evidence::default() }),
            options,
            storm: Mutex::default(),
            began: Instant::now(),
            tally: Mutex::default(),
            troubles: Mutex::default(),
            tasks: TaskTracker::new(),
            over: CancellationToken::new(),
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.options.folder.join(name)
    }

    pub fn now_ms(&self) -> u64 {
        millis(self.began.elapsed())
    }

    /// Notes a mishap that begins now.
    pub fn befall(&self, seller: &str, server: Option<String>, harm: Harm, lasts: Duration) {
        let (at_ms, lasts_ms, seller) = (self.now_ms(), millis(lasts), seller.to_owned());
        self.evidence.lock().mishaps.push(Mishap { at_ms, lasts_ms, seller, server, harm });
    }

    /// How long the storm has lasted, if there is one.
    pub fn storm_age(&self) -> Option<Duration> {
        self.storm.lock().map(|began| began.elapsed())
    }

    pub fn count(&self, what: &str) {
        *self.tally.lock().entry(what.to_owned()).or_default() += 1;
    }

    pub fn counted(&self, what: &str) -> u64 {
        self.tally.lock().get(what).copied().unwrap_or_default()
    }

    pub fn trouble(&self, what: String) {
        self.say(&what);
        self.troubles.lock().push(what);
    }

    pub fn say(&self, what: &str) {
        eprintln!("{:>5} s  {what}", self.began.elapsed().as_secs());
    }

    /// Runs `task` until the run is over. Dropping it then kills the processes that it holds.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.over.clone().run_until_cancelled_owned(task));
    }

    /// Stops every task, and waits until they have.
    pub async fn end(&self) {
        self.over.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// A random secret, which the auditor will look for in the logs.
    pub fn secret(&self) -> String {
        let secret = uuid::Uuid::new_v4().simple().to_string().repeat(2);
        self.evidence.lock().secrets.push(secret.clone());
        secret
    }
}
