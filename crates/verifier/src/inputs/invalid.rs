//! Guesses at an input that a schema refuses.

use serde_json::{Value, json};

/// Enough to find one that is constrained.
const MAX_PROPERTIES: usize = 8;

/// Objects come first, since a provider may refuse anything else without reading its schema. The
/// last guess is never valid (S4).
pub(super) fn candidates<'a>(
    schema: &'a Value,
    valid: Option<&'a Value>,
) -> impl Iterator<Item = Value> + 'a {
    let base = valid.and_then(Value::as_object);
    let with = move |name: &str, value: Value| {
        let mut input = base.cloned().unwrap_or_default();
        input.insert(name.to_owned(), value);
        Value::Object(input)
    };
    let declared = schema["properties"].as_object();
    let names = declared.into_iter().chain(base).flat_map(|members| members.keys());
    // Lenient validators turn 1 into "1" and back, but nothing into an object or an array.
    let mistyped = names
        .take(MAX_PROPERTIES)
        .flat_map(move |name| [json!({}), json!([[], []])].map(|value| with(name, value)));
    [json!({})].into_iter().chain(mistyped).chain([with("unexpected", json!({})), json!([])])
}
