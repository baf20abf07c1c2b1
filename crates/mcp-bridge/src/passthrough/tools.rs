//! The tools as a paying caller sees them. No I/O.

use std::sync::Arc;

use rmcp::model::{JsonObject, Tool, ToolAnnotations, object};
use serde_json::{Value, json};

use crate::Listed;

pub(super) const COLLECT: &str = "collect_job";

pub(super) fn paid(listed: &Listed) -> Tool {
    let mut tool = listed.tool.clone();
    tool.output_schema = output_schema(listed).map(Arc::new);
    tool
}

pub(super) fn collect() -> Tool {
    let description = "Free. Gets the result of a paid call that handed back a ticket, and waits \
        a while if its job is still running.";
    let input = json!({
        "type": "object",
        "properties": { "ticket": { "type": "string", "description": "From the unfinished call" } },
        "required": ["ticket"],
        "additionalProperties": false,
    });
    let hints = ToolAnnotations::new().read_only(true).idempotent(true).open_world(true);
    Tool::new(COLLECT, description, object(input)).with_annotations(hints)
}

pub(super) fn output_schema(listed: &Listed) -> Option<JsonObject> {
    or_challenge(listed.tool.output_schema.as_deref()?)
}

/// Clients hold even an error's structured content to the output schema, so it must admit a
/// challenge. None if nesting the schema would change what its references mean.
fn or_challenge(output: &JsonObject) -> Option<JsonObject> {
    if !survives_nesting(output) {
        return None;
    }
    let mut output = output.clone();
    let hoisted = ["$schema", "$defs"].into_iter().filter_map(|key| output.remove_entry(key));
    let mut schema: JsonObject = hoisted.collect();
    let challenge = json!({
        "type": "object",
        "description": "An x402 challenge: the call has to be paid for",
        "required": ["x402Version", "accepts"],
    });
    schema.extend(object(json!({ "type": "object", "anyOf": [output, challenge] })));
    Some(schema)
}

fn survives_nesting(schema: &JsonObject) -> bool {
    fn survives(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().all(survives),
            Value::Object(members) => survives_nesting(members),
            _ => true,
        }
    }
    schema.iter().all(|(keyword, value)| match (keyword.as_str(), value) {
        ("$ref" | "$dynamicRef", Value::String(target)) => target.starts_with("#/$defs/"),
        _ => survives(value),
    })
}

#[cfg(test)]
mod tests {
    use stellar_agent_protocol::Schema;

    use super::*;

    #[test]
    fn the_schema_admits_the_output_and_a_challenge_and_nothing_else() {
        let output = object(json!({
            "type": "object",
            "properties": { "words": { "$ref": "#/$defs/count" } },
            "additionalProperties": false,
            "$defs": { "count": { "type": "integer" } },
        }));
        let schema = Schema::compile(&json!(or_challenge(&output))).unwrap();
        assert!(schema.validate(&json!({ "words": 3 })).is_ok());
        assert!(schema.validate(&json!({ "x402Version": 2, "accepts": [] })).is_ok());
        assert!(schema.validate(&json!({ "words": "three" })).is_err());
    }

    #[test]
    fn a_schema_that_refers_to_its_root_is_left_out() {
        let tree = json!({ "type": "object", "properties": { "child": { "$ref": "#" } } });
        assert_eq!(or_challenge(&object(tree)), None);
    }
}
