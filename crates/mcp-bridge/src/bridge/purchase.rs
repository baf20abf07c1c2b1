//! From a call to a job: rejoin one, or quote, get leave and pay.

use std::time::Duration;

use rmcp::model::{CallToolResponse, CallToolResult, InputRequiredResult};
use serde_json::Value;
use stellar_agent_payment_client::{Approved, Decision, Offer, Quote, QuoteError, Terms};
use stellar_agent_protocol::JobId;
use stellar_agent_transport::Causes;
use tokio::time::timeout;

use super::collect::Origin;
use super::consent::Consent;
use super::shown::{Deal, Target};
use super::{Answer, Call, local_fault, report};
use crate::content;

/// For the manifest, the quote and the policy's checks together, within a host's 60 s.
const QUOTE_WAIT: Duration = Duration::from_secs(40);
/// How often one call asks a person about terms that keep changing.
const MAX_ROUNDS: usize = 3;
const DECLINED: &str =
    "The user did not approve this payment. Nothing was paid. Do not ask again unless they say so.";
const NO_KEY: &str = "Nothing was paid: the wallet has no key. Ask the user to run \
    `stellar-pay setup` in a terminal, and then to restart this server.";

pub(super) struct Order {
    pub(super) target: Target,
    pub(super) input: Value,
    /// The terms to go by if none were ever shown.
    pub(super) assumed: Option<Deal>,
}

enum Leave {
    Granted(Box<Approved>),
    /// A person said yes to these terms, which may have gone stale meanwhile.
    IfStill(Box<Terms>),
    Wanted(InputRequiredResult),
}

impl Call<'_> {
    pub(super) async fn buy(&self, order: Order) -> Answer<CallToolResponse> {
        if self.bridge.questions.take_refusal(self.request) {
            return Err(content::error(DECLINED).into());
        }
        let mut accepted = None;
        for _ in 0..=MAX_ROUNDS {
            if let Some(job) = self.undelivered(&order).await? {
                return Ok(self
                    .await_job(job, self.bridge.jobs.follow(job), Origin::Rejoined)
                    .await
                    .into());
            }
            if let Some(key) = self.key {
                key.load(self.bridge.client.rpc().network()).await.map_err(local_fault)?;
            }
            let (quote, decision) = within_wait(self.quote(&order)).await?;
            let job = quote.job_id();
            let leave = match accepted.take() {
                Some(terms) if terms == *quote.terms() => Leave::Granted(quote.approve().into()),
                _ => self.get_leave(quote, decision, &order).await?,
            };
            match leave {
                Leave::Granted(approved) => {
                    let stages = self.bridge.jobs.pay(job, *approved);
                    return Ok(self.await_job(job, stages, Origin::Bought).await.into());
                }
                Leave::IfStill(terms) => accepted = Some(*terms),
                Leave::Wanted(question) => return Ok(question.into()),
            }
        }
        Err(content::error("Nothing was paid: the provider keeps changing its terms.").into())
    }

    async fn undelivered(&self, order: &Order) -> Answer<Option<JobId>> {
        let Target { manifest_url, service } = &order.target;
        let look = async || {
            let job = self.bridge.client.journal().undelivered(manifest_url, service, &order.input);
            job.await.map(|job| job.map(|job| job.id)).map_err(local_fault)
        };
        let under_way = self.bridge.deliveries.under_way();
        match look().await? {
            Some(job) if under_way.waited_for(job).await => look().await,
            job => Ok(job),
        }
    }

    /// Reads the manifest afresh, since a challenge does not show every term.
    pub(super) async fn offer(&self, url: &str) -> Answer<Offer> {
        let offer = self.bridge.client.offer(url).await.map_err(|error| no_quote(&error))?;
        self.bridge.catalog.update(offer.url(), offer.manifest().clone()).await;
        Ok(offer)
    }

    async fn quote(&self, order: &Order) -> Answer<(Quote, Decision)> {
        if !self.bridge.client.can_pay() {
            return Err(content::error(NO_KEY).into());
        }
        let (client, offer) = (&self.bridge.client, self.offer(&order.target.manifest_url).await?);
        let quote = client.quote_offer(&offer, &order.target.service, order.input.clone()).await;
        let quote = quote.map_err(|error| no_quote(&error))?;
        let decision = client.assess(&quote).await.map_err(|refusal| report::refusal(&refusal))?;
        Ok((quote, decision))
    }

    async fn get_leave(&self, quote: Quote, decision: Decision, order: &Order) -> Answer<Leave> {
        let bridge = self.bridge;
        let deal = Deal::quoted(quote.terms());
        let shown = bridge.shown.last(&order.target).await.map_err(local_fault)?.or(order.assumed);
        let change = shown.filter(|shown| *shown != deal);
        let change = change.map(|old| format!("The terms have changed; they were {old}.\n"));
        let change = change.unwrap_or_default();

        let quote = match bridge.client.approved_earlier(quote).await {
            Ok(approved) => return Ok(Leave::Granted(approved.into())),
            Err(quote) => quote,
        };
        if decision == Decision::Automatic {
            if shown == Some(deal) {
                return Ok(Leave::Granted(quote.approve_automatically().into()));
            }
            bridge.shown.note(vec![(order.target.clone(), deal)]).await;
            return Err(content::error(format!(
                "{change}Nothing was paid. This call costs {deal}. If that is acceptable, call again."
            ))
            .into());
        }

        // A form must not ask for a secret, so it cannot speak for an owner who has a passphrase.
        let consent = if bridge.wallet.has_passphrase().await.map_err(local_fault)? {
            Consent::Unobtainable
        } else {
            bridge.questions.ask(&quote, &change, self.request, self.context).await
        };
        match consent {
            Consent::Given => Ok(Leave::Granted(quote.approve().into())),
            Consent::GivenAfterWait => Ok(Leave::IfStill(quote.terms().clone().into())),
            Consent::Wanted(question) => Ok(Leave::Wanted(question)),
            Consent::Withheld => Err(content::error(DECLINED).into()),
            Consent::Unobtainable => {
                let id = bridge.wallet.request_approval(&quote).await.map_err(local_fault)?;
                Err(content::error(format!(
                    "{change}Nothing was paid. This call costs {deal}, and needs the user's \
                     approval. Ask them to run this in a terminal, and do not run it yourself:\n\n\
                     stellar-pay approve {id}\n\n\
                     Then call again with the same arguments. It approves that one call."
                ))
                .into())
            }
        }
    }
}

pub(super) async fn within_wait<T>(asking: impl Future<Output = Answer<T>>) -> Answer<T> {
    let late = "Nothing was paid: the provider or the chain did not answer in time. Try later.";
    timeout(QUOTE_WAIT, asking).await.map_err(|_| content::error(late))?
}

pub(super) fn no_quote(error: &QuoteError) -> CallToolResult {
    let cause = match error {
        QuoteError::InvalidUrl | QuoteError::WrongNetwork { .. } | QuoteError::NotAManifest(_) => {
            return content::error(format!("Nothing was paid: {error}"));
        }
        QuoteError::InvalidInput(_) => "the input does not fit the service's schema. Correct it",
        QuoteError::UnknownService { .. } => "the provider does not sell this service",
        QuoteError::TermsDiffer(_) => "the provider asks for other terms than it lists",
        QuoteError::ManifestUnreachable(error) if error.is_blocked() => {
            return content::error("Nothing was paid: the provider's address is not a public one.");
        }
        _ => "the provider gave no price. Try later, or another service",
    };
    content::error_quoting(&format!("Nothing was paid: {cause}."), &Causes(error).to_string())
}
