//! Damage that leaves most of a document standing, so that it reaches the rules behind the syntax.

use fastrand::Rng;
use serde_json::{Value, json};
use stellar_agent_protocol::json::pointer_to;

/// Values at and past the edges of what the readers take, and keywords of the formats they read.
const VALUES: &str = r##"[
    null, true, false, 0, 1, -1, 0.5, 1.0, -0.0, 1e308, 1e-320, 255, 65536, 2147483648, 4294967295,
    4294967296, 9007199254740992, 18446744073709551615, -9223372036854775808,
    "", " ", "0", "-1", "1e9", "0.00000001", "170141183460469231731687303715884105728",
    "\u0000", "\u001b[2J", "a\r\nb", "\u202e", "é", "😀", "İ", "~", "/", "..", "%", "{", "{id}",
    "env:", "env:UNSET", "https://", "https://a:b@tides.example/?c#d", "http://[::1]",
    "9999-12-31T23:59:60Z", "0000-01-01T00:00:00Z", "2027-02-30T00:00:00Z",
    "object", "array", "string", "integer", "null", "path", "query", "header", "(a*)*$", "(",
    [], [[]], [null], ["a", "a"], {}, {"": {}}, {"$ref": "#"}, {"$ref": "#/nowhere"},
    {"allOf": [{"$ref": "#"}, {"$ref": "#"}]}, {"not": {}}, {"type": ["object", "null"]}
]"##;
const KEYS: &str = "$ref $id $schema $defs $anchor allOf anyOf oneOf not if type enum const items \
    properties required additionalProperties patternProperties pattern format minimum multipleOf \
    exclusiveMinimum maxLength nullable readOnly default example x-note a/b~c \u{1b}[2J";
const SYNTAX: &[u8] = b"\"'\\{}[],:=#$&*- \t\r\n\0\xff\xef\xbb";

/// `sample` with one to three changes: to its values if it is JSON, and otherwise to its bytes.
pub fn mutate(sample: &[u8], rng: &mut Rng) -> Vec<u8> {
    let changes = rng.u8(1..=3);
    match serde_json::from_slice(sample) {
        Ok(mut document) if rng.u8(..5) > 0 => {
            (0..changes).for_each(|_| change_value(&mut document, rng));
            document.to_string().into_bytes()
        }
        _ => {
            let mut bytes = sample.to_vec();
            (0..changes).for_each(|_| change_bytes(&mut bytes, rng));
            bytes
        }
    }
}

fn change_value(document: &mut Value, rng: &mut Rng) {
    let mut places = Vec::new();
    list_pointers(document, String::new(), &mut places);
    let [place, donor] = [(); 2].map(|()| &places[rng.usize(..places.len())]);
    let other = match document.pointer(donor) {
        Some(value) if rng.u8(..3) == 0 => value.clone(),
        _ => {
            let mut values: Vec<Value> = serde_json::from_str(VALUES).expect("a JSON array");
            values.swap_remove(rng.usize(..values.len()))
        }
    };
    match (document.pointer_mut(place).expect("a listed pointer"), rng.u8(..8)) {
        (Value::Object(members), 0..=2) if !members.is_empty() => {
            let key = members.keys().nth(rng.usize(..members.len())).cloned();
            members.remove(&key.expect("an index in range"));
        }
        (Value::Object(members), 3..=5) => {
            let keys: Vec<_> = KEYS.split(' ').collect();
            members.insert(keys[rng.usize(..keys.len())].to_owned(), other);
        }
        (Value::Array(items), 0..=2) if !items.is_empty() => {
            items.remove(rng.usize(..items.len()));
        }
        (Value::Array(items), 3..=4) => items.extend_from_within(..),
        (Value::Array(items), 5) => items.push(other),
        (Value::String(text), 0) => *text = text.repeat(1 + 400 / (text.len() + 1)),
        (Value::String(text), 1..=3) => {
            let at = text.floor_char_boundary(rng.usize(..=text.len()));
            text.insert_str(at, other.as_str().unwrap_or("x"));
        }
        (value, 6) => *value = (0..rng.u8(1..120)).fold(value.take(), |inner, _| json!([inner])),
        (value, _) => *value = other,
    }
}

fn list_pointers(value: &Value, pointer: String, found: &mut Vec<String>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        list_pointers(item, format!("{pointer}/{index}"), found);
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        list_pointers(member, format!("{pointer}{}", pointer_to(key)), found);
    }
    found.push(pointer);
}

fn change_bytes(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let start = rng.usize(..=bytes.len());
    let end = bytes.len().min(start + rng.usize(1..32));
    match rng.u8(..8) {
        0 => bytes.truncate(start),
        1 => drop(bytes.drain(start..end)),
        2 => drop(bytes.splice(start..start, bytes[start..end].to_vec())),
        3..=5 if start < end => bytes[start] ^= 1 << rng.u8(..8),
        _ => bytes.insert(start, SYNTAX[rng.usize(..SYNTAX.len())]),
    }
}
