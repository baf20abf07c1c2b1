//! The job engine. It takes jobs, drives them to an end, and picks up those that others left.
//!
//! Live requests and recovery meet in one place: both hand a record to [`Core::drive`].

mod accept;
mod dispatch;
mod drive;
mod leases;
mod offers;
mod presence;
mod run;
mod settle;
mod sweep;
mod unclaimed;
mod vet;
mod watch;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use stellar_agent_chain::{LedgerClock, Rpc, Trustline};
use stellar_agent_database::{Database, DatabaseError};
use stellar_agent_protocol::{Address, JobId, Network};
use tokio::sync::Notify;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use self::{accept::Balances, offers::Offers, presence::Presence, vet::Lookups};
pub(crate) use self::{
    accept::{Order, Refusal},
    presence::{OpenRequest, Progress},
};
use crate::{
    Books, Listing, Provider, Settings, StartError,
    catalog::{Catalog, Draft},
    facilitator::Facilitator,
    files::Files,
    rate_limit::Limiter,
    state::{Record, Stage, WorkerId},
    store::{Advanced, Change, Store},
    telemetry,
    terms::StoredTerms,
};

/// The pause after a failed write doubles between these.
const RETRY_PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));
/// Listings that are published this soon after one another share a check of their payee.
const PAYEE_CHECK_LIFE: Duration = Duration::from_secs(10);

/// Runs the jobs of any number of listings on one store.
///
/// [`Provider::start`] makes one for a single listing. Clones share the engine. Dropping the last
/// one, routers included, stops it as a crash would; [`shutdown`](Self::shutdown) lets jobs finish.
#[derive(Clone)]
pub struct Engine {
    pub(crate) core: Arc<Core>,
    _halt_on_drop: Arc<DropGuard>,
}

pub(crate) struct Core {
    pub settings: Settings,
    pub store: Store,
    pub clock: LedgerClock,
    pub offers: Offers,
    pub presence: Presence,
    pub files: Arc<Files>,
    pub limiter: Option<Limiter>,
    rpc: Rpc,
    facilitator: Facilitator,
    balances: Balances,
    lookups: Lookups,
    checked_payee: tokio::sync::Mutex<Option<(Address, Instant)>>,
    worker: WorkerId,
    /// A slot or a queued job may have appeared.
    queue_moved: Notify,
    /// Others may have taken over this worker's jobs.
    lease_lost: Notify,
    /// No new work is taken.
    pub draining: CancellationToken,
    /// The same, for the request path: asking the token takes a lock.
    is_draining: AtomicBool,
    /// Every task ends where it stands.
    halted: CancellationToken,
    drivers: TaskTracker,
    /// Runs that would fail their jobs if they were cut off.
    unrepeatable_runs: TaskTracker,
    /// Requests that owe a token, until the store knows whether it was sent.
    handovers: TaskTracker,
}

