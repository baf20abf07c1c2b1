//! The bridge's own tools, and their arguments.

use std::sync::LazyLock;

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use stellar_agent_protocol::JobId;

use super::Answer;
use crate::content;

const DEFAULT_LIMIT: u32 = 10;
const MAX_LIMIT: u32 = 50;

pub(super) static OWN_TOOLS: LazyLock<[Tool; 5]> = LazyLock::new(|| {
    let limit =
        json!({"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": DEFAULT_LIMIT});
    let reads = || ToolAnnotations::new().read_only(true).open_world(false);
    [
        tool(
            "find_services",
            "Searches for paid services by what they do. Free. Gives each one's price and verified \
             level, and what call_service needs.",
            json!({"query": {"type": "string", "description": "A few words."}, "limit": limit}),
            &["query"],
            reads().open_world(true),
        ),
        tool(
            "call_service",
            "Buys one call of a service that find_services gave, paying its price in USDC within \
             the wallet's limits. Without `input` it is free, and gives the service's price and \
             input schema.",
            json!({
                "manifest_url": {"type": "string", "description": "The provider's manifest URL."},
                "service": {"type": "string", "description": "The service's name."},
                "input": {"type": "object", "description": "As the service's input schema asks."},
            }),
            &["manifest_url", "service"],
            ToolAnnotations::new().read_only(false).idempotent(false).open_world(true),
        ),
        tool(
            "list_jobs",
            "Lists the wallet's latest purchases, with their state and cost. Free.",
            json!({"limit": limit}),
            &[],
            reads(),
        ),
        tool(
            "collect_job",
            "Gets the result of a job that was bought earlier, waiting a while if it is still \
             running. It never makes a new payment.",
            json!({"job_id": {"type": "string", "description": "From a call or from list_jobs."}}),
            &["job_id"],
            ToolAnnotations::new().destructive(false).idempotent(true).open_world(true),
        ),
        tool(
            "show_budget",
            "Shows the wallet's spending limits and what is left of them, in USDC. Free. Only the \
             wallet's owner can change them.",
            json!({}),
            &[],
            reads(),
        ),
    ]
});

fn tool(
    name: &'static str,
    description: &'static str,
    properties: Value,
    required: &[&str],
    hints: ToolAnnotations,
) -> Tool {
    let schema = [
        ("type", json!("object")),
        ("properties", properties),
        ("required", json!(required)),
        ("additionalProperties", json!(false)),
    ];
    let schema = JsonObject::from_iter(schema.map(|(keyword, value)| (keyword.to_owned(), value)));
    Tool::new(name, description, schema).with_annotations(hints)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FindServices {
    pub(super) query: String,
    #[serde(default)]
    pub(super) limit: Limit,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CallService {
    pub(super) manifest_url: String,
    pub(super) service: String,
    pub(super) input: Option<JsonObject>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ListJobs {
    #[serde(default)]
    pub(super) limit: Limit,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CollectJob {
    pub(super) job_id: JobId,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ShowBudget {}

#[derive(Default, Deserialize)]
#[serde(try_from = "Option<i64>")]
pub(super) struct Limit(Option<u32>);

impl Limit {
    pub(super) fn get(&self) -> u32 {
        self.0.unwrap_or(DEFAULT_LIMIT)
    }
}

impl TryFrom<Option<i64>> for Limit {
    type Error = String;

    fn try_from(asked: Option<i64>) -> Result<Self, String> {
        match asked.map(u32::try_from) {
            None => Ok(Self(None)),
            Some(Ok(limit @ 1..=MAX_LIMIT)) => Ok(Self(Some(limit))),
            Some(_) => Err(format!("expected 1 to {MAX_LIMIT}; leave it out for {DEFAULT_LIMIT}")),
        }
    }
}

pub(super) fn parse<T: DeserializeOwned>(arguments: Value) -> Answer<T> {
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        content::error(format!("The arguments do not fit this tool: {error}")).into()
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_service_can_have_one_of_these_names() {
        let names = super::OWN_TOOLS.each_ref().map(|tool| &*tool.name);
        assert_eq!(names, crate::catalog::RESERVED);
    }
}
