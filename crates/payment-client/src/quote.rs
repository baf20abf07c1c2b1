//! Getting a price for one input, and approving it.

use std::time::Duration;

use serde_json::Value;
use stellar_agent_protocol::manifest::Service;
use stellar_agent_protocol::schema::Schema;
use stellar_agent_protocol::x402::{self, HeaderError, PaymentRequired};
use stellar_agent_protocol::{Digest, InputError, JobId, binding_hash, challenge, header};
use stellar_agent_transport::http::header::CONTENT_TYPE;
use stellar_agent_transport::http::{Request, Response, StatusCode};
use stellar_agent_transport::{Bytes, off_runtime};
use tokio::time::{Instant, sleep};

use crate::answer::jitter;
use crate::approval::Consent;
use crate::guard::LevelCache;
use crate::journal::to_json;
use crate::offer::UNPAID_LIMITS;
use crate::resource::ResourceOrder;
use crate::{Offer, Owner, PaymentClient, QuoteError, Terms, Trouble};

pub(crate) const JSON: &str = "application/json";
/// How long a quote waits for a busy provider. Nothing is at stake yet, so not long.
const QUOTE_PATIENCE: Duration = Duration::from_secs(30);

/// The price of one job, on which the provider's manifest and its challenge agree.
#[derive(Debug)]
pub struct Quote {
    pub(crate) job_id: JobId,
    pub(crate) terms: Terms,
    pub(crate) input: String,
    /// Of everything that the seller is asked to do. Inputs that are equal as JSON share it.
    pub(crate) input_hash: Digest,
    /// `None` if the seller has no manifest, and so can have no verified level.
    pub(crate) offer: Option<Offer>,
    pub(crate) level: LevelCache,
    /// The request, if this is a plain x402 resource, which has no job URLs.
    pub(crate) resource: Option<ResourceOrder>,
    pub(crate) create_url: String,
    pub(crate) result_url: String,
    pub(crate) challenge: PaymentRequired,
    pub(crate) requirements: x402::PaymentRequirements,
}

impl Quote {
    /// The id that the job will have.
    pub fn job_id(&self) -> JobId {
        self.job_id
    }

    /// What to show whoever approves.
    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    /// The input, as the JSON that will be sent.
    pub fn input(&self) -> &str {
        &self.input
    }

    /// What to show whoever approves, as JSON: the input, or a plain resource's
    /// [`RequestPreview`](crate::RequestPreview).
    pub fn input_to_approve(&self) -> String {
        self.resource.as_ref().map_or_else(|| self.input.clone(), |it| to_json(&it.preview()))
    }

    /// Accepts these terms for this input. To decline, drop the quote.
    ///
    /// It lifts none of a wallet's limits. Once the wallet has an owner passphrase, it is not
    /// enough for a price above auto-approve.
    pub fn approve(self) -> Approved {
        self.with_consent(Consent::Person)
    }

    /// As [`approve`](Self::approve), by the wallet's owner.
    pub fn approve_as(self, owner: &Owner) -> Approved {
        self.with_consent(Consent::Owner(owner.clone()))
    }

    /// Accepts with nobody asked: it is signed only if it is then within auto-approve.
    pub fn approve_automatically(self) -> Approved {
        self.with_consent(Consent::Nobody)
    }

    pub(crate) fn with_consent(self, consent: Consent) -> Approved {
        Approved { quote: self, consent, rejoins: false }
    }
}

/// Leave to sign one payment. It cannot be copied, and signing uses it up.
#[derive(Debug)]
#[must_use = "nothing is paid until this is given to `pay` or `sign`"]
pub struct Approved {
    pub(crate) quote: Quote,
    pub(crate) consent: Consent,
    pub(crate) rejoins: bool,
}

impl Approved {
    /// Makes one job of identical calls, in any processes, until
    /// [`Journal::mark_delivered`](crate::Journal::mark_delivered).
    ///
    /// If an earlier such call is [`undelivered`](crate::Journal::undelivered), nothing is signed,
    /// and `sign` and `pay` give that job, whose id is not the quote's.
    pub fn rejoining(self) -> Self {
        Self { rejoins: true, ..self }
    }
}

impl PaymentClient {
    /// Gets the price of running `service` on `input`, from the manifest at `url`. It is free.
    pub async fn quote(&self, url: &str, service: &str, input: Value) -> Result<Quote, QuoteError> {
        self.quote_offer(&self.offer(url).await?, service, input).await
    }

