//! Counting the work of a validation.
//!
//! `jsonschema` has no limit on work, but reads values through a trait. Ours charges for every
//! look, and once the meter is spent shows only `null`, so the validator has nowhere left to go.
//! The verdict of a spent run means nothing.

use std::{borrow::Cow, cell::Cell, ops::ControlFlow, slice};

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, Node, NodeIdentity, Object, SerdeJson, cmp, unique};
use serde_json::{Map, Number, Value, map};

use super::{pattern::Patterns, shape::Shape};
use crate::json::MAX_DEPTH;

/// Bytes that are compared, hashed or copied in one step.
const BYTES_PER_STEP: u64 = 8;
/// Entering an item or a member, with the validator's bookkeeping.
const CHILD_STEPS: u64 = 4;
/// Subschemas that can be applied in one step when they do not look at the value.
const SUBSCHEMAS_PER_STEP: u64 = 8;
/// `multipleOf` may do arithmetic on big fractions.
const NUMBER_STEPS: u64 = 4;
/// Hashing a value for `uniqueItems`, or noting a member as unexpected, takes memory as well.
const KEPT_VALUE_STEPS: u64 = 8;
/// Errors to gather before choosing those to report. Branches of `anyOf` count too.
const MAX_GATHERED_ERRORS: u64 = 1024;

#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) values: u64,
    /// Of strings and keys.
    pub(super) bytes: u64,
    /// Exact up to `MAX_DEPTH`, and one more for anything deeper.
    pub(super) depth: u64,
    pub(super) longest_pointer: u64,
}

impl Size {
    pub(super) fn of(value: &Value) -> Self {
        let mut size = Self::default();
        size.add(value, 0, 0);
        size
    }

    fn add(&mut self, value: &Value, depth: u64, pointer: u64) {
        /// A slash and an array index.
        const SEGMENT_BYTES: u64 = 8;
        self.values += 1;
        self.depth = self.depth.max(depth);
        self.longest_pointer = self.longest_pointer.max(pointer);
        match value {
            _ if depth > MAX_DEPTH as u64 => {}
            Value::String(text) => self.bytes += text.len() as u64,
            Value::Array(items) => {
                items.iter().for_each(|item| self.add(item, depth + 1, pointer + SEGMENT_BYTES));
            }
            Value::Object(members) => members.iter().for_each(|(key, member)| {
                self.bytes += key.len() as u64;
                self.add(member, depth + 1, pointer + SEGMENT_BYTES + key.len() as u64);
            }),
            _ => {}
        }
    }

    fn steps(self) -> u64 {
        self.values + self.bytes / BYTES_PER_STEP
    }
}

pub(super) struct Meter<'a> {
    steps_left: Cell<u64>,
    errors_left: Cell<u64>,
    is_spent: Cell<bool>,
    steps_per_child: u64,
    patterns: &'a Patterns,
}

impl<'a> Meter<'a> {
    pub(super) fn new(steps: u64, shape: &Shape, patterns: &'a Patterns) -> Self {
        Self {
            steps_left: Cell::new(steps),
            errors_left: Cell::new(MAX_GATHERED_ERRORS),
            is_spent: Cell::new(false),
            steps_per_child: CHILD_STEPS + shape.fan_out / SUBSCHEMAS_PER_STEP,
            patterns,
        }
    }

    pub(super) fn node(&'a self, value: &'a Value) -> Watched<'a, Value> {
        Watched { inner: value, meter: self }
    }

    pub(super) fn steps_left(&self) -> u64 {
        self.steps_left.get()
    }

    pub(super) fn is_spent(&self) -> bool {
        self.is_spent.get()
    }

    pub(super) fn stop_after_errors(&self, errors: u64) {
        self.errors_left.set(errors.min(MAX_GATHERED_ERRORS));
    }

    /// Pays for work that is about to be done. If that fails, the work must be skipped.
    pub(super) fn charge(&self, steps: u64) -> bool {
        self.take(&self.steps_left, steps)
    }

    /// Ends the run.
    pub(super) fn give_up(&self) {
        self.is_spent.set(true);
    }

    fn take(&self, counter: &Cell<u64>, amount: u64) -> bool {
        match counter.get().checked_sub(amount) {
            Some(left) => counter.set(left),
            None => self.give_up(),
        }
        !self.is_spent()
    }

    fn child(&'a self, value: &'a Value, extra_steps: u64) -> Option<Watched<'a, Value>> {
        self.charge(self.steps_per_child.saturating_add(extra_steps)).then(|| self.node(value))
    }
}

/// The representation that the validator is compiled for.
pub(super) struct Metered;

