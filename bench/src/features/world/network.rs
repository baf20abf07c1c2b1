//! A world's provider network: its providers, its credits and what they earn.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use stellar_agent_protocol::Digest;
use stellar_agent_transport::{Bytes, http::Request};

use super::{World, many, new_job};
use crate::features::{inputs::*, probe::Timed};

/// The provider that has made the sales in the books.
pub const EARNER: &str = "provider-0";
/// A provider's share of a call is 0.0014 USDC.
const CALLS_FOR_A_CENT: usize = 8;

impl World<'_> {
    pub(super) async fn start_network(&mut self, inputs: &mut Inputs) -> Result<()> {
        self.write("network.json", &json!({ "payouts": { "sweep_min_minor": 1 } }))?;
        let serve = "provider-network serve --config network.json --source env:KEY --dev --json";
        self.network = self.serve(&format!("{serve} --port 0"), "listening").await?;
        let count = self.count(PROVIDERS).max(self.count(PAYEES));
        let ids: Vec<_> = (0..count).map(|number| format!("provider-{number}")).collect();
        let applications = ids.iter().map(|id| (id, self.application(id, inputs)));
        many(applications.map(async |(id, application)| {
            self.operate("register", &application).await?;
            self.activate(id).await
        }))
        .await?;

        let catalog = self.get(&self.network, "/v1/catalog").await?.json()?;
        let offers = catalog["provider_offers"].as_array().context("there are no offers")?;
        let url = |id: &String| {
            let offer = offers.iter().find(|offer| offer["provider_id"] == *id)?;
            Some(offer["credit_call_url"].as_str()?.to_owned())
        };
        self.credit_urls =
            ids.iter().map(url).collect::<Option<_>>().context("an offer is missing")?;
        self.top_up().await?;
        many((0..self.count(CALLS)).map(|_| self.spend_credits("{}".into()))).await?;
        self.write("job.json", &self.spend_credits(self.input_text.clone()).await?.json()?)?;
        let keys = self.get(&self.network, "/.well-known/delivery-receipt-keys").await?;
        self.write("keys.json", &keys.json()?)
    }

    /// With one offer, whose tool is named as the provider is.
    pub fn application(&self, id: &str, inputs: &mut Inputs) -> Value {
        json!({
            "provider_id": id,
            "endpoint_url": format!("{}/execute", self.upstream),
            "tool_names": [id],
            "payout_address": self.payout_address,
            "offers": [{
                "tool_name": id,
                "title": format!("Sorts {}", inputs.word()),
                "description": inputs.sentence(),
                "price_usd": "0.002",
                "input_schema": inputs.schema(0),
            }],
        })
    }

    pub async fn operate(&self, path: &str, body: &Value) -> Result<Timed> {
        let url = format!("{}/v1/provider-network/{path}", self.network);
        self.send(Request::post(url), body.to_string().into()).await
    }

    pub async fn activate(&self, id: &str) -> Result<Timed> {
        self.operate(&format!("providers/{id}/status"), &json!({ "status": "active" })).await
    }

    pub async fn remove(&self, id: &str) -> Result<Timed> {
        self.operate(&format!("providers/{id}/remove"), &json!({})).await
    }

    /// Buys the largest pack.
    pub async fn buy_credits(&self, key_hash: Digest) -> Result<Timed> {
        let pack = format!("{}/v1/credits/packs/services/credits-100000/jobs", self.network);
        self.buy(&pack, json!({ "key_hash": key_hash }).to_string().into()).await
    }

    pub async fn top_up(&self) -> Result<Timed> {
        self.buy_credits(Digest::of(self.secret.expose())).await
    }

    /// [`EARNER`]'s offer, for x402.
    pub fn offer_url(&self) -> String {
        self.credit_urls[0].replace("/v1/credits/calls/", "/p/")
    }

    /// On [`EARNER`]'s offer.
    pub async fn spend_credits(&self, input: Bytes) -> Result<Timed> {
        self.send(new_job(&self.credit_urls[0]), input).await
    }

    /// Has each of the first `providers` earn a cent.
    pub async fn earn(&self, providers: usize) -> Result<()> {
        self.top_up().await?;
        let urls = self.credit_urls[..providers].iter().flat_map(|url| [url; CALLS_FOR_A_CENT]);
        many(urls.map(|url| self.send(new_job(url), "{}".into()))).await.map(drop)
    }
}
