//! Guesses at an input that a schema accepts.

use serde_json::{Map, Value, json};

use super::pattern;

/// Each style takes other branches of the schema's choices.
const STYLES: usize = 6;
/// One for each subschema visited, and each byte written.
const MAX_COST: usize = 100_000;
const MAX_DEPTH: usize = 24;

/// Small inputs with only what the schema requires.
pub(super) fn candidates(root: &Value) -> impl Iterator<Item = Value> + '_ {
    (0..STYLES).filter_map(|style| Builder { root, style, budget: MAX_COST }.value(&[root], 0, 0))
}

struct Builder<'a> {
    root: &'a Value,
    style: usize,
    budget: usize,
}

/// The subschemas that all apply to one value.
struct Demands<'a>(Vec<&'a Value>);

impl<'a> Demands<'a> {
    fn all(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |schema| schema.get(keyword))
    }

    fn first(&self, keyword: &str) -> Option<&'a Value> {
        self.all(keyword).next()
    }

    fn numbers(&self, keyword: &str) -> impl Iterator<Item = f64> {
        self.all(keyword).filter_map(Value::as_f64)
    }

    fn at_least(&self, keyword: &str) -> usize {
        self.numbers(keyword).fold(0.0, f64::max) as usize
    }

    fn at_most(&self, keyword: &str) -> usize {
        self.numbers(keyword).fold(f64::INFINITY, f64::min) as usize
    }

    fn allows(&self, kind: &str) -> bool {
        let is_kind = |name: &Value| name == kind || (kind == "integer" && name == "number");
        self.all("type").all(|types| match types {
            Value::Array(names) => names.iter().any(is_kind),
            name => is_kind(name),
        })
    }
}

impl<'a> Builder<'a> {
    fn spend(&mut self, cost: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(cost)?;
        Some(())
    }

