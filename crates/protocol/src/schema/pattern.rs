//! Regular expressions, paid for before they run.
//!
//! A match cannot be interrupted, and a backtrack limit does not bound the scanning between
//! backtracks. So each match is charged an estimate of its worst case, from the pattern's syntax
//! and the text's length.

use std::{collections::HashMap, sync::Arc};

use fancy_regex::{Assertion, Expr, RegexBuilder};
use jsonschema::{Keyword, ValidationError, json::Node};
use serde_json::Value;

use super::meter::{Meter, Metered, Watched};
use super::{SchemaError, shape::Subschemas};
use crate::pointer;

/// Backtracks allowed on a property name, which `jsonschema` matches itself.
pub(super) const KEY_BACKTRACKS: usize = 256;
/// Backtracks allowed on a string, tried in turn, so that a match pays for about what it needs.
const BACKTRACK_TIERS: [usize; 4] = [1 << 6, 1 << 10, 1 << 14, 1 << 18];
/// Automaton states for all the patterns of a schema: some megabytes, built in some milliseconds.
const MAX_STATES: u64 = 250_000;
/// Bytes that one automaton state handles in a step.
const BYTES_PER_STEP: u64 = 4;
/// States of a backtracking pattern that are taken to be live at once, as one in this many.
const STATES_PER_LIVE_STATE: u64 = 16;

/// The patterns of one schema.
pub(super) struct Patterns {
    for_strings: HashMap<String, Arc<Pattern>>,
    for_keys: HashMap<String, Cost>,
}

impl Patterns {
    pub(super) fn compile(subschemas: &Subschemas<'_>) -> Result<Self, SchemaError> {
        let mut patterns = Self { for_strings: HashMap::new(), for_keys: HashMap::new() };
        let mut states_left = MAX_STATES;
        for (at, subschema) in subschemas {
            if let Some(source) = subschema.schema["pattern"].as_str()
                && !patterns.for_strings.contains_key(source)
            {
                let pattern = Pattern::compile(source, &mut states_left)
                    .map_err(|why| SchemaError::unusable(&pointer::child(at, "pattern"), why))?;
                patterns.for_strings.insert(source.to_owned(), Arc::new(pattern));
            }
            for (source, _) in
                subschema.schema["patternProperties"].as_object().into_iter().flatten()
            {
                let pattern = Pattern::compile(source, &mut states_left).map_err(|why| {
                    SchemaError::unusable(&pointer::child(at, "patternProperties"), why)
                })?;
                patterns.for_keys.insert(source.clone(), pattern.cost);
            }
        }
        Ok(patterns)
    }

    /// Stands in for the validator's own `pattern` keyword.
    pub(super) fn keyword<'a>(
        &self,
        source: &Value,
    ) -> Result<Box<dyn for<'i> Keyword<'i, Metered>>, ValidationError<'a>> {
        match source.as_str().and_then(|source| self.for_strings.get(source)) {
            Some(pattern) => Ok(Box::new(PatternKeyword(Arc::clone(pattern)))),
            None => Err(ValidationError::schema(NOT_A_PATTERN)),
        }
    }

    /// The cost of matching `key` against every `patternProperties` pattern.
    pub(super) fn key_steps(&self, key: &str) -> u64 {
        sum(self.for_keys.values().map(|cost| cost.backtracking(key, KEY_BACKTRACKS)))
    }
}

const NOT_A_PATTERN: &str = "is not an ECMA-262 regular expression that can be compiled";
const TOO_LARGE: &str =
    "the schema's patterns are too large; use maxLength instead of large counts";

struct Pattern {
    source: String,
    cost: Cost,
    engine: Engine,
}

enum Engine {
    Linear(regex::Regex),
    /// For lookarounds and backreferences: one per backtrack tier.
    Backtracking(Vec<fancy_regex::Regex>),
}

impl Pattern {
    fn compile(source: &str, states_left: &mut u64) -> Result<Self, &'static str> {
        let translated = jsonschema_regex::to_rust_regex(source).map_err(|()| NOT_A_PATTERN)?;
        let syntax = Expr::parse_tree(&translated).map_err(|_| NOT_A_PATTERN)?.expr;
        // Subroutine calls are not ECMA-262, and no estimate would hold for them.
        if syntax.has_descendant_or_self(|expr| matches!(expr, Expr::SubroutineCall(_))) {
            return Err(NOT_A_PATTERN);
        }
        let states = unrolled(&syntax, class_states);
        let mut pay_for_states = || -> Result<(), &'static str> {
            *states_left = states_left.checked_sub(states).ok_or(TOO_LARGE)?;
            Ok(())
        };

        pay_for_states()?;
        let linear = jsonschema_regex::to_standard_regex(source).ok();
        let engine = match linear.and_then(|linear| regex::Regex::new(&linear).ok()) {
            Some(regex) => Engine::Linear(regex),
            None => {
                let tiers = BACKTRACK_TIERS.into_iter().map(|limit| {
                    pay_for_states()?;
                    RegexBuilder::new(&translated)
                        .backtrack_limit(limit)
                        .build()
                        .map_err(|_| NOT_A_PATTERN)
                });
                Engine::Backtracking(tiers.collect::<Result<_, _>>()?)
            }
        };
        let cost = Cost { width: width(&syntax), syntax };
        Ok(Self { source: source.to_owned(), cost, engine })
    }

    fn is_match(&self, text: &str, meter: &Meter<'_>) -> bool {
        let tiers = match &self.engine {
            Engine::Linear(regex) => {
                return meter.charge(self.cost.linear(text)) && regex.is_match(text);
            }
            Engine::Backtracking(tiers) => tiers.iter().zip(BACKTRACK_TIERS),
        };
        let verdict = tiers
            .take_while(|(_, backtracks)| meter.charge(self.cost.backtracking(text, *backtracks)))
            .find_map(|(regex, _)| regex.is_match(text).ok());
        if verdict.is_none() {
            meter.give_up();
        }
        verdict == Some(true)
    }
}