/// A part of the value, and the meter that looking at it is charged to.
pub(super) struct Watched<'a, T: ?Sized> {
    inner: &'a T,
    pub(super) meter: &'a Meter<'a>,
}

impl<T: ?Sized> Clone for Watched<'_, T> {
    fn clone(&self) -> Self {
        Self { inner: self.inner, meter: self.meter }
    }
}

impl<'a> Watched<'a, Value> {
    fn look(&self, steps: u64) -> &'a Value {
        if self.meter.charge(steps) { self.inner } else { &Value::Null }
    }
}

impl Json for Metered {
    type Node<'a> = Watched<'a, Value>;
    type PreparedKey = String;
    type StringBuffer = ();

    const KEYS_PER_LOOKUP: usize = SerdeJson::KEYS_PER_LOOKUP;
    const SORTED_MEMBERS: bool = SerdeJson::SORTED_MEMBERS;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>(_: &mut (), _: &str, _: impl FnOnce(Self::Node<'_>) -> T) -> T {
        unreachable!("only `try_for_each_name_node` calls this, and ours does not")
    }
}

impl<'a> Node<'a, Metered> for Watched<'a, Value> {
    type Object = Watched<'a, Map<String, Value>>;
    type Array = Watched<'a, [Value]>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        Some(Watched { inner: self.look(1).as_object()?, meter: self.meter })
    }

    fn as_array(&self) -> Option<Self::Array> {
        Some(Watched { inner: self.look(1).as_array()?, meter: self.meter })
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let bytes = self.inner.as_str().map_or(0, str::len) as u64;
        self.look(1 + bytes / BYTES_PER_STEP).as_str().map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<&'a Number> {
        self.look(NUMBER_STEPS).as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.look(1).as_bool()
    }

    fn is_null(&self) -> bool {
        self.look(1).is_null()
    }

    fn json_type(&self) -> JsonType {
        Node::<SerdeJson>::json_type(&self.look(1))
    }

    fn equals_value(&self, expected: &Value) -> bool {
        !self.meter.is_spent() && cmp::equal(self.look(Size::of(expected).steps()), expected)
    }

    /// The validator asks for this only to put it in an error. Answering with a mark keeps the
    /// value out of every message, and tells real errors from those of a spent meter.
    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(Value::Bool(self.meter.take(&self.meter.errors_left, 1)))
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Node::<SerdeJson>::identity(&self.inner)
    }
}

impl<'a> Object<'a, Metered> for Watched<'a, Map<String, Value>> {
    type Node = Watched<'a, Value>;
    type MemberName = &'a str;
    type MembersIter = Children<'a, map::Iter<'a>>;

    fn len(&self) -> usize {
        self.inner.len()
    }

    fn get(&self, key: &String) -> Option<Self::Node> {
        self.meter.charge(1 + key.len() as u64 / BYTES_PER_STEP);
        self.meter.child(self.inner.get(key)?, 0)
    }

    fn members(&self) -> Self::MembersIter {
        Children { inner: self.inner.iter(), meter: self.meter }
    }

    fn try_for_each_name_node<B>(
        &self,
        _: &mut (),
        mut visit: impl FnMut(Watched<'_, Value>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.members()
            .try_for_each(|(name, _)| visit(Watched { inner: &name.into(), meter: self.meter }))
    }
}

impl<'a> Array<'a, Metered> for Watched<'a, [Value]> {
    type Node = Watched<'a, Value>;
    type ElementsIter = Children<'a, slice::Iter<'a, Value>>;

    fn len(&self) -> usize {
        self.inner.len()
    }

    fn elements(&self) -> Self::ElementsIter {
        Children { inner: self.inner.iter(), meter: self.meter }
    }

    fn is_unique(&self) -> bool {
        let steps = self.inner.iter().map(|item| Size::of(item).steps() * KEPT_VALUE_STEPS).sum();
        self.meter.charge(steps) && unique::is_unique(self.inner)
    }
}

/// Items or members, which end early when the meter is spent.
pub(super) struct Children<'a, I> {
    inner: I,
    meter: &'a Meter<'a>,
}

impl<'a> Iterator for Children<'a, slice::Iter<'a, Value>> {
    type Item = Watched<'a, Value>;

    fn next(&mut self) -> Option<Self::Item> {
        self.meter.child(self.inner.next()?, 0)
    }
}

impl<'a> Iterator for Children<'a, map::Iter<'a>> {
    type Item = (&'a str, Watched<'a, Value>);

    fn next(&mut self) -> Option<Self::Item> {
        let (key, member) = self.inner.next()?;
        let steps = self.meter.patterns.key_steps(key);
        let steps = steps.saturating_add(KEPT_VALUE_STEPS + key.len() as u64);
        Some((key, self.meter.child(member, steps)?))
    }
}
