use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use metrics::counter;
use stellar_agent_chain::{Keypair, Outcome, Rpc};
use stellar_agent_protocol::x402::{
    FacilitatorRequest, SettleResponse, Supported, SupportedKind, VerifyResponse,
};
use stellar_agent_protocol::{Address, Digest, Network};
use tokio::time::{Instant, timeout};
use tokio_util::sync::DropGuard;

use crate::checks::Offer;
use crate::claims::{Deadlines, Identity, Progress, Ticket};
use crate::engine::Engine;
use crate::refusal::{Failure, Refusal};
use crate::settle::Settlement;
use crate::store::{Record, Standing};
use crate::{Outage, Settings, StartError, Status};

/// Settlements under way at once. More than the whole network takes while a caller waits.
const MAX_SETTLEMENTS: usize = 10_000;
/// How long past a transaction's lifetime a shutdown waits for its outcome: two ledgers.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

/// Verifies payments and settles them over its channel accounts, with fees from one funded key.
///
/// Clones share everything. When the last is dropped, transactions that were sent are no longer
/// followed; the next start on the same store takes them up.
#[derive(Clone)]
pub struct Facilitator {
    engine: Arc<Engine>,
    _stop: Arc<DropGuard>,
}

/// Where a caller's answer comes from.
enum Source {
    Running(Ticket),
    Ended(Record),
}

impl Facilitator {
    /// Starts a facilitator on `rpc`'s network, and takes up what its store has in flight.
    ///
    /// `fee_payer` pays every fee. Each channel must be an account that sends nothing else; it
    /// needs no XLM beyond its reserve.
    pub async fn start(
        rpc: Rpc,
        fee_payer: Keypair,
        channels: Vec<Keypair>,
        settings: Settings,
    ) -> Result<Self, StartError> {
        let engine = Engine::start(rpc, fee_payer, channels, settings).await?;
        Ok(Self { _stop: Arc::new(engine.stop.clone().drop_guard()), engine })
    }

    /// Refuses waiting and new payments as retryable, and waits for those in flight. What an
    /// outage leaves undecided stays in the store, for the next start.
    pub async fn shutdown(&self) {
        let Engine { closing, settlements, settings, .. } = &*self.engine;
        closing.cancel();
        settlements.close();
        if timeout(settings.transaction_lifetime + SHUTDOWN_GRACE, settlements.wait())
            .await
            .is_err()
        {
            tracing::warn!(count = settlements.len(), "stopping with transactions in flight");
        }
    }

    /// The network that it settles on.
    pub fn network(&self) -> Network {
        self.engine.node.rpc.network()
    }

    /// How it is doing. This asks nobody.
    pub fn status(&self) -> Status {
        self.engine.status()
    }

    /// The answer to `GET /supported`.
    pub fn supported(&self) -> Supported {
        let mut signers: Vec<_> =
            self.engine.channels.accounts().map(|it| it.to_string()).collect();
        signers.sort_unstable();
        Supported {
            kinds: vec![SupportedKind::exact(self.network())],
            extensions: Vec::new(),
            signers: [("stellar:*".to_owned(), signers)].into(),
        }
    }

    /// Whether the payment would settle now. It reserves nothing.
    pub async fn verify(&self, request: &FacilitatorRequest) -> Result<VerifyResponse, Outage> {
        let (payer, result) = match Offer::read(request, self.network()) {
            Ok(offer) => (Some(offer.payer()), self.verify_offer(&offer).await),
            Err(refusal) => (None, Err(refusal.into())),
        };
        counter!("facilitator_verify_total", "result" => label(&result)).increment(1);
        match result {
            Ok(response) => Ok(response),
            Err(Failure::Refused(refusal)) => Ok(invalid(&refusal, payer)),
            Err(Failure::Outage(outage)) => Err(outage),
        }
    }

