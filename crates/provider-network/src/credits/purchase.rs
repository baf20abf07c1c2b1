//! Each pack of credits as a service, so that buying one has a job's recovery.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::json;
use stellar_agent_database::{Database, DatabaseError};
use stellar_agent_protocol::{Amount, Digest, InputError, json::Node};
use stellar_agent_provider_kit::{
    Capacity, Handler, Job, Listing, Sale, Service, ServiceError, StartError,
};

use super::{accounts, keys::check_hash};
use crate::{Network, config::CreditsConfig};

/// The listing's id, and where it is served.
pub(super) const LISTING: &str = "credit-packs";
pub(super) const PATH: &str = "/v1/credits/packs";
/// The work is one read.
const EXPECTED_DURATION: Duration = Duration::from_secs(1);
const CAPACITY: Capacity =
    Capacity { concurrency: 64, max_queued: 256, max_queue_wait: Duration::from_secs(10) };
const MAX_INPUT_BYTES: usize = 1024;

/// The input of a purchase, and the note of its sale.
#[derive(Deserialize)]
pub(crate) struct Purchase {
    pub key_hash: Digest,
}

impl Purchase {
    pub fn of(sale: &Sale) -> Option<Self> {
        let note = sale.note.as_ref().filter(|_| sale.listing == LISTING)?;
        Self::deserialize(note).ok()
    }
}

/// A number of credits that one payment buys.
pub(super) struct Pack {
    pub credits: u64,
    pub price: Amount,
    pub service: String,
}

pub(super) fn packs(config: &CreditsConfig) -> impl Iterator<Item = Pack> {
    config.packs.iter().filter_map(|&credits| {
        let price = config.value_usd.checked_mul(credits)?;
        Some(Pack { credits, price, service: format!("credits-{credits}") })
    })
}

/// Puts the configured packs on sale, if there are any.
pub(crate) async fn publish(network: &Network) -> Result<(), StartError> {
    let config = &network.config;
    if config.credits.packs.is_empty() {
        return Ok(());
    }
    let listing =
        Listing::new(&config.name, format!("{}{PATH}", network.public_url), network.pay_to)
            .id(LISTING)
            .description(
                "Prepaid credits, which pay for calls without a payment on chain for each.",
            );
    let services = packs(&config.credits).map(|pack| service(&pack, &network.database));
    network.engine.publish(services.fold(listing, Listing::service)).await.map(drop)
}

fn service(Pack { credits, price, service }: &Pack, database: &Database) -> Service {
    let description = format!(
        "Adds {credits} credits to a key. Make a random key, keep it, and send only its SHA-256. \
         Then spend with `Authorization: Bearer <key>`."
    );
    let key_hash = json!({
        "type": "string",
        "pattern": "^[0-9a-fA-F]{64}$",
        "description": "The SHA-256 of the key's text, without a line break, in hexadecimal.",
    });
    let handler = Arc::new(TopUp { credits: *credits, database: database.clone() });
    Service::from_handler(service, description, price.usdc().to_string(), handler)
        .title(format!("{credits} credits"))
        .input_schema(json!({
            "type": "object",
            "properties": { "key_hash": key_hash },
            "required": ["key_hash"],
            "additionalProperties": false,
        }))
        .output_schema(json!({
            "type": "object",
            "properties": { "key_hash": key_hash, "credits": { "type": "integer" } },
            "required": ["key_hash", "credits"],
        }))
        .max_input_bytes(MAX_INPUT_BYTES)
        .on_success(EXPECTED_DURATION)
        .pool(LISTING, CAPACITY)
        .repeatable()
        .delivered_by_bookkeeper()
}

/// Names the key to be funded. The ledger adds the credits when the payment has arrived.
struct TopUp {
    credits: u64,
    database: Database,
}

impl Handler for TopUp {
    fn check(&self, input: Node<'_>) -> Result<(), InputError> {
        let refuse = |message: String| InputError::new("/key_hash", message);
        let purchase = Purchase::deserialize(input.to_value());
        let Purchase { key_hash } = purchase.map_err(|error| refuse(error.to_string()))?;
        check_hash(key_hash).map_err(|problem| refuse(problem.to_owned()))
    }

    fn run(
        self: Arc<Self>,
        input: Bytes,
        job: Job,
    ) -> BoxFuture<'static, Result<Bytes, ServiceError>> {
        Box::pin(async move {
            let Purchase { key_hash } = serde_json::from_slice(&input)?;
            let is_replaced = self.database.read(move |tx| {
                let Some(spender) = accounts::find(tx, key_hash)? else { return Ok(false) };
                Ok::<_, DatabaseError>(accounts::funds(tx, spender)?.is_none())
            });
            if is_replaced.await? {
                return Err(ServiceError::public(
                    "This key has been replaced. Buy with the hash of the current key.",
                ));
            }
            job.set_note(json!({ "key_hash": key_hash }));
            Ok(json!({ "key_hash": key_hash, "credits": self.credits }).to_string().into())
        })
    }
}
