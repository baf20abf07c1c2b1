//! `Document` beside `serde_json`, `serde_jcs` and `jsonschema` on a `Value`, for seeded inputs.

use serde_json::{Value, json};
use stellar_agent_protocol::json::{self, Document, JsonErrorKind};
use stellar_agent_protocol::{Digest, Schema};

const ROUNDS: usize = 4000;
const KEYS: [&str; 8] = ["", "a", "b", "ab", r"\u0061", "é", "\u{ffff}", "😀"];
const SCALARS: &str = r#"null true false 0 -0 0.0 1 1.0 -1 -1.0 -256 -257 255 256 0.1 1.50 6e1 6.02e23
    9007199254740992 9007199254740993 9007199254740992.0 18446744073709551615 1.8446744073709552e19
    -9223372036854775808 -9223372036854775808.0 "" "a" "1" "\u0061" "😀\n" [] {}"#;

/// xorshift64.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 11) as usize % bound
    }

    /// JSON text, and a note of the first key in it that repeats another.
    fn text(&mut self, at: &str, repeat: &mut Option<String>) -> String {
        let is_deep = at.matches('/').count() == 3;
        let children = 0..self.below(5);
        match if is_deep { 2 } else { self.below(4) } {
            0 => {
                let items = children.map(|index| self.text(&format!("{at}/{index}"), repeat));
                format!("[{}]", items.collect::<Vec<_>>().join(", "))
            }
            1 => {
                let mut seen = std::collections::HashSet::new();
                let members = children.map(|_| {
                    let key = KEYS[self.below(KEYS.len())];
                    let at = format!("{at}/{}", key.replace(r"\u0061", "a"));
                    if !seen.insert(at.clone()) {
                        repeat.get_or_insert(at.clone());
                    }
                    format!(r#""{key}":{}"#, self.text(&at, repeat))
                });
                format!("{{{}}}", members.collect::<Vec<_>>().join(","))
            }
            _ if self.below(20) == 0 => format!("{:?}", "x".repeat(self.below(3000))),
            _ => {
                let scalars: Vec<_> = SCALARS.split_whitespace().collect();
                scalars[self.below(scalars.len())].to_owned()
            }
        }
    }
}

fn texts() -> impl Iterator<Item = (String, Option<String>)> {
    let mut dice = Dice(0x5eed_1234_abcd);
    (0..ROUNDS).map(move |_| {
        let mut repeat = None;
        (dice.text("", &mut repeat), repeat)
    })
}

/// Every number as a double, which is how RFC 8785 sees it.
fn rounded(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.iter().map(rounded).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, value)| (key, rounded(value))).collect()
        }
        _ => value.clone(),
    }
}

#[test]
fn a_document_reads_writes_and_hashes_as_a_value_does() {
    let (mut repeats, mut hashed) = (0, 0);
    for (text, repeat) in texts() {
        let read = Document::parse(text.as_bytes());
        if let Some(repeat) = repeat {
            // A later fault, here a missing bracket, does not hide it.
            let cut_short = Document::parse(&text.as_bytes()[..text.len() - 1]);
            for error in [read.unwrap_err(), cut_short.unwrap_err()] {
                assert!(matches!(error.kind(), JsonErrorKind::DuplicateKey), "{text}");
                assert_eq!(error.pointer(), repeat, "{text}");
            }
            repeats += 1;
            continue;
        }
        let (document, value) = (read.unwrap(), serde_json::from_str::<Value>(&text).unwrap());
        assert_eq!(document.root().to_value(), value, "{text}");
        assert_eq!(document.root().to_string(), value.to_string());
        assert_eq!(json::canonical(&value).unwrap(), serde_jcs::to_vec(&rounded(&value)).unwrap());
        if let Ok(exact) = Document::parse_exact(text.as_bytes()) {
            let bound = serde_jcs::to_vec(&json!({ "input": rounded(&value), "service": "s" }));
            assert_eq!(exact.binding_hash("s").unwrap(), Digest::of(bound.unwrap()), "{text}");
            hashed += 1;
        }
    }
    assert!(repeats > ROUNDS / 20 && hashed > ROUNDS / 4, "{repeats} and {hashed}");
}

#[test]
fn a_document_gets_the_verdict_that_a_value_does() {
    let rules = [
        json!({ "uniqueItems": true }),
        json!({ "enum": [null, true, 0, 1.0, -257, 9007199254740993_u64, u64::MAX, "a", [], [1], {}, { "a": 0 }] }),
        json!({ "not": { "const": 9007199254740992.0 } }),
        json!({ "type": ["integer", "array", "object", "boolean"] }),
        json!({ "minimum": -256, "maximum": 255, "multipleOf": 0.5 }),
        json!({ "maxLength": 1, "pattern": "^a", "minItems": 1, "maxProperties": 2 }),
        json!({ "required": ["a"], "dependentRequired": { "😀": ["\u{ffff}"] } }),
        json!({ "propertyNames": { "enum": ["", "a", "é", "😀"] } }),
        json!({ "properties": { "b": {}, "é": { "type": "number" } }, "patternProperties": { "^a": {} }, "unevaluatedProperties": false }),
        json!({ "prefixItems": [{ "type": "number" }], "contains": { "type": "string" } }),
    ];
    let inputs: Vec<_> = texts()
        .filter(|(_, repeat)| repeat.is_none())
        .map(|(text, _)| text)
        .flat_map(|text| [format!("[{text}, 7, {}]", text.replace(".0,", ",")), text])
        .map(|text| (Document::parse(text.as_bytes()).unwrap(), text.parse::<Value>().unwrap()))
        .collect();
    for rule in rules {
        let again = json!({ "$ref": "#" });
        let everywhere = json!({ "allOf": [rule], "items": again, "additionalProperties": again });
        let ours = Schema::compile(&everywhere).unwrap();
        let theirs = jsonschema::draft202012::new(&everywhere).unwrap();
        let mut valid = 0;
        for (document, value) in &inputs {
            let verdict = ours.validate_document(document);
            assert_eq!(verdict.is_ok(), theirs.is_valid(value), "{rule} on {value}");
            valid += usize::from(verdict.is_ok());
        }
        assert!(0 < valid && valid < inputs.len(), "{rule} tells no inputs apart");
    }
}
