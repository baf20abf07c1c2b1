//! `GET /v1/catalog`.

use axum::{extract::State, response::IntoResponse};
use bytes::Bytes;
use http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, CONTENT_TYPE};
use serde::Serialize;
use stellar_agent_protocol::Amount;
use stellar_agent_transport::off_runtime;

use super::Item;
use crate::{Network, credits, routing::Capability, usd};

#[derive(Serialize)]
struct Catalog<'a> {
    ok: bool,
    name: &'a str,
    network: &'a str,
    asset: &'static str,
    #[serde(with = "usd")]
    min_payment_usd: Amount,
    #[serde(with = "usd")]
    credit_value_usd: Amount,
    mcp_url: String,
    entries: Vec<Row<'a>>,
    provider_offers: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    provider_id: Option<&'a str>,
    #[serde(flatten)]
    capability: &'a Capability,
    title: &'a str,
    description: Option<&'a str>,
    #[serde(with = "usd")]
    price_usd: Amount,
    #[serde(with = "usd")]
    x402_price_usd: Amount,
    price_credits: i128,
    listing_id: &'a str,
    manifest_url: String,
    service: &'a str,
    credit_call_url: String,
}

pub(super) async fn show(State(network): State<Network>) -> impl IntoResponse {
    let cached = network.shop.shelves.read().catalog.clone();
    // Thousands of rows take long enough to hold up the calls on this thread.
    let body = cached.get_or_init(|| off_runtime(move || render(&network))).await.clone();
    ([(CONTENT_TYPE, "application/json"), (ACCESS_CONTROL_ALLOW_ORIGIN, "*")], body)
}

fn render(network: &Network) -> Bytes {
    let (items, config, url) = (network.shop.items(), &network.config, &network.public_url);
    let rows = items.iter().map(|item| row(item, network));
    let (provider_offers, entries) = rows.partition(|row| row.provider_id.is_some());
    let catalog = Catalog {
        ok: true,
        name: &config.name,
        network: config.network.as_str(),
        asset: "USDC",
        min_payment_usd: config.min_payment_usd,
        credit_value_usd: config.credits.value_usd,
        mcp_url: format!("{url}{}", stellar_agent_mcp_bridge::http::PATH),
        entries,
        provider_offers,
    };
    serde_json::to_vec(&catalog).expect("the catalog is plain data").into()
}

fn row<'a>(item: &'a Item, network: &Network) -> Row<'a> {
    let public_url = &network.public_url;
    Row {
        provider_id: item.seller.as_ref().map(|seller| seller.provider_id.as_str()),
        capability: &item.capability,
        title: &item.title,
        description: item.description.as_deref(),
        price_usd: item.price,
        x402_price_usd: item.x402_price,
        price_credits: item.credit_price.units() / network.config.credits.value_usd.units(),
        listing_id: &item.listing_id,
        manifest_url: item.manifest_url(public_url),
        service: &item.service,
        credit_call_url: credits::call_url(public_url, &item.listing_id, &item.service),
    }
}