impl Engine {
    /// Opens the store, checks the RPC and the facilitator, and resumes unfinished jobs.
    pub async fn start(settings: Settings) -> Result<Self, StartError> {
        let network = settings.network;
        let rpc_url = settings.rpc_url.as_deref().or(network.default_rpc_url());
        let rpc_url = required(rpc_url, "RPC", "STELLAR_RPC_URL", network)?;
        let facilitator_url =
            settings.facilitator_url.as_deref().or(network.default_facilitator_url());
        let facilitator_url = required(facilitator_url, "facilitator", "FACILITATOR_URL", network)?;
        let rpc = Rpc::connect_all(rpc_url.split(',').map(str::trim), network).await?;
        let facilitator =
            Facilitator::connect(facilitator_url, &settings.facilitator_headers, network).await?;

        let store = Store::open(&settings.database, settings.bookkeeper.clone()).await?;
        let stored = store.tie_to(network).await?;
        if stored != network.as_str() {
            return Err(StartError::StoreNetwork { stored, wanted: network });
        }

        let core = Arc::new(Core {
            files: Arc::new(Files::open(&settings, store.clone()).await?),
            limiter: settings.rate_limit.as_ref().map(Limiter::new).transpose()?,
            settings,
            store,
            clock: LedgerClock::start(rpc.clone()).await?,
            offers: Offers::default(),
            presence: Presence::default(),
            rpc,
            facilitator,
            balances: Balances::default(),
            lookups: Lookups::new(),
            checked_payee: None.into(),
            worker: WorkerId(fastrand::i64(..)),
            queue_moved: Notify::new(),
            lease_lost: Notify::new(),
            draining: CancellationToken::new(),
            is_draining: false.into(),
            halted: CancellationToken::new(),
            drivers: TaskTracker::new(),
            unrepeatable_runs: TaskTracker::new(),
            handovers: TaskTracker::new(),
        });
        core.renew_lease().await?;
        core.spawn(core.clone().keep_lease());
        core.spawn(core.clone().dispatch_forever());
        core.spawn(core.clone().watch_chain_forever());
        core.spawn(core.clone().decide_unclaimed_forever());
        core.spawn(core.clone().sweep_forever());
        Ok(Self { _halt_on_drop: Arc::new(core.halted.clone().drop_guard()), core })
    }

    /// Starts selling `listing`, in place of any listing with the same [id](Listing::id).
    ///
    /// Accepted jobs keep the terms they were sold under. On an error nothing changes.
    pub async fn publish(&self, listing: Listing) -> Result<Provider, StartError> {
        self.publish_draft(Draft::new(listing, self.core.settings.network)?).await
    }

    pub(crate) async fn publish_draft(&self, mut draft: Draft) -> Result<Provider, StartError> {
        self.core.check_payee(draft.pay_to()).await?;
        let has_bookkeeper = self.core.settings.bookkeeper.is_some();
        let registrations = (draft.terms.drain(..))
            .map(|terms| self.core.store.register(StoredTerms { has_bookkeeper, ..terms }));
        let terms = futures_util::future::try_join_all(registrations).await?;
        let catalog = Arc::new(draft.publish(terms)?);
        self.core.offers.publish(&catalog);
        if catalog.offers.values().any(|offer| offer.terms.pool.load.lock().queued > 0) {
            self.core.queue_moved.notify_one();
        }
        Ok(Provider { engine: self.clone(), catalog })
    }

    /// Stops selling a listing. Its accepted jobs still run, and stay readable.
    pub fn withdraw(&self, listing_id: &str) {
        self.core.offers.withdraw(listing_id);
    }

    /// The listing that is published under this id.
    pub fn provider(&self, listing_id: &str) -> Option<Provider> {
        let catalog: Arc<Catalog> = self.core.offers.catalog(listing_id)?;
        Some(Provider { engine: self.clone(), catalog })
    }

    /// Serves every listing, present or future, under `/{listing id}`.
    ///
    /// Nest it where the listings' base URLs say: at `/p` for `https://example.com/p/{id}`.
    pub fn router(&self) -> axum::Router {
        crate::http::all_listings(self.clone())
    }

    /// The record of sales.
    pub fn books(&self) -> Books {
        Books(self.core.store.clone())
    }

    /// The store's database, for a [`Bookkeeper`](crate::Bookkeeper)'s own tables.
    pub fn database(&self) -> &Database {
        self.core.store.database()
    }

    /// Why new jobs are being refused, if they are.
    pub fn health(&self) -> Result<(), &'static str> {
        self.core.health()
    }

    /// Refuses new jobs, lets running ones finish within the grace period, and hands the rest
    /// over to other processes or the next start. A run that is not
    /// [repeatable](crate::Service::repeatable) is waited for until it ends or times out.
    pub async fn shutdown(&self) {
        let core = &self.core;
        core.is_draining.store(true, Ordering::Relaxed);
        core.draining.cancel();
        core.drivers.close();
        core.handovers.close();
        let idle = async { tokio::join!(core.drivers.wait(), core.handovers.wait()) };
        let _ = tokio::time::timeout(core.settings.shutdown_grace, idle).await;
        core.unrepeatable_runs.close();
        core.unrepeatable_runs.wait().await;
        core.halted.cancel();
        core.drivers.wait().await;
        if let Err(error) = core.store.end_lease(core.worker).await {
            tracing::warn!(%error, "unfinished jobs will wait for this process's lease to lapse");
        }
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").field("settings", &self.core.settings).finish_non_exhaustive()
    }
}

