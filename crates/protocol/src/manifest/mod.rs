//! The manifest: what a provider sells, at what price, and who is paid (§2–§4).

mod rules;
mod service;
mod urls;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use serde_with::skip_serializing_none;

pub use rules::{check, prepare};
pub use service::{Capacity, Example, Price, Service};
pub use urls::Mode;

pub use crate::finding::{Finding, Findings, Severity};
use crate::wire::{integer, optional_integer};
use crate::x402::{self, ExactTerms, PaymentRequirements};
use crate::{Address, JobId, Network, STANDARD, json};

/// Where a manifest usually lives (M2).
pub const DEFAULT_PATH: &str = "/.well-known/stellar-agent-services.json";
/// The largest manifest, in bytes (M3).
pub const MAX_BYTES: usize = 256 * 1024;
/// The most services in one manifest.
pub const MAX_SERVICES: usize = 25;
/// The size limit of an input when a service states none, in bytes.
pub const DEFAULT_MAX_INPUT_BYTES: usize = 1024 * 1024;
/// How long a finished job stays readable when the manifest does not say (J15).
pub const DEFAULT_RETENTION_SECONDS: u64 = 86_400;

const ONE_LINE: &str = r"^[^\u0000-\u001F\u007F]*$";
const PARAGRAPHS: &str = r"^[^\u0000-\u0008\u000B-\u001F\u007F]*$";
const LINK: &str = r"^https://[^\s/?#@]+([/?#]\S*)?$";

/// A provider's offer: its services, their prices, and who is paid.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    /// The standard and its major version (M8).
    #[schemars(extend("const" = STANDARD))]
    pub standard: String,
    /// Who sells.
    pub provider: ProviderInfo,
    /// Where the job endpoints are: on the manifest's origin, with no final slash (M5).
    #[schemars(length(max = 300), pattern(r"^https://[^\s/?#@]+(/[^\s/?#]+)*$"))]
    pub base_url: String,
    /// How to pay.
    pub payment: PaymentTerms,
    /// How jobs are kept.
    pub jobs: Option<JobPolicy>,
    /// What is sold.
    #[schemars(length(min = 1, max = MAX_SERVICES))]
    pub services: Vec<Service>,
    /// Anything else, under reverse-DNS keys (X1).
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub extensions: Map<String, Value>,
}

/// Who sells.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderInfo {
    /// The provider's name.
    #[schemars(length(min = 1, max = 120), pattern(ONE_LINE))]
    pub name: String,
    /// What the provider does.
    #[schemars(length(max = 500), pattern(PARAGRAPHS))]
    pub description: Option<String>,
    /// Its home page.
    #[schemars(length(max = 300), pattern(LINK))]
    pub homepage: Option<String>,
    /// Its id in the Stellar 8004 identity registry (I2).
    #[serde(default, deserialize_with = "optional_integer")]
    pub agent_id: Option<u32>,
    /// Its terms of service.
    #[schemars(length(max = 300), pattern(LINK))]
    pub terms_url: Option<String>,
    /// What it says it does with inputs.
    pub data_use: Option<DataUse>,
}

/// What a provider says it does with inputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DataUse {
    /// Whether it keeps them.
    pub stores_inputs: bool,
    /// Whether it trains models on them.
    pub trains_on_inputs: bool,
}

/// How to pay.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PaymentTerms {
    /// The payment protocol.
    #[schemars(extend("const" = "x402"))]
    pub protocol: String,
    /// Its version.
    #[serde(deserialize_with = "integer")]
    #[schemars(extend("const" = x402::VERSION))]
    pub x402_version: u32,
    /// The one way to pay (P1).
    pub accepts: [PaymentOption; 1],
}

/// An x402 payment requirement without its amount, which each service sets.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = require_usdc_without_amount)]
pub struct PaymentOption {
    /// The payment scheme.
    #[schemars(extend("const" = x402::EXACT))]
    pub scheme: String,
    /// The network.
    pub network: Network,
    /// That network's USDC contract.
    pub asset: Address,
    /// Who is paid.
    pub pay_to: Address,
    /// About how long a signed payment stays valid.
    #[serde(deserialize_with = "integer")]
    #[schemars(range(min = 30, max = 300))]
    pub max_timeout_seconds: u32,
    /// Terms that belong to the scheme.
    #[schemars(schema_with = "sponsored_fees")]
    pub extra: Map<String, Value>,
}

fn require_usdc_without_amount(schema: &mut Schema) {
    let usdc_by_network = Network::ALL.map(|network| {
        json!({
            "if": { "properties": { "network": { "const": network } }, "required": ["network"] },
            "then": { "properties": { "asset": { "const": network.usdc() } } },
        })
    });
    schema.insert("allOf".to_owned(), json!(usdc_by_network));
    schema.ensure_object()["properties"]["amount"] = json!(false);
}

