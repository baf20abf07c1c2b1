//! The config as it is written. The doc comments are what an editor shows.

use std::{collections::BTreeMap, num::NonZeroU32};

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;
use stellar_agent_protocol::{Charge, Network, manifest::Example};

use crate::upstream::UpstreamConfig;

/// The JSON Schema of the config, for editors.
pub fn json_schema() -> Value {
    SchemaSettings::draft2020_12().into_generator().into_root_schema_for::<GatewayConfig>().into()
}

/// What a gateway sells, and who is paid. Relative paths start at this file.
#[skip_serializing_none]
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct GatewayConfig {
    /// Where an editor finds this schema.
    #[serde(rename = "$schema")]
    pub schema: Option<String>,
    /// The public HTTPS address at which buyers reach the gateway, or `env:NAME`.
    pub base_url: String,
    /// The Stellar network.
    pub network: Network,
    /// The `G…` or `C…` address that is paid, or `env:NAME`.
    pub pay_to: String,
    /// The URL of the x402 facilitator, or `env:NAME`.
    pub facilitator: String,
    /// Headers for every facilitator call. A value may be `env:NAME`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub facilitator_headers: BTreeMap<String, String>,
    /// Who sells.
    pub provider: ProviderConfig,
    /// The Stellar RPC that confirms payments, or `env:NAME`. Several, separated by commas, fail
    /// over. Default: `STELLAR_RPC_URL`, else testnet's public one.
    pub rpc_url: Option<String>,
    /// A SQLite path, a `postgres://` URL, `memory`, or `env:NAME`. Everything that sells to one
    /// `payTo` must share one store. Default `./jobs.sqlite`.
    pub store: Option<String>,
    /// A folder or `s3://bucket/prefix` for binary answers, or `env:NAME`. Default: a folder beside
    /// the SQLite file.
    pub files: Option<String>,
    /// Tells this gateway's jobs from others in the store. Default: the provider's name.
    pub id: Option<String>,
    /// Where to listen.
    pub listen: Option<ListenConfig>,
    /// How long a signed payment stays valid. Default 60.
    #[schemars(range(min = 30, max = 300))]
    pub max_timeout_seconds: Option<u32>,
    /// How long a payment is offered to the facilitator. Default: `maxTimeoutSeconds` + 30.
    pub settle_timeout_seconds: Option<NonZeroU32>,
    /// How long a finished job stays readable. Default 86400.
    #[schemars(range(min = 3600))]
    pub retention_seconds: Option<u32>,
    /// Serves the manifest at this path instead of the well-known one.
    pub manifest_path: Option<String>,
    /// How long a new job's request waits for the result before it answers 202. Default 30.
    #[schemars(range(max = 30))]
    pub hold_seconds: Option<u32>,
    /// If false, other gateways on the same store call the upstream. Default true.
    pub run_queued_jobs: Option<bool>,
    /// How long after a crash this gateway's jobs are taken over. Default 30.
    pub lease_seconds: Option<NonZeroU32>,
    /// Answers 429 to a caller that creates jobs too often. Default: no limit.
    pub rate_limit: Option<RateLimitConfig>,
    /// Whether to serve `/openapi.json` and `/llms.txt`. Default true.
    pub discovery_documents: Option<bool>,
    /// True uses a running local devnet if no RPC is named. False refuses a loopback `http://`
    /// base URL.
    pub dev: Option<bool>,
    /// What is sold.
    #[schemars(length(min = 1, max = 25))]
    pub services: Vec<ServiceConfig>,
}

/// Who sells.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct ProviderConfig {
    /// The provider's name.
    #[schemars(length(min = 1, max = 120))]
    pub name: String,
    /// What the provider does.
    #[schemars(length(max = 500))]
    pub description: Option<String>,
    /// Its HTTPS home page.
    pub homepage: Option<String>,
    /// Its id in the Stellar 8004 registry. `provider-kit register` fills it in.
    pub agent_id: Option<AgentIdConfig>,
    /// The HTTPS address of its terms of service.
    pub terms_url: Option<String>,
    /// What it does with inputs.
    pub data_use: Option<DataUseConfig>,
}

/// An agent id, or where to find it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a whole number or \"env:NAME\"")]
pub enum AgentIdConfig {
    /// The id.
    Number(u32),
    /// `env:NAME`. While that is not set, the provider counts as not registered.
    Text(String),
}

/// What a provider does with inputs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct DataUseConfig {
    /// Whether it keeps them.
    pub stores_inputs: bool,
    /// Whether it trains models on them.
    pub trains_on_inputs: bool,
}

/// Where to listen.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with host and port")]
pub struct ListenConfig {
    /// Default `0.0.0.0`.
    pub host: Option<String>,
    /// Default 8787. The variable `PORT` wins.
    pub port: Option<u16>,
}

/// How often one caller may create a job. A paid call takes two requests.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct RateLimitConfig {
    /// Requests allowed in a window.
    pub requests: NonZeroU32,
    /// The window.
    pub window_seconds: NonZeroU32,
    /// The header in which your own proxy names the caller, such as `X-Forwarded-For`.
    pub key_header: Option<String>,
}

/// One operation for sale.
#[skip_serializing_none]
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct ServiceConfig {
    /// Its name in URLs and as a tool.
    #[schemars(pattern("^[a-z0-9][a-z0-9_-]{0,63}$"))]
    pub name: String,
    /// Its name for people.
    pub title: Option<String>,
    /// What it does and when to use it. Agents choose by this text.
    #[schemars(length(min = 1, max = 1000))]
    pub description: String,
    /// USDC for one job, as a string such as "0.01".
    pub price: String,
    /// `upfront` (the default) charges before the work, `on-success` after it.
    pub charge: Option<Charge>,
    /// How long a job usually takes. An `on-success` service must say.
    pub expected_duration_seconds: Option<NonZeroU32>,
    /// Fails a job that takes longer. Default: twice the expected duration but at least 10, else 600.
    pub timeout_seconds: Option<NonZeroU32>,
    /// The JSON Schema of a job's input.
    pub input_schema: SchemaSource,
    /// The JSON Schema of a job's output.
    pub output_schema: SchemaSource,
    /// Up to five sample jobs, which pass both schemas.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<Example>,
    /// Up to ten lowercase search words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The largest input. Default 1 MiB; at most 10 MiB.
    pub max_input_bytes: Option<usize>,
    /// How many jobs run at once, and how many wait.
    pub capacity: Option<CapacityConfig>,
    /// The API call that does the work.
    pub upstream: UpstreamConfig,
}

/// A JSON Schema 2020-12, or where to find it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a JSON Schema object, or the path of a file that holds one"
)]
pub enum SchemaSource {
    /// The path of a file.
    File(String),
    /// The schema itself.
    Inline(Map<String, Value>),
}

/// How many jobs run at once, and how many wait.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct CapacityConfig {
    /// Jobs that run at once. Default 4.
    pub concurrency: Option<NonZeroU32>,
    /// Jobs that may wait. Default 100.
    pub max_queued: Option<u32>,
    /// The longest expected wait with which a job is still taken. Default 60.
    pub max_queue_wait_seconds: Option<u32>,
}
