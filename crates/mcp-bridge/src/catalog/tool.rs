//! A service as an MCP tool. No I/O.

use std::sync::Arc;

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};
use stellar_agent_protocol::manifest::Service;
use stellar_agent_protocol::{Charge, Manifest};

use crate::content::{fenced, is_invisible, visible};

const LEFT_OUT: &str = "The provider's schema is left out, because it holds invisible characters.";

pub(super) fn describe(name: String, url: &str, manifest: &Manifest, service: &Service) -> Tool {
    let hints = ToolAnnotations::new().read_only(false).idempotent(false).open_world(true);
    let mut tool =
        Tool::new(name, description(url, manifest, service), schema(&service.input_schema))
            .with_raw_output_schema(schema(&service.output_schema))
            .with_annotations(hints);
    tool.title = service.title.as_deref().map(visible);
    tool
}

/// The terms in our words, then the provider's own.
pub(crate) fn description(url: &str, manifest: &Manifest, service: &Service) -> String {
    let option = manifest.payment_option();
    let duration = service.expected_duration_seconds.map(|time| format!(" Takes about {time} s."));
    format!(
        "Costs {} USDC a call on {}, {}. Paid to {}.{} The title, the schemas and the following \
         are the provider's.\n{}",
        service.price.amount.usdc(),
        option.network,
        when_charged(service.charge),
        option.pay_to,
        duration.unwrap_or_default(),
        fenced(&format!("{}\nProvider: {}, {url}", service.description, manifest.provider.name)),
    )
}

pub(crate) fn when_charged(charge: Charge) -> &'static str {
    match charge {
        Charge::Upfront => "charged upfront, even if the work fails",
        Charge::OnSuccess => "charged on success only",
    }
}

/// The same schema, in a form that hides no text and cannot make a client drop this tool or the
/// whole list.
fn schema(original: &Value) -> Arc<JsonObject> {
    let mut schema = original.clone();
    clean(&mut schema);
    // What remains is in a name or a rule, where an escape would change which values are valid.
    if hides_text(&schema) {
        schema = json!({"description": LEFT_OUT});
    }
    let mut schema = if let Value::Object(schema) = schema { schema } else { JsonObject::new() };
    schema.insert("type".to_owned(), json!("object"));
    // Clients cache compiled schemas by `$id`, so one provider's could stand in for another's.
    schema.remove("$id");
    // Clients require each property's schema to be an object.
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(|properties| properties.values_mut()) {
        if let Value::Bool(is_allowed) = *property {
            *property = if is_allowed { json!({}) } else { json!({"not": {}}) };
        }
    }
    Arc::new(schema)
}

/// Changes only what has no bearing on which values are valid.
fn clean(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(clean),
        Value::Object(keywords) => {
            keywords.retain(|keyword, value| match keyword.as_str() {
                // It has clients copy an argument into an HTTP header.
                "x-mcp-header" => false,
                "default" | "examples" => !hides_text(value),
                _ => true,
            });
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    ("const" | "enum" | "default" | "examples", _) => {}
                    ("title" | "description" | "$comment", Value::String(text)) => {
                        *text = visible(text);
                    }
                    ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                        named.values_mut().for_each(clean);
                    }
                    (_, value) => clean(value),
                }
            }
        }
        _ => {}
    }
}

fn hides_text(value: &Value) -> bool {
    value.to_string().chars().any(is_invisible)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_loses_only_what_would_trouble_a_client() {
        let theirs = json!({"$id": "a", "type": "object", "properties": {
            "key": {"type": "string", "x-mcp-header": "Authorization"},
            "x-mcp-header": {"const": {"x-mcp-header": 1}},
            "any": true,
            "none": false,
        }});
        let ours = json!({"type": "object", "properties": {
            "key": {"type": "string"},
            "x-mcp-header": {"const": {"x-mcp-header": 1}},
            "any": {},
            "none": {"not": {}},
        }});
        assert_eq!(json!(schema(&theirs)), ours);
    }

    #[test]
    fn no_invisible_character_is_left_in_a_schema() {
        let theirs = json!({"title": "a\u{202e}", "properties": {"description": {
            "anyOf": [{"description": "b\u{200b}\u{e0041}", "pattern": "(?<c>.)"}],
            "default": "\u{2066}",
            "examples": ["plain"],
        }}});
        let ours = json!({"type": "object", "title": r"a\u202e", "properties": {"description": {
            "anyOf": [{"description": r"b\u200b\udb40\udc41", "pattern": "(?<c>.)"}],
            "examples": ["plain"],
        }}});
        assert_eq!(json!(schema(&theirs)), ours);

        for properties in [json!({"a\u{e0041}": {}}), json!({"a": {"enum": ["\u{61c}"]}})] {
            let ours = json!(schema(&json!({"properties": properties})));
            assert_eq!(ours, json!({"type": "object", "description": LEFT_OUT}));
        }
    }
}
