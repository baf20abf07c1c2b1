//! A listing, checked against the standard and made ready to serve.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::http::HeaderValue;
use bytes::Bytes;
use stellar_agent_protocol::{
    Address, Amount, Charge, Findings, InputError, Network,
    json::Document,
    manifest::{self, JobPolicy, Manifest, Mode, PaymentOption},
    schema::Schema,
    x402,
};

use crate::{
    Capacity, Listing, Service, StartError,
    challenge::challenge,
    discovery::Documents,
    handler::Handler,
    terms::{PAYMENT_OVERHEAD, StoredTerms, Terms},
};

/// The first estimate for a service that declares no duration.
const UNDECLARED_DURATION: Duration = Duration::from_secs(1);
const UNDECLARED_TIMEOUT: Duration = Duration::from_secs(600);
/// Twice a short expected duration would fail honest jobs on a busy machine.
const SHORTEST_DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// A published listing.
pub(crate) struct Catalog {
    pub id: String,
    pub manifest: Manifest,
    pub manifest_url: String,
    /// A path on the origin, if the manifest is not at the well-known one.
    pub manifest_path: Option<String>,
    pub discovery_documents: bool,
    pub documents: Documents,
    pub manifest_json: Bytes,
    pub offers: HashMap<String, Arc<Offer>>,
}

/// A published service.
pub(crate) struct Offer {
    pub terms: Arc<Terms>,
    pub handler: Arc<dyn Handler>,
    pub input_check: Schema,
    pub max_input_bytes: usize,
    pub capacity: Capacity,
    pub hold: Duration,
    /// `PAYMENT-REQUIRED` for a request without a payment.
    pub challenge: HeaderValue,
}

/// A checked listing whose terms are not stored yet.
pub(crate) struct Draft {
    listing: Listing,
    pub manifest: Manifest,
    pub manifest_url: String,
    manifest_json: Bytes,
    warnings: Findings,
    /// One for each service, in order.
    pub terms: Vec<StoredTerms>,
}

impl Draft {
    pub fn new(listing: Listing, network: Network) -> Result<Self, StartError> {
        let manifest_url = manifest_url(&listing)?;
        let manifest = manifest_of(&listing, network)?;
        let mode = Mode::for_url(&listing.base_url);
        let warnings = manifest.check(&manifest_url, mode).into_result()?;
        let manifest_json = serde_json::to_vec(&manifest).expect("a manifest serializes").into();
        let terms = (listing.services.iter().zip(&manifest.services))
            .map(|(service, published)| terms(&listing, service, &manifest, published, network))
            .collect::<Result<_, _>>()?;
        Ok(Self { listing, manifest, manifest_url, manifest_json, warnings, terms })
    }

    pub fn pay_to(&self) -> Address {
        self.listing.pay_to
    }

    pub fn publish(self, terms: Vec<Arc<Terms>>) -> Result<Catalog, StartError> {
        let Self { listing, manifest, manifest_url, manifest_json, warnings, .. } = self;
        for warning in warnings.warnings() {
            tracing::warn!(listing = listing.id, "{warning}");
        }
        let offers = (listing.services.into_iter().zip(terms))
            .map(|(service, terms)| Ok((service.name.clone(), Arc::new(offer(service, terms)?))))
            .collect::<Result<_, StartError>>()?;
        Ok(Catalog {
            id: listing.id,
            manifest,
            manifest_url,
            manifest_path: listing.manifest_path,
            discovery_documents: listing.discovery_documents,
            documents: Documents::default(),
            manifest_json,
            offers,
        })
    }
}

fn offer(service: Service, terms: Arc<Terms>) -> Result<Offer, StartError> {
    Ok(Offer {
        input_check: Schema::compile(&service.input_schema).map_err(|e| refuse(&service, e))?,
        challenge: HeaderValue::try_from(x402::encode_header(&terms.challenge))
            .map_err(|error| refuse(&service, error))?,
        terms,
        max_input_bytes: service.max_input_bytes.unwrap_or(manifest::DEFAULT_MAX_INPUT_BYTES),
        capacity: service.capacity,
        hold: service.hold,
        handler: service.handler,
    })
}

fn manifest_url(listing: &Listing) -> Result<String, StartError> {
    let Some(path) = &listing.manifest_path else {
        return Ok(format!("{}{}", listing.base_url, manifest::DEFAULT_PATH));
    };
    let url = url::Url::parse(&listing.base_url).and_then(|base| base.join(path));
    match url {
        _ if path.ends_with("/healthz") => Err(StartError::Setting(format!(
            "the manifest path {path:?} is the health check's; choose another, like /manifest.json"
        ))),
        Ok(url) if url.path() == path && !path.contains([':', '*']) => Ok(url.into()),
        _ => Err(StartError::Setting(format!(
            "the manifest path {path:?} must be a plain path on the base URL, like /manifest.json"
        ))),
    }
}

