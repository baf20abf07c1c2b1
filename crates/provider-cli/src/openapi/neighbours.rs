//! Path values that would reach another operation, as `me` in `/users/{id}` does `/users/me`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Operation;
use super::document::{Document, members};

/// Narrows the `schema` of a path parameter, so that a buyer gets only the operation on sale.
pub(super) fn exclude(
    document: &Document,
    operation: &Operation<'_>,
    parameter: &str,
    schema: &mut Value,
) {
    let hole = format!("{{{parameter}}}");
    let has_method =
        |item| document.follow(item).is_ok_and(|item| item[operation.method].is_object());
    let taken: BTreeSet<_> = members(&document.root()["paths"])
        .filter_map(|(path, item)| rival(operation.path, &hole, path).filter(|_| has_method(item)))
        .map(pattern)
        .collect();
    if !taken.is_empty() {
        let pattern = format!("^({})$", Vec::from_iter(taken).join("|"));
        let taken = json!({ "type": "string", "pattern": pattern });
        schema["not"] = match schema["not"].take() {
            Value::Null => taken,
            earlier => json!({ "anyOf": [earlier, taken] }),
        };
    }
}

/// The segment of `other` that `hole` would have to match for `path` to become `other`. Where
/// several holes would have to, barring the first is enough.
fn rival<'a>(path: &str, hole: &str, other: &'a str) -> Option<&'a str> {
    let is_hole = |segment: &str| {
        segment.strip_prefix('{').is_some_and(|rest| rest.find('}') == rest.len().checked_sub(1))
    };
    let (mut theirs, mut first) = (other.split('/'), None);
    for ours in path.split('/') {
        match theirs.next()? {
            segment if segment == ours || is_hole(segment) => {}
            segment if is_hole(ours) && !segment.is_empty() => {
                first = first.or(Some((ours, segment)))
            }
            _ => return None,
        }
    }
    first.filter(|(ours, _)| *ours == hole && theirs.next().is_none()).map(|(_, segment)| segment)
}

/// A segment such as `me` or `{id}:cancel`, as a regular expression.
fn pattern(segment: &str) -> String {
    let (mut pattern, mut is_in_hole) = (String::new(), false);
    for character in segment.chars() {
        match character {
            '{' => is_in_hole = true,
            '}' => {
                is_in_hole = false;
                pattern.push_str(".+");
            }
            _ if is_in_hole => {}
            _ if r"\^$.|?*+()[]".contains(character) => pattern.extend(['\\', character]),
            _ => pattern.push(character),
        }
    }
    pattern
}
