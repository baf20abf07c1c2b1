//! The validation request.

use std::sync::LazyLock;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Document;
use crate::wire::{integer, time_schema};
use crate::{AccountId, Network, STANDARD, documents, schema::Schema};

const TYPE: &str = "validation-request";

/// An owner's request that a verifier check its provider.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValidationRequest {
    /// The standard to check against.
    #[schemars(extend("const" = STANDARD))]
    pub standard: String,
    /// The kind of document.
    #[serde(rename = "type")]
    #[schemars(extend("const" = TYPE))]
    pub kind: String,
    /// The provider's id in the Stellar 8004 identity registry.
    #[serde(deserialize_with = "integer")]
    pub agent_id: u32,
    /// The network of that registry.
    pub network: Network,
    /// The manifest to check.
    pub manifest: RequestedManifest,
    /// The only account that may answer.
    pub validator: AccountId,
    /// When the request was made. It gives each request a hash of its own.
    #[schemars(schema_with = "time_schema")]
    pub requested_at: Timestamp,
}

/// The manifest that a request is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RequestedManifest {
    /// The URL that the agent's registration lists (I1).
    #[schemars(length(max = 2048), pattern(r"^https://\S+$"))]
    pub url: String,
}

impl ValidationRequest {
    /// Asks `validator` to check the manifest of the agent `agent_id`.
    pub fn new(
        agent_id: u32,
        network: Network,
        manifest_url: impl Into<String>,
        validator: AccountId,
        requested_at: Timestamp,
    ) -> Self {
        Self {
            standard: STANDARD.to_owned(),
            kind: TYPE.to_owned(),
            agent_id,
            network,
            manifest: RequestedManifest { url: manifest_url.into() },
            validator,
            requested_at,
        }
    }
}

impl Document for ValidationRequest {
    fn schema() -> &'static Schema {
        static SCHEMA: LazyLock<Schema> = LazyLock::new(documents::compiled::<ValidationRequest>);
        &SCHEMA
    }
}