fn manifest_of(listing: &Listing, network: Network) -> Result<Manifest, StartError> {
    let services = listing.services.iter().map(service_entry).collect::<Result<_, _>>()?;
    let payment_life = listing.payment_life.as_secs().try_into().unwrap_or(u32::MAX);
    let payment = PaymentOption::new(network, listing.pay_to, payment_life);
    Ok(Manifest {
        jobs: Some(JobPolicy { retention_seconds: listing.retention.as_secs() }),
        ..Manifest::new(listing.provider.clone(), &listing.base_url, payment, services)
    })
}

fn service_entry(service: &Service) -> Result<manifest::Service, StartError> {
    let seconds = |duration: Duration| duration.as_millis().div_ceil(1000).max(1) as u64;
    let Capacity { concurrency, max_queued, max_queue_wait } = service.capacity;
    Ok(manifest::Service {
        title: service.title.clone(),
        charge: service.charge,
        expected_duration_seconds: service.expected_duration.map(seconds),
        examples: service.examples.clone(),
        max_input_bytes: service.max_input_bytes,
        tags: service.tags.clone(),
        capacity: Some(manifest::Capacity {
            concurrency: concurrency.into(),
            max_queue_wait_seconds: if max_queued == 0 { 0 } else { max_queue_wait.as_secs() },
        }),
        ..manifest::Service::new(
            &service.name,
            &service.description,
            price(service, &service.price)?,
            service.input_schema.clone(),
            service.output_schema.clone(),
        )
    })
}

fn price(service: &Service, text: &str) -> Result<Amount, StartError> {
    let refuse = |cause: &dyn std::fmt::Display| {
        refuse(service, format_args!("the price {text:?} is not usable: {cause}"))
    };
    let price = Amount::parse_usdc(text).map_err(|error| refuse(&error))?;
    i64::try_from(price.units()).map_err(|_| refuse(&"no Stellar account can hold that much"))?;
    Ok(price)
}

fn terms(
    listing: &Listing,
    service: &Service,
    manifest: &Manifest,
    published: &manifest::Service,
    network: Network,
) -> Result<StoredTerms, StartError> {
    let expected_duration = service.expected_duration.unwrap_or(UNDECLARED_DURATION);
    if service.charge == Charge::OnSuccess {
        let longest = listing.payment_life.saturating_sub(PAYMENT_OVERHEAD);
        if expected_duration > longest {
            return Err(refuse(
                service,
                format_args!(
                    "on-success work of {expected_duration:?} cannot settle before a payment of {:?} \
                 lapses (at most {longest:?} can); charge it up front or lengthen the payment's life",
                    listing.payment_life
                ),
            ));
        }
    }
    let shares_pool = |other: &&Service| service.pool.is_some() && other.pool == service.pool;
    if listing.services.iter().filter(shares_pool).any(|other| other.capacity != service.capacity) {
        return Err(refuse(service, "services that share a pool must give it the same capacity"));
    }
    for (index, example) in service.examples.iter().enumerate() {
        let input = Document::parse(example.input.to_string().as_bytes()).map_err(InputError::from);
        input.and_then(|input| service.handler.check(input.root())).map_err(|error| {
            refuse(
                service,
                format_args!("the handler cannot read example {index}: {}", error.message),
            )
        })?;
    }
    let default_timeout = service.expected_duration.map_or(UNDECLARED_TIMEOUT, |expected| {
        expected.saturating_mul(2).max(SHORTEST_DEFAULT_TIMEOUT)
    });
    Ok(StoredTerms {
        listing: listing.id.clone(),
        service: service.name.clone(),
        base_url: listing.base_url.clone(),
        network,
        pay_to: listing.pay_to,
        price: price(service, &service.price)?,
        account_price: service.account_price.as_ref().map(|it| price(service, it)).transpose()?,
        has_bookkeeper: false,
        charge: service.charge,
        challenge: challenge(manifest, published),
        payment_life: listing.payment_life,
        pool: match &service.pool {
            Some(shared) => format!("shared {shared}"),
            None => format!("service {} of {}", service.name, listing.id),
        },
        expected_duration,
        timeout: service.timeout.unwrap_or(default_timeout),
        retention: listing.retention,
        repeatable: service.repeatable,
        delivered_by_bookkeeper: service.delivered_by_bookkeeper,
        stores_inputs: listing.provider.data_use.as_ref().is_some_and(|data| data.stores_inputs),
        concurrency: service.capacity.concurrency,
        output_schema: service.output_schema.clone(),
        context: service.context.clone(),
    })
}

fn refuse(service: &Service, problem: impl std::fmt::Display) -> StartError {
    StartError::Service { service: service.name.clone(), problem: problem.to_string() }
}