    /// `nth` tells the items of an array apart.
    fn value(&mut self, schemas: &[&'a Value], nth: usize, depth: usize) -> Option<Value> {
        self.spend(1)?;
        let mut demands = Demands(Vec::new());
        for schema in schemas {
            self.gather(schema, &mut demands, depth)?;
        }
        if let Some(stated) = self.stated(&demands, nth) {
            self.spend(stated.to_string().len())?;
            return Some(stated.clone());
        }
        let is_object = ["properties", "required"].iter().any(|key| demands.first(key).is_some());
        let kinds = ["string", "integer", "number", "boolean", "null", "array", "object"];
        let mut kinds = is_object.then_some("object").into_iter().chain(kinds);
        match kinds.find(|kind| demands.allows(kind))? {
            "string" => self.string(&demands, nth).map(Value::String),
            "integer" | "number" => Some(number(&demands, nth)),
            "boolean" => Some(json!((self.style + nth).is_multiple_of(2))),
            "array" => self.array(&demands, depth),
            "object" => self.object(&demands, depth),
            _ => Some(Value::Null),
        }
    }

    fn gather(&mut self, schema: &'a Value, into: &mut Demands<'a>, depth: usize) -> Option<()> {
        self.spend(1)?;
        if depth > MAX_DEPTH || *schema == false {
            return None;
        }
        into.0.push(schema);
        let reference = schema["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
        let referred = reference.and_then(|pointer| self.root.pointer(pointer));
        let parts = schema["allOf"].as_array().into_iter().flatten();
        let branches = ["anyOf", "oneOf"].map(|key| self.one_of(&schema[key], 0));
        let mut applied = referred.into_iter().chain(parts).chain(branches.into_iter().flatten());
        applied.try_for_each(|part| self.gather(part, into, depth + 1))
    }

    fn one_of(&self, choices: &'a Value, nth: usize) -> Option<&'a Value> {
        let choices = choices.as_array()?;
        choices.get((self.style + nth).checked_rem(choices.len())?)
    }

    /// A value that the schema spells out. Its suggestions may be wrong, so late styles skip them.
    fn stated(&self, demands: &Demands<'a>, nth: usize) -> Option<&'a Value> {
        let listed = |keyword| self.one_of(demands.first(keyword)?, nth);
        let suggested = || listed("examples").or(demands.first("default"));
        let takes_suggestions = self.style < STYLES / 2 && nth == 0;
        demands.first("const").or(listed("enum")).or(takes_suggestions.then(suggested).flatten())
    }

    fn string(&mut self, demands: &Demands<'a>, nth: usize) -> Option<String> {
        let (min, max) = (demands.at_least("minLength"), demands.at_most("maxLength"));
        self.spend(min)?;
        let formatted = demands.first("format").and_then(Value::as_str).and_then(formatted);
        let pattern = demands.first("pattern").and_then(Value::as_str);
        let matching = match pattern {
            Some(pattern) if formatted.is_none() || self.style % 2 == 1 => {
                self.spend(pattern.len() * 4)?;
                pattern::matching(pattern, min.max(1) + nth, self.style)
            }
            _ => None,
        };
        let text = matching.or(formatted.map(String::from)).unwrap_or_else(|| {
            let word = if nth == 0 { "example".to_owned() } else { format!("{nth}example") };
            word.chars().cycle().take(word.len().max(min).min(max)).collect()
        });
        self.spend(text.len())?;
        Some(text)
    }

    fn array(&mut self, demands: &Demands<'a>, depth: usize) -> Option<Value> {
        let contained =
            demands.first("contains").map_or(0, |_| demands.at_least("minContains").max(1));
        let item = |index: usize| {
            self.spend(demands.0.len())?;
            let own = |schema: &&'a Value| schema["prefixItems"].get(index).or(schema.get("items"));
            let contains = demands.all("contains").filter(|_| index < contained);
            let schemas: Vec<_> = demands.0.iter().filter_map(own).chain(contains).collect();
            self.value(&schemas, index, depth + 1)
        };
        (0..demands.at_least("minItems").max(contained)).map(item).collect()
    }

    fn object(&mut self, demands: &Demands<'a>, depth: usize) -> Option<Value> {
        let names =
            |list: &'a Value| list.as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut wanted: Vec<_> = demands.all("required").flat_map(names).collect();
        let declared = demands.all("properties").filter_map(Value::as_object).flat_map(Map::keys);
        let mut optional = declared.map(String::as_str).chain(["a", "b", "c"]);
        let min = demands.at_least("minProperties");

        let mut members = Map::new();
        while let Some(name) =
            wanted.pop().or_else(|| optional.next().filter(|_| members.len() < min))
        {
            self.spend(name.len() + demands.0.len())?;
            if members.contains_key(name) {
                continue;
            }
            let own = |schema: &&'a Value| {
                let others = schema.get("additionalProperties").filter(|others| others.is_object());
                schema["properties"].get(name).or(others)
            };
            let schemas: Vec<_> = demands.0.iter().filter_map(own).collect();
            members.insert(name.to_owned(), self.value(&schemas, 0, depth + 1)?);
            wanted.extend(demands.all("dependentRequired").flat_map(|by| names(&by[name])));
        }
        Some(Value::Object(members))
    }
}

fn number(demands: &Demands<'_>, nth: usize) -> Value {
    let (above, below) = (
        demands.numbers("exclusiveMinimum").fold(f64::NEG_INFINITY, f64::max),
        demands.numbers("exclusiveMaximum").fold(f64::INFINITY, f64::min),
    );
    let low = demands.numbers("minimum").fold(above, f64::max);
    let high = demands.numbers("maximum").fold(below, f64::min);
    let step = demands.numbers("multipleOf").next().unwrap_or(1.0);

    let nearest = (1_f64.max(low).min(high) / step).round();
    let multiples = [nth as f64, nth as f64 + 1.0, -1.0].map(|offset| (nearest + offset) * step);
    let fits = |n: &f64| (low..=high).contains(n) && above < *n && *n < below;
    let chosen = multiples.into_iter().find(fits).unwrap_or(low.midpoint(high));
    if chosen.fract() == 0.0 { json!(chosen as i64) } else { json!(chosen) }
}

/// The standard treats `format` as a note, but many providers enforce it.
fn formatted(format: &str) -> Option<&'static str> {
    Some(match format {
        "date" => "2026-01-01",
        "date-time" => "2026-01-01T00:00:00Z",
        "time" => "00:00:00Z",
        "duration" => "PT1S",
        "email" | "idn-email" => "someone@example.com",
        "hostname" | "idn-hostname" => "example.com",
        "ipv4" => "192.0.2.1",
        "ipv6" => "2001:db8::1",
        "uri" | "uri-reference" | "url" | "iri" => "https://example.com/",
        "uuid" => "00000000-0000-4000-8000-000000000000",
        _ => return None,
    })
}
