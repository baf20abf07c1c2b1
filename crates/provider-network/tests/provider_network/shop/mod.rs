//! Offers and catalog entries, as buyers meet them.

mod mcp;
mod selling;
mod verified;

use serde_json::{Value, json};
use stellar_agent_provider_network::config::CatalogEntry;

use crate::world::Node;

fn entry(entry: Value) -> CatalogEntry {
    serde_json::from_value(entry).unwrap()
}

fn offer_at(tool: &str, price_usd: &str) -> Value {
    json!({ "offers": [{ "tool_name": tool, "title": tool, "price_usd": price_usd }] })
}

async fn offers(node: &Node) -> Vec<Value> {
    serde_json::from_value(node.get("/v1/catalog", None).await.ok()["provider_offers"].take())
        .unwrap()
}

fn text<'a>(row: &'a Value, key: &str) -> &'a str {
    row[key].as_str().unwrap()
}
