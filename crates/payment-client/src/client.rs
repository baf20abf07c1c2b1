//! The client and its settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use stellar_agent_chain::registry::Registries;
use stellar_agent_chain::{LedgerClock, PaymentSigner, Rpc, RpcError};
use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::JobId;
use stellar_agent_protocol::manifest::Mode;
use stellar_agent_transport::{HttpClient, Reach};
use tokio::sync::OnceCell;

use crate::wallet::{Node, Settings};
use crate::{Journal, Progress};

/// Longer than the ten minutes that a gateway gives a service by default.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(15 * 60);
/// Keeps deadlines within what a clock can add.
const LONGEST_PATIENCE: Duration = Duration::from_secs(365 * 24 * 60 * 60);

type Listener = dyn Fn(JobId, &Progress<'_>) + Send + Sync;

/// A buyer on one network.
///
/// Clones share their connections, journal and ledger clock, so a clone is a cheap way to give one
/// call its own [listener](Self::on_progress) or [patience](Self::with_patience).
#[derive(Clone)]
pub struct PaymentClient {
    pub(crate) rpc: Rpc,
    pub(crate) journal: Journal,
    pub(crate) signer: Option<Arc<dyn PaymentSigner>>,
    pub(crate) http: HttpClient,
    pub(crate) mode: Mode,
    pub(crate) patience: Duration,
    /// Set for a wallet's client, which keeps to the wallet's policy.
    pub(crate) node: Option<Arc<Node>>,
    listener: Option<Arc<Listener>>,
    clock: Arc<OnceCell<LedgerClock>>,
}

impl PaymentClient {
    /// A client that can quote and recover. It reaches providers at public `https` URLs only.
    /// Nothing is sent yet.
    pub fn new(rpc: Rpc, journal: Journal) -> Self {
        Self {
            journal: journal.on(rpc.network()),
            rpc,
            signer: None,
            http: HttpClient::guarded(Reach::Public),
            mode: Mode::Production,
            patience: DEFAULT_PATIENCE,
            node: None,
            listener: None,
            clock: Arc::default(),
        }
    }

    /// Lets it pay, from the signer's address.
    #[must_use]
    pub fn with_signer(self, signer: impl PaymentSigner + 'static) -> Self {
        Self { signer: Some(Arc::new(signer)), ..self }
    }

    /// Also reaches providers on this machine, over plain `http` too.
    #[must_use]
    pub fn development(self) -> Self {
        let http = HttpClient::guarded(Reach::PublicAndLoopback);
        Self { http, mode: Mode::Development, ..self }
    }

    /// Reaches providers through `http`, which then decides what addresses are allowed.
    #[must_use]
    pub fn with_http_client(self, http: HttpClient) -> Self {
        Self { http, ..self }
    }

    /// How long one call waits for a job before it gives up with
    /// [`PayError::Unfinished`](crate::PayError::Unfinished). The default is 15 minutes.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience: patience.min(LONGEST_PATIENCE), ..self }
    }

    /// Calls `listener` at each step of each job. It must not block.
    #[must_use]
    pub fn on_progress(
        self,
        listener: impl Fn(JobId, &Progress<'_>) + Send + Sync + 'static,
    ) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Whether it was given a signer.
    pub fn can_pay(&self) -> bool {
        self.signer.is_some()
    }

    /// The node that it reads the chain through.
    pub fn rpc(&self) -> &Rpc {
        &self.rpc
    }

    /// What it reaches providers through.
    pub fn http(&self) -> &HttpClient {
        &self.http
    }

    /// The Stellar 8004 registries, at the wallet's ids if it has its own.
    pub fn registries(&self) -> Registries {
        let registries = Registries::new(self.rpc.clone());
        match &self.node {
            Some(node) => registries.with_ids(node.identity_registry, node.validation_registry),
            None => registries,
        }
    }

    /// The record of this buyer's jobs. Its [`unfinished`](Journal::unfinished) and
    /// [`undelivered`](Journal::undelivered) jobs are those on this client's network.
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Whether its node is [another than the owner's](crate::Connection::rpc), so that what it says
    /// of a payment holds for this run alone.
    pub async fn doubts_its_node(&self) -> Result<bool, DatabaseError> {
        Ok(self.journal.database.read(Settings::read).await?.doubts(self.node.as_deref()))
    }

    pub(crate) fn report(&self, job: JobId, progress: Progress<'_>) {
        if let Some(listener) = &self.listener {
            listener(job, &progress);
        }
    }

    /// The node is first contacted here, and believed only once it has named the right network.
    pub(crate) async fn clock(&self) -> Result<&LedgerClock, RpcError> {
        let start = || async {
            let clock = LedgerClock::start(self.rpc.clone());
            Ok(tokio::try_join!(self.rpc.check_network(), clock)?.1)
        };
        self.clock.get_or_try_init(start).await
    }
}

impl fmt::Debug for PaymentClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PaymentClient")
            .field("rpc", &self.rpc)
            .field("payer", &self.signer.as_ref().map(|signer| signer.address()))
            .field("mode", &self.mode)
            .finish_non_exhaustive()
    }
}
