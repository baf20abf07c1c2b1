//! Holding a purchase to the wallet's policy: once to tell the caller, and again, for good, in the
//! transaction that records the job.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stellar_agent_chain::registry::{Validator, verified_level};
use stellar_agent_database::Transaction;
use stellar_agent_protocol::Timestamp;
use stellar_agent_protocol::verification::Level;

use crate::wallet::{Node, Settings};
use crate::{Budget, Decision, PaymentClient, Policy, Quote, Refusal, Terms};

/// How long a level read for a quote stands. A person who thinks longer has it read again.
const LEVEL_LIFE: Duration = Duration::from_secs(30);

/// What the registry showed of one quote's manifest and payee.
#[derive(Debug)]
pub(crate) struct Verified {
    level: Level,
    validators: Vec<Validator>,
    node: Arc<Node>,
    read_at: Instant,
}

/// Saves reading the registry twice for one purchase.
pub(crate) type LevelCache = Mutex<Option<Arc<Verified>>>;

/// All that the policy asks about a purchase, beside what the journal knows.
#[derive(Clone)]
pub(crate) struct Case {
    node: Arc<Node>,
    terms: Terms,
    verified: Option<Arc<Verified>>,
}

impl Case {
    /// `now` is the node's time.
    pub(crate) fn judge(
        &self,
        tx: &Transaction<'_>,
        settings: &Settings,
        now: Timestamp,
    ) -> Result<Decision, Refusal> {
        let policy = settings.policy().or(Err(Refusal::DamagedPolicy))?;
        let decision = policy.decide(&self.terms)?;
        if policy.min_level > Level::None && !settings.believes(&self.node) {
            return Err(Refusal::OtherNode);
        }
        // The policy may have dropped a validator since the level was read.
        let verified = self.verified.as_ref().filter(|it| it.validators == policy.validators);
        let verified = verified.map_or(Level::None, |it| it.level);
        if verified < policy.min_level {
            return Err(Refusal::Level { verified, minimum: policy.min_level });
        }
        let (earliest, _) = settings.time_bounds(Some(&self.node), now);
        let budget = Budget::read(tx, policy.max_per_day, self.terms.network, earliest)?;
        if self.terms.price > budget.left {
            return Err(Refusal::PerDay { price: self.terms.price, budget });
        }
        Ok(decision)
    }
}

impl PaymentClient {
    /// What the wallet's policy says of this quote now. It reserves nothing, and signing checks
    /// everything again. A client with no wallet has no policy, and always asks.
    pub async fn assess(&self, quote: &Quote) -> Result<Decision, Refusal> {
        let Some(case) = self.case(quote).await? else { return Ok(Decision::Ask) };
        let judge = |now| {
            let case = case.clone();
            self.journal.database.read(move |tx| case.judge(tx, &Settings::read(tx)?, now))
        };
        let clock = self.clock().await.map_err(Refusal::unchecked)?;
        match judge(clock.latest().closed_at).await {
            Err(Refusal::PerDay { .. }) => {
                judge(self.review_holds().await.map_err(Refusal::unchecked)?.closed_at).await
            }
            decision => decision,
        }
    }

    /// Refuses what the terms alone rule out, and reads the level if the policy asks for one.
    /// `None` if this client has no wallet.
    pub(crate) async fn case(&self, quote: &Quote) -> Result<Option<Case>, Refusal> {
        let Some(node) = &self.node else { return Ok(None) };
        let settings = self.journal.database.read(Settings::read).await?;
        let policy = settings.policy().or(Err(Refusal::DamagedPolicy))?;
        policy.decide(&quote.terms)?;
        let verified = match policy.min_level {
            Level::None => None,
            _ if !settings.believes(node) => return Err(Refusal::OtherNode),
            _ => self.verified(quote, policy, node).await?,
        };
        Ok(Some(Case { node: Arc::clone(node), terms: quote.terms.clone(), verified }))
    }

    async fn verified(
        &self,
        quote: &Quote,
        Policy { validators, .. }: Policy,
        node: &Arc<Node>,
    ) -> Result<Option<Arc<Verified>>, Refusal> {
        let Some(offer) = &quote.offer else { return Ok(None) };
        let known = quote.level.lock().clone().filter(|it| {
            it.validators == validators && it.node == *node && it.read_at.elapsed() < LEVEL_LIFE
        });
        if known.is_some() {
            return Ok(known);
        }
        self.clock().await.map_err(Refusal::unchecked)?;
        let (registries, read_at) = (self.registries(), Instant::now());
        let (url, hash, manifest) = (offer.url(), offer.sha256(), offer.manifest());
        let level = verified_level(&registries, &self.http, url, hash, manifest, &validators).await;
        let level = level.map_err(|error| Refusal::Unverifiable(Box::new(error)))?;
        let verified = Arc::new(Verified { level, validators, node: Arc::clone(node), read_at });
        *quote.level.lock() = Some(Arc::clone(&verified));
        Ok(Some(verified))
    }
}
