//! The 402 challenge of a service, with as much Bazaar metadata as proxies let through.

use serde_json::{Map, Value, json};
use stellar_agent_protocol::{
    manifest::{Manifest, Service},
    x402::{PaymentRequired, Resource},
};

use crate::text::shortened;

/// Buyers echo the challenge beside a transaction of some 1,400 characters, and base64 adds a
/// third. At this size both `PAYMENT-REQUIRED` and `PAYMENT-SIGNATURE` stay under 4 KB.
const MAX_CHALLENGE_BYTES: usize = 1600;
/// Some facilitators refuse a payment whose resource has a long description.
const MAX_DESCRIPTION_BYTES: usize = 160;

pub(crate) fn challenge(manifest: &Manifest, service: &Service) -> PaymentRequired {
    let resource = Resource {
        description: Some(shortened(&service.description, MAX_DESCRIPTION_BYTES).into_owned()),
        mime_type: Some("application/json".to_owned()),
        ..Resource::new(manifest.create_job_url(&service.name))
    };
    let bare = PaymentRequired::new(resource, manifest.requirements(service));
    bazaar_by_falling_size(service)
        .map(|bazaar| PaymentRequired {
            extensions: Some(Map::from_iter([("bazaar".to_owned(), bazaar)])),
            ..bare.clone()
        })
        .find(|challenge| json!(challenge).to_string().len() <= MAX_CHALLENGE_BYTES)
        .unwrap_or(bare)
}

fn bazaar_by_falling_size(service: &Service) -> impl Iterator<Item = Value> {
    let example = service.examples.first();
    let input = example.map(|example| json!(example.input));
    let output = example.map(|example| json!(example.output));
    // A catalog checks the example against the schema, so a schema goes only with an example.
    let input_schema = example.map(|_| embeddable(&service.input_schema, "input/properties/body"));
    let output_schema = embeddable(&service.output_schema, "output/properties/example");
    let (input, output, input_schema) = (input.as_ref(), output.as_ref(), input_schema.as_ref());
    [
        bazaar(input, input_schema, output, Some(&output_schema)),
        bazaar(input, input_schema, output, None),
        bazaar(input, input_schema, None, None),
        bazaar(input, None, None, None),
        bazaar(None, None, None, None),
    ]
    .into_iter()
}

fn bazaar(
    input: Option<&Value>,
    input_schema: Option<&Value>,
    output: Option<&Value>,
    output_schema: Option<&Value>,
) -> Value {
    let (no_input, any_object) = (json!({}), json!({ "type": "object" }));
    let mut extension = json!({
        "info": { "input": {
            "type": "http", "method": "POST", "bodyType": "json", "body": input.unwrap_or(&no_input),
        } },
        "schema": {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "type": "object",
            "required": ["input"],
            "properties": { "input": {
                "type": "object",
                "required": ["type", "method", "bodyType", "body"],
                "properties": { "body": input_schema.unwrap_or(&any_object) },
            } },
        },
    });
    if let Some(output) = output {
        extension["info"]["output"] = json!({ "type": "json", "example": output });
        if let Some(schema) = output_schema {
            extension["schema"]["properties"]["output"] =
                json!({ "type": "object", "properties": { "example": schema } });
        }
    }
    extension
}

/// A copy of `schema` whose references still hold at `/properties/{place}` of another schema.
fn embeddable(schema: &Value, place: &str) -> Value {
    fn rebase(value: &mut Value, place: &str) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| rebase(item, place)),
            Value::Object(members) => {
                if let Some(Value::String(target)) = members.get_mut("$ref")
                    && (target == "#" || target.starts_with("#/"))
                {
                    target.insert_str(1, &format!("/properties/{place}"));
                }
                members.values_mut().for_each(|member| rebase(member, place));
            }
            _ => {}
        }
    }
    let mut schema = schema.clone();
    if let Some(root) = schema.as_object_mut() {
        root.retain(|key, _| key != "$schema" && key != "$id");
    }
    rebase(&mut schema, place);
    schema
}
