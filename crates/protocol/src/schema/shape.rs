//! What a schema can do to one value before it looks inside it.
//!
//! `$ref`, `allOf` and their kin apply subschemas to the same value, so the meter may never see
//! them. They are bounded here, before anything runs.

use std::collections::{BTreeMap, HashMap};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::meter::Size;
use super::{DIALECT, SchemaError, SchemaErrorKind};
use crate::pointer;

/// Subschemas that may apply to one value. A union of every country code has about 250.
const MAX_FAN_OUT: u64 = 4096;
/// Subschemas that may lead one to the next on one value. Each takes stack.
const MAX_CHAIN: u64 = 32;
/// Roughly what one JSON value, or one validation error, takes on the heap.
const HEAP_BYTES: u64 = 512;

const REFERENCES: [&str; 2] = ["$ref", "$dynamicRef"];

/// How a keyword holds subschemas: one, or a list or map of them.
enum Holds {
    One,
    Many,
}

/// For a keyword that holds subschemas: how, and whether they apply to the same value.
fn applicator(keyword: &str) -> Option<(Holds, bool)> {
    Some(match keyword {
        "not" | "if" | "then" | "else" => (Holds::One, true),
        "allOf" | "anyOf" | "oneOf" => (Holds::Many, true),
        "dependentSchemas" | "dependencies" => (Holds::Many, true),
        "items"
        | "additionalItems"
        | "contains"
        | "unevaluatedItems"
        | "additionalProperties"
        | "propertyNames"
        | "unevaluatedProperties"
        | "contentSchema" => (Holds::One, false),
        "prefixItems" => (Holds::Many, false),
        "properties" | "patternProperties" | "$defs" | "definitions" => (Holds::Many, false),
        _ => return None,
    })
}

/// S5, which the standard applies at any depth, even inside `default` or `const`.
pub(super) fn check_self_contained(value: &Value, at: &str) -> Result<(), SchemaError> {
    let refuse =
        |at: &str, message| Err(SchemaError::new(SchemaErrorKind::NotSelfContained, at, message));
    for (key, child) in children(value) {
        let at = pointer::child(at, &key);
        match child.as_str() {
            Some(target) if REFERENCES.contains(&&*key) && !target.starts_with('#') => {
                return refuse(&at, "must start with #; copy the target into $defs".to_owned());
            }
            Some(dialect) if key == "$schema" && dialect != DIALECT => {
                return refuse(&at, format!("must be {DIALECT}, or absent"));
            }
            _ => check_self_contained(child, &at)?,
        }
    }
    Ok(())
}

fn children(value: &Value) -> impl Iterator<Item = (String, &Value)> {
    let items = value.as_array().into_iter().flatten().enumerate();
    let members = value.as_object().into_iter().flatten();
    items
        .map(|(index, item)| (index.to_string(), item))
        .chain(members.map(|(key, member)| (key.clone(), member)))
}

pub(crate) struct Subschema<'a> {
    pub(crate) schema: &'a Value,
    /// The pointers of the subschemas that it applies to the same value.
    in_place: Vec<String>,
}

/// Subschemas by pointer.
pub(crate) type Subschemas<'a> = BTreeMap<String, Subschema<'a>>;

/// Every subschema of `root`, including whatever a reference treats as one.
pub(crate) fn subschemas(root: &Value) -> Result<Subschemas<'_>, SchemaError> {
    let mut found = Subschemas::new();
    let mut references = Vec::new();
    collect(root, String::new(), &mut found, &mut references);
    let anchors = anchors(&found)?;
    let has_references = !references.is_empty();

    while let Some((from, keyword, reference)) = references.pop() {
        let fragment = percent_decode_str(reference.strip_prefix('#').unwrap_or(reference))
            .decode_utf8_lossy();
        let at = anchors.get(&*fragment).map_or(&*fragment, String::as_str);
        let target = root.pointer(at).filter(|target| target.is_object() || target.is_boolean());
        let target = target.ok_or_else(|| {
            SchemaError::unusable(&pointer::child(&from, keyword), "refers to no subschema")
        })?;
        collect(target, at.to_owned(), &mut found, &mut references);
        found.entry(from).and_modify(|subschema| subschema.in_place.push(at.to_owned()));
    }

    // An inner `$id` changes what `#` means beneath it, and with that every bound found here.
    let has_inner_id = |(at, subschema): &(&String, &Subschema<'_>)| {
        !at.is_empty() && subschema.schema["$id"].is_string()
    };
    match found.iter().find(has_inner_id) {
        Some((at, _)) if has_references => Err(SchemaError::unusable(
            &pointer::child(at, "$id"),
            "a schema that uses references may have an $id only at its root; remove this one",
        )),
        _ => Ok(found),
    }
}

