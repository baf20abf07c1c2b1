use serde_json::json;
use stellar_agent_protocol::Amount;

use super::*;

fn inputs_for(schema: Value) -> Inputs {
    let service = Service::new("s", "A service.", Amount::from_units(1), schema, json!({}));
    Judge::new(&service, Instant::now() + Duration::from_secs(600)).unwrap().inputs()
}

fn requiring(property: &Value) -> Value {
    json!({ "type": "object", "properties": { "p": property }, "required": ["p"] })
}

#[test]
fn builds_a_valid_input_for_the_schemas_that_people_write() {
    for property in [
        json!(true),
        json!({ "type": "string", "minLength": 20, "maxLength": 22 }),
        json!({ "type": "string", "maxLength": 2, "default": "too long" }),
        json!({ "type": "string", "pattern": "^G[A-Z2-7]{55}$" }),
        json!({ "type": "string", "pattern": "^\\d{4}-(0[1-9]|1[0-2])$" }),
        json!({ "type": "string", "pattern": "^[a-z]+$", "minLength": 12 }),
        json!({ "type": "string", "pattern": "^(?=.*[A-Z])(?=.*\\d)(?!.*\\s).{8,}$" }),
        json!({ "type": "string", "format": "uri", "pattern": "^https://" }),
        json!({ "type": "integer", "exclusiveMinimum": 10, "multipleOf": 5 }),
        json!({ "type": "integer", "exclusiveMaximum": -3 }),
        json!({ "type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1 }),
        json!({ "type": ["null", "boolean"] }),
        json!({ "enum": ["a", "b"], "not": { "const": "a" } }),
        json!({ "type": "array", "items": { "type": "string" }, "minItems": 3, "uniqueItems": true }),
        json!({ "type": "array", "prefixItems": [{ "const": 1 }, { "type": "null" }], "minItems": 2 }),
        json!({ "type": "array", "contains": { "type": "integer", "minimum": 7 } }),
        json!({ "type": "object", "minProperties": 1, "additionalProperties": { "type": "integer" } }),
        json!({ "required": ["a"], "dependentRequired": { "a": ["b"] } }),
        json!({ "allOf": [{ "type": "integer" }, { "minimum": 4 }] }),
        json!({ "anyOf": [{ "$ref": "#" }, { "type": "null" }] }),
    ] {
        let inputs = inputs_for(requiring(&property));
        assert_eq!(inputs.valid.map(|(_, source)| source), Some(InputSource::Sample), "{property}");
    }
}

#[test]
fn gives_up_on_an_input_that_is_endless_huge_or_impossible() {
    let many = |items: Value| json!({ "type": "array", "minItems": 1000, "items": items });
    for property in [
        json!(false),
        json!({ "$ref": "#" }),
        json!({ "type": "string", "minLength": 9_000_000_000_u64 }),
        json!({ "type": "array", "minItems": 9_000_000_000_u64 }),
        many(many(many(json!(true)))),
    ] {
        assert!(inputs_for(requiring(&property)).valid.is_none(), "{property}");
    }
    assert_eq!(pattern::matching("((a{999}){999}){999}", 0, 0), None);
    assert_eq!(pattern::matching("(){4000000000}a*", usize::MAX, 0), None);
}

#[test]
fn the_invalid_input_is_an_object_whenever_one_is_refused() {
    let optional = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
    let closed = json!({ "type": "object", "additionalProperties": false });
    for (schema, invalid) in [
        (requiring(&json!(true)), json!({})),
        (optional, json!({ "n": {} })),
        (closed, json!({ "unexpected": {} })),
        (json!({ "type": "object" }), json!([])),
    ] {
        assert_eq!(inputs_for(schema).invalid, Some(invalid));
    }
}
