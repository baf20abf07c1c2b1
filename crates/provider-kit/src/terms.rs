//! What a job was sold under. Terms are stored with the job, and outlast changes to the manifest.

use std::{
    ops::Deref,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stellar_agent_protocol::{
    Address, Amount, Charge, Network, schema::Schema, x402::PaymentRequired,
};

use crate::{capacity::Load, facilitator::RequestTemplate};

/// Of a payment's life, the part that work cannot use: buyers sign for two ledgers less than they
/// may, and settling takes two more.
pub(crate) const PAYMENT_OVERHEAD: Duration = Duration::from_secs(20);

/// The stored form. A new field needs `#[serde(default)]`, as old rows lack it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StoredTerms {
    pub listing: String,
    pub service: String,
    pub base_url: String,
    pub network: Network,
    pub pay_to: Address,
    pub price: Amount,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account_price: Option<Amount>,
    /// A bookkeeper must hear of each job's end, whichever process brings it about.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_bookkeeper: bool,
    pub charge: Charge,
    pub challenge: PaymentRequired,
    pub payment_life: Duration,
    pub pool: String,
    pub concurrency: u32,
    pub expected_duration: Duration,
    pub timeout: Duration,
    pub retention: Duration,
    pub repeatable: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub delivered_by_bookkeeper: bool,
    pub stores_inputs: bool,
    pub output_schema: Value,
    pub context: Value,
}

/// Stored terms, with what is derived from them on first use.
pub(crate) struct Terms {
    pub seq: i64,
    pub pool: Arc<Pool>,
    stored: StoredTerms,
    output_check: OnceLock<Option<Schema>>,
    template: OnceLock<RequestTemplate>,
}

/// Jobs that share work slots.
#[derive(Debug)]
pub(crate) struct Pool {
    pub seq: i64,
    /// The load as last seen. It spares unpaid requests a read; a claim asks the store.
    pub load: Mutex<Load>,
}

impl Terms {
    pub fn new(seq: i64, stored: StoredTerms, pool: Arc<Pool>) -> Self {
        Self { seq, pool, stored, output_check: OnceLock::new(), template: OnceLock::new() }
    }

    /// How long an `on-success` job with a fresh payment can queue and still be settled.
    pub fn longest_wait(&self) -> Duration {
        self.payment_life.saturating_sub(PAYMENT_OVERHEAD + self.expected_duration)
    }

    pub fn pool_name(&self) -> &str {
        &self.stored.pool
    }

    /// `None` if the schema, which compiled when it was published, no longer does.
    pub fn output_check(&self) -> Option<&Schema> {
        self.output_check.get_or_init(|| Schema::compile(&self.output_schema).ok()).as_ref()
    }

    pub fn facilitator_request(&self) -> &RequestTemplate {
        self.template.get_or_init(|| RequestTemplate::new(&self.challenge))
    }

    #[cfg(test)]
    pub fn for_test(charge: Charge) -> Arc<Self> {
        let service =
            crate::Service::new("echo", "Echoes.", "0.01", |input: Value, _| async { Ok(input) });
        let service = match charge {
            Charge::Upfront => service,
            Charge::OnSuccess => service.on_success(Duration::from_secs(1)),
        };
        let object = serde_json::json!({ "type": "object" });
        let listing =
            crate::Listing::new("Test", "https://example.com", Address::Contract([2; 32]))
                .service(service.input_schema(object.clone()).output_schema(object));
        let mut draft = crate::catalog::Draft::new(listing, Network::Testnet).unwrap();
        let pool = Arc::new(Pool { seq: 1, load: Mutex::default() });
        Arc::new(Self::new(1, draft.terms.remove(0), pool))
    }
}

impl Deref for Terms {
    type Target = StoredTerms;

    fn deref(&self) -> &StoredTerms {
        &self.stored
    }
}

impl std::fmt::Debug for Terms {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Terms({}/{})", self.listing, self.service)
    }
}
