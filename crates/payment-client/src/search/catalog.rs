//! A provider network's `GET /v1/catalog`. No I/O.

use std::collections::BTreeSet;

use serde_json::Value;
use stellar_agent_protocol::Mode;

use crate::offer::{document_url, manifest_url};

const PATH: &str = "/v1/catalog";
/// Room for [`MAX_MANIFESTS`] entries with their text.
pub(super) const MAX_BYTES: usize = 32 * 1024 * 1024;
const MAX_MANIFESTS: usize = 50_000;

/// The text is not a catalog's URL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a catalog's URL must be https://, without credentials, or http:// on this machine")]
pub struct InvalidCatalogUrl;

/// The URL of the catalog that a person means. A bare origin stands for its `/v1/catalog`.
pub fn catalog_url(text: &str) -> Result<String, InvalidCatalogUrl> {
    let text = text.trim();
    document_url(text, PATH, Mode::for_url(text)).ok_or(InvalidCatalogUrl)
}

/// The manifests that the entries of a catalog's lists name. Nothing else in it is believed: a
/// service's text and price come from its manifest.
pub(super) fn manifest_urls(body: &[u8], mode: Mode) -> Result<Vec<String>, String> {
    let body = body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body);
    let Ok(Value::Object(catalog)) = serde_json::from_slice(body) else {
        return Err("the answer is not a JSON object".to_owned());
    };
    if !catalog.values().any(Value::is_array) {
        return Err("the answer has no list of entries".to_owned());
    }
    let entries = catalog.values().filter_map(Value::as_array).flatten();
    let urls: BTreeSet<_> =
        entries.filter_map(|entry| manifest_url(entry["manifest_url"].as_str()?, mode)).collect();
    if urls.len() > MAX_MANIFESTS {
        return Err(format!("it lists more than {MAX_MANIFESTS} manifests"));
    }
    Ok(urls.into_iter().collect())
}
