//! One entry of a manifest's `services` (§3).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use super::{DEFAULT_MAX_INPUT_BYTES, ONE_LINE, PARAGRAPHS};
use crate::wire::{integer, optional_integer};
use crate::{Amount, Charge, documents};

/// One thing for sale.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend(
    "if" = { "properties": { "charge": { "const": Charge::OnSuccess } }, "required": ["charge"] },
    "then" = { "required": ["expectedDurationSeconds"] },
))]
pub struct Service {
    /// Its name in URLs and as a tool, unique in the manifest (M7).
    #[schemars(pattern("^[a-z0-9][a-z0-9_-]{0,63}$"))]
    pub name: String,
    /// Its name for people.
    #[schemars(length(min = 1, max = 120), pattern(ONE_LINE))]
    pub title: Option<String>,
    /// What it does and when to use it.
    #[schemars(length(min = 1, max = 1000), pattern(PARAGRAPHS))]
    pub description: String,
    /// The price of one job.
    pub price: Price,
    /// When the price is taken.
    #[serde(default)]
    pub charge: Charge,
    /// How long a job usually takes. An on-success service must say.
    #[serde(default, deserialize_with = "optional_integer")]
    #[schemars(range(min = 1))]
    pub expected_duration_seconds: Option<u64>,
    /// The JSON Schema of a job's input.
    #[schemars(schema_with = "documents::service_schema")]
    pub input_schema: Value,
    /// The JSON Schema of a job's output.
    #[schemars(schema_with = "documents::service_schema")]
    pub output_schema: Value,
    /// Sample jobs, which pass both schemas (S9).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 5))]
    pub examples: Vec<Example>,
    /// The size limit of an input; 1 MiB if absent.
    #[serde(default, deserialize_with = "optional_integer")]
    #[schemars(range(min = 1, max = 10_485_760))]
    pub max_input_bytes: Option<usize>,
    /// Words to find it by.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10), inner(pattern("^[a-z0-9-]{1,32}$")), extend("uniqueItems" = true))]
    pub tags: Vec<String>,
    /// How much it takes on at once.
    pub capacity: Option<Capacity>,
    /// Anything else, under reverse-DNS keys (X1).
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub extensions: Map<String, Value>,
}

/// The price of one job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Price {
    /// USDC in base units: 100000 is 0.01 USDC.
    pub amount: Amount,
}

/// A sample job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Example {
    /// What is sent.
    pub input: Value,
    /// What comes back.
    pub output: Value,
}

/// How much a service takes on at once (§5.8).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Capacity {
    /// How many jobs run at once.
    #[serde(deserialize_with = "integer")]
    #[schemars(range(min = 1))]
    pub concurrency: u64,
    /// The longest that an accepted job is expected to wait; 0 means no queue.
    #[serde(deserialize_with = "integer")]
    pub max_queue_wait_seconds: u64,
}

impl Service {
    /// An `upfront` service with only the required fields.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        price: Amount,
        input_schema: Value,
        output_schema: Value,
    ) -> Self {
        Self {
            name: name.into(),
            title: None,
            description: description.into(),
            price: Price { amount: price },
            charge: Charge::default(),
            expected_duration_seconds: None,
            input_schema,
            output_schema,
            examples: Vec::new(),
            max_input_bytes: None,
            tags: Vec::new(),
            capacity: None,
            extensions: Map::new(),
        }
    }

    /// The size limit of an input, in bytes.
    pub fn input_limit(&self) -> usize {
        self.max_input_bytes.unwrap_or(DEFAULT_MAX_INPUT_BYTES)
    }
}
