//! The fields of a network's answer, and printing it.

use anyhow::{Context, Result};
use serde_json::Value;
use stellar_agent_payment_client::terminal;

use crate::ledger::signed_usdc;

/// Prints `answer` as it is for `--json`, and otherwise in words.
pub(super) fn present(json: bool, answer: &Value, words: impl FnOnce() -> String) -> Result<()> {
    let printed = if json { terminal::print_json(answer) } else { terminal::print(words()) };
    terminal::until_reader_leaves(printed)
}

/// A field of an answer, for people.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "-".into(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// A field of base units, in USDC. Reversals can make it negative.
pub(super) fn usdc(atomic: &Value) -> String {
    text(atomic).parse().map_or("-".into(), signed_usdc)
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A field that the command cannot go on without.
pub(super) fn required<'a>(answer: &'a Value, key: &str) -> Result<&'a str> {
    answer[key].as_str().with_context(|| format!("the network's answer has no {key}"))
}