    /// Verifies the payment, sends it, and waits for its ledger.
    ///
    /// Repeats of a payment share one transaction, and at most one of them gets `success`. If every
    /// caller leaves before the payment is sent, it is not sent.
    pub async fn settle(&self, request: &FacilitatorRequest) -> Result<SettleResponse, Outage> {
        let (payer, result) = match Offer::read(request, self.network()) {
            Ok(offer) => (Some(offer.payer()), self.settle_offer(offer).await),
            Err(refusal) => (None, Err(refusal.into())),
        };
        counter!("facilitator_settle_total", "result" => label(&result)).increment(1);
        match result {
            Ok(response) => Ok(response),
            Err(Failure::Refused(refusal)) => Ok(unsettled(self.network(), &refusal, payer)),
            Err(Failure::Outage(outage)) => Err(outage),
        }
    }

    fn check(&self, offer: &Offer) -> Result<Identity, Refusal> {
        let Engine { channels, fee_payer, settings, .. } = &*self.engine;
        offer.check(settings, |it| channels.contains(it) || it == fee_payer.account())?;
        Ok(Identity::of(&offer.payment))
    }

    async fn verify_offer(&self, offer: &Offer) -> Result<VerifyResponse, Failure> {
        let (engine, identity) = (&*self.engine, self.check(offer)?);
        let simulation = engine.node.simulate(offer).await;
        let progress = engine.claims.progress(&identity);
        // Sellers verify before they settle, so a payment that is owed its success must pass.
        if let Some(record) = engine.stored(engine.store.find(&identity).await)? {
            let record = self.review(&identity, record).await?;
            if record.call == identity.call && record.standing == Standing::Owed {
                return Ok(VerifyResponse::valid(offer.payer()));
            }
            // A lagging node would pass a payment that we saw land.
            return Err(Refusal::AlreadySettled(record.transaction).into());
        }
        // Ours may have spent the nonce in a ledger that the watcher has yet to read.
        if let (Err(Failure::Refused(_)), Some(Progress::Sent(hash))) = (&simulation, &progress)
            && engine.node.rpc.get_transaction(*hash).await?.found.is_some_and(|it| it.succeeded)
        {
            return Ok(VerifyResponse::valid(offer.payer()));
        }
        let simulation = simulation?;
        let price = engine.node.price(&simulation, 0, engine.settings.max_fee).await?;
        // The seller should not start work that we will not settle, nor blame the payment.
        engine.can_afford(price.max_fee)?;
        if progress.is_none() {
            engine.rates.lock().allows(identity.payer, Instant::now().into_std())?;
        }
        engine.verified.insert(identity.call);
        Ok(VerifyResponse::valid(offer.payer()))
    }

    async fn settle_offer(&self, offer: Offer) -> Result<SettleResponse, Failure> {
        let (engine, started, identity) = (&*self.engine, Instant::now(), self.check(&offer)?);
        let Settings { patience, confirmation_timeout, .. } = engine.settings;
        let life = Duration::from_secs(offer.terms.max_timeout_seconds.into());
        let send_by = started + life.min(patience * 3 / 4);
        let deadlines = Deadlines { send_by, answer_by: started + patience, confirmation_timeout };

        let source = match self.find(&identity).await? {
            Some(source) => source,
            None => self.open(offer, &identity).await?,
        };
        let record = match source {
            Source::Ended(record) => self.review(&identity, record).await?,
            Source::Running(ticket) => {
                let transaction = ticket.recorded(deadlines).await?;
                let record = engine.stored(engine.store.find(&identity).await);
                record.ok().flatten().ok_or(Refusal::Pending(transaction))?
            }
        };
        let transaction = self.take_success(&identity, record).await?;
        engine.vitals.lock().settled(started.elapsed());
        Ok(SettleResponse::settled(self.network(), transaction, identity.payer))
    }

