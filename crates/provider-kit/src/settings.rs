use std::{env, fmt, str::FromStr, sync::Arc, time::Duration};

use stellar_agent_database::Location;
use stellar_agent_protocol::Network;

use crate::{Bookkeeper, FileLocation, RateLimit, ReceiptSigner, StartError};

/// How an engine reaches the chain and where it keeps its jobs.
#[derive(Clone)]
#[must_use]
pub struct Settings {
    pub(crate) network: Network,
    pub(crate) rpc_url: Option<String>,
    pub(crate) facilitator_url: Option<String>,
    pub(crate) facilitator_headers: Vec<(String, String)>,
    pub(crate) database: Location,
    pub(crate) files: Option<FileLocation>,
    pub(crate) rate_limit: Option<RateLimit>,
    pub(crate) trust_facilitator: bool,
    pub(crate) settle_timeout: Option<Duration>,
    pub(crate) run_jobs: bool,
    pub(crate) lease: Duration,
    pub(crate) shutdown_grace: Duration,
    pub(crate) bookkeeper: Option<Arc<dyn Bookkeeper>>,
    pub(crate) receipt_signer: Option<Arc<dyn ReceiptSigner>>,
}

impl Settings {
    /// The defaults for `network`, with jobs in `./jobs.sqlite`. Testnet has a public RPC and
    /// facilitator; pubnet needs both named.
    pub fn new(network: Network) -> Self {
        Self {
            network,
            rpc_url: None,
            facilitator_url: None,
            facilitator_headers: Vec::new(),
            database: "jobs.sqlite".into(),
            files: None,
            rate_limit: None,
            trust_facilitator: false,
            settle_timeout: None,
            run_jobs: true,
            lease: Duration::from_secs(10),
            shutdown_grace: Duration::from_secs(25),
            bookkeeper: None,
            receipt_signer: None,
        }
    }

    /// The defaults, overridden by those of these variables that are set and not empty:
    /// `STELLAR_RPC_URL`, `FACILITATOR_URL`, `FACILITATOR_API_KEY`, `DATABASE_URL` or else
    /// `JOB_DB_PATH`, `JOB_FILES`, `LEASE_SECONDS`, `RUN_JOBS=0` and `TRUST_FACILITATOR=1`.
    pub fn from_env(network: Network) -> Result<Self, StartError> {
        let defaults = Self::new(network);
        let text = variable::<String>;
        let bearer = |key| ("authorization".to_owned(), format!("Bearer {key}"));
        let lease = variable("LEASE_SECONDS")?
            .map_or(defaults.lease, |n: u16| Duration::from_secs(n.into()));
        let settings = Self {
            rpc_url: text("STELLAR_RPC_URL")?,
            facilitator_url: text("FACILITATOR_URL")?,
            facilitator_headers: text("FACILITATOR_API_KEY")?.map(bearer).into_iter().collect(),
            database: (text("DATABASE_URL")?.map(Location::Url))
                .or(text("JOB_DB_PATH")?.map(Into::into))
                .unwrap_or(defaults.database),
            files: text("JOB_FILES")?.map(|location| location.as_str().into()),
            run_jobs: switch("RUN_JOBS")?.unwrap_or(defaults.run_jobs),
            trust_facilitator: switch("TRUST_FACILITATOR")?.unwrap_or(defaults.trust_facilitator),
            ..defaults
        };
        Ok(settings.lease(lease))
    }

    /// For development: if no RPC was named and `stellar-devnet` is running on its default port,
    /// uses its RPC, and its facilitator unless another was named.
    pub async fn or_local_devnet(mut self) -> Self {
        if self.rpc_url.is_none()
            && let Some(origin) = stellar_agent_chain::local_devnet(self.network).await
        {
            tracing::info!("using the devnet at {origin}");
            self.rpc_url = Some(format!("{origin}/rpc"));
            self.facilitator_url.get_or_insert(format!("{origin}/facilitator"));
        }
        self
    }

    /// The Stellar RPC through which payments are confirmed. Several, separated by commas, fail over.
    pub fn rpc_url(self, url: impl Into<String>) -> Self {
        Self { rpc_url: Some(url.into()), ..self }
    }

