//! OpenAPI schemas as self-contained JSON Schema 2020-12.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value, json};
use stellar_agent_protocol::json::MAX_SAFE_INTEGER;
use stellar_agent_protocol::schema::MAX_SCHEMA_BYTES;

use super::Reason;
use super::document::{Document, items, members};

/// Subschemas visited for one schema. No more could fit in [`MAX_SCHEMA_BYTES`].
const MAX_STEPS: usize = MAX_SCHEMA_BYTES / 2;
/// Subschemas inside one another.
const MAX_DEPTH: usize = 40;

/// Keywords that hold no subschema and are copied. OpenAPI's own, and `x-…`, are left behind.
const RULES: &str = "type enum const format pattern minLength maxLength minimum maximum \
    exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems uniqueItems minContains \
    maxContains minProperties maxProperties dependentRequired contentEncoding contentMediaType";
const NOTES: &str = "title description default deprecated";
const HOLD_ONE: &str = "items additionalProperties propertyNames contains not if then else \
    unevaluatedItems unevaluatedProperties";

/// Who writes the value that a schema describes.
#[derive(Clone, Copy)]
pub enum Side {
    Input,
    Output,
}

/// Whether descriptions and examples are kept. They are the first to go when space is short.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Full,
    RulesOnly,
}

/// Converts the parts of one schema, and gathers what they refer to.
pub struct Converter<'a> {
    document: &'a Document,
    side: Side,
    detail: Detail,
    steps: usize,
    /// The name in `$defs` of each reference met so far.
    names: HashMap<&'a str, String>,
    pending: Vec<&'a str>,
}

type Fields<'a> = BTreeSet<&'a str>;

impl<'a> Converter<'a> {
    pub fn new(document: &'a Document, side: Side, detail: Detail) -> Self {
        Self { document, side, detail, steps: 0, names: HashMap::new(), pending: Vec::new() }
    }

    /// `schema` with its outermost references and `allOf` opened, so that its type and fields show.
    pub fn opened(&mut self, schema: &'a Value) -> Result<Value, Reason> {
        self.open(schema, &Fields::new(), 0)
    }

    pub fn has_notes(&self) -> bool {
        self.detail == Detail::Full
    }

    /// `root` with the `$defs` that it needs.
    pub fn finish(mut self, mut root: Value) -> Result<Value, Reason> {
        while let Some(reference) = self.pending.pop() {
            let converted = self.convert(self.document.target(reference)?, &Fields::new(), 0)?;
            root["$defs"][&self.names[reference]] = converted;
        }
        Ok(root)
    }

    fn open(
        &mut self,
        schema: &'a Value,
        hidden: &Fields<'a>,
        depth: usize,
    ) -> Result<Value, Reason> {
        let hidden = self.hidden(schema, hidden, depth)?;
        let mut opened = self.own_keywords(schema, &hidden, depth)?;
        let mut apart = Vec::new();
        for part in self.parts(schema)? {
            let part = self.open(part, &hidden, depth + 1)?;
            if can_merge(&opened, &part) {
                merge(&mut opened, &part);
                continue;
            }
            if let (None, Some(kind)) = (opened.get("type"), part.get("type")) {
                opened["type"] = kind.clone();
            }
            apart.push(part);
        }
        if !apart.is_empty() {
            opened["allOf"] = apart.into();
        }
        Ok(with_null(opened, schema))
    }

    fn convert(
        &mut self,
        schema: &'a Value,
        hidden: &Fields<'a>,
        depth: usize,
    ) -> Result<Value, Reason> {
        if schema.is_boolean() {
            return Ok(schema.clone());
        }
        let hidden = self.hidden(schema, hidden, depth)?;
        let mut converted = self.own_keywords(schema, &hidden, depth)?;
        if let Some(reference) = schema["$ref"].as_str() {
            converted["$ref"] = format!("#/$defs/{}", self.name(reference)).into();
        }
        if schema["allOf"].is_array() {
            converted["allOf"] = self.each(&schema["allOf"], &hidden, depth)?;
        }
        Ok(with_null(converted, schema))
    }