    /// A settlement is recorded before its claim goes, so looking in this order misses none.
    async fn find(&self, identity: &Identity) -> Result<Option<Source>, Failure> {
        let engine = &*self.engine;
        Ok(match engine.claims.join(identity)? {
            Some(ticket) => Some(Source::Running(ticket)),
            None => engine.stored(engine.store.find(identity).await)?.map(Source::Ended),
        })
    }

    async fn open(&self, offer: Offer, identity: &Identity) -> Result<Source, Failure> {
        let engine = &self.engine;
        if engine.claims.len() >= MAX_SETTLEMENTS {
            return Err(Refusal::Busy.into());
        }
        let simulation = if engine.verified.take(identity.call) {
            None
        } else {
            match engine.node.simulate(&offer).await {
                Ok(simulation) => Some(simulation),
                // A repeat may have started meanwhile, and then "nothing was sent" would be untrue.
                Err(failure) => return self.find(identity).await?.ok_or(failure),
            }
        };
        let (ticket, duty) = engine.claims.join_or_open(identity)?;
        if let Some(duty) = duty {
            engine.spawn(Settlement { engine: Arc::clone(engine), offer }.run(simulation, duty));
        }
        Ok(Source::Running(ticket))
    }

    /// Looks again for a transaction whose outcome was unknown: the node may remember more now.
    async fn review(&self, identity: &Identity, record: Record) -> Result<Record, Refusal> {
        if record.standing != Standing::Unknown || record.call != identity.call {
            return Ok(record);
        }
        let (engine, transaction) = (&*self.engine, record.transaction);
        // Whatever goes wrong here, the outcome is still unknown, which an outage would deny.
        let found = engine.node.rpc.get_transaction(transaction).await.ok().and_then(|it| it.found);
        let reviewed = match found.map(|found| Outcome::recorded(self.network(), found)) {
            Some(Ok(Outcome::Landed { .. })) => Ok(Record { standing: Standing::Owed, ..record }),
            Some(Ok(Outcome::Failed { settlement, reason, .. })) => Err(Refusal::Failed {
                transaction,
                ledger: settlement.ledger,
                cause: reason.to_string(),
            }),
            _ => return Ok(record),
        };
        let resolved = engine.store.resolve(identity, transaction, reviewed.is_ok()).await;
        if engine.stored(resolved).is_ok() { reviewed } else { Ok(record) }
    }

    async fn take_success(&self, identity: &Identity, record: Record) -> Result<Digest, Refusal> {
        let Record { call, transaction, standing } = record;
        if call != identity.call {
            return Err(Refusal::NonceTaken);
        } else if standing == Standing::Unknown {
            return Err(Refusal::Pending(transaction));
        }
        match self.engine.stored(self.engine.store.take_success(identity).await) {
            Ok(true) => Ok(transaction),
            Ok(false) => Err(Refusal::AlreadySettled(transaction)),
            Err(_) => Err(Refusal::Pending(transaction)),
        }
    }
}

impl fmt::Debug for Facilitator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Facilitator")
            .field("network", &self.network())
            .field("channels", &self.engine.channels.accounts().len())
            .field("settings", &self.engine.settings)
            .finish()
    }
}

fn label<T>(result: &Result<T, Failure>) -> &'static str {
    match result {
        Ok(_) => "ok",
        Err(Failure::Refused(refusal)) => refusal.reason(),
        Err(Failure::Outage(_)) => "outage",
    }
}

fn invalid(refusal: &Refusal, payer: Option<Address>) -> VerifyResponse {
    VerifyResponse {
        invalid_message: Some(refusal.to_string()),
        payer: payer.map(|payer| payer.to_string()),
        ..VerifyResponse::invalid(refusal.reason())
    }
}

fn unsettled(network: Network, refusal: &Refusal, payer: Option<Address>) -> SettleResponse {
    SettleResponse {
        transaction: refusal.transaction().map(|hash| hash.to_string()).unwrap_or_default(),
        error_message: Some(refusal.to_string()),
        payer: payer.map(|payer| payer.to_string()),
        ..SettleResponse::failed(network, refusal.reason())
    }
}