    /// The x402 facilitator that verifies and submits payments.
    pub fn facilitator_url(self, url: impl Into<String>) -> Self {
        Self { facilitator_url: Some(url.into()), ..self }
    }

    /// Adds a header to every facilitator call, such as `Authorization`.
    pub fn facilitator_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.facilitator_headers.push((name.into(), value.into()));
        self
    }

    /// Where jobs are kept: a SQLite path or a `postgres://` URL. Everything that sells to one
    /// `payTo` must share one store, since two stores would each accept the same payment.
    pub fn database(self, location: impl Into<Location>) -> Self {
        Self { database: location.into(), ..self }
    }

    /// Where [files](crate::Job::save_file) are kept: a folder or an `s3://bucket/prefix`. Default:
    /// a folder beside the SQLite file. With PostgreSQL there is none, as replicas must share it.
    pub fn files(self, location: impl Into<FileLocation>) -> Self {
        Self { files: Some(location.into()), ..self }
    }

    /// Answers 429 to a caller that creates jobs too often. Default: no limit.
    pub fn rate_limit(self, limit: RateLimit) -> Self {
        Self { rate_limit: Some(limit), ..self }
    }

    /// Releases output on the facilitator's word, without seeing the transfer through the RPC.
    /// It is also trusted not to submit a payment that it was asked only to verify. A wrong
    /// facilitator can then give work away, or charge a buyer for nothing. Default false.
    pub fn trust_facilitator(self, trust: bool) -> Self {
        Self { trust_facilitator: trust, ..self }
    }

    /// How long a payment is offered before the job is left to the chain. Default: the payment's
    /// life and 30 s. Offers also end when the payment expires.
    pub fn settle_timeout(self, timeout: Duration) -> Self {
        Self { settle_timeout: Some(timeout), ..self }
    }

    /// Whether this process runs handlers. If not, it only takes and serves jobs, and other
    /// processes on the same store run them. Default true.
    pub fn run_jobs(self, run_jobs: bool) -> Self {
        Self { run_jobs, ..self }
    }

    /// How long after this process falls silent others take its jobs over. Default 10 s; at
    /// least 1 s.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: lease.max(Duration::from_secs(1)), ..self }
    }

    /// How long [shutdown](crate::Engine::shutdown) waits for jobs that another process could
    /// resume. Default 25 s.
    pub fn shutdown_grace(self, grace: Duration) -> Self {
        Self { shutdown_grace: grace, ..self }
    }

    /// Lets an embedder write its own rows in the transactions that accept and finish jobs.
    pub fn bookkeeper(self, bookkeeper: impl Bookkeeper) -> Self {
        Self { bookkeeper: Some(Arc::new(bookkeeper)), ..self }
    }

    /// Adds a `deliveryReceipt` to the view of each succeeded job.
    pub fn receipt_signer(self, signer: impl ReceiptSigner) -> Self {
        Self { receipt_signer: Some(Arc::new(signer)), ..self }
    }
}

fn variable<T: FromStr<Err: fmt::Display>>(name: &str) -> Result<Option<T>, StartError> {
    let refuse = |cause: &dyn fmt::Display| StartError::Setting(format!("{name}: {cause}"));
    match env::var(name).as_deref().map(str::trim) {
        Ok("") | Err(env::VarError::NotPresent) => Ok(None),
        Ok(text) => text.parse().map(Some).map_err(|error| refuse(&error)),
        Err(_) => Err(refuse(&"the value is not UTF-8")),
    }
}

fn switch(name: &str) -> Result<Option<bool>, StartError> {
    match variable::<String>(name)?.as_deref() {
        None => Ok(None),
        Some("1" | "true") => Ok(Some(true)),
        Some("0" | "false") => Ok(Some(false)),
        Some(_) => Err(StartError::Setting(format!("{name} must be 1 or 0"))),
    }
}

/// URLs and headers are left out: they often hold API keys.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("network", &self.network).finish_non_exhaustive()
    }
}
