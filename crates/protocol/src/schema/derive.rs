//! A service's schemas, derived from its Rust types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

/// The schema of what deserializes into `T`, in the form that a manifest needs (S4, S5).
pub fn input_schema_for<T: JsonSchema>() -> Value {
    derive::<T>(SchemaSettings::draft2020_12().for_deserialize())
}

/// The schema of what `T` serializes to, in the form that a manifest needs (S4, S5).
pub fn output_schema_for<T: JsonSchema>() -> Value {
    derive::<T>(SchemaSettings::draft2020_12().for_serialize())
}

fn derive<T: JsonSchema>(settings: SchemaSettings) -> Value {
    let settings = settings.with_transform(RecursiveTransform(bound_32_bit_integers));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    // Enums and `serde_json::Value` state no type. A type that states another is left to fail S4.
    schema.ensure_object().entry("type").or_insert(json!("object"));
    schema.to_value()
}

/// `schemars` gives their range only as a `format`, which validation ignores.
pub(crate) fn bound_32_bit_integers(schema: &mut Schema) {
    let (minimum, maximum) = match schema.get("format").and_then(Value::as_str) {
        Some("int32") => (json!(i32::MIN), json!(i32::MAX)),
        Some("uint32") => (json!(0), json!(u32::MAX)),
        _ => return,
    };
    schema.ensure_object().entry("minimum").or_insert(minimum);
    schema.ensure_object().entry("maximum").or_insert(maximum);
}
