//! A service as an MCP tool. No I/O.

use std::sync::Arc;

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};
use stellar_agent_protocol::manifest::Service;
use stellar_agent_protocol::{Charge, Manifest};

use crate::content::{fenced, visible};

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

/// The same schema, in a form that cannot make a client drop this tool or the whole list.
fn schema(original: &Value) -> Arc<JsonObject> {
    let mut schema = original.clone();
    strip_header_mirrors(&mut schema);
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

/// `x-mcp-header` has clients copy an argument into an HTTP header.
fn strip_header_mirrors(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(strip_header_mirrors),
        Value::Object(keywords) => {
            keywords.remove("x-mcp-header");
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    ("const" | "enum" | "default" | "examples", _) => {}
                    ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                        named.values_mut().for_each(strip_header_mirrors);
                    }
                    (_, value) => strip_header_mirrors(value),
                }
            }
        }
        _ => {}
    }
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
}