    fn each(
        &mut self,
        list: &'a Value,
        hidden: &Fields<'a>,
        depth: usize,
    ) -> Result<Value, Reason> {
        items(list).map(|item| self.convert(item, hidden, depth + 1)).collect()
    }

    /// Every keyword but `$ref` and `allOf`.
    fn own_keywords(
        &mut self,
        schema: &'a Value,
        hidden: &Fields<'a>,
        depth: usize,
    ) -> Result<Value, Reason> {
        let is_among = |words: &str, key: &str| words.split(' ').any(|word| word == key);
        let has_notes = self.has_notes();
        let has_rules = !(schema["$ref"].is_string() && self.document.is_3_0());
        let none = Fields::new();
        let mut kept = json!({});
        for (key, value) in members(schema) {
            kept[key] = match key.as_str() {
                "example" if has_notes => {
                    kept["examples"] = json!([value]);
                    continue;
                }
                "examples" if has_notes && value.is_array() => value.clone(),
                key if has_notes && is_among(NOTES, key) && !value.is_null() => value.clone(),
                _ if !has_rules => continue,
                key if is_among(RULES, key) => value.clone(),
                key if is_among(HOLD_ONE, key) => self.convert(value, &none, depth + 1)?,
                "anyOf" | "oneOf" => self.each(value, hidden, depth)?,
                "prefixItems" => self.each(value, &none, depth)?,
                "required" if value.is_array() => {
                    let names: Fields = items(value).filter_map(Value::as_str).collect();
                    json!(&names - hidden)
                }
                "properties" | "patternProperties" | "dependentSchemas" => {
                    let mut fields = Map::new();
                    for (name, field) in members(value) {
                        if !hidden.contains(name.as_str()) {
                            fields.insert(name.clone(), self.convert(field, &none, depth + 1)?);
                        }
                    }
                    fields.into()
                }
                _ => continue,
            };
        }
        if let Some(keywords) = kept.as_object_mut() {
            modernize(keywords, schema);
        }
        Ok(kept)
    }

    /// The schemas that `schema` adds to itself.
    fn parts(&self, schema: &'a Value) -> Result<Vec<&'a Value>, Reason> {
        let target = schema["$ref"].as_str().map(|to| self.document.target(to)).transpose()?;
        Ok(target.into_iter().chain(items(&schema["allOf"])).collect())
    }

    /// `known`, and the fields of `schema` that only the other side writes. One part of an `allOf`
    /// may require a field that another marks.
    fn hidden(
        &mut self,
        schema: &'a Value,
        known: &Fields<'a>,
        depth: usize,
    ) -> Result<Fields<'a>, Reason> {
        self.steps += 1 + members(&schema["properties"]).size_hint().0 / 8;
        if depth > MAX_DEPTH {
            return Err("has a schema that contains itself, or nests too deeply".to_owned());
        }
        if self.steps > MAX_STEPS {
            return Err(format!("has a schema of over {} KiB", MAX_SCHEMA_BYTES >> 10));
        }
        let mark = match self.side {
            Side::Input => "readOnly",
            Side::Output => "writeOnly",
        };
        let is_marked = |part: &Value| {
            part[mark] == true || self.document.follow(part).is_ok_and(|end| end[mark] == true)
        };
        let mut hidden = known.clone();
        for (name, field) in members(&schema["properties"]) {
            if is_marked(field) || items(&field["allOf"]).any(is_marked) {
                hidden.insert(name);
            }
        }
        for part in self.parts(schema)? {
            hidden = self.hidden(part, &hidden, depth + 1)?;
        }
        Ok(hidden)
    }

    fn name(&mut self, reference: &'a str) -> &str {
        if !self.names.contains_key(reference) {
            let last = reference.rsplit('/').next().unwrap_or_default();
            let mut name = last.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            if self.names.values().any(|taken| *taken == name) {
                name = format!("{name}-{}", self.names.len());
            }
            self.names.insert(reference, name);
            self.pending.push(reference);
        }
        &self.names[reference]
    }
}

