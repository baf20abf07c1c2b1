//! The JSON Schemas of the standard's documents, generated from the types.
//!
//! The crate ships them as `schemas/*.json`, for other languages. A test fails when a file differs
//! from its type; `UPDATE_SCHEMAS=1 cargo test -p stellar-agent-protocol shipped` rewrites them.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::schema::{self, DIALECT, derive::bound_32_bit_integers};
use crate::{JobView, Manifest, PaymentReceipt, Problem, ValidationRequest, VerificationReceipt};

const SERVICE_SCHEMA: &str = "ServiceSchema";

/// Each shipped file's name and content.
pub fn schemas() -> [(&'static str, Value); 6] {
    // These two are read leniently, so their schemas describe what is written.
    let written = || SchemaSettings::draft2020_12().for_serialize();
    let read = SchemaSettings::draft2020_12;
    [
        ("manifest.schema.json", with_service_schema_rules(generate::<Manifest>(read()))),
        ("job-view.schema.json", generate::<JobView>(written())),
        ("problem.schema.json", generate::<Problem>(written())),
        ("payment-receipt.schema.json", generate::<PaymentReceipt>(read())),
        ("verification-receipt.schema.json", generate::<VerificationReceipt>(read())),
        ("validation-request.schema.json", generate::<ValidationRequest>(read())),
    ]
}

/// The schema that a document of type `T` is checked against when it is read.
pub(crate) fn compiled<T: JsonSchema>() -> schema::Schema {
    schema::Schema::compile(&generate::<T>(SchemaSettings::draft2020_12()))
        .expect("the schemas of the crate's own types compile")
}

fn generate<T: JsonSchema>(settings: SchemaSettings) -> Value {
    let settings = settings.with_transform(RecursiveTransform(|schema: &mut Schema| {
        bound_32_bit_integers(schema);
        // Rust's integer formats mean nothing elsewhere, and strict validators refuse them.
        schema.remove("format");
        forbid_null(schema);
    }));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// An optional field of the standard is left out, never `null`.
fn forbid_null(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if let Some(Value::Array(types)) = keywords.get_mut("type")
        && types.pop_if(|last| last == "null").is_some()
        && let [only] = types.as_slice()
    {
        keywords["type"] = only.clone();
    }
    if let Some([Value::Object(some), none]) =
        keywords.get("anyOf").and_then(Value::as_array).map(Vec::as_slice)
        && none["type"] == "null"
    {
        keywords.extend(some.clone());
        keywords.remove("anyOf");
    }
}

/// A place for `inputSchema` and `outputSchema`. It allows anything, since
/// [`manifest::check`](crate::manifest::check) judges them with bounds on its work.
pub(crate) fn service_schema(generator: &mut SchemaGenerator) -> Schema {
    generator.definitions_mut().insert(SERVICE_SCHEMA.to_owned(), json!(true));
    json_schema!({ "$ref": format!("#/$defs/{SERVICE_SCHEMA}") })
}

/// Fills that place with S4 and S5, for readers that have only the file.
fn with_service_schema_rules(mut manifest: Value) -> Value {
    let self_contained = json!({ "$ref": "#/$defs/SelfContained" });
    let when_string =
        |then: Value| json!({ "if": { "type": "string" }, "then": then, "else": self_contained });
    let local_reference = when_string(json!({ "type": "string", "pattern": "^#" }));
    manifest["$defs"]["SelfContained"] = json!({
        "description": "At any depth, references are local and the dialect is 2020-12 (S5).",
        "properties": {
            "$ref": local_reference,
            "$dynamicRef": local_reference,
            "$schema": when_string(json!({ "const": DIALECT })),
        },
        "additionalProperties": self_contained,
        "items": self_contained,
    });
    manifest["$defs"][SERVICE_SCHEMA] = json!({
        "description": "A JSON Schema 2020-12 of an object (S4).",
        "type": "object",
        "properties": { "type": { "const": "object" } },
        "required": ["type"],
        "allOf": [{ "$ref": DIALECT }, self_contained],
    });
    manifest
}
