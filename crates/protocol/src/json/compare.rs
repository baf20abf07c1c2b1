//! Equality as JSON Schema has it: `1` is `1.0`, and the order of keys does not count.

use std::cmp::Ordering;

use serde_json::{Number, Value};

use super::tape::{self, Kind};
use super::{Items, Members, Node};

impl Node<'_> {
    /// Takes time in proportion to `expected`, however large `self` is.
    pub(crate) fn equals(self, expected: &Value) -> bool {
        match expected {
            Value::Null => self.is_null(),
            Value::Bool(value) => self.as_bool() == Some(*value),
            Value::Number(number) => {
                self.as_number().is_some_and(|own| compare_numbers(&own, number).is_eq())
            }
            Value::String(text) => self.kind == Kind::String && self.payload == text.as_bytes(),
            Value::Array(items) => {
                self.is_array()
                    && self.children == items.len()
                    && self.items().zip(items).all(|(own, item)| own.equals(item))
            }
            Value::Object(members) => {
                let has = |(key, member): (&String, _)| {
                    self.find(key).is_some_and(|own| own.equals(member))
                };
                self.is_object() && self.children == members.len() && members.iter().all(has)
            }
        }
    }

    /// Sorts the items' offsets, which takes far less memory than a set of them.
    pub(crate) fn has_unique_items(self) -> bool {
        let mut items = Items::of(self);
        let mut offsets = Vec::with_capacity(self.children);
        while !items.rest.is_empty() {
            offsets.push(tape::offset(self.payload.len() - items.rest.len()));
            tape::take(&mut items.rest);
        }
        let order = |a: &_, b: &_| compare(tape::at(self.payload, *a), tape::at(self.payload, *b));
        offsets.sort_unstable_by(order);
        offsets.windows(2).all(|pair| order(&pair[0], &pair[1]).is_ne())
    }
}

/// A total order. It relies on the kinds of number being neighbours in [`Kind`].
fn compare(a: Node<'_>, b: Node<'_>) -> Ordering {
    if let (Some(a), Some(b)) = (a.as_number(), b.as_number()) {
        return compare_numbers(&a, &b);
    }
    (a.kind, a.children).cmp(&(b.kind, b.children)).then_with(|| match a.kind {
        Kind::Array => first_difference(a.items().zip(b.items())),
        Kind::Object => first_difference(
            Members::of(a).zip(Members::of(b)).flat_map(|(a, b)| [(a.0, b.0), (a.1, b.1)]),
        ),
        _ => a.payload.cmp(b.payload),
    })
}

fn first_difference<'a, 'b>(pairs: impl Iterator<Item = (Node<'a>, Node<'b>)>) -> Ordering {
    pairs.map(|(a, b)| compare(a, b)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// By the nearest double, and then exactly, for the integers that share one.
fn compare_numbers(a: &Number, b: &Number) -> Ordering {
    let key = |number: &Number| {
        let nearest = number.as_f64().unwrap_or_default();
        (nearest, number.as_i128().unwrap_or(nearest as i128))
    };
    key(a).partial_cmp(&key(b)).unwrap_or(Ordering::Equal)
}