    /// As [`quote`](Self::quote), from a manifest fetched earlier. If the provider's terms have
    /// changed since, it fails with [`QuoteError::TermsDiffer`].
    pub async fn quote_offer(
        &self,
        offer: &Offer,
        service: &str,
        input: Value,
    ) -> Result<Quote, QuoteError> {
        let manifest = offer.manifest();
        let (option, wallet) = (manifest.payment_option(), self.rpc.network());
        if option.network != wallet {
            return Err(QuoteError::WrongNetwork { provider: option.network, wallet });
        }
        let service = manifest.service(service).ok_or_else(|| QuoteError::UnknownService {
            name: service.to_owned(),
            offered: manifest.services.iter().map(|service| service.name.clone()).collect(),
        })?;
        let wanted = service.clone();
        let input = off_runtime(move || checked_input(&wanted, &input)).await;
        let (input, input_hash) = input.map_err(QuoteError::InvalidInput)?;

        let create_url = manifest.create_job_url(&service.name);
        let response = self.ask_unpaid(&create_url, &input).await?;
        let missing = || QuoteError::NoChallenge(Trouble::Unexpected(402));
        let unreadable = |cause| QuoteError::NoChallenge(Trouble::InvalidChallenge(cause));
        let challenge = response.headers().get(header::PAYMENT_REQUIRED).ok_or_else(missing)?;
        let challenge: Value = x402::decode_header(challenge).map_err(unreadable)?;
        let findings = challenge::check(&challenge, manifest, service);
        findings.into_result().map_err(QuoteError::TermsDiffer)?;
        let challenge: PaymentRequired =
            serde_json::from_value(challenge).map_err(|_| unreadable(HeaderError::WrongShape))?;

        // The terms that get signed come from the manifest alone.
        let terms = Terms {
            manifest_url: offer.url().to_owned(),
            provider: manifest.provider.name.clone(),
            service: service.name.clone(),
            price: service.price.amount,
            pay_to: option.pay_to,
            network: option.network,
            charge: service.charge,
            max_timeout_seconds: option.max_timeout_seconds,
        };
        let job_id = JobId::random();
        let result_url = manifest.result_url(job_id);
        let requirements = challenge.accepts.first().ok_or_else(missing)?.clone();
        Ok(Quote {
            job_id,
            terms,
            input,
            input_hash,
            offer: Some(offer.clone()),
            level: LevelCache::default(),
            resource: None,
            create_url,
            result_url,
            challenge,
            requirements,
        })
    }

    async fn ask_unpaid(&self, url: &str, input: &str) -> Result<Response<Bytes>, QuoteError> {
        let deadline = Instant::now() + self.patience.min(QUOTE_PATIENCE);
        let body = Bytes::copy_from_slice(input.as_bytes());
        loop {
            let request = Request::post(url).header(CONTENT_TYPE, JSON).body(body.clone());
            let request = request.or(Err(QuoteError::InvalidUrl))?;
            let trouble = match self.http.send(request, UNPAID_LIMITS).await {
                Ok(response) if response.status() == StatusCode::PAYMENT_REQUIRED => {
                    return Ok(response);
                }
                Ok(response) => Trouble::of(&response),
                Err(error) => Trouble::Unreachable(error),
            };
            let wait = trouble.wait(0, jitter());
            match trouble {
                Trouble::Busy { .. } if Instant::now() + wait < deadline => sleep(wait).await,
                Trouble::Problem(problem) if !problem.errors.is_empty() => {
                    return Err(QuoteError::InvalidInput(problem.errors));
                }
                trouble => return Err(QuoteError::NoChallenge(trouble)),
            }
        }
    }
}

/// The input as it will be sent, and its hash, if the service would take it.
fn checked_input(service: &Service, input: &Value) -> Result<(String, Digest), Vec<InputError>> {
    let at = |pointer: &str, message| vec![InputError { pointer: pointer.to_owned(), message }];
    let (text, limit) = (input.to_string(), service.input_limit());
    if text.len() > limit {
        return Err(at("", format!("{} bytes, but the service takes {limit}", text.len())));
    }
    let hash = binding_hash(&service.name, input)
        .map_err(|error| at(error.pointer(), error.kind().to_string()))?;
    let schema = Schema::compile(&service.input_schema);
    schema.map_err(|error| at("", format!("its schema is unusable: {error}")))?.validate(input)?;
    Ok((text, hash))
}