fn collect<'a>(
    schema: &'a Value,
    at: String,
    found: &mut Subschemas<'a>,
    references: &mut Vec<(String, &'a str, &'a str)>,
) {
    if found.contains_key(&at) {
        return;
    }
    let mut in_place = Vec::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        if let Some(reference) = value.as_str().filter(|_| REFERENCES.contains(&&**keyword)) {
            references.push((at.clone(), keyword, reference));
        }
        let Some((holds, is_in_place)) = applicator(keyword) else { continue };
        let at = pointer::child(&at, keyword);
        let held = match holds {
            Holds::One if !value.is_array() => vec![(at, value)],
            Holds::One | Holds::Many => {
                children(value).map(|(key, child)| (pointer::child(&at, &key), child)).collect()
            }
        };
        for (at, child) in held {
            if is_in_place {
                in_place.push(at.clone());
            }
            collect(child, at, found, references);
        }
    }
    found.insert(at, Subschema { schema, in_place });
}

/// The pointer of each anchor, by name.
fn anchors<'a>(subschemas: &Subschemas<'a>) -> Result<HashMap<&'a str, String>, SchemaError> {
    let mut anchors = HashMap::new();
    for (at, subschema) in subschemas {
        for keyword in ["$anchor", "$dynamicAnchor"] {
            let Some(name) = subschema.schema[keyword].as_str() else { continue };
            if anchors.insert(name, at.clone()).is_some_and(|other| other != *at) {
                let at = pointer::child(at, keyword);
                return Err(SchemaError::unusable(&at, "another subschema has the same anchor"));
            }
        }
    }
    Ok(anchors)
}

/// The worst that any subschema does to one value.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// How many subschemas it applies, counting repeats.
    pub(super) fan_out: u64,
    /// How many lead one to the next.
    pub(super) chain: u64,
    /// The memory that one of its errors takes.
    pub(super) error_bytes: u64,
}

impl Shape {
    pub(super) fn of(subschemas: &Subschemas<'_>) -> Result<Self, SchemaError> {
        let mut worst = Self { fan_out: 1, chain: 1, error_bytes: HEAP_BYTES };
        let mut known = HashMap::new();
        for (at, subschema) in subschemas {
            let (fan_out, chain) = reach(at, subschemas, &mut known, 1)?;
            worst.fan_out = worst.fan_out.max(fan_out);
            worst.chain = worst.chain.max(chain);
            // An error holds its keyword's location, and a copy of a failed `not` or `pattern`.
            let copied = [&subschema.schema["not"], &subschema.schema["pattern"]].map(Size::of);
            let copied: u64 = copied.iter().map(|size| size.values * HEAP_BYTES + size.bytes).sum();
            worst.error_bytes = worst.error_bytes.max(copied + at.len() as u64);
        }
        Ok(worst)
    }
}

/// The fan-out and chain of the subschema `at`. `known` holds `None` for those being visited.
fn reach<'a>(
    at: &'a str,
    subschemas: &'a Subschemas<'_>,
    known: &mut HashMap<&'a str, Option<(u64, u64)>>,
    depth: u64,
) -> Result<(u64, u64), SchemaError> {
    let too_long = || {
        SchemaError::unusable(
            at,
            format!("more than {MAX_CHAIN} subschemas lead one to the next on one value"),
        )
    };
    match known.get(at) {
        Some(Some(reach)) => return Ok(*reach),
        Some(None) => {
            return Err(SchemaError::unusable(
                at,
                "refers back to itself without entering a property or an item",
            ));
        }
        None if depth > MAX_CHAIN => return Err(too_long()),
        None => known.insert(at, None),
    };
    let subschema = &subschemas[at];
    // These two run the subschemas beside them again, to learn what those covered.
    let reruns = ["unevaluatedProperties", "unevaluatedItems"].map(|key| subschema.schema.get(key));
    let runs = 1 + reruns.iter().flatten().count() as u64;
    let (mut fan_out, mut chain) = (1, 1);
    for next in &subschema.in_place {
        let (next_fan_out, next_chain) = reach(next, subschemas, known, depth + 1)?;
        fan_out += next_fan_out * runs;
        chain = chain.max(next_chain + 1);
    }
    if chain > MAX_CHAIN {
        return Err(too_long());
    }
    if fan_out > MAX_FAN_OUT {
        return Err(SchemaError::unusable(
            at,
            format!("applies more than {MAX_FAN_OUT} subschemas to one value"),
        ));
    }
    known.insert(at, Some((fan_out, chain)));
    Ok((fan_out, chain))
}