impl Core {
    pub fn health(&self) -> Result<(), &'static str> {
        if self.is_draining() {
            Err("The provider is shutting down.")
        } else if !self.store.is_writable() {
            Err("The provider cannot write to its job store.")
        } else if !self.settings.trust_facilitator && self.clock.is_stale() {
            Err("The provider cannot see the Stellar network.")
        } else {
            Ok(())
        }
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.halted.clone().run_until_cancelled_owned(task));
    }

    /// Stores a change, and tells whoever in this process is waiting on it.
    async fn advance(
        &self,
        job: &Record,
        change: impl Into<Change>,
        output: Option<&Bytes>,
    ) -> Result<Advanced, DatabaseError> {
        let advanced = self.store.advance(job, change.into()).await?;
        if advanced.just_finished {
            telemetry::job_finished(&advanced.job);
        }
        self.announce(&advanced.job, output);
        Ok(advanced)
    }

    /// Like [`advance`](Self::advance), but outlasts a database outage. An event that was
    /// committed without our hearing of it does not apply twice.
    async fn advance_surely(&self, job: &Record, change: Change, output: Option<&Bytes>) -> Record {
        let (mut pause, longest) = RETRY_PAUSES;
        loop {
            match self.advance(job, change.clone(), output).await {
                Ok(advanced) => return advanced.job,
                Err(error) => tracing::warn!(job = %job.id, %error, "cannot save a job; retrying"),
            }
            Box::pin(tokio::time::sleep(pause)).await;
            pause = longest.min(pause * 2);
        }
    }

    /// Reads a job, and outlasts a database outage.
    async fn find_surely(&self, id: JobId) -> Option<Record> {
        loop {
            match self.store.find(id).await {
                Ok(job) => return job,
                Err(error) => tracing::warn!(job = %id, %error, "cannot read a job; retrying"),
            }
            tokio::time::sleep(RETRY_PAUSES.1).await;
        }
    }

    fn announce(&self, job: &Record, output: Option<&Bytes>) {
        self.presence.announce(job, output.filter(|_| job.stage == Stage::Succeeded));
        self.wake_dispatcher_for(job);
    }

    /// P2: a payment to an account without the trustline can only fail.
    async fn check_payee(&self, pay_to: Address) -> Result<(), StartError> {
        let Some(account) = pay_to.account() else { return Ok(()) };
        let mut checked = self.checked_payee.lock().await;
        if checked.is_some_and(|(payee, at)| payee == pay_to && at.elapsed() < PAYEE_CHECK_LIFE) {
            return Ok(());
        }
        let issuer = self.settings.network.usdc_issuer();
        let add_trustline = format!("add a trustline to USDC:{issuer}");
        let fix = match self.rpc.trustline(account).await? {
            Trustline::Ready { .. } => {
                *checked = Some((pay_to, Instant::now()));
                return Ok(());
            }
            Trustline::NoAccount => {
                format!("the account does not exist; fund it with XLM, then {add_trustline}")
            }
            Trustline::Missing => add_trustline,
            Trustline::Frozen => {
                "the issuer has frozen its trustline; use another account".to_owned()
            }
        };
        Err(StartError::PayTo { account, fix })
    }
}

fn required<'a>(
    url: Option<&'a str>,
    what: &str,
    variable: &str,
    network: Network,
) -> Result<&'a str, StartError> {
    url.ok_or_else(|| {
        StartError::Setting(format!("{network} has no default {what}; name one ({variable})"))
    })
}
