//! One thing that is on sale, and the listing that sells it. No I/O.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use stellar_agent_protocol::{Address, Amount, Digest, Schema, manifest};
use stellar_agent_provider_kit::{Capacity, Handler, Listing, Service};

use super::LISTINGS_PATH;
use crate::{
    Config,
    config::CatalogEntry,
    credits::price_in_credits,
    providers::{Offer, Provider, Registration},
    routing::Capability,
};

/// For all the offers of one provider together, so that a slow one takes no slots from another.
const CAPACITY: Capacity =
    Capacity { concurrency: 256, max_queued: 256, max_queue_wait: Duration::from_secs(10) };
/// The first estimate of a call. Queues then follow measured ones.
const USUAL_CALL: Duration = Duration::from_secs(1);
/// What a payment must outlive the execution budget by: the queue, and the ledgers to settle in.
const PAYMENT_MARGIN: Duration = Duration::from_secs(30);
const LONGEST_PAYMENT_LIFE: Duration = Duration::from_secs(300);
/// Lets routing end a call, and say why, before the engine would cut it off.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(5);
const MAX_SERVICE_CHARS: usize = 64;
const CAPABILITY_DIGITS: usize = 12;

/// An active provider's offer, or an entry of the operator's catalog.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Item {
    /// Its listing in the engine. A later owner of a provider id gets other listings.
    pub listing_id: String,
    /// The name of the listing's one service.
    pub service: String,
    /// What a call asks for.
    pub capability: Capability,
    /// Whose offer it is. A catalog entry is nobody's.
    pub seller: Option<Seller>,
    /// A name for people, on one line.
    pub title: String,
    /// What it does.
    pub description: Option<String>,
    /// Its own price, to which a share applies.
    pub price: Amount,
    /// The price of one x402 payment: no less than the per-payment minimum.
    pub x402_price: Amount,
    /// What credits pay: its own price, rounded up to whole credits.
    pub credit_price: Amount,
    /// Made once, since anyone may search.
    pub(super) search_text: String,
    input_schema: Option<Value>,
    pub(super) output_schema: Option<Value>,
}

/// The provider that made an offer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seller {
    /// Its registration.
    pub registration: Registration,
    /// Its public name.
    pub provider_id: String,
}

impl Item {
    pub(super) fn of_offer(provider: &Provider, offer: &Offer, config: &Config) -> Self {
        let Offer {
            tool_name,
            task_ref,
            title,
            description,
            price_usd,
            input_schema,
            output_schema,
        } = offer.clone();
        let entry = CatalogEntry {
            tool_name,
            task_ref,
            integration_id: None,
            title: Some(title),
            description,
            price_usd,
            input_schema,
            output_schema,
        };
        let (registration, provider_id) = (provider.registration, provider.provider_id.clone());
        let mut item = Self::new(entry, Some(Seller { registration, provider_id }), config);
        let label = provider.label.as_deref().unwrap_or_default();
        item.search_text += &format!(" {} {label}", provider.provider_id).to_lowercase();
        item
    }

    pub(super) fn new(entry: CatalogEntry, seller: Option<Seller>, config: &Config) -> Self {
        let CatalogEntry { tool_name, task_ref, integration_id, price_usd: price, .. } = entry;
        let selectors = [&tool_name, &task_ref, &integration_id];
        let name = selectors.into_iter().flatten().next().cloned().unwrap_or_default();
        let digest = Digest::of(json!(selectors).to_string()).to_string();
        let owner = match &seller {
            Some(seller) => format!("{}.{}", seller.provider_id, seller.registration),
            None => "catalog".to_owned(),
        };
        let words = selectors.into_iter().chain([&entry.title, &entry.description]).flatten();
        let search_text = words.map(|text| text.to_lowercase()).collect::<Vec<_>>().join(" ");
        Self {
            listing_id: format!("{owner}.{}", &digest[..CAPABILITY_DIGITS]),
            service: service_name(&name),
            capability: Capability { tool_name, task_ref, integration_id },
            seller,
            title: entry.title.as_deref().and_then(one_line).unwrap_or(name),
            description: entry.description.as_deref().and_then(one_line),
            price,
            x402_price: price.max(config.min_payment_usd),
            credit_price: price_in_credits(price, &config.credits),
            search_text,
            input_schema: entry.input_schema,
            output_schema: entry.output_schema,
        }
    }

    /// Whose offer a listing's id names.
    pub(super) fn registration_in(listing_id: &str) -> Option<Registration> {
        listing_id.rsplit('.').nth(1)?.parse().ok()
    }

    /// Where buyers read its manifest, on the network at `public_url`.
    pub fn manifest_url(&self, public_url: &str) -> String {
        self.base_url(public_url) + manifest::DEFAULT_PATH
    }

    fn base_url(&self, public_url: &str) -> String {
        format!("{public_url}{LISTINGS_PATH}/{}", self.listing_id)
    }

    pub(super) fn listing(
        &self,
        config: &Config,
        public_url: &str,
        pay_to: Address,
        handler: Arc<dyn Handler>,
    ) -> Listing {
        let budget = Duration::from_millis(config.routing.execution_budget_ms);
        let (name, pool) = match &self.seller {
            Some(it) => (&it.provider_id, format!("registration {}", it.registration)),
            None => (&config.name, self.listing_id.clone()),
        };
        let description = self.description.as_ref().unwrap_or(&self.title);
        let price = self.x402_price.usdc().to_string();
        let mut service = Service::from_handler(&self.service, description, price, handler)
            .account_price(self.credit_price.usdc().to_string())
            .title(&self.title)
            .on_success(USUAL_CALL)
            .timeout(budget + TIMEOUT_MARGIN)
            .pool(pool, CAPACITY);
        if let Some(schema) = &self.input_schema {
            service = service.input_schema(schema.clone());
        }
        if let Some(schema) = &self.output_schema {
            service = service.output_schema(schema.clone());
        }
        if let Some((input, output)) = example(&self.input_schema).zip(example(&self.output_schema))
        {
            service = service.example(input, output);
        }
        Listing::new(name, self.base_url(public_url), pay_to)
            .id(&self.listing_id)
            .payment_life((budget + PAYMENT_MARGIN).min(LONGEST_PAYMENT_LIFE))
            .service(service)
    }
}

/// The first of a schema's own `examples` that it accepts, or else the self-test's `{}`.
fn example(schema: &Option<Value>) -> Option<Value> {
    let Some(schema) = schema else { return Some(json!({})) };
    let check = Schema::compile(schema).ok()?;
    let given = schema["examples"].as_array().into_iter().flatten().cloned();
    given.take(1).chain([json!({})]).find(|example| check.validate(example).is_ok())
}

/// The standard allows fewer characters in a service's name than the contract does in a tool's.
pub(super) fn service_name(selector: &str) -> String {
    let plain = |it: char| if it.is_ascii_alphanumeric() || it == '_' { it } else { '-' };
    selector.to_ascii_lowercase().chars().map(plain).take(MAX_SERVICE_CHARS).collect()
}

fn one_line(text: &str) -> Option<String> {
    Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|line| !line.is_empty())
}
