//! Those who buy, and what they are told.

mod bridge;
mod credits;
mod plain;
mod signing;
mod wallet;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use serde_json::Value;
use sha2::{Digest, Sha256};
use uuid::Uuid;

pub use credits::{CreditCall, CreditKey};
pub use plain::PlainCall;
pub use wallet::Wallet;

use self::bridge::Said;
use crate::evidence::{Buyer, Purchase, Told};
use crate::run::Run;
use crate::workload::{Client, Order, Work};
use crate::world::World;

pub const PAID_JOBS: &str = "jobs paid on chain";
/// A buyer gives up early, and leaves the job to be recovered.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(400);

/// A job's id and token.
pub fn new_job() -> (String, String) {
    (Uuid::new_v4().to_string(), URL_SAFE_NO_PAD.encode(Sha256::digest(Uuid::new_v4())))
}

/// Everything that was bought, or tried.
#[derive(Default)]
pub struct Bought {
    purchases: Mutex<Vec<Purchase>>,
    /// By job id. `recover` does not say which purchase a job was for.
    told: Mutex<HashMap<String, Vec<Told>>>,
    pub credit_keys: Mutex<Vec<CreditKey>>,
    pub credit_calls: Mutex<Vec<CreditCall>>,
    pub plain_calls: Mutex<Vec<PlainCall>>,
    funded_key: Mutex<Option<CreditKey>>,
}

impl Bought {
    /// Makes the `number`th purchase, and gives whether its buyer saw it end.
    pub async fn buy(&self, world: &World, number: u64) -> Result<bool> {
        let run = &world.run;
        let order =
            Order::new(run.options.seed, number, &world.wares).context("nothing is on sale")?;
        let (ware, wallet) = (order.ware, &world.wallets[order.wallet]);
        let new_key = (ware.work == Work::CreditPack).then(|| CreditKey::new(run));
        let credits_for = new_key.as_ref().map(|key| key.hash.clone());
        let marker = credits_for.clone().unwrap_or_else(|| format!("purchase{number:09}x"));
        let (input, expected_output) = order.work(&marker, number);
        let mut purchase = Purchase {
            marker,
            buyer: Buyer::Wallet(wallet.address.clone()),
            seller: ware.seller.to_owned(),
            service: ware.service.clone(),
            provider: ware.offer.as_ref().map(|offer| offer.provider.clone()),
            credits_for,
            price: ware.price,
            upfront: ware.upfront,
            input: input.clone(),
            expected_output,
            told: Vec::new(),
            was_called_free: false,
        };
        run.count("purchases tried");

        let funded_key = self.funded_key.lock().clone().filter(|_| order.prefers_credits);
        if let Some((offer, key)) = ware.offer.as_ref().zip(funded_key) {
            (purchase.buyer, purchase.price) =
                (Buyer::Credits(key.hash.clone()), offer.credit_price);
            self.purchases.lock().push(purchase);
            let call = CreditCall::new(key, &offer.credit_call_url, ware.base_url(), input);
            self.credit_calls.lock().push(call.clone());
            return Ok(call.make(run, self).await);
        }
        self.credit_keys.lock().extend(new_key.clone());
        let view = match order.client {
            Client::StellarPay => wallet.pay(run, &order, &input).await?,
            Client::Bridge => match wallet.bridge.buy(run, &order, &input).await? {
                Said::Ending(view) => Some(view),
                said => {
                    purchase.was_called_free = said == Said::NothingWasPaid;
                    None
                }
            },
            Client::PlainX402 => {
                // The devnet may be killed under the faucet.
                let Ok(account) = world.chain.strangers_account().await else { return Ok(false) };
                purchase.buyer = Buyer::Plain(account.address.clone());
                self.purchases.lock().push(purchase);
                return Ok(PlainCall::make(world, &account, &order, &input, self).await);
            }
        };
        self.purchases.lock().push(purchase);
        if let Some(view) = &view {
            self.hear(run, view);
            if new_key.is_some() && view["status"] == "succeeded" {
                *self.funded_key.lock() = new_key;
            }
        }
        Ok(view.is_some())
    }

    pub fn hear(&self, run: &Run, view: &Value) {
        let Some(job) = view["jobId"].as_str() else { return };
        let mut told = self.told.lock();
        let told = told.entry(job.to_owned()).or_default();
        if view["charged"] == true && !told.iter().any(|told| told.view["charged"] == true) {
            let is_on_chain = view["payment"]["transaction"].is_string();
            run.count(if is_on_chain { PAID_JOBS } else { "jobs paid with credits" });
        }
        told.push(Told { at_ms: run.now_ms(), view: view.clone() });
    }

    pub fn has_output(&self, job: &str) -> bool {
        let told = self.told.lock();
        told.get(job).into_iter().flatten().any(|told| told.view["status"] == "succeeded")
    }

    /// Whether a buyer has seen the job end, and learnt what it cost.
    pub fn is_settled(&self, job: &str) -> bool {
        let told = self.told.lock();
        told.get(job).and_then(|told| told.last()).is_some_and(|told| is_settled(&told.view))
    }

    /// Gives each purchase what was told of the jobs that were requested with its input.
    pub fn file(self, run: &Run) {
        let (mut purchases, mut told) = (self.purchases.into_inner(), self.told.into_inner());
        let inputs = purchases.iter().map(|purchase| purchase.input.to_string());
        let by_input: HashMap<_, _> = inputs.zip(0..).collect();
        let mut evidence = run.evidence.lock();
        for exchange in evidence.exchanges.iter().filter(|exchange| !exchange.replayed) {
            if let (Some(&number), Some(job)) = (by_input.get(&exchange.input), &exchange.job_id) {
                let purchase: &mut Purchase = &mut purchases[number];
                purchase.told.extend(told.remove(job).into_iter().flatten());
            }
        }
        evidence.purchases = purchases;
    }
}

fn is_settled(view: &Value) -> bool {
    (view["status"] == "succeeded" || view["status"] == "failed") && view["charged"].is_boolean()
}