/// Rewrites what OpenAPI spells or means differently.
fn modernize(keywords: &mut Map<String, Value>, source: &Value) {
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if source[flag].is_boolean()
            && keywords.remove(flag) == Some(true.into())
            && let Some(bound) = keywords.remove(bound)
        {
            keywords.insert(flag.to_owned(), bound);
        }
    }
    // A discriminator picks among branches that, to a validator, may overlap.
    if source.get("discriminator").is_some()
        && !keywords.contains_key("anyOf")
        && let Some(branches) = keywords.remove("oneOf")
    {
        keywords.insert("anyOf".to_owned(), branches);
    }
    // The limits of an int64 cannot be written exactly in a manifest.
    keywords.retain(|_, value| {
        !value.is_number() || value.as_f64().is_some_and(|n| n.abs() <= MAX_SAFE_INTEGER as f64)
    });
}

/// Lets `converted` be null if its source says `nullable`.
fn with_null(mut converted: Value, source: &Value) -> Value {
    if source["nullable"] != true {
        return converted;
    }
    if ["$ref", "allOf", "anyOf", "oneOf", "const"].iter().any(|key| converted.get(key).is_some()) {
        return json!({ "anyOf": [converted, { "type": "null" }] });
    }
    if let Some(kind) = converted["type"].as_str().filter(|kind| *kind != "null") {
        converted["type"] = json!([kind, "null"]);
    }
    if let Some(Value::Array(choices)) = converted.get_mut("enum")
        && !choices.contains(&Value::Null)
    {
        choices.push(Value::Null);
    }
    converted
}

fn is_note(key: &str) -> bool {
    key == "examples" || NOTES.split(' ').any(|note| note == key)
}

/// Whether one schema can say what the two say together.
fn can_merge(whole: &Value, part: &Value) -> bool {
    let agrees = |into: &Value, key: &str, value| into.get(key).is_none_or(|own| own == value);
    let keeps_fields = |closed: &Value, other: &Value| {
        closed.get("additionalProperties").is_none_or(|others| others == true)
            || members(&other["properties"])
                .all(|(name, _)| closed["properties"].get(name).is_some())
    };
    keeps_fields(whole, part)
        && keeps_fields(part, whole)
        && members(part).all(|(key, value)| match key.as_str() {
            "properties" => members(value).all(|(name, field)| agrees(&whole[key], name, field)),
            "allOf" => false,
            key => key == "required" || is_note(key) || agrees(whole, key, value),
        })
}

fn merge(whole: &mut Value, part: &Value) {
    for (key, value) in members(part) {
        match (&mut whole[key], value) {
            (own @ Value::Null, _) => *own = value.clone(),
            (Value::Object(own), Value::Object(more)) if key == "properties" => {
                own.extend(more.clone());
            }
            (Value::Array(own), Value::Array(more)) if key == "required" => {
                let new: Vec<_> = more.iter().filter(|name| !own.contains(name)).cloned().collect();
                own.extend(new);
            }
            _ => {}
        }
    }
}

/// The JSON types, other than null, that `schema` allows. `any` stands for all of them.
pub fn types<'a>(document: &'a Document, schema: &'a Value) -> BTreeSet<&'a str> {
    let (mut found, mut open) = (BTreeSet::new(), vec![schema]);
    for _ in 0..MAX_STEPS {
        let Some(schema) = open.pop() else {
            found.remove("null");
            return found;
        };
        let schema = document.follow(schema).unwrap_or(&Value::Null);
        let branches = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
        match (&schema["type"], branches, schema["allOf"].get(0)) {
            (Value::String(kind), ..) => found.extend([kind.as_str()]),
            (kinds @ Value::Array(_), ..) => found.extend(items(kinds).filter_map(Value::as_str)),
            _ if schema["properties"].is_object() => found.extend(["object"]),
            (_, Some(branches), _) if open.len() < MAX_STEPS => open.extend(branches),
            (_, _, Some(first)) => open.push(first),
            _ => found.extend(["any"]),
        }
    }
    BTreeSet::from(["any"])
}
