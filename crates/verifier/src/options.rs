//! What a run is told, and what it tells while it runs.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use stellar_agent_protocol::{Address, Mode};
use stellar_agent_transport::{HttpClient, Reach};

use crate::{Check, Outcome, Payer};

/// Called as a run goes on. It must not block.
pub type OnProgress = Arc<dyn Fn(&Progress) + Send + Sync>;

/// How to run. The default pays for nothing and reaches only public HTTPS hosts.
#[derive(Clone, Default)]
pub struct Options {
    /// Also accepts a provider on loopback, over `http://` too. Such a run earns no receipt.
    pub dev: bool,
    /// Also connects to private addresses.
    pub allow_private: bool,
    /// The Stellar RPC, which is trusted wherever it is. The default is the network's public node,
    /// or with `dev` a devnet on its default port, if one is running.
    pub rpc: Option<String>,
    /// Another 8004 identity registry than the network's.
    pub identity_registry: Option<Address>,
    /// Another 8004 validation registry than the network's.
    pub validation_registry: Option<Address>,
    /// The client for URLs that strangers chose, to set a resolver or roots. Its own guard
    /// applies: build it with `HttpClient::guarded(options.reach())`.
    pub http: Option<HttpClient>,
    /// The service to pay for and load. The default is the cheapest with an example.
    pub service: Option<String>,
    /// That service's input. The default is its example.
    pub input: Option<Value>,
    /// Pays for the jobs of C4 and C7. Without one, C4 and C5 are skipped, and C7 is its burst.
    pub payer: Option<Payer>,
    /// The most that a job is followed, whatever its service declares. The default is a day.
    pub max_job_time: Option<Duration>,
    /// Hears how the run is going.
    pub progress: Option<OnProgress>,
}

impl Options {
    /// The addresses that a stranger's URL may lead to.
    pub fn reach(&self) -> Reach {
        match (self.allow_private, self.dev) {
            (true, _) => Reach::Any,
            (false, true) => Reach::PublicAndLoopback,
            (false, false) => Reach::Public,
        }
    }

    /// The client for URLs that strangers chose.
    pub fn client(&self) -> HttpClient {
        self.http.clone().unwrap_or_else(|| HttpClient::guarded(self.reach()))
    }

    pub(crate) fn longest_job(&self) -> Duration {
        self.max_job_time.unwrap_or(Duration::from_secs(86_400))
    }

    pub(crate) fn mode(&self) -> Mode {
        if self.dev { Mode::Development } else { Mode::Production }
    }

    pub(crate) fn tell(&self, progress: &Progress) {
        if let Some(listener) = &self.progress {
            listener(progress);
        }
    }
}

/// One event of a run. Its text is safe to print.
#[derive(Debug, Clone)]
pub enum Progress {
    /// A check began. C6 begins before C7 and ends after it, since it covers every exchange.
    Started(Check),
    /// What a check is doing now.
    Step(Check, String),
    /// Something that the operator should know, such as which RPC node was chosen.
    Notice(String),
    /// A check ended.
    Finished(Outcome),
}
