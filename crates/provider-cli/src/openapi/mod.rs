//! What an OpenAPI 3.0 or 3.1 document has for sale. Nothing here does I/O.

mod document;
mod neighbours;
mod offer;
mod request;
mod response;
mod schema;
mod security;
mod text;
mod yaml;

use std::collections::HashMap;

pub(crate) use self::offer::MAX_EXAMPLE_BYTES;
pub use document::Document;
use document::members;
pub use offer::Offer;
pub use security::Credential;
use serde::Serialize;
use serde_json::Value;
use stellar_agent_protocol::manifest::{self, MAX_SERVICES};
use url::Url;

/// What is left of a manifest for its services, after the provider and the payment terms.
const MAX_SERVICE_BYTES: usize = manifest::MAX_BYTES - 8 * 1024;
/// Operations that are converted before the rest are given up on. It bounds the time taken.
const MAX_ATTEMPTS: usize = 500;
const METHODS: [&str; 8] = ["post", "get", "put", "patch", "delete", "head", "options", "trace"];
const PROBES: [&str; 8] =
    ["health", "healthz", "healthcheck", "livez", "readyz", "ready", "ping", "metrics"];

/// Why an operation cannot be sold, as words that follow its name.
type Reason = String;

/// The operations that the operator named, each by service name or `operationId`.
#[derive(Debug, Default)]
pub struct Choice {
    /// If any, the only ones to sell.
    pub only: Vec<String>,
    /// Sold although they would be held back.
    pub include: Vec<String>,
}

/// An operation that is not sold.
#[derive(Debug, Serialize)]
pub struct Skipped {
    pub name: String,
    /// Its method and path.
    pub operation: String,
    pub reason: String,
}

/// Every operation of a document, sold or skipped.
#[derive(Debug, Default)]
pub struct Api {
    pub title: String,
    pub description: String,
    pub server: Option<Url>,
    pub offers: Vec<Offer>,
    pub skipped: Vec<Skipped>,
}

struct Operation<'a> {
    name: String,
    method: &'static str,
    path: &'a str,
    /// What the operations of this path share.
    item: &'a Value,
    fields: &'a Value,
}

impl Api {
    /// Reads `document`, which came from `base`. The error is a chosen name that it lacks.
    pub fn read(document: &Document, base: &Url, choice: &Choice) -> Result<Self, String> {
        let root = document.root();
        let info = |key: &str| root["info"][key].as_str().unwrap_or_default();
        let mut api = Self {
            title: text::line(info("title"), 120),
            description: text::paragraphs(info("description"), 500),
            server: document::server(root, base),
            ..Self::default()
        };
        let mut operations = operations(document, &mut api.skipped);
        let mut chosen = choice.only.iter().chain(&choice.include);
        if let Some(unknown) =
            chosen.find(|name| !operations.iter().any(|found| found.is_called(name)))
        {
            return Err(unknown.clone());
        }

        operations.sort_by_key(|operation| !operation.is_chosen(choice));
        let (mut room, mut attempts) = (MAX_SERVICE_BYTES, 0);
        for operation in operations {
            let offer = operation.is_wanted(choice).and_then(|()| {
                attempts += 1;
                if api.offers.len() == MAX_SERVICES || attempts > MAX_ATTEMPTS {
                    return Err(format!(
                        "is past the limit of {MAX_SERVICES} services; pick with --only"
                    ));
                }
                let offer = Offer::of(document, &operation, base)?;
                room = room
                    .checked_sub(offer.manifest_bytes())
                    .ok_or("does not fit in the manifest; pick with --only")?;
                Ok(offer)
            });
            match offer {
                Ok(offer) => api.offers.push(offer),
                Err(reason) => {
                    let route = operation.route();
                    api.skipped.push(Skipped { name: operation.name, operation: route, reason });
                }
            }
        }
        Ok(api)
    }
}

/// Every operation, each with a name of its own that no choice changes.
fn operations<'a>(document: &'a Document, skipped: &mut Vec<Skipped>) -> Vec<Operation<'a>> {
    let mut found = Vec::new();
    let mut uses = HashMap::new();
    let mut skip = |operation: &str, reason| {
        skipped.push(Skipped {
            name: String::new(),
            operation: text::line(operation, 200),
            reason,
        });
    };
    for (path, item) in members(&document.root()["paths"]).filter(|(key, _)| !key.starts_with("x-"))
    {
        let Ok(item) = document.follow(item).map_err(|reason| skip(path, reason)) else { continue };
        for method in METHODS {
            let Some(fields) = item.get(method) else { continue };
            let mut name = text::service_name(fields["operationId"].as_str(), method, path);
            let count = uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *count > 1 {
                // No slug has an underscore, so this name is free.
                name = format!("{name}_{count}");
            }
            found.push(Operation { name, method, path, item, fields });
        }
    }
    for (name, _) in members(&document.root()["webhooks"]) {
        skip(name, "is a webhook: the API makes this call, and does not answer it".to_owned());
    }
    found
}

impl Operation<'_> {
    fn route(&self) -> String {
        text::line(&format!("{} {}", self.method.to_uppercase(), self.path), 200)
    }

    fn is_called(&self, name: &str) -> bool {
        self.name == name || self.fields["operationId"] == name
    }

    fn is_chosen(&self, choice: &Choice) -> bool {
        choice.only.iter().chain(&choice.include).any(|name| self.is_called(name))
    }

    fn is_probe(&self) -> bool {
        let last = self.path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        self.method == "get" && PROBES.contains(&last) && !self.path.contains('{')
    }

    fn is_wanted(&self, choice: &Choice) -> Result<(), Reason> {
        let held_back = match self.method {
            "head" | "options" | "trace" => return Err("has no result to sell".to_owned()),
            _ if self.is_chosen(choice) => return Ok(()),
            _ if !choice.only.is_empty() => return Err("is not named by --only".to_owned()),
            _ if self.fields["deprecated"] == true => "is deprecated",
            _ if self.fields["x-internal"] == true => "is marked internal",
            _ if self.is_probe() => "is for monitoring",
            "put" | "patch" | "delete" => "would let any buyer change or delete your data",
            _ => return Ok(()),
        };
        Err(format!("{held_back}; to sell it, add --include {}", self.name))
    }
}