struct PatternKeyword(Arc<Pattern>);

impl<'i> Keyword<'i, Metered> for PatternKeyword {
    fn validate(&self, node: Watched<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(node) {
            return Ok(());
        }
        Err(ValidationError::custom(format!("does not match the pattern {}", self.0.source)))
    }

    fn is_valid(&self, node: Watched<'i>) -> bool {
        node.as_string().is_none_or(|text| self.0.is_match(&text, node.meter))
    }
}

struct Cost {
    syntax: Expr,
    /// How many places in the pattern can be live at once.
    width: u64,
}

impl Cost {
    fn linear(&self, text: &str) -> u64 {
        steps(self.width, text)
    }

    fn backtracking(&self, text: &str, backtracks: usize) -> u64 {
        match scans(&self.syntax, text.len() as u64 + 1) {
            0 => self.linear(text),
            scans => {
                let live_states = 1 + self.width / STATES_PER_LIVE_STATE;
                steps(scans.saturating_add(backtracks as u64).saturating_mul(live_states), text)
            }
        }
    }
}

fn steps(passes: u64, text: &str) -> u64 {
    1 + passes.saturating_mul(text.len() as u64 + 1) / BYTES_PER_STEP
}

fn sum(terms: impl Iterator<Item = u64>) -> u64 {
    terms.fold(0, u64::saturating_add)
}

fn needs_backtracking(expr: &Expr) -> bool {
    match expr {
        Expr::Assertion(assertion) => {
            !matches!(assertion, Assertion::StartText | Assertion::EndText)
        }
        Expr::Empty | Expr::Any { .. } | Expr::Literal { .. } | Expr::Delegate { .. } => false,
        Expr::Concat(_) | Expr::Alt(_) | Expr::Group(_) | Expr::Repeat { .. } => false,
        _ => true,
    }
}

/// The total `weight` of a pattern's leaves, with counted repeats written out.
fn unrolled(expr: &Expr, weight: fn(&Expr) -> u64) -> u64 {
    match expr {
        Expr::Repeat { child, lo, hi, .. } => {
            let copies = if *hi == usize::MAX { *lo } else { *hi };
            unrolled(child, weight).saturating_mul(copies.max(1) as u64)
        }
        _ if expr.is_leaf_node() => weight(expr),
        _ => sum(expr.children_iter().map(|child| unrolled(child, weight))),
    }
}

/// Roughly how many states one character of a pattern compiles to.
fn class_states(leaf: &Expr) -> u64 {
    const UNICODE_PROPERTY: u64 = 300;
    const ANY_CHARACTER: u64 = 10;
    const BYTES_PER_RANGE: u64 = 4;
    match leaf {
        Expr::Delegate { inner, .. } if inner.contains(r"\p") || inner.contains(r"\P") => {
            UNICODE_PROPERTY
        }
        Expr::Delegate { inner, .. } if inner.contains('^') || !inner.is_ascii() => {
            ANY_CHARACTER.max(inner.len() as u64 / BYTES_PER_RANGE)
        }
        Expr::Any { .. } => ANY_CHARACTER,
        _ => 1,
    }
}

fn width(syntax: &Expr) -> u64 {
    let places = |expr| unrolled(expr, |_| 1);
    match syntax {
        // In `^[a-z]{1,5000}` the text's position fixes the count, so one place is live.
        Expr::Concat(parts) => match parts.as_slice() {
            [Expr::Assertion(Assertion::StartText), Expr::Repeat { child, .. }, rest @ ..]
                if child.is_leaf_node() =>
            {
                sum(rest.iter().map(places)).saturating_add(1)
            }
            _ => places(syntax),
        },
        _ => places(syntax),
    }
}

/// How often lookarounds and backreferences can scan a text without one backtrack.
fn scans(expr: &Expr, length: u64) -> u64 {
    let inner = sum(expr.children_iter().map(|child| scans(child, length)));
    match expr {
        Expr::Repeat { lo, hi, .. } => {
            inner.saturating_mul((*hi as u64).min(length).max(*lo as u64))
        }
        _ => inner.saturating_add(needs_backtracking(expr).into()),
    }
}
