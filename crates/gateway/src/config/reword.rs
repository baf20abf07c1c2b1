//! serde's complaints, in words for someone who wrote JSON.

use serde_json::Value;
use serde_path_to_error::Segment;
use stellar_agent_protocol::json::pointer_to;

use super::Fault;

impl Fault {
    /// Drops any value that the complaint quotes.
    pub(super) fn from_serde(
        error: &serde_path_to_error::Error<serde_json::Error>,
        document: &Value,
    ) -> Self {
        let pointer: String = (error.path().iter())
            .filter_map(|segment| match segment {
                Segment::Seq { index } => Some(format!("/{index}")),
                Segment::Map { key } => Some(pointer_to(key)),
                Segment::Enum { .. } | Segment::Unknown => None,
            })
            .collect();
        let text = without_position(error.inner());
        if let Some(choices) = text.strip_prefix("expected one of: ") {
            let written = document.pointer(&pointer).and_then(Value::as_str).unwrap_or_default();
            let choices: Vec<_> = choices.split(' ').collect();
            return Self::new(pointer, "unknown value").suggest_among(written, &choices);
        }
        let quoted: Vec<&str> = text.split('`').skip(1).step_by(2).collect();
        let expected = text.rsplit_once(", expected ").map(|(_, expected)| expected);
        match (quoted.as_slice(), expected) {
            ([written, choices @ ..], _) if text.starts_with("unknown field") => {
                Self::new(pointer, "unknown key").suggest_among(written, choices)
            }
            ([written, choices @ ..], _) if text.starts_with("unknown variant") => {
                Self::new(pointer, "unknown value").suggest_among(written, choices)
            }
            ([key], _) if text.starts_with("missing field") => {
                Self::new(pointer, format!("\"{key}\" is missing")).suggest("add it to this object")
            }
            (_, Some(expected)) if text.starts_with("invalid ") => {
                let is_text = text.starts_with("invalid type: string");
                let (expected, suggestion) = match expected {
                    "a string" => (expected, "put the value in double quotes"),
                    "a boolean" => ("true or false", "write it without quotes"),
                    "a map" => ("an object", "write { \"name\": \"value\" }"),
                    "a sequence" => ("a list", "put the values in [ ]"),
                    "u16" => ("a whole number up to 65535", "write it without quotes"),
                    "a nonzero u32" if is_text => ("a whole number", "write it without quotes"),
                    "a nonzero u32" => ("a whole number", "use 1 or more"),
                    "u32" | "u64" | "usize" if is_text => {
                        ("a whole number", "write it without quotes")
                    }
                    "u32" | "u64" | "usize" => ("a whole number", "use 0 or more"),
                    _ => (expected, "`stellar-gateway schema` prints the format"),
                };
                Self::new(pointer, format!("expected {expected}")).suggest(suggestion)
            }
            _ => Self::new(pointer, text),
        }
    }
}

pub(super) fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    text.strip_suffix(&position).unwrap_or(&text).to_owned()
}