fn sponsored_fees(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "properties": { x402::ARE_FEES_SPONSORED: { "const": true } },
        "required": [x402::ARE_FEES_SPONSORED],
    })
}

/// How jobs are kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JobPolicy {
    /// How long a finished job stays readable (J15).
    #[serde(deserialize_with = "integer")]
    #[schemars(range(min = 3600))]
    pub retention_seconds: u64,
}

impl Default for JobPolicy {
    fn default() -> Self {
        Self { retention_seconds: DEFAULT_RETENTION_SECONDS }
    }
}

impl Manifest {
    /// A manifest with only the required fields. [`check`](Self::check) it before serving it.
    pub fn new(
        provider: ProviderInfo,
        base_url: impl Into<String>,
        payment: PaymentOption,
        services: Vec<Service>,
    ) -> Self {
        Self {
            standard: STANDARD.to_owned(),
            provider,
            base_url: base_url.into(),
            payment: payment.into(),
            jobs: None,
            services,
            extensions: Map::new(),
        }
    }

    /// Reads the body that was served from `manifest_url`, and applies every rule.
    ///
    /// Unknown fields are dropped. A manifest's hash covers them, so take it from the document:
    /// [`json::parse`], then [`json::canonical_hash`].
    pub fn read(bytes: &[u8], manifest_url: &str, mode: Mode) -> Result<Self, Findings> {
        let document = parse(bytes)?;
        check(&document, manifest_url, mode).into_result()?;
        Self::deserialize(document).map_err(|error| Findings::failure("M9", "", error.to_string()))
    }

    /// What a reader would find if this were served, as compact JSON, from `manifest_url`.
    pub fn check(&self, manifest_url: &str, mode: Mode) -> Findings {
        match parse(json!(self).to_string().as_bytes()) {
            Ok(document) => check(&document, manifest_url, mode),
            Err(findings) => findings,
        }
    }

    /// The service called `name`.
    pub fn service(&self, name: &str) -> Option<&Service> {
        self.services.iter().find(|service| service.name == name)
    }

    /// The one way to pay.
    pub fn payment_option(&self) -> &PaymentOption {
        &self.payment.accepts[0]
    }

    /// How long a finished job stays readable (J15).
    pub fn retention_seconds(&self) -> u64 {
        self.jobs.unwrap_or_default().retention_seconds
    }

    /// Where to `POST` an input for the service called `name`.
    pub fn create_job_url(&self, name: &str) -> String {
        format!("{}/services/{name}/jobs", self.base_url)
    }

    /// Where to `GET` a job's status.
    pub fn job_url(&self, job: JobId) -> String {
        format!("{}/jobs/{job}", self.base_url)
    }

    /// Where to `GET` a job with its output.
    pub fn result_url(&self, job: JobId) -> String {
        format!("{}/result", self.job_url(job))
    }

    /// What one job of `service` costs, and who is paid.
    pub fn terms(&self, service: &Service) -> ExactTerms {
        let &PaymentOption { network, asset, pay_to, max_timeout_seconds, .. } =
            self.payment_option();
        ExactTerms { network, asset, pay_to, amount: service.price.amount, max_timeout_seconds }
    }

    /// The entry that a challenge for `service` must hold (P4).
    pub fn requirements(&self, service: &Service) -> PaymentRequirements {
        PaymentRequirements {
            extra: self.payment_option().extra.clone(),
            ..self.terms(service).into()
        }
    }
}

/// Reads a manifest's body as a document to [`check`] and to hash (M3).
pub fn parse(bytes: &[u8]) -> Result<Value, Findings> {
    if bytes.len() > MAX_BYTES {
        let message = format!("the manifest is {} bytes; the limit is {MAX_BYTES}", bytes.len());
        return Err(Findings::failure("M3", "", message));
    }
    json::parse(bytes)
        .map_err(|error| Findings::failure("M3", error.pointer(), error.kind().to_string()))
}

impl ProviderInfo {
    /// A provider of which only the name is known.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

impl PaymentOption {
    /// USDC on `network`, paid to `pay_to`, with the fees paid by the facilitator.
    pub fn new(network: Network, pay_to: Address, max_timeout_seconds: u32) -> Self {
        Self {
            scheme: x402::EXACT.to_owned(),
            network,
            asset: network.usdc(),
            pay_to,
            max_timeout_seconds,
            extra: x402::sponsored_fees(),
        }
    }
}

impl From<PaymentOption> for PaymentTerms {
    fn from(option: PaymentOption) -> Self {
        Self { protocol: "x402".to_owned(), x402_version: x402::VERSION, accepts: [option] }
    }
}
